#include "process/pidfd.h"

#include "files/ends.h"
#include "process/credentials.h"
#include "process/slots.h"
#include "process/stopping.h"
#include "requests.h"
#include "signals/descriptor.h"

#include <poll.h>

long pidfd_install(uint32_t slot, union process_status alive, int flags) {
    processes_watch_closely();
    tables_lock();
    AUTO_RELEASE struct description *description =
        end_describe(PROCESS_ENDS_ENDPOINT, KIND_PROCESS, O_RDWR | (uint32_t)flags);
    if (description) {
        description->object = slot;
        description->process = alive;
    }
    tables_unlock();
    return description ? descriptor_install(description, true, 0) : -ENFILE;
}

static bool has_ended(const struct description *description) {
    return process_status(description->object).word != description->process.word;
}

/* An ended process keeps its ID until it is collected. A running one with that ID is another. */
static bool has_been_replaced(const struct description *description) {
    return has_ended(description) && process_find(description->process.pid) >= 0;
}

static uint32_t process_poll(struct description *description, uint32_t wanted) {
    (void)wanted;
    return has_ended(description) ? POLLIN : 0;
}

const struct file_operations process_operations = {.poll = process_poll};

long pidfd_process(int fd, bool *blocks) {
    AUTO_RELEASE struct description *description = description_hold(fd);
    if (!description || description->kind != KIND_PROCESS) {
        return -EBADF;
    }
    *blocks = !is_nonblocking(description);
    return has_been_replaced(description) ? -ESRCH : (long)description->process.pid;
}

long sys_pidfd_open(int pid, unsigned flags) {
    if (pid <= 0 || flags & ~O_NONBLOCK) {
        return -EINVAL;
    }
    if (pid == shared->housekeeper_pid || pid == INIT_PID || host(SYS_kill, pid, 0) < 0) {
        return -ESRCH;
    }
    int slot = process_find((uint32_t)pid);
    union process_status status = process_status((uint32_t)slot);
    if (slot >= 0 && status.pid == (uint32_t)pid && status.state == PROCESS_ALIVE) {
        return pidfd_install((uint32_t)slot, status, (int)flags);
    }
    const struct thread_record *thread = thread_find(pid);
    if (thread && process_status(thread->process).pid != (uint32_t)pid) {
        return -ENOENT;
    }
    return pidfd_install(0, (union process_status){.pid = (uint32_t)pid},
                         (int)flags); /* It has ended. */
}

static bool is_directory(int fd) {
    AUTO_RELEASE struct description *description = description_hold(fd);
    return description && description->kind == KIND_DIRECTORY;
}

long sys_pidfd_send_signal(int fd, int number, guest_ptr info, unsigned flags) {
    if (is_directory(fd)) {
        return unsupported("an open /proc/PID in place of a pidfd", -EBADF);
    }
    bool blocks;
    long pid = flags ? -EINVAL : pidfd_process(fd, &blocks);
    if (pid < 0 || !credentials_may_control((int)pid)) {
        return pid < 0 ? pid : -EPERM;
    }
    if (!info) {
        return send_signal((int)pid, 0, number);
    }
    long result = host(SYS_rt_sigqueueinfo, pid, number, info);
    signal_descriptors_raise();
    return result;
}
