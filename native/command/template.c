#include "command/template.h"

#include "lib/confine/descriptors.h"

#include <asm/hwcap2.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>

/* One record, without its name. */
struct step {
    const struct field *fields;
    const struct run_request *request;
    struct filled_template *filled;
};

static uint64_t number_at(struct step step, int index) {
    return number_in(step.fields[index], UINT64_MAX);
}

static mode_t kind_of(const char *path, int flags) {
    struct stat status;
    return fstatat(AT_FDCWD, path, &status, flags) < 0 ? 0 : status.st_mode & S_IFMT;
}

static bool check_kind(struct step step) {
    return kind_of(step.fields[0].bytes, 0) == number_at(step, 1);
}

static bool check_own_kind(struct step step) {
    return kind_of(step.fields[0].bytes, AT_SYMLINK_NOFOLLOW) == number_at(step, 1);
}

/* The target of what is no link is empty. */
static bool check_link(struct step step) {
    char target[PATH_MAX];
    ssize_t length = readlink(step.fields[0].bytes, target, sizeof target - 1);
    target[length < 0 ? 0 : length] = '\0';
    return strcmp(target, step.fields[1].bytes) == 0;
}

static bool check_version(struct step step) {
    struct stat status;
    if (stat(step.fields[0].bytes, &status) < 0) {
        return false;
    }
    char version[96];
    (void)snprintf(version, sizeof version, "%ju %ju %jd %jd", (uintmax_t)status.st_dev,
                   (uintmax_t)status.st_ino, (intmax_t)status.st_size,
                   (intmax_t)status.st_ctim.tv_sec * 1000000000 + status.st_ctim.tv_nsec);
    return strcmp(version, step.fields[1].bytes) == 0;
}

static bool check_fsgsbase(struct step step) {
    bool is_offered = getauxval(AT_HWCAP2) & HWCAP2_FSGSBASE;
    return is_offered == number_at(step, 1);
}

/* Anything but a regular file is left unread, because a pipe's bytes would be lost to Python. */
static bool read_content(struct step step) {
    const char *path = step.fields[0].bytes;
    struct buffer *files = &step.filled->files;
    size_t start = files->size;
    size_t size = number_at(step, 1);
    AUTO_CLOSE int fd = S_ISREG(kind_of(path, 0)) ? open(path, O_RDONLY | O_NOCTTY) : -1;
    return fd >= 0 && buffer_read(files, fd, size) && files->size - start == size;
}

static bool note_launcher(struct step step) {
    step.filled->launcher = step.fields[0].bytes;
    return true;
}

static bool add_bytes(struct step step) {
    buffer_add(&step.filled->plan, step.fields[0].bytes, step.fields[0].size);
    return true;
}

static bool add_excerpt(struct step step) {
    const struct buffer *files = &step.filled->files;
    size_t end = number_in(step.fields[1], files->size);
    size_t start = number_in(step.fields[0], end);
    buffer_add(&step.filled->plan, files->bytes + start, end - start);
    return true;
}

/* Fails if the request has no `value`. */
static bool add_record(struct step step, const char *name, const char *value) {
    buffer_add_record(&step.filled->plan, (const char *[]){name, value, NULL});
    return value != NULL;
}

static bool add_command(struct step step) {
    for (char **word = step.request->command; *word; word++) {
        add_record(step, "argument", *word);
    }
    return true;
}

static bool add_variable(struct step step) {
    return add_record(step, "environment", request_variable(step.request, step.fields[0].bytes));
}

static bool add_events(struct step step) {
    return add_record(step, "events_file", step.request->events);
}

/* A workload is named after its program, and failing that after its host. */
static bool add_identity(struct step step) {
    const char *program = step.request->command[0];
    if (!program) {
        return false;
    }
    const char *name = *basename(program) ? basename(program) : step.fields[0].bytes;
    buffer_add_record(&step.filled->plan,
                      (const char *[]){"identity", name, step.fields[1].bytes, NULL});
    return true;
}

static const struct {
    const char *name;
    size_t field_count;
    bool (*take)(struct step step);
} step_types[] = {
    {"version", 2, check_version},   {"kind", 2, check_kind},
    {"own kind", 2, check_own_kind}, {"link", 2, check_link},
    {"fsgsbase", 2, check_fsgsbase}, {"content", 2, read_content},
    {"launcher", 1, note_launcher},  {"bytes", 1, add_bytes},
    {"excerpt", 2, add_excerpt},     {"command", 0, add_command},
    {"variable", 1, add_variable},   {"events", 0, add_events},
    {"identity", 2, add_identity},
};

static bool take_step(const char *name, size_t field_count, struct step step) {
    for (size_t i = 0; i < sizeof step_types / sizeof *step_types; i++) {
        if (strcmp(name, step_types[i].name) == 0) {
            return field_count == step_types[i].field_count && step_types[i].take(step);
        }
    }
    return false;
}

bool template_fill(struct record_reader template, const struct run_request *request,
                   struct filled_template *filled) {
    *filled = (struct filled_template){0};
    while (template.left > 0) {
        struct field fields[MAX_FIELDS] = {0};
        size_t count = take_record(&template, fields);
        if (!take_step(fields[0].bytes, count - 1, (struct step){fields + 1, request, filled})) {
            return false;
        }
    }
    return filled->launcher != NULL;
}
