/*
 * Lets a reply of fs answer the calls that directly follow it: the fstat and the first read after
 * an open, or the same stat again.
 *
 * They are answered as if they had been made at the moment of the reply. No program can tell that
 * from the truth as long as its process has heard nothing since. So any syscall that could bring
 * news ends it, and a process that shares memory with others never has it. For those that watch the
 * clock, it lasts at most half a millisecond.
 */
#pragma once

#include "tree/walk.h"

/* These bracket the request. The first returns what the others need. */
uint32_t recent_expect(void);
void recent_note_open(uint32_t expected, const struct description *description);
void recent_note_status(uint32_t expected, const struct walk *walk);

/* After recent_note_open: the reply also answers a look at the path that was opened. */
void recent_note_opened_path(const struct walk *walk);

/* Whether the last reply is that of the file's open, and may answer the current call. */
bool recent_serves_open_file(const struct description *description);

/* The same for a look at the walk's path. */
bool recent_find_status(const struct walk *walk, struct file_status *status);

void recent_note_shared_memory(void);
bool recent_can_serve(void);

/* After each syscall of a process that `has_recent_reply`. */
void recent_end_call(struct thread *thread);
