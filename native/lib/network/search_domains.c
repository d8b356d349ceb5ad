#include "lib/network/search_domains.h"

#include "lib/network/egress.h"

#include <stdio.h>
#include <strings.h>

static size_t count_dots(const char *name) {
    size_t count = 0;
    for (const char *dot = name; (dot = strchr(dot, '.')); dot++) {
        count++;
    }
    return count;
}

static bool complete(struct dns_question *question, const char *domain) {
    char name[2 * DNS_NAME_SIZE];
    (void)snprintf(name, sizeof name, "%s.%s", question->name, domain);
    if (!dns_is_name(name)) {
        return false;
    }
    memcpy(question->name, name, strlen(name) + 1);
    return true;
}

/* A name with a dot goes first as it is, so that no search domain can stand in for a public name.
 */
bool search_domains_spell(const struct host_names *host, size_t *next,
                          struct dns_question *question) {
    size_t dots = count_dots(question->name);
    bool is_short = dots < host->dots_of_a_full_name && dns_asks_for_addresses(question) &&
                    egress_names_exactly(question->name);
    size_t domain_count = is_short ? host->search_count : 0;
    size_t as_it_is = dots > 0 ? 0 : domain_count;
    while (*next <= domain_count) {
        size_t spelling = (*next)++;
        size_t domain = spelling > as_it_is ? spelling - 1 : spelling;
        if (spelling == as_it_is || complete(question, host->search_domains[domain])) {
            return true;
        }
    }
    return false;
}

bool search_domains_is_guests_try(const struct host_names *host, const char *name) {
    size_t length = strlen(name);
    for (size_t i = 0; i < host->search_count; i++) {
        size_t domain_length = strlen(host->search_domains[i]);
        if (length < domain_length + 2) {
            continue;
        }
        char stem[DNS_NAME_SIZE];
        size_t stem_length = length - domain_length - 1;
        *stpncpy(stem, name, stem_length) = '\0';
        if (name[stem_length] == '.' &&
            strcasecmp(name + stem_length + 1, host->search_domains[i]) == 0 &&
            egress_allows_name(stem)) {
            return !egress_allows_name(name);
        }
    }
    return false;
}
