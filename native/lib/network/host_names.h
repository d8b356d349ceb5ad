/* How the host resolves names. The launcher reads it, because net has no files. */
#pragma once

#include "ipc/dns.h"
#include "lib/plan/plan.h"

#include <stddef.h>

struct search_domain {
    char name[DNS_NAME_SIZE]; /* without a final dot */
    bool is_the_hosts;        /* Only then does the resolver itself complete names with it. */
};

struct host_entry {
    const char *name;
    struct address address;
};

struct host_names {
    struct address servers[MAX_NAME_SERVERS]; /* from /etc/resolv.conf; there is at least one */
    size_t server_count;
    struct search_domain search_domains[MAX_SEARCH_DOMAINS];
    size_t search_count;
    size_t dots_of_a_full_name; /* its option `ndots` */
    struct host_entry *entries; /* from /etc/hosts */
    size_t entry_count;
};

void host_names_read(struct host_names *names);

/* Puts the container's search list in the place of the host's, and drops the host's entries. */
void host_names_adapt_to_container(struct host_names *names,
                                   const struct plan_container *container);
