/*
 * Terminals. Pseudo-terminals are made here, with no host device. The guest has a session of its
 * own, so for the caller's terminal too it is the runtime that does job control.
 */
#pragma once

#include "files/descriptions.h"
#include "tree/paths.h"

static inline struct terminal *terminal_at(uint32_t number) {
    return &tables()->terminals[number % MAX_TERMINALS];
}

static inline struct terminal_entry *entry_of(const struct terminal *terminal) {
    return &shared->terminal_entries[terminal - terminal_at(0)];
}

static inline bool is_terminal(const struct description *description) {
    return description->kind == KIND_TERMINAL ||
           (description->kind == KIND_STREAM && shared->boot.streams[description->device].terminal);
}

static inline bool is_master(const struct description *description) {
    return description->kind == KIND_TERMINAL && description->device == DEVICE_TERMINAL_MASTER;
}

/* A stream's `object` is 0, the number of the caller's terminal. */
static inline struct terminal *terminal_of(const struct description *description) {
    return terminal_at(description->object);
}

static inline bool has_hung_up(const struct terminal *terminal) {
    return terminal != terminal_at(CALLERS_TERMINAL) && terminal->masters == 0;
}

/* Whether it is in /dev/pts. Looking at others would only make their pages cost memory. */
static inline bool terminal_exists(uint32_t number) {
    return atomic_load(&shared->terminals[number / 64]) & bit_of(number);
}

/* The thread's read of the caller's terminal has ended, or the thread has. */
static inline void terminal_forget_reader(uint32_t thread_slot) {
    atomic_fetch_and(&shared->reports.terminal_readers[thread_slot / 64], ~bit_of(thread_slot));
}

/* ---- Opening and closing: pairs.c ---- */

void terminals_start(void);
/* Opens one of the terminal devices. The caller releases `*opened`. */
long terminal_open(enum device device, uint32_t number, uint32_t flags, bool may_control,
                   struct description **opened);
/* With the tables' lock: adds the description to its side's count, or takes it away. */
void terminal_count(const struct description *description, int change);
struct file_status terminal_describe(const struct description *description);
/* What /dev/pts/N and a descriptor of it both show. ttyname compares the two. */
struct file_status terminal_slave_status(uint32_t number);
long terminal_change(uint32_t number, const struct change *change);

/* ---- Sessions and job control: jobs.c ---- */

bool terminal_is_controlling(const struct terminal *terminal);
long terminal_take_control(struct terminal *terminal, bool steals);
long terminal_give_up_control(struct terminal *terminal);
long terminal_set_foreground(const struct description *description, int group);
/* 0 if the caller may go on. Otherwise its group gets `signal`, which is SIGTTIN or SIGTTOU. */
long terminal_check_foreground(const struct terminal *terminal, int signal);
/* Without the tables' lock, as a stop signal waits for it. */
void terminal_signal_foreground(const struct terminal *terminal, int signal);
/* These two need the lock. */
void terminal_hang_up(struct terminal *terminal);
void terminals_note_exit(int pid, const struct process_record *record);

/* ---- Editing and echo, under the tables' lock: discipline.c ---- */

void discipline_reset(struct terminal *terminal);
void discipline_change_modes(struct terminal *terminal, const struct terminal_modes *modes);
bool discipline_accepts_input(const struct terminal *terminal);
/* Takes a typed byte. Returns the signal that it stands for, or 0. */
int discipline_type(struct terminal *terminal, uint8_t byte);
bool discipline_accepts_output(const struct terminal *terminal);
void discipline_print(struct terminal *terminal, const uint8_t *bytes, size_t size);
/* How many bytes a reader could take. An end of file is none, but is ready. */
uint32_t discipline_input_size(const struct terminal *terminal);
bool discipline_input_is_ready(const struct terminal *terminal);
/* Takes at most one line in canonical mode. Returns 0 or -EFAULT. */
long discipline_read(struct terminal *terminal, struct transfer *transfer);
void discipline_flush_input(struct terminal *terminal);
void discipline_stop_output(struct terminal *terminal, bool stops);
/* Tells a master in packet mode of TIOCPKT_ events, which outdate others. */
void discipline_announce(struct terminal *terminal, uint8_t events, uint8_t outdated);

/* ---- ioctl: control.c ---- */

long terminal_control(struct description *description, uint32_t command, guest_ptr argument);
