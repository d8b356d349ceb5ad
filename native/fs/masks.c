#include "fs/masks.h"

#include "fs/file_systems.h"
#include "fs/staging.h"
#include "lib/confine/descriptors.h"
#include "lib/confine/fail.h"
#include "lib/confine/layers.h"
#include "lib/mounts/builder.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>

/* Returns whether the name, which ends at a slash or with the text, has a letter. */
static bool swap_case(char *name) {
    bool has_letter = false;
    for (; *name && *name != '/'; name++) {
        unsigned char letter = (unsigned char)*name;
        has_letter |= isalpha(letter) != 0;
        *name = (char)(islower(letter) ? toupper(letter) : tolower(letter));
    }
    return has_letter;
}

static bool is_beyond_ascii(const char *name) {
    while (*name && *name != '/' && isascii((unsigned char)*name)) {
        name++;
    }
    return *name && *name != '/';
}

/* The file systems that we know to be local heed case, unless they were made to ignore it. */
static bool may_ignore_case(const struct place *place, const struct file_status *status) {
    AUTO_CLOSE int fd = host_pin(place);
    return fd < 0 || !file_system_is_local(fd, file_identity_of(status), place->mount);
}

/* Some file systems give each spelling an inode number of its own, so times and sizes decide. */
static bool is_alike(const struct file_status *one, const struct file_status *other) {
    return one->mode == other->mode && one->size == other->size &&
           memcmp(&one->changed, &other->changed, sizeof one->changed) == 0 &&
           memcmp(&one->born, &other->born, sizeof one->born) == 0;
}

bool has_other_spelling(const struct place *place) {
    struct file_status original;
    if (host_backend.stat(place, &original) < 0) {
        return false;
    }
    struct place other = *place;
    other.start = NULL;
    for (char *slash = other.path + other.mount_length; *slash; slash = strchrnul(slash + 1, '/')) {
        struct file_status found;
        bool has_letter = swap_case(slash + 1);
        if (has_letter && host_backend.stat(&other, &found) == 0 && is_alike(&original, &found)) {
            return true;
        }
        if (!has_letter && is_beyond_ascii(slash + 1) && may_ignore_case(place, &original)) {
            return true;
        }
        swap_case(slash + 1);
    }
    return false;
}

static void cover(const struct place *place) {
    static unsigned count;
    char name[32];
    (void)snprintf(name, sizeof name, "mask%u", count++);
    must(make_mount_point(staging_root(), name, S_ISDIR(place->status.mode)), "mask a file");
    AUTO_CLOSE int tree =
        (int)must(open_tree(staging_root(), name, OPEN_TREE_CLONE), "mask a file");
    make_mount_read_only(tree);
    AUTO_CLOSE int target = (int)must(host_pin(place), "mask a file");
    attach_mount(tree, target, "");
}

void mask_apply(const struct place *place, const struct plan_mount *replacement) {
    if (layers.has_namespaces) {
        cover(place);
    } else if (has_other_spelling(place)) {
        fail("keep that file outside the mounted folder, or use a host with user namespaces",
             "cannot cover %s: its file system may ignore case, so other spellings could reach it "
             "(%s)",
             place->path, replacement->origin);
    }
}
