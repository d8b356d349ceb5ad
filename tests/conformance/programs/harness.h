// What every conformance program is built on.
//
// `program --list` names the cases and `program CASE` runs one in the current directory, which
// should be empty. A case prints what it observed and nothing that varies between runs, so that
// its native and sandboxed outputs can be compared as text. Output is unbuffered, and so safe
// across fork. Programs are compiled with -D_GNU_SOURCE and linked with harness.c.
#ifndef CONFORMANCE_HARNESS_H
#define CONFORMANCE_HARNESS_H

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum {
    PAGE = 4096,
    MEBIBYTE = 1024 * 1024,
    CLOSED_FD = 99
};

// Enough calls from one site for the runtime to patch it and then use the patch.
enum {
    HOT = 32
};

#define ENTRY(name, listed)                                                                        \
    static void name(void);                                                                        \
    __attribute__((constructor)) static void register_##name(void) {                               \
        register_entry(#name, name, listed);                                                       \
    }                                                                                              \
    static void name(void)

#define CASE(name) ENTRY(name, true)
// An unlisted entry point, which a case reaches by executing its own program.
#define ROLE(name) ENTRY(name, false)

// Prints the result, or the name of errno if the result is -1.
#define SHOW(call) show_result(#call, (long)(call))
// Prints the condition, and fails the case if it is false.
#define CHECK(condition) check_condition(#condition, condition)
// Yields the result silently, and fails the case if it is -1.
#define MUST(call) require_success(#call, (long)(call))
// Fails the case if the condition is false, and is otherwise silent: for loops.
#define REQUIRE(condition) ((condition) ? (void)0 : fail(#condition))

extern char *program_path;
extern char **role_arguments;

void register_entry(const char *name, void (*function)(void), bool listed);
void show_result(const char *text, long result);
void check_condition(const char *text, bool holds);
int require_success(const char *text, long result);
_Noreturn void fail(const char *text);
_Noreturn void skip(const char *missing_host_feature);
__attribute__((format(printf, 1, 2))) void say(const char *format, ...);
const char *error_name(int error);

// Memory.
void *bad_pointer(void);
char *map_anonymous(size_t size);

// Files and descriptors.
void make_file(const char *path, const char *content);
int open_new(const char *path, const char *content);        // read-write, at offset 0
const char *descriptor_path(const char *directory, int fd); // valid until the next call
void show_bytes(const char *label, const void *bytes, long size);
void show_file(const char *path);
void show_read(int fd);
void show_link(const char *path);
void show_poll(int fd);
struct stat stat_path(const char *path); // does not follow a final link
struct stat stat_fd(int fd);
long fill_until_blocked(int fd);

// A byte stream that exposes loss, repetition and reordering. Both ends retry after EINTR.
void send_pattern(int fd, long size);
long receive_pattern(int fd); // until end of file; returns the count

// Processes and threads.
void show_status(int status);
void show_exit(pid_t child);
void run_in_child(void (*function)(void));
_Noreturn void wait_to_be_killed(void);
void kill_and_reap(pid_t child);
pthread_t start_thread(void *(*function)(void *), void *argument);
void *join_thread(pthread_t thread);

// Signals and time.
extern volatile sig_atomic_t signals_seen;
void count_signal(int number);
void handle(int number, void (*handler)(int), int flags);
void handle_with_info(int number, void (*handler)(int, siginfo_t *, void *), int flags);
sigset_t set_of(int number);
void block(int number);
void unblock(int number);
bool is_blocked(int number);
// Sends SIGALRM at this interval, or stops if it is 0. Either way the watchdog is gone.
void tick_every(long microseconds);
void pause_milliseconds(long milliseconds);
long now_milliseconds(void);

#endif
