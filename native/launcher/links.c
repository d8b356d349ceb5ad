/*
 * This is the one walk along a path that is our own. The kernel can refuse all links or none, and
 * cannot say in whose folder it met one, so the host's paths are read here one name at a time.
 * Nothing is opened on the strength of the walk: lib/mounts/resolve.h opens what it has found.
 */
#include "launcher/links.h"

#include "lib/confine/fail.h"
#include "lib/mounts/paths.h"
#include "lib/mounts/resolve.h"
#include "lib/service/service.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    MAX_LINKS = 40, /* the kernel's limit */
};

struct walk {
    char real_path[PATH_MAX]; /* what has been resolved, and empty for the root */
    char rest[PATH_MAX];
    bool is_exposed;                   /* a writer could replace a name on the way */
    const struct plan_writer *planter; /* if set, the walk has stopped at a link in its folder */
};

static const struct plan_writer *writer_of(const struct plan *loaded, const char *directory) {
    for (size_t i = 0; i < loaded->writer_count; i++) {
        const char *folder = loaded->writers[i].folder;
        /* Whoever may write there leaves nothing to protect, and presets mount links from both. */
        bool is_system = strcmp(folder, "/") == 0 || strcmp(folder, "/etc") == 0;
        if (!is_system && path_is_within(directory, folder)) {
            return &loaded->writers[i];
        }
    }
    return NULL;
}

static void join(char result[PATH_MAX], const char *first, const char *second) {
    char joined[PATH_MAX];
    if (snprintf(joined, sizeof joined, "%s/%s", first, second) >= (int)sizeof joined) {
        fail(NULL, "cannot resolve %s/%s: %s", first, second, strerror(ENAMETOOLONG));
    }
    memcpy(result, joined, strlen(joined) + 1);
}

/* Moves the first name of the rest to `name`. It may be empty. */
static void take_name(struct walk *walk, char name[PATH_MAX]) {
    size_t length = strcspn(walk->rest, "/");
    *(char *)mempcpy(name, walk->rest, length) = '\0';
    const char *next = walk->rest + length + strspn(walk->rest + length, "/");
    memmove(walk->rest, next, strlen(next) + 1);
}

static void go_to_parent(struct walk *walk) {
    char *slash = strrchr(walk->real_path, '/');
    if (slash) {
        *slash = '\0';
    }
}

/* Returns whether the name is a link. One that is missing or closed counts as a plain folder. */
static bool enter(const struct plan *loaded, struct walk *walk, const char *name) {
    const struct plan_writer *writer = writer_of(loaded, walk->real_path);
    walk->is_exposed = walk->is_exposed || writer;
    join(walk->real_path, walk->real_path, name);
    char target[PATH_MAX];
    if (!read_link(AT_FDCWD, walk->real_path, target)) {
        return false;
    }
    if (writer) {
        walk->planter = writer;
        return true;
    }
    join(walk->rest, target, walk->rest);
    if (target[0] == '/') {
        walk->real_path[0] = '\0';
    } else {
        go_to_parent(walk);
    }
    return true;
}

static void resolve(const struct plan *loaded, const char *path, struct walk *walk) {
    char start[PATH_MAX] = "";
    if (path[0] != '/' && !getcwd(start, sizeof start)) {
        fail("give an absolute path", "cannot resolve %s: %s", path, strerror(errno));
    }
    join(walk->rest, start, path);
    walk->real_path[0] = '\0';
    walk->is_exposed = false;
    walk->planter = NULL;
    for (int links = 0; walk->rest[0] && !walk->planter;) {
        char name[PATH_MAX];
        take_name(walk, name);
        if (strcmp(name, "..") == 0) {
            go_to_parent(walk);
        } else if (name[0] && strcmp(name, ".") != 0 && enter(loaded, walk, name)) {
            links++;
        }
        if (links > MAX_LINKS) {
            fail(NULL, "cannot resolve %s: %s", path, strerror(ELOOP));
        }
    }
}

/* The real path if it must be pinned, or else NULL. */
static const char *pinned_path(const char *path, const char *origin) {
    if (plan->writer_count == 0) {
        return NULL;
    }
    struct walk walk;
    resolve(plan, path, &walk);
    if (walk.planter) {
        fail("remove it if a workload made it; otherwise name the place that it leads to",
             "%s is a link in a folder that %s can write, so it is not followed (%s)",
             walk.real_path, walk.planter->name, origin);
    }
    if (!walk.is_exposed) {
        return NULL;
    }
    return walk.real_path[0] ? must_copy(walk.real_path) : "/";
}

void links_find_writers(struct plan *loaded) {
    for (size_t i = 0; i < loaded->mount_count; i++) {
        const struct plan_mount *mount = &loaded->mounts[i];
        bool changes_source = mount->type == MOUNT_HOST || mount->type == MOUNT_PLUGIN;
        if (!changes_source || !mount->writable || mount->audited) {
            continue;
        }
        const char *folder = realpath(mount->data, NULL);
        if (!folder && mount->create) {
            struct walk walk;
            resolve(&(struct plan){0}, mount->data, &walk);
            folder = must_copy(walk.real_path);
        }
        if (folder) { /* The list has room for every record. */
            loaded->writers[loaded->writer_count++] = (struct plan_writer){folder, "the workload"};
        }
    }
}

static void pin(struct plan *loaded, const char *source, const char *origin) {
    const char *real_path = pinned_path(source, origin);
    if (real_path) {
        loaded->pins[loaded->pin_count++] = (struct plan_pin){source, real_path};
    }
}

static bool opens_source(const struct plan_mount *mount) {
    if (plan->join.is_set) {
        return mount->sockets; /* It takes all else from its workload. */
    }
    return mount_shows_host(mount) || mount->type == MOUNT_IMAGE ||
           (mount_is_stored(mount) && mount->data[0]);
}

void links_pin_sources(struct plan *loaded) {
    for (size_t i = 0; i < loaded->mount_count; i++) {
        const struct plan_mount *mount = &loaded->mounts[i];
        if (opens_source(mount)) {
            pin(loaded, mount->data, mount->origin);
        }
        if (mount->plugin) {
            pin(loaded, mount->plugin->program, mount->origin);
        }
    }
    for (size_t i = 0; i < loaded->secret_count; i++) {
        if (loaded->secrets[i].is_file && !loaded->join.is_set) {
            pin(loaded, loaded->secrets[i].source, loaded->secrets[i].origin);
        }
    }
}

int links_open(const char *path, int flags, const char *option) {
    const char *real_path = pinned_path(path, option);
    return real_path ? open_without_links(real_path, flags) : open(path, flags, 0666);
}

void links_check_main(char **words) {
    struct plan folders = {0};
    for (; *words && strcmp(*words, "--") != 0; words++) {
        folders.writers = must_grow(folders.writers, folders.writer_count, sizeof *folders.writers);
        folders.writers[folders.writer_count++] = (struct plan_writer){.folder = *words};
    }
    char **paths = *words ? words + 1 : words;
    for (size_t i = 0; paths[i]; i++) {
        struct walk walk;
        resolve(&folders, paths[i], &walk);
        if (walk.planter) {
            printf("%zu %td %s", i, walk.planter - folders.writers, walk.real_path);
            break;
        }
    }
    exit(0);
}
