#include "launcher/clues.h"

#include "ipc/shared.h"
#include "lib/confine/fail.h"
#include "lib/mounts/paths.h"
#include "lib/reports/messages.h"
#include "lib/service/service.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>

enum {
    MAX_HOST_PATHS = 4096,
    MAX_NAMED = 5,
    MAX_HELD = 8,
    TEXT_SIZE = 2048,
    LOOPBACK_PREFIX_LENGTH = 96 + 8,
};

static char **host_paths;
static size_t host_path_count;
static bool has_named_a_path;
static struct report held[MAX_HELD]; /* the last ones */
static size_t held_count;

static void read_folder(const char *folder) {
    DIR *listing = opendir(folder);
    const struct dirent *entry;
    while (listing && host_path_count < MAX_HOST_PATHS && (entry = readdir(listing))) {
        if (entry->d_name[0] != '.') {
            host_paths = must_grow(host_paths, host_path_count, sizeof *host_paths);
            must(asprintf(&host_paths[host_path_count++], "%s%s", folder, entry->d_name),
                 "list a folder of the host");
        }
    }
    if (listing) {
        closedir(listing);
    }
}

/* The host engine has no runtime that could note a miss. */
static bool has_clues(void) {
    return plan->engine != ENGINE_HOST && !plan->join.is_set;
}

void clues_prepare(void) {
    for (size_t i = 0; i < CLUE_FOLDER_COUNT && has_clues(); i++) {
        read_folder(clue_folders[i]);
    }
}

/*
 * Servers use these to confine themselves further, to watch their threads, to give a login a
 * keyring or to describe the clock and the hardware, and go on without them. No policy can grant
 * them, so there is nothing to act on.
 */
static bool is_optional_facility(const struct report *report) {
    if (report->kind == REPORT_UNSUPPORTED) {
        return report->detail & UNSUPPORTED_BUT_OPTIONAL;
    }
    switch (report->syscall) {
    case SYS_unshare:
    case SYS_keyctl:
    case SYS_adjtimex:
    case SYS_clock_adjtime:
    case SYS_ioperm:
        return report->kind == REPORT_REFUSED && plan->engine != ENGINE_HOST;
    default:
        return false;
    }
}

bool is_usually_harmless(const struct report *report) {
    bool is_open = report->detail >= 0;
    if (report->kind == REPORT_UNMOUNTED) {
        return is_open; /* through a link; otherwise the program has complained */
    }
    bool is_write = report->kind == REPORT_READ_ONLY || report->kind == REPORT_READ_ONLY_NAME;
    return is_write && !is_open && (size_t)report->mount < plan->mount_count &&
           is_of_hosts_system(&plan->mounts[report->mount]);
}

bool clues_hold(const struct report *report) {
    has_named_a_path |= report->kind == REPORT_UNMOUNTED || report->kind == REPORT_CANNOT_RUN;
    if (plan->audit || plan->manager.is_set ||
        !(is_usually_harmless(report) || is_optional_facility(report))) {
        return false;
    }
    held[held_count++ % MAX_HELD] = *report;
    return true;
}

/* Where the policy shows a part of a folder, its author has chosen to leave the rest out. */
static bool is_known_to_policy(const char *path) {
    for (size_t i = 0; i < plan->mount_count; i++) {
        if (path_is_within(plan->mounts[i].path, path)) {
            return true;
        }
    }
    return false;
}

static bool was_missed(const char *path) {
    uint32_t clue = clue_for_path(path, strlen(path));
    return atomic_load(&report_counts->clues.missed_names[clue % MISSED_NAME_SLOTS]) == clue &&
           !is_known_to_policy(path);
}

static void announce_paths(void) {
    char list[TEXT_SIZE] = "";
    size_t named = 0;
    for (size_t i = 0; i < host_path_count && named < MAX_NAMED; i++) {
        if (was_missed(host_paths[i])) {
            size_t used = strlen(list);
            (void)snprintf(list + used, sizeof list - used, "%s%s", named++ ? ", " : "",
                           host_paths[i]);
        }
    }
    if (named > 0) {
        char text[2 * TEXT_SIZE];
        (void)snprintf(text, sizeof text,
                       "the command failed after it had looked for %s, which the host has and no "
                       "mount covers",
                       list);
        print_message("note", text,
                      "add the files that it needs from there under `filesystem`, or with -v");
    }
}

static bool names_loopback(const struct plan_rule *rule) {
    return rule->kind == RULE_CIDR && rule->prefix_length >= LOOPBACK_PREFIX_LENGTH &&
           address_is_loopback(&rule->network);
}

/* A rule for the host's loopback shows that the user meant that one. */
static const struct plan_rule *rule_for_hosts_port(unsigned port) {
    for (const struct plan_rule *rule = plan->rules; rule < plan->rules + plan->rule_count;
         rule++) {
        if (port >= rule->first_port && port <= rule->last_port &&
            (rule->kind == RULE_HOST || names_loopback(rule))) {
            return rule;
        }
    }
    return NULL;
}

static bool is_published(unsigned port) {
    for (size_t i = 0; i < plan->port_count; i++) {
        if (plan->ports[i].port == port) {
            return true;
        }
    }
    return false;
}

static void print_refused_port(unsigned port, const struct plan_rule *rule) {
    char text[TEXT_SIZE];
    char hint[TEXT_SIZE];
    (void)snprintf(text, sizeof text,
                   "a connection to port %u of the loopback was refused: that is the sandbox's "
                   "own, and not the host's (%s)",
                   port, rule ? rule->origin : plan->network_origin);
    if (rule && rule->kind == RULE_HOST) {
        (void)snprintf(hint, sizeof hint,
                       "connect to host.liteshield.internal:%u, or allow host-as-localhost:%u",
                       port, port);
    } else {
        (void)snprintf(hint, sizeof hint, "if the host's is meant, allow host-as-localhost:%u%s",
                       port, rule ? " instead" : "");
    }
    print_message("note", text, hint);
}

/* Returns whether the port has its note. A published one, or a container's, is meant inside. */
static bool explain_port(unsigned port) {
    static unsigned explained[REFUSED_PORT_SLOTS];
    static size_t count;
    for (size_t i = 0; i < count; i++) {
        if (explained[i] == port) {
            return true;
        }
    }
    const struct plan_rule *rule = rule_for_hosts_port(port);
    if (count == REFUSED_PORT_SLOTS || (!rule && (plan->container.is_set || is_published(port)))) {
        return false;
    }
    explained[count++] = port;
    print_refused_port(port, rule);
    return true;
}

void clues_explain_port(uint16_t guest_port) {
    if (!plan->is_quiet) {
        explain_port(guest_port);
    }
}

void clues_print_held(void) {
    for (size_t i = held_count > MAX_HELD ? held_count - MAX_HELD : 0; i < held_count; i++) {
        print_report(&held[i % MAX_HELD]);
    }
}

void clues_announce(void) {
    if (!has_clues()) {
        return;
    }
    for (size_t slot = 0; slot < REFUSED_PORT_SLOTS; slot++) {
        unsigned port = atomic_load(&report_counts->clues.refused_ports[slot]);
        if (port && explain_port(port)) {
            break;
        }
    }
    if (!has_named_a_path) {
        announce_paths();
    }
}
