/* What the tables keep about a terminal. Number 0 is the caller's, whose bytes and modes are the
 * host's. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    CALLERS_TERMINAL = 0,
    CONTROL_CHARACTER_COUNT = 19,
    TERMINAL_INPUT_SIZE = 16384,
};

/* In the layout of the kernel's struct termios, which is not libc's. */
struct terminal_modes {
    uint32_t input;
    uint32_t output;
    uint32_t control;
    uint32_t local;
    uint8_t discipline;
    uint8_t characters[CONTROL_CHARACTER_COUNT];
};

/* Counts only grow, and wrap. Bytes from `line_start` on are still being edited. */
struct terminal_input {
    uint32_t taken;
    uint32_t line_start;
    uint32_t typed;
    uint8_t bytes[TERMINAL_INPUT_SIZE];
    bool ends_line[TERMINAL_INPUT_SIZE];
};

struct terminal {
    int32_t session; /* that it controls, or 0 */
    int32_t foreground;
    bool has_job_control; /* the foreground has been changed */
    uint32_t endpoint;    /* shared by both sides. Its ring holds what the master reads. */
    uint32_t masters;
    uint32_t slaves;
    bool is_locked;
    bool has_had_slave;
    bool output_is_stopped;
    bool next_is_literal;
    bool sends_packets;    /* what the master reads starts with a byte of events */
    uint8_t packet_events; /* that it has yet to read */
    uint32_t column;
    uint32_t line_column; /* where the echo of the current line began */
    uint16_t size[4];     /* struct winsize */
    struct terminal_modes modes;
    struct terminal_input input;
};
