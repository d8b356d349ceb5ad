/*
 * Every sandbox marks each source that it writes to, and each folder above it, as folder_marks.h
 * describes. Only then does it look for the marks of others, so that of two which start together at
 * least one sees the other. The launcher holds these marks.
 */
#include "launcher/exclusive.h"

#include "lib/confine/fail.h"
#include "lib/mounts/folder_marks.h"
#include "lib/service/service.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

/*
 * Below the kind, an offset holds a subject and the launcher's PID, or for a name the PID, the
 * number of a piece and four letters.
 */
enum {
    PID_BITS = 23,
    SUBJECT_BITS = MARK_KIND_SHIFT - PID_BITS,
    THE_FOLDER_ITSELF = 0,
    PIECE_SIZE = 4,
    PIECE_BITS = 8 * PIECE_SIZE + 1, /* The spare bit keeps the kernel from joining two locks. */
    MAX_PIECES = 8,
    ATTEMPTS = 8,
    LONGEST_PAUSE_MICROS = 30 * 1000,
};

/* A folder on the way to a source, as one mount uses it. */
struct step {
    const struct plan_mount *mount;
    const char *folder;
    int fd;
    bool is_above; /* The source is further down. */
    uint64_t
        subject; /* A file is marked in its folder, since a program may lock all of the file. */
};

struct rival {
    const struct step *step;
    enum mark_kind kind;
    uint64_t pid;
};

static struct step *steps;
static size_t step_count;
static int *descriptors;
static size_t descriptor_count;

static uint64_t mark_offset(enum mark_kind kind, uint64_t subject) {
    return (uint64_t)kind << MARK_KIND_SHIFT | subject << PID_BITS;
}

static uint64_t piece_offset(uint64_t pid, size_t piece) {
    return mark_offset(MARK_NAME, 0) | (pid * MAX_PIECES + piece) << PIECE_BITS;
}

/* Each folder is opened once, so that the sandbox's own marks are never taken for another's. */
static int open_folder(const char *folder) {
    int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct stat opened;
    if (fd < 0 || fstat(fd, &opened) < 0) {
        return -1;
    }
    for (size_t i = 0; i < descriptor_count; i++) {
        struct stat known;
        if (fstat(descriptors[i], &known) == 0 && known.st_dev == opened.st_dev &&
            known.st_ino == opened.st_ino) {
            close(fd);
            return descriptors[i];
        }
    }
    descriptors = must_grow(descriptors, descriptor_count, sizeof *descriptors);
    descriptors[descriptor_count++] = fd;
    return fd;
}

static _Noreturn void fail_to_lock(const struct step *step) {
    fail("let the caller read that folder, or leave `exclusive` out",
         "cannot lock %s for the exclusive mount at %s: %s (%s)", step->folder, step->mount->path,
         strerror(errno), step->mount->origin);
}

/* A folder that the caller cannot read is passed over, unless `exclusive` is about that one. */
static bool is_essential(const struct step *step) {
    return step->mount->exclusive && !step->is_above;
}

static void add_step(struct step step) {
    step.folder = must_copy(step.folder);
    step.fd = open_folder(step.folder);
    if (step.fd >= 0) {
        steps = must_grow(steps, step_count, sizeof *steps);
        steps[step_count++] = step;
    } else if (is_essential(&step)) {
        fail_to_lock(&step);
    }
}

/* Cuts the last name off an absolute path, and says whether it had one. */
static bool go_up(char *path) {
    if (strcmp(path, "/") == 0) {
        return false;
    }
    char *slash = strrchr(path, '/');
    slash[slash == path ? 1 : 0] = '\0';
    return true;
}

static void add_source(const struct plan_mount *mount) {
    char path[PATH_MAX];
    struct stat status;
    if (!realpath(mount->data, path) || stat(path, &status) < 0) {
        return; /* Whoever makes the mount reports it, or skips it if it is optional. */
    }
    if (S_ISDIR(status.st_mode)) {
        add_step((struct step){.mount = mount, .folder = path, .subject = THE_FOLDER_ITSELF});
    } else {
        go_up(path);
        uint64_t subject = 1 + status.st_ino % ((1ULL << SUBJECT_BITS) - 1);
        add_step((struct step){.mount = mount, .folder = path, .subject = subject});
        add_step((struct step){.mount = mount, .folder = path, .is_above = true});
    }
    while (go_up(path)) {
        add_step((struct step){.mount = mount, .folder = path, .is_above = true});
    }
}

static void write_name(int fd, uint64_t pid) {
    size_t length = strlen(plan->workload);
    for (size_t piece = 0; piece < MAX_PIECES && piece * PIECE_SIZE < length; piece++) {
        uint32_t letters = 0;
        const char *start = plan->workload + piece * PIECE_SIZE;
        memcpy(&letters, start, strnlen(start, PIECE_SIZE));
        mark_set(fd, piece_offset(pid, piece) | letters);
    }
}

static void read_name(const struct rival *rival, char name[MAX_PIECES * PIECE_SIZE]) {
    for (size_t piece = 0; piece < MAX_PIECES; piece++) {
        uint64_t letters = 0;
        mark_find(rival->step->fd, piece_offset(rival->pid, piece), 1ULL << PIECE_BITS, &letters);
        memcpy(name + piece * PIECE_SIZE, &letters, PIECE_SIZE);
    }
}

static enum mark_kind own_kind(const struct step *step) {
    if (step->mount->exclusive) {
        return step->is_above ? MARK_EXCLUSIVE_BELOW : MARK_EXCLUSIVE;
    }
    return step->is_above ? MARK_WRITES_BELOW : MARK_WRITES;
}

static void set_marks(void) {
    uint64_t pid = (uint64_t)getpid();
    for (size_t i = 0; i < descriptor_count; i++) {
        write_name(descriptors[i], pid);
    }
    for (const struct step *step = steps; step < steps + step_count; step++) {
        if (mark_set(step->fd, mark_offset(own_kind(step), step->subject) | pid) < 0 &&
            is_essential(step)) {
            fail_to_lock(step);
        }
    }
}

static void clear_marks(void) {
    for (size_t i = 0; i < descriptor_count; i++) {
        fcntl(descriptors[i], F_OFD_SETLK, &(struct flock){.l_type = F_UNLCK});
    }
}

/* Two sources that are only below the same folder do not overlap. */
static bool conflicts(const struct step *step, enum mark_kind theirs) {
    bool is_theirs_exclusive = theirs == MARK_EXCLUSIVE || theirs == MARK_EXCLUSIVE_BELOW;
    bool is_theirs_below = theirs == MARK_WRITES_BELOW || theirs == MARK_EXCLUSIVE_BELOW;
    return (step->mount->exclusive || is_theirs_exclusive) && !(step->is_above && is_theirs_below);
}

static bool find_rival(struct rival *rival) {
    for (const struct step *step = steps; step < steps + step_count; step++) {
        for (enum mark_kind kind = MARK_WRITES; kind < MARK_NAME; kind++) {
            *rival = (struct rival){.step = step, .kind = kind};
            if (conflicts(step, kind) && mark_find(step->fd, mark_offset(kind, step->subject),
                                                   1ULL << PID_BITS, &rival->pid)) {
                return true;
            }
        }
    }
    return false;
}

static _Noreturn void refuse(const struct rival *rival) {
    char name[MAX_PIECES * PIECE_SIZE + 1] = {0};
    read_name(rival, name);
    const struct step *step = rival->step;
    const struct plan_mount *mount = step->mount;
    bool is_below = rival->kind == MARK_WRITES_BELOW || rival->kind == MARK_EXCLUSIVE_BELOW;
    const char *what = step->is_above ? step->folder : "it";
    fail("stop that sandbox first, or mount the source read-only",
         "cannot mount %s %s (%s): the sandbox of %s, process %ju, has %s %s", mount->data,
         mount->exclusive ? "exclusively" : "for writing", mount->origin, name,
         (uintmax_t)rival->pid, is_below ? "a part of it" : what,
         mount->exclusive ? "mounted for writing" : "mounted exclusively");
}

/* Two that started together have both stepped back, and must not come back together. */
static void pause_at_random(void) {
    uint32_t number;
    must(getrandom(&number, sizeof number, GRND_INSECURE), "choose a pause");
    usleep(number % LONGEST_PAUSE_MICROS);
}

/* An audit makes read-only mounts writable, and must not refuse what the policy allows. */
static bool writes_to_source(const struct plan_mount *mount) {
    bool has_source = mount->type == MOUNT_HOST || mount_is_stored(mount);
    return has_source && mount->data_size > 0 && mount->writable && !mount->audited;
}

static void claim_sources(void) {
    for (size_t i = 0; i < plan->mount_count; i++) {
        if (writes_to_source(&plan->mounts[i])) {
            add_source(&plan->mounts[i]);
        }
    }
    for (int attempt = 1; step_count > 0; attempt++) {
        set_marks();
        struct rival rival;
        if (!find_rival(&rival)) {
            return;
        }
        clear_marks();
        if (attempt == ATTEMPTS) {
            refuse(&rival);
        }
        pause_at_random();
    }
}

/* The cache of images keeps an entry whose folder has this mark: see liteshield/images/eviction.py.
 */
static void keep_image(const struct plan_mount *mount) {
    char entry[PATH_MAX];
    int fd = realpath(mount->data, entry) && go_up(entry) ? open_folder(entry) : -1;
    if (fd >= 0) {
        mark_set(fd, 0);
    }
}

void exclusive_acquire(void) {
    claim_sources();
    for (size_t i = 0; i < plan->mount_count; i++) {
        if (plan->mounts[i].type == MOUNT_IMAGE) {
            keep_image(&plan->mounts[i]);
        }
    }
}

size_t exclusive_descriptor_count(void) {
    return descriptor_count;
}

int *exclusive_list_descriptors(int *list) {
    for (size_t i = 0; i < descriptor_count; i++) {
        *list++ = descriptors[i];
    }
    return list;
}

void exclusive_leave_to_launcher(void) {
    while (descriptor_count > 0) {
        close(descriptors[--descriptor_count]);
    }
}
