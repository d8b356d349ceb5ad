#include "lib/network/search_domains.h"

#include "lib/network/egress.h"
#include "lib/service/service.h"

#include <stdio.h>
#include <strings.h>

static size_t count_dots(const char *name) {
    size_t count = 0;
    for (const char *dot = name; (dot = strchr(dot, '.')); dot++) {
        count++;
    }
    return count;
}

static bool complete(struct dns_question *question, const struct search_domain *domain) {
    char name[2 * DNS_NAME_SIZE];
    (void)snprintf(name, sizeof name, "%s.%s", question->name, domain->name);
    if (!domain->is_the_hosts || !dns_is_name(name)) {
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
        if (spelling == as_it_is || complete(question, &host->search_domains[domain])) {
            return true;
        }
    }
    return false;
}

/* Returns false unless the name is below the domain. */
static bool take_stem(const char *name, const char *domain, char stem[DNS_NAME_SIZE]) {
    if (strlen(name) < strlen(domain) + 2) {
        return false;
    }
    size_t length = strlen(name) - strlen(domain) - 1;
    memcpy(stem, name, length);
    stem[length] = '\0';
    return name[length] == '.' && strcasecmp(name + length + 1, domain) == 0;
}

/*
 * Whether a rule spells out what a domain from `first` on makes of the stem. Only a container is
 * known to have the list. Any other guest may have meant the name that it asked for.
 */
static bool is_allowed_later(const struct host_names *host, size_t first, const char *stem) {
    for (size_t i = first; plan->container.is_set && i < host->search_count; i++) {
        char name[2 * DNS_NAME_SIZE];
        (void)snprintf(name, sizeof name, "%s.%s", stem, host->search_domains[i].name);
        if (egress_names_exactly(name)) {
            return true;
        }
    }
    return false;
}

bool search_domains_is_guests_try(const struct host_names *host, const char *name) {
    for (size_t i = 0; i < host->search_count; i++) {
        char stem[DNS_NAME_SIZE];
        if (take_stem(name, host->search_domains[i].name, stem) &&
            (egress_allows_name(stem) || is_allowed_later(host, i + 1, stem))) {
            return !egress_allows_name(name);
        }
    }
    return false;
}
