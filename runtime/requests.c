/* The guest's half of the exchange that native/fs/doorbell.c describes. */
#include "requests.h"

#include "ipc/cpu.h"
#include "stubs.h"
#include "tables.h"
#include "text.h"
#include "wait.h"

#include <limits.h>
#include <linux/futex.h>
#include <linux/limits.h>
#include <signal.h>
#include <time.h>

enum {
    DEAD_REQUEST_NAP_NANOS = 100 * 1000,
    REPORT_NAP_NANOS = 20 * 1000,
    REPORT_NAPS = 13, /* each twice as long as the last: a sixth of a second in all */
};

struct shared *shared;
struct shared_layout areas;

static void write_eventfd(int fd) {
    static const uint64_t one = 1;
    host(SYS_write, fd, &one, sizeof one);
}

void ipc_wake_futex(_Atomic uint32_t *word) {
    host(SYS_futex, word, FUTEX_WAKE, INT_MAX);
}

void ipc_wake_net(void) {
    write_eventfd(NET_WAKE_FD);
}

void ipc_ring_bell(uint32_t bell) {
    write_eventfd(FIRST_BELL_FD + (int)bell);
}

void wake_core(void) {
    write_eventfd(CORE_WAKE_FD);
}

void request_name_caller(struct request_header *header) {
    const struct thread *thread = current_thread();
    header->syscall = (uint32_t)thread->syscall;
    header->pid = (uint32_t)thread->process->pid;
    header->tid = (uint32_t)thread->tid;
    header->process = thread->process->slot;
    header->command = thread->process->record->command;
    __builtin_memcpy(header->name, thread->name, sizeof header->name);
}

void request_begin(enum operation operation) {
    struct request_header *header = &current_thread()->request->header;
    current_thread()->buffer_uses++;
    header->operation = operation;
    request_name_caller(header);
}

/* Fs wakes nobody for a request that it has found by polling. */
void request_outwait_dead(uint32_t ticket) {
    struct request *request = request_at(ticket_slot(ticket));
    uint32_t unserved = REQUEST_FOR_FS;
    atomic_compare_exchange_strong(&request->state, &unserved, REQUEST_IDLE);
    while (atomic_load(&request->state) == REQUEST_TAKEN) {
        nap(DEAD_REQUEST_NAP_NANOS);
    }
}

static long sleep_until_served(struct request *request) {
    for (uint32_t state; (state = atomic_load(&request->state)) != REQUEST_IDLE;) {
        host(SYS_futex, &request->state, FUTEX_WAIT, state);
    }
    return request->result;
}

/* Polling helps only while fs polls too, and on another CPU. */
static bool served_by_polling(struct thread *thread) {
    struct fs_mailbox *mailbox = &shared->fs;
    uint32_t spinning_cpu = atomic_load(&mailbox->spinning_cpu);
    if (spinning_cpu == 0 || spinning_cpu == current_cpu() + 1) {
        return false;
    }
    bitset_add(&mailbox->requests, thread->slot);
    uint64_t start = cpu_ticks();
    while (atomic_load(&thread->request->state) != REQUEST_IDLE) {
        if (!atomic_load(&mailbox->spinning_cpu) ||
            cpu_ticks() - start > 4 * (uint64_t)shared->boot.spin_ticks) {
            return false;
        }
        cpu_relax();
    }
    return true;
}

/* The outer init is ending the sandbox. If it has been killed as well, the guest ends itself. */
static _Noreturn void await_the_end(void) {
    for (uint32_t never = 0;;) {
        struct timespec patience = {.tv_sec = 2};
        if (host(SYS_futex, &never, FUTEX_WAIT_PRIVATE, 0, &patience) == -ETIMEDOUT) {
            host(SYS_kill, -1, SIGKILL);
            host(SYS_kill, current_process()->pid, SIGKILL);
        }
    }
}

/* Returns the descriptor that fs handed in, or 0. */
static long ring_doorbell(struct thread *thread) {
    /* A thread that stops listening changes the shift first, and then looks for this mark. */
    bitset_add(&shared->fs.ringing, thread->slot);
    uint32_t cpu = current_cpu();
    if (atomic_load(&shared->fs.shift) % 2 == 0 && !atomic_load(&shared->fs.has_standby) &&
        atomic_load(&shared->fs.answering_cpu) != cpu + 1) {
        host(SYS_futex, &shared->fs.shift, FUTEX_WAKE, 1);
    }
    long result;
    do {
        result = host(DOORBELL_SYSCALL, thread->slot, cpu);
    } while (result == -EINTR);
    /* If fs has died, the program must not carry on. */
    if (result < 0) {
        await_the_end();
    }
    return result;
}

/* The patience is for a launcher whose own standard error is blocked. */
bool wait_for_reports(void) {
    uint32_t sent = atomic_load(&shared->reports.sent);
    for (int naps = 0; naps < REPORT_NAPS; naps++) {
        uint32_t printed = atomic_load(&shared->reports.printed);
        if ((int32_t)(printed - sent) >= 0) {
            return true;
        }
        struct timespec nap = {.tv_nsec = REPORT_NAP_NANOS << naps};
        host(SYS_futex, &shared->reports.printed, FUTEX_WAIT, printed, &nap);
    }
    return false;
}

static long exchange_with_fs(struct thread *thread) {
    struct request *request = thread->request;
    bool needs_doorbell =
        thread->uses_doorbell || request->header.operation == OPERATION_FS_PLACE_STREAMS;
    thread->uses_doorbell = false;
    atomic_store_explicit(&request->state, REQUEST_FOR_FS, memory_order_release);
    if (!needs_doorbell && served_by_polling(thread)) {
        return request->result;
    }
    long fd = ring_doorbell(thread);
    return fd > 0 ? fd : sleep_until_served(request);
}

long request_send_to_fs(void) {
    long result = exchange_with_fs(current_thread());
    wait_for_reports();
    return result;
}

long request_descriptor(uint32_t handle, bool survives_exec) {
    long result;
    do {
        request_use_doorbell();
        result = fs_hand_in(handle, survives_exec);
    } while (result == -EAGAIN);
    return result;
}

long request_send_to_core(void) {
    struct thread *thread = current_thread();
    atomic_store(&thread->request->state, REQUEST_FOR_CORE);
    bitset_add(&shared->core.requests, thread->slot);
    wake_core();
    return sleep_until_served(thread->request);
}

void report(enum report_kind kind, const char *text) {
    report_detailed(kind, -1, text);
}

void report_detailed(enum report_kind kind, int detail, const char *text) {
    struct text copy = text_in(request_buffer(), PATH_MAX);
    text_add(&copy, text);
    core_report(kind, detail);
    wait_for_reports();
}

/* Programs that poll with such a call should not pay for a report each time. */
static bool is_news(uintptr_t subject) {
    static uintptr_t last_reported[SYSCALL_LIMIT] RARELY_USED;
    uintptr_t *last = &last_reported[(unsigned)current_thread()->syscall % SYSCALL_LIMIT];
    bool differs = *last != subject;
    *last = subject;
    return differs;
}

static long report_unsupported(int detail, const char *what, long error) {
    if (is_news((uintptr_t)what)) {
        report_detailed(REPORT_UNSUPPORTED, detail, what);
    }
    return error;
}

long unsupported_until(enum remedy remedy, const char *what, long error) {
    return report_unsupported((int)remedy, what, error);
}

long unsupported_but_optional(enum remedy remedy, const char *what, long error) {
    return report_unsupported((int)remedy | UNSUPPORTED_BUT_OPTIONAL, what, error);
}

long unsupported(const char *what, long error) {
    return unsupported_until(REMEDY_HOST_ENGINE, what, error);
}

long unsupported_number(const char *what, unsigned number, long error) {
    if (is_news((uintptr_t)what ^ (uintptr_t)number << 32)) {
        char bytes[128];
        struct text text = text_in(bytes, sizeof bytes);
        text_add(&text, what);
        text_add(&text, " ");
        text_add_number(&text, number, 10);
        report_detailed(REPORT_UNSUPPORTED, REMEDY_HOST_ENGINE, bytes);
    }
    return error;
}

void runtime_fail(const char *cause) {
    char line[256];
    struct text text = text_in(line, sizeof line);
    text_add(&text, "liteshield: error: ");
    text_add(&text, cause);
    text_add(&text, "\n");
    host(SYS_write, 2, line, text.length);
    host(SYS_exit_group, 125);
    __builtin_unreachable();
}
