/*
 * A guest of the fs service, for the targets fs, ext2 and plugins. It turns the steps of an input
 * into requests through the real doorbell, and checks what must hold of every reply.
 *
 * A step is a request, a write to a table that fs reads, the release of a handle, a write to the
 * descriptor that was handed in last, or one of the target's own. seeds/requests.py writes them.
 */
#pragma once

#include "steps.h"

#include "ipc/shared.h"

#include <limits.h>

enum {
    OWN_STEP_KINDS = 6,
    LONGEST_TEXT = 3 * PATH_MAX,
    LARGEST_FILE = 4 * 1024 * 1024,
};

struct guest {
    /* `kind` is below OWN_STEP_KINDS. */
    void (*take_own_step)(unsigned kind, struct input *step);
    /* May be NULL. It sees each reply, with the request as the guest has made it. */
    void (*check_reply)(const struct request_header *asked, const struct request *reply);
    /* Whether it may close streams and end all watching, which no request undoes. */
    bool may_spend_service;
    /* Whether it leaves each request for fs to find by polling. */
    bool is_polled;
};

/* What the steps so far have done to the service for good. */
extern struct lasting_effects {
    bool watches_names; /* Fs keeps its inotify instance, once it has been asked and has got one. */
    bool is_spent;
} lasting_effects;

/* For an input that damages a volume, where any name may then lead to any block. */
extern bool requests_may_read_secrets;

/* Takes a step's first byte. Returns its kind among the target's own, or a negative number. */
int requests_take_own_kind(struct input *step);

/* In the service's process: keeps files in memory to LARGEST_FILE. */
void requests_limit_files(void);

/* Takes every step but the first, which chooses the plan. */
void requests_play(const struct guest *guest, const uint8_t *data, size_t size);

/* Releases all that the steps hold, and makes the tables those of a small workload. */
void requests_undo(void);

/* Sends one request of the harness's own, and returns its result. */
long requests_send(struct request_header header, const char *path);

/* The rest of the step, as the text of a request. */
size_t requests_take_text(struct input *step, char *text, size_t size);

void requests_close_handed_in(void);
