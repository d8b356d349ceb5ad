/*
 * Completes a short name with the host's search domains, as the host's own programs would.
 *
 * Only a name that a rule spells out is completed. Under a wildcard the guest would choose among
 * the names of the host's own domains. Of a container's domains, only those that the host has too
 * are used for that: with one of its own, its author would choose where an allowed name leads.
 */
#pragma once

#include "ipc/dns.h"
#include "lib/network/host_names.h"

/*
 * Gives the question, which has the guest's name, its spelling number `*next` or the next that is a
 * name, and moves `*next` past that. Returns false if there is none. There is always one from 0 on.
 */
bool search_domains_spell(const struct host_names *host, size_t *next,
                          struct dns_question *question);

/* Whether the guest's own resolver has added a search domain, and will go on to an allowed name. */
bool search_domains_is_guests_try(const struct host_names *host, const char *name);
