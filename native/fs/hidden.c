#include "fs/hidden.h"

#include "fs/denials.h"
#include "fs/resolve.h"
#include "handlers.h"
#include "lib/confine/fail.h"
#include "lib/service/service.h"

#include <string.h>

/* A hidden path holds nothing. Since no lookup finds a file, no other function is ever needed. */
static int hidden_stat(const struct place *place, struct file_status *status) {
    (void)place;
    (void)status;
    return -ENOENT;
}

const struct backend hidden_backend = {.stat = hidden_stat};

/* ---- Set-up ---- */

static const struct mount *last_cover;

static bool has_patterns(const struct plan_mount *spec) {
    for (size_t i = 0; i < plan->pattern_count; i++) {
        if (strcmp(plan->patterns[i].mount_path, spec->path) == 0) {
            return true;
        }
    }
    return false;
}

static void prepare_mount(struct mount *mount) {
    const struct plan_mount *spec = mount->spec;
    struct progress progress = patterns_at_host_root();
    const char *rest;
    const char *source = strcmp(mount->source, "/") == 0 ? "" : mount->source;
    struct covers covers = patterns_follow(&progress, source, &rest);
    const struct mount *cover = mount->is_file ? covers.of_file : covers.of_folder;
    if (cover && spec->optional) {
        mount->backend = NULL;
        return;
    }
    if (cover) {
        fail("give it another source, or change the patterns",
             "cannot mount %s at %s (%s): a pattern of %s hides it (%s)", spec->data, spec->path,
             spec->origin, cover->spec->path, cover->spec->origin);
    }
    if (mount->is_file || progress_is_same(&progress, &(struct progress){0})) {
        return;
    }
    if (spec->type == MOUNT_PLUGIN) {
        fail("give it another source, or change the patterns",
             "the plugin at %s could show what `hide` patterns cover in %s (%s)", spec->path,
             spec->data, spec->origin);
    }
    mount->progress = memcpy(must_allocate(1, sizeof progress), &progress, sizeof progress);
    if (mount->upper) {
        mount->upper->progress = mount->progress;
    }
}

void hidden_prepare(struct mount *mounts) {
    for (struct mount *mount = mounts; mount < mounts + plan->mount_count; mount++) {
        if (mount->source && has_patterns(mount->spec)) {
            mount->cover = must_allocate(1, sizeof *mount->cover);
            *mount->cover = (struct mount){.backend = &hidden_backend, .spec = mount->spec};
            last_cover = mount->cover;
            patterns_add(mount->cover, mount->source);
        }
    }
    for (struct mount *mount = mounts; mount < mounts + plan->mount_count; mount++) {
        if (plan->pattern_count > 0 && mount->source && !mount->link_target &&
            mount->spec->type != MOUNT_IMAGE) {
            prepare_mount(mount);
        }
    }
}

/* ---- Places ---- */

/* `rest` is what follows the hidden name in the path. */
static void cover_place(struct place *place, const struct mount *cover, size_t rest) {
    place->mount = cover;
    place->mount_length = place->length - rest;
    place->start = NULL;
    place->covers = (struct covers){0};
    place->found = false;
    place->status = (struct file_status){0};
}

/*
 * A handle's path may be stale, so the kernel is asked where it is now. If it has left the mount,
 * or lies too deep to be named, everything in it is hidden.
 */
static struct covers follow_host(const struct place *place, struct progress *progress) {
    char path[2 * PATH_MAX];
    long known = place->start ? host_find_path(place->start, path) : 0;
    if (known < 0) {
        return (struct covers){last_cover, last_cover};
    }
    const char *below = place->path + (place->start ? place->start_length : place->mount_length);
    memcpy(path + known, below, strlen(below) + 1);
    const char *rest;
    *progress = *place->mount->progress;
    return patterns_follow(progress, path, &rest);
}

static bool is_open_file(const struct place *place) {
    return place->start && place->start_length == place->length &&
           place->start->reply.kind == OPENED_FILE;
}

void hidden_locate(struct place *place) {
    place->progress = *place->mount->progress;
    if (is_open_file(place)) {
        return;
    }
    const char *rest;
    struct covers covers =
        patterns_follow(&place->progress, place->path + place->mount_length, &rest);
    if (place->start) {
        struct covers now = follow_host(place, &place->progress);
        covers.of_folder = now.of_folder ? now.of_folder : covers.of_folder;
        covers.of_file = now.of_file ? now.of_file : covers.of_file;
    }
    place->covers = covers;
    if (covers.of_folder && covers.of_file) {
        cover_place(place, covers.of_folder, strlen(rest));
    }
}

bool hidden_settle(struct place *place, mode_t type) {
    const struct mount *cover = S_ISDIR(type) ? place->covers.of_folder : place->covers.of_file;
    /* A whiteout stands for a file of any type, and `changes apply` removes no hidden one. */
    if (!cover || (place->mount->is_upper && S_ISCHR(type))) {
        return false;
    }
    cover_place(place, cover, 0);
    return true;
}

/* A type of 0 is not known. */
bool hidden_has_name(const struct progress *directory, const char *name, mode_t type) {
    if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0) {
        return false;
    }
    struct progress progress = *directory;
    struct covers covers = patterns_enter(&progress, name);
    return (covers.of_folder && (S_ISDIR(type) || !type)) || (covers.of_file && !S_ISDIR(type));
}

int hidden_check_move(const struct place *from, const struct place *to) {
    if (!from->mount->progress || from->mount != to->mount) {
        return 0;
    }
    return progress_is_same(&from->progress, &to->progress)
               ? 0
               : deny(REPORT_HIDING_FOLDER, from, -1, -EBUSY);
}

/*
 * The guest keeps an overlay's names itself, and asks here before it makes one or when it misses
 * one. That gives the workload a host mount's errors and messages. Nothing rests on its asking.
 */
long handle_fs_check_hidden(struct call *call, struct fs_check_hidden_arguments guest) {
    struct place place;
    int error = resolve_request_unseen(call, 0, &place);
    if (error) {
        return error;
    }
    if (place.covers.of_folder || place.covers.of_file) {
        (void)resolve_look(&place, RESOLVE_NAME); /* The lower layer may have the hidden type. */
    }
    if (guest.new_type) {
        hidden_settle(&place, (mode_t)guest.new_type);
    }
    if (place.mount->backend != &hidden_backend) {
        return 0;
    }
    return deny(REPORT_HIDDEN, &place, (int)guest.open_flags, guest.new_type ? -EACCES : -ENOENT);
}

/* The same before it moves a directory, from the request's first path to its second. */
long handle_fs_check_move(struct call *call, struct fs_check_move_arguments guest) {
    (void)guest;
    char path[PATH_MAX];
    struct place from;
    struct place to;
    long error = resolve_request_unseen(call, 0, &from);
    error = error ? error : call_copy_text(call, from.length + 1, path, sizeof path);
    error = error < 0 ? error : resolve_unseen(call, 0, path, &to);
    return error ? error : hidden_check_move(&from, &to);
}
