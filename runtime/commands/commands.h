/*
 * Commands that the manager starts inside the sandbox, as `liteshield exec` does. The housekeeper
 * forks each, and holds the other ends of its streams, which are the sandbox's own pipes or
 * terminal. So a command has the workload's filter, and no descriptor of the host comes with it.
 */
#pragma once

#include "commands/frames.h"

enum {
    NO_DESCRIPTOR = -1
};

struct command {
    uint32_t number; /* 0 if the entry is free */
    uint32_t place;  /* in the table */
    int pid;
    int input; /* This and the outputs are descriptors of the housekeeper's. */
    int outputs[OUTPUT_COUNT];
    int64_t credit[OUTPUT_COUNT];
    uint32_t owed[OUTPUT_COUNT]; /* what it wrote before it ended, which needs no credit */
    bool input_is_terminal;
    bool awaits_input;
    bool is_doomed;
    bool is_announced;
    bool has_ended;
    bool has_counted_owed;
    bool may_have_met_limit; /* the launcher has yet to be asked */
    bool is_reported;
    int status;
    int64_t grace_ends;
};

/* For the housekeeper, between wait_begin and its sleep. Returns when it must run again. */
int64_t commands_serve(void);

/* Makes the streams and the process. Returns its ID, or -errno. */
long command_start(struct command *command, const struct start *start, size_t size);

/* ---- streams.c ---- */

/* Fills in the command's ends, and `theirs` with those for its process. */
long streams_open(struct command *command, const struct start *start, int theirs[3]);
void streams_close(struct command *command);
void stream_close(int *fd);
/* These need room for a few short frames. */
void input_take(struct command *command, const char *bytes, size_t size);
void input_serve(struct command *command);
/* Returns whether it has sent anything, after which there may be more. */
bool outputs_serve(struct command *command);
void outputs_count_owed(struct command *command);

/* ---- archive.c ---- */

/* These use the standard streams, and return 0 or -errno. */
long archive_pack(const char *path, bool follows_link);
long archive_unpack(const char *path);
