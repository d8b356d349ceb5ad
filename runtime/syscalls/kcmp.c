/* Whether two of the sandbox's threads share an open file, or one of a process's tables. */
#include "process/credentials.h"
#include "process/slots.h"
#include "requests.h"

#include <linux/kcmp.h>

static long order(uint32_t first, uint32_t second) {
    if (first == second) {
        return 0;
    }
    return first < second ? 1 : 2;
}

static uint32_t description_in(uint32_t process_slot, uint32_t fd) {
    const struct descriptor_table *table = descriptor_table_of(process_slot);
    return fd < table->extent ? table->entries[ANCHOR_COUNT + fd] & ENTRY_DESCRIPTION : 0;
}

static bool may_inspect(const struct thread_record *thread) {
    return credentials_may_control((int)process_status(thread->process).pid);
}

long sys_kcmp(int first_tid, int second_tid, int type, uint32_t first_fd, uint32_t second_fd) {
    const struct thread_record *first = first_tid > 0 ? thread_find(first_tid) : NULL;
    const struct thread_record *second = second_tid > 0 ? thread_find(second_tid) : NULL;
    if (!first || !second) {
        return -ESRCH;
    }
    if (!may_inspect(first) || !may_inspect(second)) {
        return -EPERM;
    }
    if (type == KCMP_FILE) {
        uint32_t one = description_in(first->process, first_fd);
        uint32_t other = description_in(second->process, second_fd);
        return one && other ? order(one, other) : -EBADF;
    }
    if (type == KCMP_FILES || type == KCMP_FS) {
        return order(table_owner_of(first->process), table_owner_of(second->process));
    }
    if (type == KCMP_SIGHAND) {
        return order(first->process, second->process); /* Only threads share these. */
    }
    return (unsigned)type < KCMP_TYPES
               ? unsupported("KCMP_VM, KCMP_IO, KCMP_SYSVSEM and KCMP_EPOLL_TFD", -EINVAL)
               : -EINVAL;
}
