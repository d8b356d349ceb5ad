#include "command/exec.h"

#include "command/order.h"
#include "lib/confine/descriptors.h"
#include "lib/confine/fail.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <termios.h>
#include <unistd.h>

enum {
    STREAM_COUNT = 3,
    CHALLENGE_SIZE = 4,
    TOKEN_SIZE = 32,
    ANSWER_SIZE = 256,
};

/* Another user may have made any of these paths, so the one that listens must be ours. */
static int connect_beneath(const char *prefix, const char *name) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    struct ucred server;
    socklen_t size = sizeof server;
    int length = snprintf(address.sun_path, sizeof address.sun_path, "%ssandboxes.d/%s/control",
                          prefix, name);
    AUTO_CLOSE int link = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    bool is_ours = (size_t)length < sizeof address.sun_path &&
                   connect(link, (struct sockaddr *)&address, sizeof address) == 0 &&
                   getsockopt(link, SOL_SOCKET, SO_PEERCRED, &server, &size) == 0 &&
                   server.uid == geteuid();
    return is_ours ? fcntl(link, F_DUPFD_CLOEXEC, STREAM_COUNT) : -1;
}

/* The places of liteshield/manager/directory.py, in its order. */
static int find_manager(const char *name) {
    char prefix[sizeof((struct sockaddr_un){0}.sun_path)];
    const char *runtime = getenv("XDG_RUNTIME_DIR");
    int link = connect_beneath("/run/liteshield-", name);
    if (link < 0 && runtime && runtime[0] == '/') {
        (void)snprintf(prefix, sizeof prefix, "%s/liteshield-", runtime);
        link = connect_beneath(prefix, name);
    }
    (void)snprintf(prefix, sizeof prefix, "/tmp/liteshield-%u/", geteuid());
    return link < 0 ? connect_beneath(prefix, name) : link;
}

static bool send_all(int link, const void *bytes, size_t size) {
    return send(link, bytes, size, MSG_NOSIGNAL) == (ssize_t)size;
}

/* It answers with no token, which does for a process that is not under no_new_privs. */
static bool is_admitted(int link) {
    char challenge[CHALLENGE_SIZE];
    char verdict = 0;
    return send_all(link, "?", 1) &&
           recv(link, challenge, sizeof challenge, MSG_WAITALL) == sizeof challenge &&
           send_all(link, (char[TOKEN_SIZE]){0}, TOKEN_SIZE) && recv(link, &verdict, 1, 0) == 1 &&
           verdict == 'y';
}

static bool send_streams(int link) {
    const int streams[STREAM_COUNT] = {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO};
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof streams)] = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){"\n", 1},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    struct cmsghdr *rights = CMSG_FIRSTHDR(&message);
    *rights = (struct cmsghdr){CMSG_LEN(sizeof streams), SOL_SOCKET, SCM_RIGHTS};
    memcpy(CMSG_DATA(rights), streams, sizeof streams);
    return sendmsg(link, &message, MSG_NOSIGNAL) == 1;
}

static int catch_signals(void) {
    static const int relayed[] = {SIGINT, SIGQUIT, SIGWINCH, SIGTERM, SIGHUP, SIGUSR1, SIGUSR2};
    sigset_t caught;
    sigemptyset(&caught);
    for (size_t i = 0; i < sizeof relayed / sizeof *relayed; i++) {
        sigaddset(&caught, relayed[i]);
    }
    sigprocmask(SIG_BLOCK, &caught, NULL);
    (void)signal(SIGTSTP, SIG_IGN); /* The command is no part of this job, and would go on. */
    return (int)must(signalfd(-1, &caught, 0), "catch signals");
}

static void relay_signal(int signals, int link) {
    struct signalfd_siginfo caught;
    must(read(signals, &caught, sizeof caught), "catch a signal");
    int number = (int)caught.ssi_signo;
    bool is_from_terminal = number == SIGINT || number == SIGQUIT || number == SIGWINCH;
    dprintf(link, "{\"signal\": %d, \"whole_job\": %s}\n", number,
            is_from_terminal ? "true" : "false");
}

/* So that the other sides of pipes see the command close them. */
static void release_streams(void) {
    AUTO_CLOSE int nothing = (int)must(open("/dev/null", O_RDWR), "open /dev/null");
    dup2(nothing, STDOUT_FILENO);
    if (!isatty(STDIN_FILENO)) {
        dup2(nothing, STDIN_FILENO);
    }
}

/* Returns the exit code, or -1 if the manager has gone. */
static int await_answer(int link, int signals) {
    static const char done[] = "{\"kind\": \"done\", \"exit\": ";
    struct pollfd sources[] = {{.fd = link, .events = POLLIN}, {.fd = signals, .events = POLLIN}};
    while (poll(sources, 2, -1) < 0 || !sources[0].revents) {
        if (sources[1].revents) {
            relay_signal(signals, link);
        }
    }
    char answer[ANSWER_SIZE] = "";
    if (recv(link, answer, sizeof answer - 1, 0) <= 0 || strncmp(answer, done, strlen(done)) != 0) {
        return -1;
    }
    return (int)strtol(answer + strlen(done), NULL, 10);
}

static bool has_streams(void) {
    return fcntl(STDIN_FILENO, F_GETFD) >= 0 && fcntl(STDOUT_FILENO, F_GETFD) >= 0 &&
           fcntl(STDERR_FILENO, F_GETFD) >= 0;
}

/* Job control does not reach the process that reads for the command, so it gets no input. */
static void leave_terminal_to_foreground(void) {
    pid_t foreground = tcgetpgrp(STDIN_FILENO);
    if (foreground > 0 && foreground != getpgrp()) {
        AUTO_CLOSE int nothing = (int)must(open("/dev/null", O_RDONLY), "open /dev/null");
        must(dup2(nothing, STDIN_FILENO), "give up the terminal");
    }
}

void exec_in_named_sandbox(char **arguments) {
    struct buffer order = {0};
    const char *name = has_streams() ? order_from_arguments(arguments, &order) : NULL;
    AUTO_CLOSE int link = name && !strpbrk(name, "/.") ? find_manager(name) : -1;
    if (link < 0 || !is_admitted(link)) {
        return;
    }
    leave_terminal_to_foreground();
    if (!send_streams(link)) {
        return;
    }
    struct termios modes;
    bool has_modes = tcgetpgrp(STDIN_FILENO) == getpgrp() && tcgetattr(STDIN_FILENO, &modes) == 0;
    int signals = catch_signals();
    (void)signal(SIGPIPE, SIG_IGN);
    release_streams();
    int code = buffer_write(&order, link) ? await_answer(link, signals) : -1;
    if (has_modes && (code < 0 || code == 128 + SIGKILL)) {
        tcsetattr(STDIN_FILENO, TCSANOW, &modes); /* Nobody may have been left to do it. */
    }
    if (code < 0) {
        fail("see `liteshield ps`", "the sandbox %s ended while the command ran", name);
    }
    _exit(code);
}
