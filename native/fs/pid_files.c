/*
 * A server keeps a second copy of itself from its data with a PID file. Each sandbox numbers its
 * own processes, so a copy in another sandbox would take that file for stale and remove it.
 *
 * A PID file is therefore live from when a sandbox writes it until the file or the sandbox is gone,
 * and no other sandbox may change it meanwhile. The mark that says so is on the file's folder,
 * because programs lock the whole of their PID files. Its offset names the file and the workload.
 */
#include "fs/pid_files.h"

#include "fs/denials.h"
#include "lib/confine/descriptors.h"
#include "lib/confine/fail.h"
#include "lib/mounts/folder_marks.h"
#include "lib/service/report.h"
#include "lib/service/service.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MAX_LIVE_FILES = 128,
    WORKLOAD_BITS = 28, /* of a pipe's inode number, which Linux counts up for the whole host */
    WORKLOAD_COUNT = 1 << WORKLOAD_BITS,
    INODE_COUNT = 1 << (MARK_KIND_SHIFT - WORKLOAD_BITS),
    LONGEST_PID_TEXT = 31,
};

static struct live_file {
    struct file_identity identity;
    int file_fd;   /* It keeps the inode's number from going to another file. */
    int folder_fd; /* It holds the mark. */
} live_files[MAX_LIVE_FILES];

static size_t live_count;
static uint64_t own_workload;

/* A workload shares one pipe with its health checks and commands, and with no other. */
static int find_own_pipe(void) {
    if (plan->manager.is_set) {
        return plan->manager.beacon_fd;
    }
    return plan->join.is_set ? plan->join.lifeline_fd : report_fd;
}

void pid_files_prepare(void) {
    struct stat pipe;
    must(fstat(find_own_pipe(), &pipe), "identify the workload");
    own_workload = pipe.st_ino % WORKLOAD_COUNT;
}

static bool ends_with_word(const struct place *place, const char *word) {
    size_t length = strlen(word);
    if (place->length <= place->mount_length + length) {
        return false;
    }
    const char *ending = place->path + place->length - length;
    return strchr("/._-", ending[-1]) && strcasecmp(ending, word) == 0;
}

/* The recorder knows PID files by the same names, in liteshield/profile/record/guards.py. */
bool is_pid_file(const struct place *place) {
    return place->mount->writable && place->mount->spec->type == MOUNT_HOST &&
           (ends_with_word(place, "pid") || ends_with_word(place, "pidfile"));
}

static uint64_t first_offset(const struct file_status *file) {
    return (uint64_t)MARK_PID_FILE << MARK_KIND_SHIFT | (file->inode % INODE_COUNT)
                                                            << WORKLOAD_BITS;
}

static bool has_foreign_mark(int folder_fd, const struct file_status *file) {
    uint64_t first = first_offset(file);
    uint64_t next_workload = own_workload + 1;
    uint64_t distance;
    return mark_find(folder_fd, first, own_workload, &distance) ||
           mark_find(folder_fd, first + next_workload, WORKLOAD_COUNT - next_workload, &distance);
}

static bool is_live_elsewhere(const struct place *place) {
    if (!place->found || !is_pid_file(place)) {
        return false;
    }
    AUTO_CLOSE int folder_fd = host_open_parent(place, O_RDONLY);
    return folder_fd >= 0 && has_foreign_mark(folder_fd, &place->status);
}

int pid_files_check(const struct place *place, int open_flags) {
    return is_live_elsewhere(place) ? deny(REPORT_LIVE_PID_FILE, place, open_flags, -EBUSY) : 0;
}

static struct live_file *find_live(const struct file_status *file) {
    for (size_t i = 0; i < live_count; i++) {
        if (same_file(live_files[i].identity, file_identity_of(file))) {
            return &live_files[i];
        }
    }
    return NULL;
}

static void release(struct live_file *live) {
    close(live->folder_fd);
    close(live->file_fd);
    *live = live_files[--live_count];
}

/* The host, or a command that has joined the workload, may have removed some. */
static void release_removed(void) {
    for (size_t i = live_count; i-- > 0;) {
        struct file_status file;
        if (host_stat_descriptor(live_files[i].file_fd, &file) < 0 || file.links == 0) {
            release(&live_files[i]);
        }
    }
}

/* Takes over both descriptors, unless it returns NULL. */
static struct live_file *add_live(int file_fd, int folder_fd, const struct file_status *file) {
    release_removed();
    if (live_count == MAX_LIVE_FILES || folder_fd < 0 ||
        mark_set(folder_fd, first_offset(file) | own_workload) < 0) {
        return NULL;
    }
    live_files[live_count] = (struct live_file){file_identity_of(file), file_fd, folder_fd};
    return &live_files[live_count++];
}

/* The mark is set before others are looked for, so that of two sandboxes at least one gives way. */
int pid_files_claim(const struct place *place, int open_flags) {
    if (!is_pid_file(place)) {
        return 0;
    }
    int file_fd = host_pin(place);
    int folder_fd = host_open_parent(place, O_RDONLY);
    struct file_status file;
    if (file_fd < 0 || host_stat_descriptor(file_fd, &file) < 0 || !S_ISREG(file.mode) ||
        find_live(&file)) {
        close_if_open(&file_fd);
        close_if_open(&folder_fd);
        return 0;
    }
    struct live_file *live = add_live(file_fd, folder_fd, &file);
    if (!live) {
        close(file_fd);
        close_if_open(&folder_fd);
        report_send(&(struct report_details){.kind = REPORT_UNGUARDED_PID_FILE,
                                             .mount = place->mount->spec,
                                             .detail = MAX_LIVE_FILES});
        return 0;
    }
    if (has_foreign_mark(live->folder_fd, &file)) {
        release(live);
        return deny(REPORT_LIVE_PID_FILE, place, open_flags, -EBUSY);
    }
    return 0;
}

static void release_at(const struct place *place) {
    struct live_file *live = place->found && is_pid_file(place) ? find_live(&place->status) : NULL;
    if (live) {
        release(live);
    }
}

/* A file that has another name may be a PID file under that one too. */
void pid_files_release(const struct place *place) {
    if (place->status.links <= 1) {
        release_at(place);
    }
}

/* After an exchange both names have a file. The rename stands, whoever else has those. */
void pid_files_note_rename(const struct place *from, const struct place *to) {
    release_at(from);
    release_at(to);
    (void)pid_files_claim(to, -1);
    (void)pid_files_claim(from, -1);
}

int32_t pid_files_read_foreign(const struct place *place, struct handle *handle) {
    char text[LONGEST_PID_TEXT + 1] = {0};
    if (!is_live_elsewhere(place) ||
        place->mount->backend->read(handle, text, LONGEST_PID_TEXT, 0) <= 0) {
        return 0;
    }
    unsigned long pid = strtoul(text + strcspn(text, "0123456789"), NULL, 10);
    return pid <= INT32_MAX ? (int32_t)pid : 0;
}
