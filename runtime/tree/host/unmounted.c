#include "tree/host/unmounted.h"

#include "requests.h"
#include "text.h"

enum {
    REMEMBERED_COUNT = 8,
    REMEMBERED_PATH_SIZE = 248,
};

/* Threads race on these, which at worst garbles a message. The last byte always stays NUL. */
static struct miss {
    int syscall;
    bool named;
    uint32_t length;
    char path[REMEMBERED_PATH_SIZE];
} misses[REMEMBERED_COUNT];
static unsigned miss_count;

/* As /etc/redis is for redis-server. What a library looks for, every program does without. */
static bool is_named_after_program(const char *name, size_t length) {
    size_t stem = 0;
    while (stem < length && name[stem] != '.') {
        stem++;
    }
    const char *program = current_process()->record->program_path;
    for (size_t at = 0, size = strlen(program); stem > 0 && at + stem < size; at++) {
        if (program[at] == '/' && memcmp(program + at + 1, name, stem) == 0) {
            return true;
        }
    }
    return false;
}

static void leave_clue(const struct walk *walk) {
    for (size_t i = 0; i < CLUE_FOLDER_COUNT && !walk->start; i++) {
        size_t start = strlen(clue_folders[i]);
        size_t end = start;
        while (end < walk->length && walk->path[end] != '/') {
            end++;
        }
        if (end > start && memcmp(walk->path, clue_folders[i], start) == 0 &&
            is_named_after_program(walk->path + start, end - start)) {
            uint32_t clue = clue_for_path(walk->path, end);
            shared->reports.clues.missed_names[clue % MISSED_NAME_SLOTS] = clue;
        }
    }
}

long unmounted_remember(const struct walk *walk) {
    leave_clue(walk);
    const char *path = walk->given->text;
    size_t length = walk->given->length;
    if (length < REMEMBERED_PATH_SIZE) {
        struct miss *miss = &misses[miss_count++ % REMEMBERED_COUNT];
        memcpy(miss->path, path, length + 1);
        miss->length = (uint32_t)length;
        miss->named = false;
        miss->syscall = current_thread()->syscall;
    }
    return -ENOENT;
}

/* The program would complain about the link, which is there, and leave its user puzzled. */
long unmounted_refuse(const struct walk *walk, int flags) {
    if (walk->has_left_host_link) {
        char path[PATH_MAX];
        struct text text = text_in(path, sizeof path);
        text_add_bytes(&text, walk->path, walk->length);
        report_detailed(REPORT_UNMOUNTED, flags & ~OPEN_FOR_EXECUTION, path);
    }
    return unmounted_remember(walk);
}

static bool continues_a_path(char byte) {
    return (byte >= 'a' && byte <= 'z') || (byte >= 'A' && byte <= 'Z') ||
           (byte >= '0' && byte <= '9') || byte == '/' || byte == '_' || byte == '-';
}

static bool names_path(const char *text, size_t size, const struct miss *miss) {
    size_t length = miss->length;
    for (size_t at = 0; length && at + length <= size; at++) {
        if (memcmp(text + at, miss->path, length) == 0 &&
            (at == 0 || !continues_a_path(text[at - 1])) &&
            (at + length == size || !continues_a_path(text[at + length]))) {
            return true;
        }
    }
    return false;
}

bool unmounted_has_misses(void) {
    return miss_count > 0;
}

void unmounted_check_complaint(const char *text, size_t size) {
    struct thread *thread = current_thread();
    int writing_call = thread->syscall;
    for (struct miss *miss = misses; miss < misses + REMEMBERED_COUNT; miss++) {
        miss->named |= names_path(text, size, miss);
        /* Programs write a complaint in pieces, and the report should not land among them. */
        if (miss->named && text[size - 1] == '\n') {
            miss->named = false;
            miss->length = 0;
            thread->syscall = miss->syscall;
            report(REPORT_UNMOUNTED, miss->path);
        }
    }
    thread->syscall = writing_call;
}
