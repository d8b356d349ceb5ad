/*
 * Files of /proc that the kernel words in the host's terms. `maps` names files as this service sees
 * them, `status` names the caller as every process's user, `stat` knows of no terminal, and
 * `meminfo` of no limit. Each is read whole and reworded when a guest reads its start. The text is
 * kept for the reads that follow, so that readers who take turns neither repeat that work nor see
 * lines of two versions.
 */
#include "fs/proc_text.h"
#include "fs/file_finder.h"
#include "fs/machine.h"
#include "fs/proc_names.h"
#include "ipc/monitor.h"
#include "lib/service/service.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    TEXT_SIZE = 32 * 1024 * 1024, /* costs memory only where it is used */
    LONGEST_LINE = 3 * PATH_MAX,
    MAX_TEXTS = 256,
    NAME_SIZE = sizeof shared->given_names->text,
};

static char original[TEXT_SIZE];

/* The texts lie end to end, oldest first. Those that are kept leave room for one more. */
static char reworded[2 * TEXT_SIZE];
static size_t reworded_size;
static struct text {
    const struct handle *handle;
    size_t start;
    size_t size;
} texts[MAX_TEXTS];
static size_t text_count;

static struct text *text_of(const struct handle *handle) {
    for (struct text *text = texts; text < texts + text_count; text++) {
        if (text->handle == handle) {
            return text;
        }
    }
    return NULL;
}

static void drop_text(struct text *text) {
    size_t gap = text->size;
    reworded_size -= gap;
    memmove(reworded + text->start, reworded + text->start + gap, reworded_size - text->start);
    for (text_count--; text < texts + text_count; text++) {
        *text = text[1];
        text->start -= gap;
    }
}

void proc_text_forget(const struct handle *handle) {
    struct text *text = text_of(handle);
    if (text) {
        drop_text(text);
    }
}

/* The guest names the memfd that holds a private file after that file. Returns NULL for any other.
 */
static char *reword_private_mapping(char *end, const char *line) {
    static const char prefix[] = " /memfd:" PRIVATE_FILE_PREFIX;
    static const char suffix[] = " (deleted)";
    const char *found = strstr(line, prefix);
    if (!found || strlen(found) < strlen(prefix) + strlen(suffix)) {
        return NULL;
    }
    const char *path = found + strlen(prefix);
    end = mempcpy(end, line, (size_t)(found + 1 - line));
    return mempcpy(end, path, strlen(path) - strlen(suffix));
}

/* A mapped file's path starts with the kernel's name for the root of its mount. */
static char *reword_mapping(char *end, const char *line) {
    char *after_private = reword_private_mapping(end, line);
    if (after_private) {
        return after_private;
    }
    const char *path = strstr(line, " /");
    const char *rest = NULL;
    const struct plan_mount *mount = path ? staging_find(path + 1, &rest) : NULL;
    if (!mount) {
        return stpcpy(end, line);
    }
    end = mempcpy(end, line, (size_t)(path + 1 - line));
    bool is_root = strcmp(mount->path, "/") == 0 && *rest;
    return stpcpy(stpcpy(end, is_root ? "" : mount->path), rest);
}

/* Programs know core as process 1, whatever its ID, and take it for the parent of the hidden
 * housekeeper's children. */
static long shown_pid(const char *number) {
    long pid = strtol(number, NULL, 10);
    return pid == shared->boot.core_pid || pid == shared->housekeeper_pid ? INIT_PID : pid;
}

/* The lines that start with NS have one number for each PID namespace that the reader sees. */
static bool names_a_relative(const char *line) {
    return strncmp(line, "PPid:", 5) == 0 || strncmp(line, "NSsid:", 6) == 0 ||
           strncmp(line, "NSpgid:", 7) == 0;
}

static char *reword_status(char *end, const char *line, const struct credentials *guest) {
    if (names_a_relative(line)) {
        int length = (int)strcspn(line, ":") + 1;
        return end + sprintf(end, "%.*s\t%ld", length, line, shown_pid(line + length));
    }
    bool is_user = strncmp(line, "Uid:", 4) == 0;
    if (is_user || strncmp(line, "Gid:", 4) == 0) {
        struct id_set ids = is_user ? guest->user : guest->group;
        return end + sprintf(end, "%.4s\t%u\t%u\t%u\t%u", line, ids.real, ids.effective, ids.saved,
                             ids.file);
    }
    if (strncmp(line, "Groups:", 7) != 0) {
        return stpcpy(end, line);
    }
    end = stpcpy(end, "Groups:\t");
    for (uint32_t i = 0; i < MAX_GROUPS && i < guest->group_count; i++) {
        end += sprintf(end, i ? " %u" : "%u", guest->groups[i]);
    }
    return stpcpy(end, " ");
}

/* The number of the terminal that controls the session, or -1. */
static int find_terminal(int session) {
    for (uint32_t number = 0; number < MAX_TERMINALS && session > 0; number++) {
        if (atomic_load(&shared->terminals[number / 64]) & bit_of(number) &&
            shared->terminal_entries[number].session == session) {
            return (int)number;
        }
    }
    return -1;
}

static const char *skip_fields(const char *space, int count) {
    for (; count > 0 && *space; count--) {
        space = strchrnul(space + 1, ' ');
    }
    return space;
}

/* After the name come the state, parent, group, session, terminal and its foreground group. */
static char *reword_stat(char *end, const char *line, int slot) {
    const char *name_end = strrchr(line, ')');
    if (!name_end) {
        return stpcpy(end, line);
    }
    const char *parent = skip_fields(name_end + 1, 1);
    const char *session = skip_fields(parent, 2);
    end = mempcpy(end, line, (size_t)(parent - line));
    end += sprintf(end, " %ld %ld %ld", shown_pid(parent), shown_pid(skip_fields(parent, 1)),
                   shown_pid(session));
    int terminal =
        slot < 0 || shared->left_terminal[slot] ? -1 : find_terminal((int)shown_pid(session));
    if (terminal < 0) {
        return stpcpy(end, skip_fields(session, 1));
    }
    end += sprintf(end, " %d %d", TERMINAL_SLAVE_MAJOR << 8 | terminal,
                   shared->terminal_entries[terminal].foreground);
    return stpcpy(end, skip_fields(session, 3));
}

/* Mappings are listed upwards, each starting with its address. Their details start otherwise. */
static bool starts_monitors_mappings(const char *line) {
    char *after;
    return strtoull(line, &after, 16) >= GUEST_END && *after == '-';
}

/* Zeroes the fields of `stat` that say where the monitor's code, data and stack are. */
static void hide_monitors_addresses(char *line) {
    char *next = strrchr(line, ')');
    for (int field = 2; next && *next; next++) {
        if (*next == ' ') {
            field++;
        } else if ((field >= 26 && field <= 30) || (field >= 45 && field <= 51)) {
            *next = '0';
        }
    }
}

static long read_original(struct handle *handle) {
    size_t size = 0;
    for (long step = 1; step > 0; size += (size_t)step) {
        step =
            host_backend.read(handle, original + size, sizeof original - 1 - size, (int64_t)size);
        if (step < 0) {
            return step;
        }
    }
    original[size] = '\0';
    return 0;
}

static long read_original_stat(const struct handle *handle) {
    long size = finder_read_stat(handle->fd, (struct span){original, sizeof original - 1});
    original[size < 0 ? 0 : size] = '\0';
    return size < 0 ? size : 0;
}

/* The name that another thread has given this one, if the kernel still has the old one. */
static bool find_given_name(uint32_t tid, char name[NAME_SIZE]) {
    uint32_t extent = atomic_load(&shared->given_name_extent);
    for (uint32_t slot = 0; slot < extent && slot < MAX_THREADS; slot++) {
        if (atomic_load(&shared->given_names[slot].tid) == tid) {
            memcpy(name, shared->given_names[slot].text, NAME_SIZE - 1);
            name[NAME_SIZE - 1] = '\0';
            return true;
        }
    }
    return false;
}

/* Puts such a name in the kernel's text. */
static void insert_given_name(enum entry_kind kind, uint32_t tid) {
    char name[NAME_SIZE];
    if (kind == ENTRY_MAPPINGS || !find_given_name(tid, name)) {
        return;
    }
    char *start = original;
    char *end = strrchr(original, '\n');
    if (kind == ENTRY_STAT) {
        start = strchrnul(original, '(') + 1;
        end = strrchr(original, ')');
    } else if (kind == ENTRY_STATUS) {
        start = strchrnul(original, '\t') + 1;
        end = strchr(original, '\n');
        name[strcspn(name, "\n")] = '\0';
    }
    if (end && end >= start && strlen(original) < sizeof original - NAME_SIZE) {
        memmove(start + strlen(name), end, strlen(end) + 1);
        memmove(start, name, strnlen(name, NAME_SIZE));
    }
}

static char *reword_line(char *end, char *line, enum entry_kind kind, int slot) {
    switch (kind) {
    case ENTRY_MAPPINGS:
        return reword_mapping(end, line);
    case ENTRY_STAT:
        if (plan->engine == ENGINE_KVM) {
            hide_monitors_addresses(line);
        }
        return reword_stat(end, line, slot);
    case ENTRY_STATUS:
        /* One that has ended gets the housekeeper's, with which the sandbox began. */
        return reword_status(end, line, &shared->credentials[slot < 0 ? HOUSEKEEPER_SLOT : slot]);
    default:
        return stpcpy(end, line);
    }
}

/* These two return the end of the text, or NULL if it does not fit. */
static char *reword_process_file(char *start, enum entry_kind kind, struct proc_subject subject) {
    insert_given_name(kind, subject.thread);
    int slot = process_find(subject.pid);
    char *end = start;
    char *rest = original;
    for (char *line; (line = strsep(&rest, "\n")) && rest;) {
        if (plan->engine == ENGINE_KVM && kind == ENTRY_MAPPINGS &&
            starts_monitors_mappings(line)) {
            break;
        }
        if (strlen(line) + LONGEST_LINE > (size_t)(start + TEXT_SIZE - end)) {
            return NULL;
        }
        end = reword_line(end, line, kind, slot);
        *end++ = '\n';
    }
    return end;
}

static char *reword_system_file(char *start, enum entry_kind kind) {
    if (strlen(original) + LONGEST_LINE > TEXT_SIZE) {
        return NULL;
    }
    switch (kind) {
    case ENTRY_CPU_INFO:
        return machine_reword_cpuinfo(start, original);
    case ENTRY_CPU_TIMES:
        return machine_reword_stat(start, original);
    default:
        return machine_reword_meminfo(start, original);
    }
}

static long reword(struct handle *handle) {
    enum entry_kind kind = (enum entry_kind)handle->variant;
    long error = kind == ENTRY_STAT ? read_original_stat(handle) : read_original(handle);
    if (error) {
        return error;
    }
    while (text_count == MAX_TEXTS || reworded_size > TEXT_SIZE) {
        drop_text(texts);
    }
    struct proc_subject subject = handle->reply.subject;
    char *start = reworded + reworded_size;
    char *end =
        subject.pid ? reword_process_file(start, kind, subject) : reword_system_file(start, kind);
    if (!end) {
        return -ENOMEM;
    }
    texts[text_count++] = (struct text){handle, reworded_size, (size_t)(end - start)};
    reworded_size += (size_t)(end - start);
    return 0;
}

long proc_text_read(struct handle *handle, struct span into, int64_t offset) {
    if (offset == 0 || !text_of(handle)) {
        proc_text_forget(handle);
        long error = reword(handle);
        if (error) {
            return error;
        }
    }
    const struct text *text = text_of(handle);
    return read_text((struct span){reworded + text->start, text->size}, into.bytes, into.size,
                     offset);
}
