/* Both sides go through the same `carry` functions, so they cannot disagree about the order. */
#include "lib/service/handover.h"

#include "ipc/areas.h"
#include "lib/confine/fail.h"
#include "lib/confine/guest_user.h"
#include "lib/confine/layers.h"
#include "lib/service/bells.h"
#include "lib/service/live.h"
#include "lib/service/outcome.h"
#include "lib/service/report.h"
#include "lib/service/shared_files.h"
#include "lib/service/tuning.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static FILE *stream;
static char buffer[BUFSIZ]; /* the stream's, which may hold secrets */
static bool is_giving;

static void carry(void *bytes, size_t size) {
    size_t done = is_giving ? fwrite(bytes, 1, size, stream) : fread(bytes, 1, size, stream);
    must(done == size ? 0 : -1, "hand a service its part");
}

static void carry_bytes(const char **bytes, size_t *size) {
    carry(size, sizeof *size);
    if (!is_giving) {
        *bytes = must_allocate(*size + 1, 1);
    }
    carry((char *)*bytes, *size);
}

static void carry_text(const char **text) {
    size_t size = is_giving ? strlen(*text) : 0;
    carry_bytes(text, &size);
}

/* Returns the array, which for the taker is new and starts with the `count` that it had. */
static void *carry_count(void *array, size_t *count, size_t element_size) {
    size_t had = *count;
    carry(count, sizeof *count);
    if (is_giving) {
        return array;
    }
    void *grown = must_allocate(*count, element_size);
    return had ? memcpy(grown, array, had * element_size) : grown;
}

static void carry_words(char ***words) {
    size_t count = 0;
    while (is_giving && *words && (*words)[count]) {
        count++;
    }
    carry(&count, sizeof count);
    if (!is_giving) {
        *words = must_allocate(count + 1, sizeof **words);
    }
    for (size_t i = 0; i < count; i++) {
        carry_text((const char **)&(*words)[i]);
    }
}

static void carry_mounts(struct plan *amended, enum process_role role) {
    bool builds_files = role == (amended->engine == ENGINE_HOST ? ROLE_CORE : ROLE_FS);
    amended->mounts = carry_count(amended->mounts, &amended->mount_count, sizeof *amended->mounts);
    for (size_t i = 0; i < amended->mount_count; i++) {
        struct plan_mount *mount = &amended->mounts[i];
        carry(&mount->type, sizeof mount->type);
        if (mount->type == MOUNT_IMAGE || (mount->type == MOUNT_HOST && amended->is_gateway)) {
            carry_text(&mount->data);
        } else if (mount->type == MOUNT_VIEW) {
            carry_text(&mount->path);
            carry_text(&mount->origin);
        }
        if (mount->type == MOUNT_VIEW && builds_files) {
            carry_bytes(&mount->data, &mount->data_size);
        }
    }
}

static void carry_amendments(struct plan *amended, enum process_role role) {
    carry(&amended->identities, sizeof amended->identities);
    amended->pins = carry_count(amended->pins, &amended->pin_count, sizeof *amended->pins);
    for (size_t i = 0; i < amended->pin_count; i++) {
        carry_text(&amended->pins[i].source);
        carry_text(&amended->pins[i].real_path);
    }
    carry_mounts(amended, role);
}

static void carry_host_entries(struct host_names *names) {
    names->entries = carry_count(names->entries, &names->entry_count, sizeof *names->entries);
    for (size_t i = 0; i < names->entry_count; i++) {
        carry_text(&names->entries[i].name);
        carry(&names->entries[i].address, sizeof names->entries[i].address);
    }
}

static void carry_lists(struct handover *handover) {
    carry_host_entries(&handover->net.names);
    carry_words(&handover->command);
    carry_words(&handover->environment);
}

static void carry_process_state(void) {
    carry(&report_fd, sizeof report_fd);
    carry(&bells, sizeof bells);
    carry(&layers, sizeof layers);
    carry(&guest_host_id, sizeof guest_host_id);
    carry_text(&message_line_end);
}

static int close_stream(void) {
    int result = fclose(stream);
    explicit_bzero(buffer, sizeof buffer);
    return result;
}

int handover_give(const struct handover *handover) {
    int fd = (int)must(memfd_create("liteshield-handover", 0), "hand a service its part");
    stream = fdopen(dup(fd), "w");
    must(stream ? 0 : -1, "hand a service its part");
    (void)setvbuf(stream, buffer, _IOFBF, sizeof buffer);
    is_giving = true;

    struct handover numbers = *handover;
    numbers.net.names.entries = NULL;
    numbers.net.names.entry_count = 0;
    numbers.command = NULL;
    numbers.environment = NULL;
    carry(&numbers, sizeof numbers);
    carry_process_state();
    struct handover lists = *handover;
    carry_lists(&lists);
    struct plan amended = *plan;
    carry_amendments(&amended, handover->role);
    must(close_stream(), "hand a service its part");
    must(lseek(fd, 0, SEEK_SET), "hand a service its part");
    return fd;
}

static void map_memory(enum process_role role, const struct sandbox_files *files) {
    if (plan->engine == ENGINE_HOST) {
        report_counts = shared_file_map(files->memory_fd, sizeof *report_counts);
    } else if (role != ROLE_NAT) {
        areas = layout_within(files->area_limit);
        shared = shared_file_map(files->memory_fd, areas.size);
        report_counts = &shared->reports;
    }
}

const struct handover *handover_take(int argc, char **argv) {
    static struct handover handover;
    static struct plan loaded;
    stream = argc == 2 ? fdopen((int)strtol(argv[1], NULL, 10), "r") : NULL;
    if (!stream) {
        fail(NULL, "only LiteShield's launcher can start this program");
    }
    (void)setvbuf(stream, buffer, _IOFBF, sizeof buffer);
    carry(&handover, sizeof handover);
    carry_process_state();
    outcome = shared_file_map(handover.files.outcome_fd, sizeof *outcome);
    report_attach(report_fd);
    outcome_take_failures();

    carry_lists(&handover);
    plan_read(handover.files.plan_fd, &loaded);
    carry_amendments(&loaded, handover.role);
    (void)close_stream();
    plan = &loaded;

    map_memory(handover.role, &handover.files);
    if (plan->manager.is_set) {
        live_setup();
    }
    tuning_calibrate();
    return &handover;
}

static void wipe_words(char **words) {
    for (; *words; words++) {
        explicit_bzero(*words, strlen(*words));
    }
}

void handover_forget_views(void) {
    for (size_t i = 0; i < plan->mount_count; i++) {
        if (plan->mounts[i].type == MOUNT_VIEW) {
            explicit_bzero((char *)plan->mounts[i].data, plan->mounts[i].data_size);
        }
    }
}

void handover_forget_secrets(const struct handover *handover) {
    handover_forget_views();
    wipe_words(handover->command + 1);
    wipe_words(handover->environment);
}
