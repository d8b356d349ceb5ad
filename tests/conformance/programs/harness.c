// The entry point of every conformance program, and the helpers that harness.h declares.
#include "harness.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/uio.h>

// A build for an emulated machine allows more.
#ifndef WATCHDOG_SECONDS
#define WATCHDOG_SECONDS 15
#endif

enum {
    MAX_ENTRIES = 128,
    SKIPPED = 77,
    PATTERN_PERIOD = 251
};

static struct entry {
    const char *name;
    void (*function)(void);
    bool listed;
} entries[MAX_ENTRIES];
static int entry_count;

char *program_path;
char **role_arguments;
volatile sig_atomic_t signals_seen;

void register_entry(const char *name, void (*function)(void), bool listed) {
    REQUIRE(entry_count < MAX_ENTRIES);
    entries[entry_count++] = (struct entry){name, function, listed};
}

void say(const char *format, ...) {
    int saved = errno;
    char line[1024];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    size_t size = strlen(line);
    line[size] = '\n';
    while (write(STDOUT_FILENO, line, size + 1) < 0 && errno == EINTR) {
    }
    errno = saved;
}

const char *error_name(int error) {
#ifdef __GLIBC__
    return error == 0 ? "no error" : strerrorname_np(error);
#else
    return strerror(error);
#endif
}

void show_result(const char *text, long result) {
    if (result == -1) {
        say("%s = %s", text, error_name(errno));
    } else {
        say("%s = %ld", text, result);
    }
}

void fail(const char *text) {
    say("FAILED: %s (errno is %s)", text, error_name(errno));
    _exit(1);
}

void skip(const char *missing_host_feature) {
    say("%s", missing_host_feature);
    _exit(SKIPPED);
}

void check_condition(const char *text, bool holds) {
    if (!holds) {
        fail(text);
    }
    say("%s", text);
}

int require_success(const char *text, long result) {
    if (result == -1) {
        fail(text);
    }
    return (int)result;
}

char *map_anonymous(size_t size) {
    char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(memory != MAP_FAILED);
    return memory;
}

void *bad_pointer(void) {
    char *page = map_anonymous(PAGE);
    MUST(mprotect(page, PAGE, PROT_NONE));
    return page;
}

int open_new(const char *path, const char *content) {
    int fd = MUST(open(path, O_RDWR | O_CREAT | O_TRUNC, 0644));
    MUST(pwrite(fd, content, strlen(content), 0));
    return fd;
}

void make_file(const char *path, const char *content) {
    MUST(close(open_new(path, content)));
}

const char *descriptor_path(const char *directory, int fd) {
    static char path[64];
    (void)snprintf(path, sizeof path, "%s/%d", directory, fd);
    return path;
}

void show_bytes(const char *label, const void *bytes, long size) {
    if (size < 0) {
        show_result(label, size);
        return;
    }
    char text[512] = "";
    for (long index = 0; index < size && index < (long)sizeof text - 1; index++) {
        text[index] = ((const char *)bytes)[index];
        if (text[index] < ' ' || text[index] > '~') {
            text[index] = '^';
        }
    }
    say("%s = %ld \"%s\"", label, size, text);
}

void show_read(int fd) {
    char buffer[256];
    show_bytes("read", buffer, read(fd, buffer, sizeof buffer));
}

void show_file(const char *path) {
    int fd = open(path, O_RDONLY);
    if (fd < 0) {
        show_result(path, fd);
        return;
    }
    char buffer[256];
    show_bytes(path, buffer, read(fd, buffer, sizeof buffer));
    close(fd);
}

void show_link(const char *path) {
    char target[256];
    show_bytes(path, target, readlink(path, target, sizeof target));
}

void show_poll(int fd) {
    struct pollfd entry = {.fd = fd, .events = POLLIN | POLLOUT | POLLPRI | POLLRDHUP};
    MUST(poll(&entry, 1, 0));
    int seen = entry.revents;
    say("poll:%s%s%s%s%s%s%s", seen & POLLIN ? " IN" : "", seen & POLLOUT ? " OUT" : "",
        seen & POLLPRI ? " PRI" : "", seen & POLLRDHUP ? " RDHUP" : "",
        seen & POLLHUP ? " HUP" : "", seen & POLLERR ? " ERR" : "", seen & POLLNVAL ? " NVAL" : "");
}

struct stat stat_path(const char *path) {
    struct stat status;
    MUST(lstat(path, &status));
    return status;
}

struct stat stat_fd(int fd) {
    struct stat status;
    MUST(fstat(fd, &status));
    return status;
}

long fill_until_blocked(int fd) {
    static const char page[PAGE];
    int flags = MUST(fcntl(fd, F_GETFL));
    MUST(fcntl(fd, F_SETFL, flags | O_NONBLOCK));
    long total = 0;
    for (long size; (size = write(fd, page, sizeof page)) > 0; total += size) {
        REQUIRE(total < 256L * MEBIBYTE);
    }
    REQUIRE(errno == EAGAIN);
    MUST(fcntl(fd, F_SETFL, flags));
    return total;
}

void send_pattern(int fd, long size) {
    enum {
        LARGEST_WRITE = 150001
    };
    unsigned char *pattern = (unsigned char *)map_anonymous(LARGEST_WRITE + PATTERN_PERIOD);
    for (long index = 0; index < LARGEST_WRITE + PATTERN_PERIOD; index++) {
        pattern[index] = index % PATTERN_PERIOD;
    }
    static const long sizes[] = {1, 4096, 17, 70000, 4097, LARGEST_WRITE, 1000};
    for (long sent = 0, turn = 0; sent < size; turn++) {
        long wanted = sizes[turn % (long)(sizeof sizes / sizeof *sizes)];
        long written =
            write(fd, pattern + sent % PATTERN_PERIOD, wanted < size - sent ? wanted : size - sent);
        REQUIRE(written > 0 || errno == EINTR);
        sent += written > 0 ? written : 0;
    }
}

long receive_pattern(int fd) {
    unsigned char buffer[30011];
    long total = 0;
    for (long size; (size = read(fd, buffer, sizeof buffer)) != 0;) {
        REQUIRE(size > 0 || errno == EINTR);
        for (long index = 0; index < size; index++, total++) {
            REQUIRE(buffer[index] == total % PATTERN_PERIOD);
        }
    }
    return total;
}

void show_status(int status) {
    if (WIFEXITED(status)) {
        say("exited with %d", WEXITSTATUS(status));
    } else if (WIFSIGNALED(status)) {
        say("killed by signal %d", WTERMSIG(status));
    } else if (WIFSTOPPED(status)) {
        say("stopped by signal %d", WSTOPSIG(status));
    } else {
        say("continued");
    }
}

void show_exit(pid_t child) {
    int status = 0;
    while (waitpid(child, &status, 0) != child) {
        REQUIRE(errno == EINTR);
    }
    show_status(status);
}

void run_in_child(void (*function)(void)) {
    pid_t child = MUST(fork());
    if (child == 0) {
        function();
        _exit(0);
    }
    show_exit(child);
}

void wait_to_be_killed(void) {
    pause_milliseconds(WATCHDOG_SECONDS * 1000L);
    fail("nothing ended this process");
}

void kill_and_reap(pid_t child) {
    MUST(kill(child, SIGKILL));
    while (waitpid(child, NULL, 0) != child) {
        REQUIRE(errno == EINTR);
    }
}

pthread_t start_thread(void *(*function)(void *), void *argument) {
    pthread_t thread;
    errno = pthread_create(&thread, NULL, function, argument);
    REQUIRE(errno == 0);
    return thread;
}

void *join_thread(pthread_t thread) {
    void *result = NULL;
    errno = pthread_join(thread, &result);
    REQUIRE(errno == 0);
    return result;
}

void count_signal(int number) {
    (void)number;
    signals_seen++;
}

void handle(int number, void (*handler)(int), int flags) {
    struct sigaction action = {.sa_handler = handler, .sa_flags = flags};
    MUST(sigaction(number, &action, NULL));
}

void handle_with_info(int number, void (*handler)(int, siginfo_t *, void *), int flags) {
    struct sigaction action = {.sa_sigaction = handler, .sa_flags = flags | SA_SIGINFO};
    MUST(sigaction(number, &action, NULL));
}

sigset_t set_of(int number) {
    sigset_t set;
    sigemptyset(&set);
    if (number != 0) {
        sigaddset(&set, number);
    }
    return set;
}

void block(int number) {
    sigset_t set = set_of(number);
    MUST(sigprocmask(SIG_BLOCK, &set, NULL));
}

void unblock(int number) {
    sigset_t set = set_of(number);
    MUST(sigprocmask(SIG_UNBLOCK, &set, NULL));
}

bool is_blocked(int number) {
    sigset_t set;
    MUST(sigprocmask(SIG_BLOCK, NULL, &set));
    return sigismember(&set, number);
}

void tick_every(long microseconds) {
    struct itimerval timer = {{0, microseconds}, {0, microseconds}};
    MUST(setitimer(ITIMER_REAL, &timer, NULL));
}

void pause_milliseconds(long milliseconds) {
    struct timespec left = {milliseconds / 1000, milliseconds % 1000 * 1000000};
    while (nanosleep(&left, &left) != 0) {
        REQUIRE(errno == EINTR);
    }
}

long now_milliseconds(void) {
    struct timespec now;
    MUST(clock_gettime(CLOCK_MONOTONIC, &now));
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

// Calls libc's common wrappers harmlessly until their sites are hot. Without this, a short case
// would take the trap path whether patching is on or off.
static void heat_call_sites(void) {
    char byte = 0;
    struct iovec vector = {&byte, 1};
    struct epoll_event event;
    struct stat status;
    struct sigaction action;
    for (int turn = 0; turn < HOT; turn++) {
        REQUIRE(read(CLOSED_FD, &byte, 1) < 0 && write(CLOSED_FD, &byte, 1) < 0);
        REQUIRE(pread(CLOSED_FD, &byte, 1, 0) < 0 && pwrite(CLOSED_FD, &byte, 1, 0) < 0);
        REQUIRE(readv(CLOSED_FD, &vector, 1) < 0 && writev(CLOSED_FD, &vector, 1) < 0);
        REQUIRE(recv(CLOSED_FD, &byte, 1, 0) < 0 && send(CLOSED_FD, &byte, 1, 0) < 0);
        REQUIRE(open("", O_RDONLY) < 0 && stat("", &status) < 0 && close(CLOSED_FD) < 0);
        REQUIRE(lseek(CLOSED_FD, 0, SEEK_SET) < 0 && fcntl(CLOSED_FD, F_GETFD) < 0);
        REQUIRE(accept(CLOSED_FD, NULL, NULL) < 0 && epoll_wait(CLOSED_FD, &event, 1, 0) < 0);
        REQUIRE(waitpid(-1, NULL, WNOHANG) < 0);
        MUST(poll(NULL, 0, 0));
        MUST(select(0, NULL, NULL, NULL, &(struct timeval){0, 0}));
        REQUIRE(nanosleep(&(struct timespec){0, -1}, NULL) < 0);
        MUST(sigaction(SIGUSR1, NULL, &action));
        MUST(kill(getpid(), 0));
        MUST(syscall(SYS_gettid));
        block(0);
    }
}

int main(int count, char **arguments) {
    if (count < 2) {
        say("usage: %s --list | CASE", arguments[0]);
        return 2;
    }
    program_path = arguments[0];
    role_arguments = arguments + 2;
    bool listing = strcmp(arguments[1], "--list") == 0;
    for (const struct entry *entry = entries; entry < entries + entry_count; entry++) {
        if (listing && entry->listed) {
            say("%s", entry->name);
        } else if (strcmp(arguments[1], entry->name) == 0) {
            if (entry->listed) {
                alarm(WATCHDOG_SECONDS);
                heat_call_sites();
            }
            entry->function();
            return 0;
        }
    }
    if (!listing) {
        say("no case is called %s", arguments[1]);
    }
    return listing ? 0 : 2;
}
