#include "process/pidfd.h"

#include "files/ends.h"
#include "process/credentials.h"
#include "process/slots.h"
#include "process/stopping.h"
#include "requests.h"
#include "signals/descriptor.h"
#include "tree/paths.h"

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

/* An open /proc/PID has nothing in it once its process is collected, whoever takes the ID. */
static long process_of_directory(int fd) {
    DECLARE_PATH(path);
    struct file_status status;
    if (path_take(&path, fd, (guest_ptr) "stat", 0) < 0 || path.base->kind != KIND_DIRECTORY ||
        path.base->device != DEVICE_PROCESS_DIRECTORY) {
        return -EBADF;
    }
    return path_status(&path, 0, &status) < 0 ? -ESRCH : (long)open_file_of(path.base)->subject.pid;
}

static long find_target(int fd) {
    bool blocks;
    long pid = pidfd_process(fd, &blocks);
    return pid == -EBADF && fd >= 0 ? process_of_directory(fd) : pid;
}

static long check_info(guest_ptr info, int number) {
    int named = number;
    if (info && copy_in(&named, info + offsetof(siginfo_t, si_signo), sizeof named) < 0) {
        return -EFAULT;
    }
    return named == number ? 0 : -EINVAL;
}

long sys_pidfd_send_signal(int fd, int number, guest_ptr info, unsigned flags) {
    long pid = flags ? -EINVAL : find_target(fd);
    long result = pid < 0 ? pid : check_info(info, number);
    if (result < 0) {
        return result;
    }
    if (pid == INIT_PID) { /* It is root's, and takes no signal from the guest. */
        return is_superuser() ? 0 : -EPERM;
    }
    if (!credentials_may_control((int)pid)) {
        return -EPERM;
    }
    if (!info) {
        return send_signal((int)pid, 0, number);
    }
    result = host(SYS_rt_sigqueueinfo, pid, number, info);
    signal_descriptors_raise();
    return result;
}
