#include "proc/thread_names.h"

#include "host.h"
#include "process/slots.h"
#include "text.h"

#include <linux/prctl.h>

static bool has_waiting_name(uint32_t slot) {
    return slot < shared->given_name_extent && shared->given_names[slot].tid;
}

void thread_name_forget(uint32_t slot) {
    if (has_waiting_name(slot)) {
        atomic_store(&shared->given_names[slot].tid, 0);
    }
}

void thread_name_settle(void) {
    struct thread *thread = current_thread();
    if (!has_waiting_name(thread->slot)) {
        return;
    }
    tables_lock();
    memcpy(thread->name, shared->given_names[thread->slot].text, sizeof thread->name);
    host(SYS_prctl, PR_SET_NAME, thread->name);
    thread_name_forget(thread->slot);
    tables_unlock();
}

long thread_name_give(int tid, const char *name) {
    const struct thread_record *record = thread_find(tid);
    if (!record || record->process != current_process()->slot) {
        return record ? -EINVAL : -ESRCH;
    }
    tables_lock();
    uint32_t slot = ticket_slot(record->ticket);
    if (record->ticket && record->tid == tid) {
        struct given_name *given = &shared->given_names[slot];
        memset(given->text, 0, sizeof given->text);
        memcpy(given->text, name, smaller(strlen(name), sizeof given->text - 1));
        if (slot >= shared->given_name_extent) {
            atomic_store(&shared->given_name_extent, slot + 1);
        }
        atomic_store(&given->tid, (uint32_t)tid);
    }
    tables_unlock();
    thread_name_settle();
    return 0;
}
