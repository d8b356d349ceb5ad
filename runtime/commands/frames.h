/*
 * What the manager and the housekeeper say to each other about commands.
 * liteshield/manager/commands/frames.py is the other side, and trusts none of it.
 *
 * All commands share one channel, so nothing is sent that its receiver could not take at once.
 * Output needs credit, which the manager returns as it passes the bytes on. Input is sent only when
 * it has been asked for.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum frame_kind {
    /* From the manager. */
    FRAME_START,  /* a `struct start`, and then its texts */
    FRAME_INPUT,  /* bytes, or none at their end */
    FRAME_CREDIT, /* `value` further bytes of that output */
    FRAME_CLOSE,  /* Nobody reads that output any more. */
    FRAME_SIGNAL, /* `value`, to the `enum reach` in `stream` */
    FRAME_RESIZE, /* a `struct winsize` */
    /* From the housekeeper. */
    FRAME_READY,
    FRAME_STARTED,     /* with the process ID, -errno, or 0 if it has ended without a program */
    FRAME_TOOK_INPUT,  /* `value` bytes of the last input. The rest is to be sent again. */
    FRAME_WANTS_INPUT, /* at most `value` bytes, or with 0 none ever again */
    FRAME_OUTPUT,      /* bytes, or none at their end */
    FRAME_ENDED,       /* with a wait status. Later output is from processes that it has left. */
};

struct frame {
    uint32_t size; /* of what follows */
    uint16_t kind;
    uint16_t stream;
    uint32_t command; /* The manager chooses the numbers, and none is 0. */
    int32_t value;
};

enum {
    LARGEST_FRAME = 192 * 1024,
    LARGEST_PIECE = 64 * 1024,
    FIRST_CREDIT = 256 * 1024,
};

enum output {
    OUTPUT_STANDARD,
    OUTPUT_ERROR,
    OUTPUT_TERMINAL,
    OUTPUT_COUNT,
};

enum reach {
    REACH_PROCESS,
    REACH_GROUP,
    REACH_ALL, /* It kills the command and all that it has started. */
};

enum task {
    TASK_PROGRAM,
    TASK_PACK,
    TASK_UNPACK,
};

enum connection {
    TO_PIPE,
    TO_TERMINAL,
    TO_OUTPUT, /* standard error, as under 2>&1 */
};

/* The texts end with NUL: the directory, the arguments, and NAME=VALUE or a NAME to leave out. */
struct start {
    uint8_t task;
    uint8_t connections[3];
    uint32_t argument_count;
    uint32_t variable_count;
    uint16_t size[4]; /* of the terminal */
};

/* Whether a frame with so many bytes can be sent. If not, the housekeeper is woken when it can. */
bool frame_fits(size_t size);
/* It has to fit. */
void frame_send(struct frame frame, const void *payload);
/* Takes the next whole frame. Its payload lasts until the next call. */
bool frame_receive(struct frame *frame, char **payload);
/* Lets core see what the last two have done. */
void frames_flush(void);
