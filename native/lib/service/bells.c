#include "lib/service/bells.h"

#include "ipc/shared.h"
#include "lib/confine/descriptors.h"
#include "lib/confine/fail.h"

#include <fcntl.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    AFTER_GUEST_BELLS = FIRST_BELL_FD + BELL_COUNT,
};

struct bells bells;

void bells_create(void) {
    for (; bells.count < BELL_COUNT; bells.count++) {
        AUTO_CLOSE int bell = (int)must(eventfd(0, EFD_NONBLOCK), "create an eventfd");
        bells.fds[bells.count] =
            (int)must(fcntl(bell, F_DUPFD, AFTER_GUEST_BELLS), "move an eventfd");
    }
}

void ipc_ring_bell(uint32_t bell) {
    if (bell < bells.count) {
        eventfd_write(bells.fds[bell], 1);
    }
}

void keep_only_bells_and(const int *kept, size_t count) {
    int *all = must_allocate(count + BELL_COUNT, sizeof *all);
    memcpy(mempcpy(all, kept, count * sizeof *kept), bells.fds, sizeof bells.fds);
    keep_only_descriptors(all, count + bells.count);
}

static void close_between(unsigned first, unsigned last) {
    must(syscall(SYS_close_range, first, last, 0), "close inherited descriptors");
}

void bells_pass_to_guest(unsigned pinned_count) {
    if (bells.count == 0) {
        close_between(pinned_count, ~0U);
        return;
    }
    for (int bell = 0; bell < BELL_COUNT; bell++) {
        must(dup2(bells.fds[bell], FIRST_BELL_FD + bell), "move an eventfd");
    }
    close_between(pinned_count, FIRST_BELL_FD - 1);
    close_between(AFTER_GUEST_BELLS, ~0U);
}
