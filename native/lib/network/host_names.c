#include "lib/network/host_names.h"

#include "ipc/dns.h"
#include "lib/confine/fail.h"
#include "lib/plan/plan.h"

#include <stdio.h>
#include <stdlib.h>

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

static void take_server(struct host_names *names, const char *first, char **rest) {
    const char *text = strtok_r(NULL, blanks, rest);
    struct address address;
    if (strcmp(first, "nameserver") == 0 && text && names->server_count < MAX_NAME_SERVERS &&
        address_parse(text, &address)) {
        names->servers[names->server_count++] = address_at_port(address, DNS_PORT);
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
    read_lines("/etc/resolv.conf", names, take_server);
    read_lines("/etc/hosts", names, take_entries);
    if (names->server_count == 0) {
        names->servers[names->server_count++] = address_at_port(address_loopback(true), DNS_PORT);
    }
}
