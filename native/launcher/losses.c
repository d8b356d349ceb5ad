#include "launcher/losses.h"

#include "ipc/shared.h"
#include "launcher/secrets.h"
#include "lib/confine/fail.h"
#include "lib/reports/json.h"
#include "lib/service/outcome.h"
#include "lib/service/service.h"

#include <stdio.h>
#include <string.h>

enum {
    TEXT_SIZE = 2048,
};

static const struct plan *launched;
static struct bitset discarded; /* indices into its mounts */

void losses_prepare(void) {
    launched = plan;
}

void losses_note_discarded(int32_t mount) {
    if (mount >= 0 && (size_t)mount < launched->mount_count) {
        bitset_add(&discarded, (uint32_t)mount);
    }
}

static bool was_discarded(size_t mount) {
    return bitset_next(&discarded, (uint32_t)mount) == (int)mount;
}

static void add_to_list(char list[TEXT_SIZE], const char *item) {
    size_t used = strlen(list);
    (void)snprintf(list + used, TEXT_SIZE - used, "%s%s", used ? ", " : "", item);
}

static void announce_discarded(void) {
    char paths[TEXT_SIZE] = "";
    for (size_t i = 0; i < launched->mount_count; i++) {
        if (was_discarded(i)) {
            add_to_list(paths, launched->mounts[i].path);
        }
    }
    if (!*paths) {
        return;
    }
    char text[2 * TEXT_SIZE];
    (void)snprintf(text, sizeof text, "the changes to %s were discarded; to keep them, %s", paths,
                   !plan->manager.is_set
                       ? "use `liteshield run --changes DIR`"
                       : "mount a host folder with mode: rw where they are written");
    print_message("note", text, NULL);
}

/* The workload chose it. Returns false after the last. */
static bool copy_killed_name(size_t index, char name[PROCESS_NAME_SIZE]) {
    if (index >= MAX_KILLED_NAMES) {
        return false;
    }
    memcpy(name, outcome->killed_names[index], PROCESS_NAME_SIZE);
    name[PROCESS_NAME_SIZE - 1] = '\0';
    secrets_conceal(name);
    return outcome->killed_processes > index && name[0];
}

static void announce_killed(void) {
    uint32_t count = outcome->killed_processes;
    char names[TEXT_SIZE] = "";
    char name[PROCESS_NAME_SIZE];
    size_t named = 0;
    for (; copy_killed_name(named, name); named++) {
        add_to_list(names, name);
    }
    if (named > 0 && named < count) {
        add_to_list(names, "...");
    }
    char text[2 * TEXT_SIZE];
    (void)snprintf(text, sizeof text, "killed %u %s still running when the command ended%s%s",
                   count, count == 1 ? "process that was" : "processes that were",
                   named ? ": " : "", names);
    print_message("note", text, NULL);
}

void losses_announce(bool was_stopped) {
    if (plan->is_quiet) {
        return;
    }
    /* A container's processes end with its first one, in every runtime. */
    bool is_container = plan->container.is_set && !plan->join.is_set;
    if (outcome->killed_processes > 0 && !was_stopped && !is_container) {
        announce_killed();
    }
    announce_discarded();
}

bool losses_write(int fd) {
    bool is_written = true;
    const char *separator = "";
    json_add(", \"discarded\": [");
    for (size_t i = 0; i < launched->mount_count; i++) {
        if (was_discarded(i)) {
            json_add("%s", separator);
            json_add_string(launched->mounts[i].path);
            is_written &= json_write(fd);
            separator = ", ";
        }
    }
    json_add("], \"killed\": {\"count\": %u, \"names\": [", outcome->killed_processes);
    char name[PROCESS_NAME_SIZE];
    for (size_t i = 0; copy_killed_name(i, name); i++) {
        json_add("%s", i > 0 ? ", " : "");
        json_add_string(name);
    }
    json_add("]}");
    return json_write(fd) && is_written;
}
