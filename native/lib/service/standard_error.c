#include "lib/service/standard_error.h"

#include "lib/confine/descriptors.h"
#include "lib/confine/fail.h"
#include "lib/service/events.h"
#include "lib/service/report.h"
#include "lib/service/service.h"

#include <fcntl.h>
#include <stdbool.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    LOOK_MILLIS = 200,
    LOOKS_TO_BE_SURE = 2,
};

enum description {
    CALLERS_DESCRIPTION,
    OWN_DESCRIPTION,
    DESCRIPTION_COUNT,
};

static int own_description = -1;
static int terminal = -1;
static uint64_t late_messages;

static int probe_set = -1;
static bool is_watching;
static int64_t next_look;
static int looks_without_caller;

/* A trace goes there to the end, and a composition's supervisor holds its own pipes open. */
static bool may_be_released(void) {
    struct stat status;
    return !plan->traces && (!plan->manager.is_set || plan->container.is_set) &&
           fstat(STDERR_FILENO, &status) == 0 && S_ISFIFO(status.st_mode) &&
           (fcntl(STDERR_FILENO, F_GETFL) & O_ACCMODE) != O_RDONLY;
}

int standard_error_prepare(void) {
    if (may_be_released()) {
        /* This fails for another user's pipe, which the launcher then holds to the end. */
        own_description = open("/proc/self/fd/2", O_WRONLY | O_NONBLOCK);
    }
    if (own_description >= 0) {
        must(fcntl(own_description, F_SETFL, 0), "reopen standard error");
    }
    return own_description;
}

int standard_error_take_own(void) {
    if (own_description >= 0) {
        must(dup2(own_description, STDERR_FILENO), "reopen standard error");
        terminal = open("/dev/tty", O_WRONLY | O_NOCTTY);
    }
    return terminal;
}

static void print_late(const char *text, size_t size) {
    late_messages++;
    if (terminal >= 0 && write(terminal, text, size) < 0) {
        terminal = -1;
    }
}

void standard_error_release(void) {
    message_route = print_late;
    close(STDERR_FILENO);
}

uint64_t standard_error_late_messages(void) {
    return late_messages;
}

void standard_error_leave(void) {
    AUTO_CLOSE int placeholder = make_placeholder();
    must(dup2(placeholder, STDERR_FILENO), "leave standard error");
}

static void add_to_probe(int fd, enum description description) {
    struct epoll_event event = {.events = EPOLLOUT, .data.u32 = description};
    must(epoll_ctl(probe_set, EPOLL_CTL_ADD, fd, &event), "watch standard error");
}

int *standard_error_prepare_watch(int launchers_description, int *list) {
    own_description = launchers_description;
    if (own_description >= 0) {
        probe_set = (int)must(epoll_create1(EPOLL_CLOEXEC), "create an epoll set");
    }
    *list++ = own_description;
    *list++ = probe_set;
    return list;
}

void standard_error_start_watch(void) {
    if (probe_set >= 0) {
        add_to_probe(STDERR_FILENO, CALLERS_DESCRIPTION);
        add_to_probe(own_description, OWN_DESCRIPTION);
        is_watching = true;
        next_look = events_now_millis() + LOOK_MILLIS;
    }
}

/*
 * An epoll set forgets a description when its last descriptor closes, in whatever process, and
 * tells nobody. But two descriptions of one pipe are ready together, so one alone shows it.
 */
static bool is_own_description_alone(void) {
    struct epoll_event events[DESCRIPTION_COUNT];
    return epoll_wait(probe_set, events, DESCRIPTION_COUNT, 0) == 1 &&
           events[0].data.u32 == OWN_DESCRIPTION;
}

int standard_error_watch(void) {
    if (!is_watching) {
        return -1;
    }
    int64_t now = events_now_millis();
    if (now < next_look) {
        return (int)(next_look - now);
    }
    next_look = now + LOOK_MILLIS;
    looks_without_caller = is_own_description_alone() ? looks_without_caller + 1 : 0;
    if (looks_without_caller < LOOKS_TO_BE_SURE) {
        return LOOK_MILLIS;
    }
    is_watching = false;
    close(own_description);
    report_notice(REPORT_ERRORS_CLOSED, NULL);
    return -1;
}
