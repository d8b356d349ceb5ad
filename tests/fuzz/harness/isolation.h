/* For targets that touch files, sockets or processes, and run the product in a child process. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/*
 * Moves the fuzzer into user, mount, network, IPC and PID namespaces of its own. Its root is then a
 * small tmpfs with its own /proc, and with the working directory, which holds the corpus.
 */
void isolate(void);

/* The same, and the root also has the host's programs, read-only, and /dev/null. */
void isolate_with_programs(void);

/*
 * Forks into these further namespaces. The child's coverage counts as the fuzzer's, unless
 * FUZZ_UNGUIDED is set. It has no way to the corpus, and it is killed with the fuzzer. As in a
 * service, its signals are blocked.
 */
pid_t child_start(unsigned long namespaces);

/* Whether FUZZ_UNGUIDED is unset. */
bool is_guided(void);

/* Makes the sanitisers in this process write to the fuzzer's log, through standard error. */
void child_report_on_standard_error(void);

/* Waits for it, and returns the status as waitpid gives it. */
int child_status(pid_t child);

/* Returns its exit status, and makes a finding of a signal or a sanitiser's report. */
int child_wait(pid_t child);

/* For init: starts a process that only sleeps until a signal ends it. At most four. */
pid_t sleeper_start(void);

/* Gives the caller's user and group this ID in a new user namespace. */
void become_user(unsigned id);

void write_file(const char *path, const char *text);

/* Sets `shared` and `outcome` to fresh memory. */
void map_shared_memory(void);
