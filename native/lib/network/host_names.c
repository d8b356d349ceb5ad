#include "lib/network/host_names.h"

#include "ipc/dns.h"
#include "lib/confine/fail.h"
#include "lib/plan/plan.h"

#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

static const char blanks[] = " \t\r\n";

/* Passes on the first word of each line, and the state with which strtok_r gives the others. */
static void read_lines(const char *path, struct host_names *names,
                       void (*take)(struct host_names *names, const char *first, char **rest)) {
    FILE *file = fopen(path, "re");
    char *line = NULL;
    size_t size = 0;
    while (file && getline(&line, &size, file) > 0) {
        char *rest;
        line[strcspn(line, "#")] = '\0';
        const char *first = strtok_r(line, blanks, &rest);
        if (first) {
            take(names, first, &rest);
        }
    }
    free(line);
    if (file) {
        (void)fclose(file);
    }
}

static void take_server(struct host_names *names, char **rest) {
    const char *text = strtok_r(NULL, blanks, rest);
    struct address address;
    if (text && names->server_count < MAX_NAME_SERVERS && address_parse(text, &address)) {
        names->servers[names->server_count++] = address_at_port(address, DNS_PORT);
    }
}

static void add_search_domain(struct host_names *names, const char *name, bool is_the_hosts) {
    if (dns_is_name(name) && names->search_count < MAX_SEARCH_DOMAINS) {
        struct search_domain *domain = &names->search_domains[names->search_count++];
        memcpy(domain->name, name, strlen(name) + 1);
        domain->is_the_hosts = is_the_hosts;
    }
}

/* The last such line counts. systemd-resolved writes a lone dot for none. */
static void take_search_domains(struct host_names *names, char **rest) {
    names->search_count = 0;
    for (char *domain; (domain = strtok_r(NULL, blanks, rest));) {
        char *last = domain + strlen(domain) - 1;
        if (*last == '.') {
            *last = '\0';
        }
        add_search_domain(names, domain, true);
    }
}

static void take_options(struct host_names *names, char **rest) {
    static const char prefix[] = "ndots:";
    for (const char *option; (option = strtok_r(NULL, blanks, rest));) {
        if (strncmp(option, prefix, strlen(prefix)) == 0) {
            names->dots_of_a_full_name = strtoul(option + strlen(prefix), NULL, 10);
        }
    }
}

static void take_setting(struct host_names *names, const char *first, char **rest) {
    if (strcmp(first, "nameserver") == 0) {
        take_server(names, rest);
    } else if (strcmp(first, "search") == 0 || strcmp(first, "domain") == 0) {
        take_search_domains(names, rest);
    } else if (strcmp(first, "options") == 0) {
        take_options(names, rest);
    }
}

static void take_entries(struct host_names *names, const char *first, char **rest) {
    struct address address;
    for (const char *name;
         address_parse(first, &address) && (name = strtok_r(NULL, blanks, rest));) {
        names->entries = must_grow(names->entries, names->entry_count, sizeof *names->entries);
        names->entries[names->entry_count++] = (struct host_entry){must_copy(name), address};
    }
}

void host_names_read(struct host_names *names) {
    names->dots_of_a_full_name = 1;
    read_lines("/etc/resolv.conf", names, take_setting);
    read_lines("/etc/hosts", names, take_entries);
    if (names->server_count == 0) {
        names->servers[names->server_count++] = address_at_port(address_loopback(true), DNS_PORT);
    }
}

static bool has_search_domain(const struct host_names *names, const char *name) {
    for (size_t i = 0; i < names->search_count; i++) {
        if (strcasecmp(names->search_domains[i].name, name) == 0) {
            return true;
        }
    }
    return false;
}

void host_names_adapt_to_container(struct host_names *names,
                                   const struct plan_container *container) {
    const struct host_names host = *names;
    names->entry_count = 0; /* The host's /etc/hosts is not a container's to read. */
    names->search_count = 0;
    names->dots_of_a_full_name = container->dots_of_a_full_name;
    for (size_t i = 0; i < container->search_domain_count; i++) {
        const char *name = container->search_domains[i];
        add_search_domain(names, name, has_search_domain(&host, name));
    }
}
