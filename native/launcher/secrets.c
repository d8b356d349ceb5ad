#include "launcher/secrets.h"

#include "lib/confine/descriptors.h"
#include "lib/confine/fail.h"
#include "lib/mounts/resolve.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MAX_SECRET_SIZE = 1024 * 1024,
    MAX_TEXT_SIZE = 128 * 1024, /* the kernel's limit for a variable or an argument */
    SHORTEST_CONCEALED = 4,     /* Anything shorter is part of most paths by chance. */
};

static struct value {
    char *bytes;
    size_t size;
    size_t line_size; /* without the line breaks that end it */
    char *assignment;
} * values;
static size_t value_count;

static char **filled_arguments;
static size_t filled_count;

static void read_file(const struct plan_secret *secret, struct value *value) {
    AUTO_CLOSE int fd = open_source(secret->source, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0) {
        fail(errno == ENOENT ? "create it, or correct the secret's `file`" : NULL,
             "cannot read the secret in %s: %s (%s)", secret->source, strerror(errno),
             secret->origin);
    }
    if (!S_ISREG(status.st_mode) || status.st_size > MAX_SECRET_SIZE) {
        fail("mount it under `filesystem` instead",
             "the secret in %s is not a regular file of at most 1 MiB (%s)", secret->source,
             secret->origin);
    }
    value->bytes = must_allocate((size_t)status.st_size + 1, 1);
    value->size = (size_t)must(read(fd, value->bytes, (size_t)status.st_size), "read a secret");
}

static void read_variable(const struct plan_secret *secret, struct value *value) {
    const char *text = getenv(secret->source);
    if (!text) {
        fail("set it in the environment that starts the sandbox",
             "the variable %s, which holds a secret, is not set (%s)", secret->source,
             secret->origin);
    }
    value->bytes = must_copy(text);
    value->size = strlen(text);
}

static char *assign(const struct plan_secret *secret, const struct value *value) {
    size_t size = strlen(secret->variable) + value->line_size + 2;
    if (memchr(value->bytes, '\0', value->line_size) || size > MAX_TEXT_SIZE) {
        fail("leave `env` out, and read the file",
             "the secret %s holds a NUL or is too long for a variable (%s)", secret->path,
             secret->origin);
    }
    char *assignment = must_allocate(size, 1);
    memcpy(stpcpy(stpcpy(assignment, secret->variable), "="), value->bytes, value->line_size);
    return assignment;
}

static size_t find_secret(const struct plan *source, const char *path) {
    for (size_t i = 0; i < source->secret_count; i++) {
        if (strcmp(source->secrets[i].path, path) == 0) {
            return i;
        }
    }
    fail(NULL, "the command uses the secret %s, which the plan lacks", path);
}

static char *fill_in(const struct plan_secret_argument *argument, const struct plan_secret *secret,
                     const struct value *value) {
    /* To most servers, an empty password means that none is needed. */
    if (value->line_size == 0) {
        fail("give it a value", "the secret in %s is empty, and the command needs it (%s)",
             secret->source, secret->origin);
    }
    size_t size = 1;
    for (size_t i = 0; i < argument->template_size; i++) {
        size += argument->template[i] ? 1 : value->line_size;
    }
    if (memchr(value->bytes, '\0', value->line_size) || size > MAX_TEXT_SIZE) {
        fail("have the program read the file",
             "the secret %s holds a NUL or is too long for an argument (%s)", secret->path,
             secret->origin);
    }
    char *filled = must_allocate(size, 1);
    char *end = filled;
    for (size_t i = 0; i < argument->template_size; i++) {
        if (argument->template[i]) {
            *end++ = argument->template[i];
        } else {
            end = mempcpy(end, value->bytes, value->line_size);
        }
    }
    return filled;
}

static void fill_in_command(struct plan *source) {
    filled_arguments = must_allocate(source->secret_argument_count, sizeof *filled_arguments);
    for (; filled_count < source->secret_argument_count; filled_count++) {
        const struct plan_secret_argument *argument = &source->secret_arguments[filled_count];
        size_t index = find_secret(source, argument->secret_path);
        filled_arguments[filled_count] = fill_in(argument, &source->secrets[index], &values[index]);
        source->command[argument->position] = filled_arguments[filled_count];
    }
}

void secrets_read(struct plan *source) {
    values = must_allocate(source->secret_count, sizeof *values);
    for (; value_count < source->secret_count; value_count++) {
        const struct plan_secret *secret = &source->secrets[value_count];
        struct value *value = &values[value_count];
        (secret->is_file ? read_file : read_variable)(secret, value);
        value->line_size = value->size;
        while (value->line_size > 0 && (value->bytes[value->line_size - 1] == '\n' ||
                                        value->bytes[value->line_size - 1] == '\r')) {
            value->line_size--;
        }
        /* These lists have room for every record. */
        source->mounts[source->mount_count++] = (struct plan_mount){.type = MOUNT_VIEW,
                                                                    .path = secret->path,
                                                                    .data = value->bytes,
                                                                    .data_size = value->size,
                                                                    .origin = secret->origin};
        if (*secret->variable) {
            value->assignment = assign(secret, value);
            source->environment[source->environment_count++] = value->assignment;
        }
    }
    fill_in_command(source);
}

void secrets_tell_trace(struct boot_trace *trace) {
    trace->has_secrets = value_count > 0;
    for (const struct value *value = values; value < values + value_count; value++) {
        uint16_t size =
            value->line_size < TRACED_SECRET_SIZE ? (uint16_t)value->line_size : TRACED_SECRET_SIZE;
        if (sizeof size + size > sizeof trace->secrets - trace->secrets_size) {
            fail("trace with fewer secrets", "--trace cannot mask this many secrets");
        }
        char *end = mempcpy(trace->secrets + trace->secrets_size, &size, sizeof size);
        memcpy(end, value->bytes, size);
        trace->secrets_size += sizeof size + size;
    }
}

void secrets_forget_environment(void) {
    for (char **variable = environ; *variable; variable++) {
        explicit_bzero(*variable, strlen(*variable));
    }
}

void secrets_forget(void) {
    for (struct value *value = values; value < values + value_count; value++) {
        explicit_bzero(value->bytes, value->size);
        if (value->assignment) {
            explicit_bzero(value->assignment, strlen(value->assignment));
        }
    }
    value_count = 0;
    for (size_t i = 0; i < filled_count; i++) {
        explicit_bzero(filled_arguments[i], strlen(filled_arguments[i]));
    }
    filled_count = 0;
}

bool secrets_conceal(char *text) {
    static const char mask[SHORTEST_CONCEALED - 1] = "***";
    bool found_any = false;
    for (const struct value *value = values; value < values + value_count; value++) {
        for (char *found = text;
             value->line_size >= SHORTEST_CONCEALED &&
             (found = memmem(found, strlen(found), value->bytes, value->line_size));) {
            const char *rest = found + value->line_size;
            found = mempcpy(found, mask, sizeof mask);
            memmove(found, rest, strlen(rest) + 1);
            found_any = true;
        }
    }
    return found_any;
}
