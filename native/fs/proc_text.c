/*
 * Files of /proc that the kernel words in the host's terms. `maps` names files as this service sees
 * them, `status` names the caller as every process's user, and `stat` knows of no terminal. Each is
 * read whole and reworded when a guest reads its start. The text is kept for the reads that follow,
 * so that readers who take turns neither repeat that work nor see lines of two versions.
 */
#include "fs/proc_text.h"
#include "fs/file_finder.h"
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

/* Without a PID namespace core has an ID of the host's, and programs know it as process 1. */
static long shown_pid(const char *number) {
    long pid = strtol(number, NULL, 10);
    return pid == shared->boot.core_pid ? INIT_PID : pid;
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

static long reword(struct handle *handle, enum proc_text kind, uint32_t pid) {
    long error = kind == PROC_TEXT_STAT ? read_original_stat(handle) : read_original(handle);
    if (error) {
        return error;
    }
    while (text_count == MAX_TEXTS || reworded_size > TEXT_SIZE) {
        drop_text(texts);
    }
    int slot = process_find(pid);
    char *start = reworded + reworded_size;
    char *end = start;
    char *rest = original;
    bool has_monitor = plan->engine == ENGINE_KVM;
    for (char *line; (line = strsep(&rest, "\n")) && rest;) {
        if (has_monitor && kind == PROC_TEXT_MAPPINGS && starts_monitors_mappings(line)) {
            break;
        }
        if (has_monitor && kind == PROC_TEXT_STAT) {
            hide_monitors_addresses(line);
        }
        if (strlen(line) + LONGEST_LINE > (size_t)(start + TEXT_SIZE - end)) {
            return -ENOMEM;
        }
        if (kind == PROC_TEXT_MAPPINGS) {
            end = reword_mapping(end, line);
        } else if (kind == PROC_TEXT_STAT) {
            end = reword_stat(end, line, slot);
        } else {
            /* One that has ended gets the housekeeper's, which are those that the sandbox began
             * with. */
            end =
                reword_status(end, line, &shared->credentials[slot < 0 ? HOUSEKEEPER_SLOT : slot]);
        }
        *end++ = '\n';
    }
    texts[text_count++] = (struct text){handle, reworded_size, (size_t)(end - start)};
    reworded_size += (size_t)(end - start);
    return 0;
}

long proc_text_read(struct handle *handle, enum proc_text kind, uint32_t pid, struct span into,
                    int64_t offset) {
    if (offset == 0 || !text_of(handle)) {
        proc_text_forget(handle);
        long error = reword(handle, kind, pid);
        if (error) {
            return error;
        }
    }
    const struct text *text = text_of(handle);
    return read_text((struct span){reworded + text->start, text->size}, into.bytes, into.size,
                     offset);
}
