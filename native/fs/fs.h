/*
 * The fs service: resolves the guest's paths in the policy's mount tree and keeps its open files.
 *
 * Three things each keep a guest inside its mounts. Links and `..` are resolved here, against the
 * tree. The kernel is told to follow no link and to stay beneath the mount. And the service's own
 * root holds nothing but the policy's sources, the read-only ones mounted read-only.
 */
#pragma once

#include "fs/backend.h"
#include "lib/service/service.h"

#include <stdio.h>

/* ---- The mount tree, which only a live update changes after set-up ---- */

struct node {
    const char *name;
    const struct mount *mount; /* NULL if the node only leads to others */
    struct node *children;
    struct node *sibling;
};

void tree_build(int procfs);

/* Finishes that, once the volumes and plugins are loaded. */
void tree_settle(void);

/* The mount for an index into the plan's. One that was skipped has no backend. */
struct mount *tree_mount(size_t index);

/* For joined sandboxes: each mount as the four texts of a struct plan_placement, with their NULs.
 */
void tree_describe(FILE *stream);

/* Takes the next plan's mounts. `places` says, by index, where the path of each new one leads. */
void tree_revise(const struct plan *next, const char *const *places);

const struct node *node_child(const struct node *node, const char *name, size_t length);

/* Sets the place's mount and node from its path, and drops its start if that no longer fits. */
void tree_locate(struct place *place);

/* ---- Paths ---- */

enum resolve_mode {
    RESOLVE_FOLLOW,
    RESOLVE_NO_FOLLOW, /* unless the path ends with a slash */
    RESOLVE_NAME,      /* the name itself, as mkdir and unlink take it */
    RESOLVE_UNSEEN,    /* the same, without looking at it, or for links after the last `..` */
};

/*
 * Resolves a path that starts at the handle `guest_base`, or is that handle if empty. Succeeds
 * also when nothing is there, with `found` false.
 */
int resolve(struct call *call, int64_t guest_base, const char *path, enum resolve_mode mode,
            struct place *place);

/* The same for the request's first path. */
int resolve_request(struct call *call, int64_t guest_base, enum resolve_mode mode,
                    struct place *place);

/* Like resolve_request, for a file that has to exist, under AT_SYMLINK_NOFOLLOW if given. */
int resolve_existing(struct call *call, int64_t guest_base, int64_t guest_flags,
                     struct place *place);

/* Tells the runtime what it may conclude from a lookup. */
void describe_lookup(const struct place *place);

/* 0 if the place's parent is a directory. */
int check_parent(const struct place *place);
/* The two places may be the same. */
int look_at_parent(const struct place *place, struct place *parent);

/* ---- The sandbox's own users. Each `permit` returns 0 or the errno that Linux would. ---- */

bool permissions_are_emulated(void);
struct credentials permissions_caller(const struct call *call);
int permit_access(const struct place *place, int mode);
int permit_search(const struct place *place);
/* Whether permit_search says the same to every user of the sandbox. */
bool permissions_let_all_search(const struct place *place);
int permit_name_change(const struct place *place);
int permit_owner(const struct place *place);
int permit_new_owner(const struct place *place, uid_t user, gid_t group);

/* Changes the owner in a place's status from the host's to what the guest sees. */
void owners_translate(struct place *place);
int owners_change(const struct place *place, uid_t user, gid_t group);
int owners_change_mode(const struct place *place, mode_t mode);
/* Gives a new file to the caller. */
int owners_note_created(struct place *place);
void owners_note_removed(const struct place *place);

/* ---- Denials: each reports it and returns the errno ---- */

/* 0 if the place may be changed or created. `open_flags` is -1 for a call that opens nothing. */
int check_writable(const struct place *place, int open_flags);
int check_name_changeable(const struct place *place);
int check_new_mode(const struct place *place, int64_t guest_mode, bool directory);
int deny(enum report_kind kind, const struct place *place, int open_flags, int error);
int deny_owner(const struct place *place, uint32_t id);

/* A FIFO connects guests only, so on a host mount just those that the sandbox has made will open.
 */
void fifo_note_created(const struct place *place);

/* A socket's node that the sandbox has made is no denied socket of the host's. */
void socket_note_created(const struct place *place);
extern int socket_offers_fd;

/* ---- Handles ---- */

/* NULL if the guest's number is not an open handle. */
struct handle *handle_find(int64_t guest_handle);

/* Closes what the number held and returns it, or NULL if it is out of range. */
struct handle *handle_vacate(int64_t guest_handle);
void handle_attach(struct handle *handle, const struct place *place);
const char *handle_path(const struct handle *handle);
void handles_prepare(void);
void handles_close_released(void);
void handles_follow_rename(const struct place *from, const struct place *to, bool exchange);

/* Writes a handle's path as the guest should see it, and says whether it was deleted. */
long handle_describe(struct call *call, int64_t guest_handle, char *path, bool *deleted);

/* ---- Slow requests ---- */

/* For set-up: the filter allows none of the calls that start a thread. */
void threads_start(void (*function)(void));
void workers_start(void);

/* Runs the job on a worker, with copies of the call and the handle, and replies from there. */
long workers_run(struct call *call, const struct handle *handle,
                 long (*job)(struct call *call, struct handle *handle));

void watches_start(void);
/* If the number is an inotify instance's, closes that. */
void watches_close(int64_t guest_handle);

_Noreturn void doorbell_serve(int listener_fd, bool has_spare_cpu);

/* The caller's identity, which the service shares. */
extern uid_t own_uid;
extern gid_t own_gid;
