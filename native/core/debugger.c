#include "core/debugger.h"

#include "ipc/gdb_numbers.h"
#include "lib/confine/fail.h"
#include "lib/service/service.h"

#include <stdio.h>
#include <sys/epoll.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    ACKNOWLEDGEMENT_MILLIS = 2000
};

static int watch_set;

void debugger_setup(void) {
    watch_set = (int)must(epoll_create1(0), "watch the debugger's socket");
}

void debugger_tell_end(int status) {
    char body[8];
    char packet[16];
    bool exited = WIFEXITED(status);
    (void)snprintf(body, sizeof body, "%c%02x", exited ? 'W' : 'X',
                   (uint8_t)(exited ? WEXITSTATUS(status) : gdb_signal_number(WTERMSIG(status))));
    int size =
        snprintf(packet, sizeof packet, "$%s#%02x", body, (uint8_t)(body[0] + body[1] + body[2]));
    /* GDB takes it for an error if the socket closes before it can acknowledge. */
    struct epoll_event event = {.events = EPOLLIN};
    if (write(plan->debugger_fd, packet, (size_t)size) == size &&
        epoll_ctl(watch_set, EPOLL_CTL_ADD, plan->debugger_fd, &event) == 0) {
        epoll_wait(watch_set, &event, 1, ACKNOWLEDGEMENT_MILLIS);
    }
}
