/* The life of process and thread slots in the shared tables. */
#pragma once

#include "tables.h"
#include "thread.h"

/* These two need the tables' lock. Each returns a slot, or 0 if none is free. */
uint32_t thread_slot_create(uint32_t process_slot);
/* A copy of the current process in state PROCESS_STARTING. It copies or borrows the descriptors. */
uint32_t process_slot_copy(bool borrows_table);

/* The slot of the process whose descriptor table, working directory and umask this one uses. */
uint32_t table_owner_of(uint32_t slot);
/* Whether another process uses the same. It needs the tables' lock. */
bool is_table_shared(uint32_t slot);

/* For a thread that is about to exit, or that never started. It must hold nothing. */
void thread_slot_free(uint32_t slot);

void process_bind(struct process *process, uint32_t slot, int pid);

/*
 * Parent and child both call this after clone, so that the child is watched whichever of them dies
 * first. Returns false if the slot has been given up.
 */
bool process_announce(uint32_t slot, union process_status starting, int pid);

/* Core takes a few milliseconds to start watching a process, unless it is told one of these. */
void processes_expect_death(void);
void processes_watch_closely(void);

/* The slot of a process, which keeps its record after its death until the slot is needed, or -1. */
int process_find_even_dead(int pid);
/* The slot of the process's parent, or -1 if that is init. */
int process_parent(uint32_t slot);
/* The record of a running thread, or NULL. */
struct thread_record *thread_find(int tid);

/* Releases all that dead processes held. */
void processes_reap(void);

/* For a parent that has just learnt of the death, perhaps before core has. */
void processes_reap_child(int pid);

/* For a fresh runtime: releases what the threads that exec killed were holding. */
void threads_reap_siblings(void);

/* As fork, for a caller that has every signal blocked. */
long process_fork(void);

/* The housekeeper's whole life. */
_Noreturn void housekeeper_run(void);
