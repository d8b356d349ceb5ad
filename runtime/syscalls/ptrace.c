/* The tracer's requests. See ptrace/records.h. */
#include "process/slots.h"
#include "ptrace/links.h"
#include "ptrace/remote_memory.h"
#include "requests.h"
#include "signals/signals.h"
#include "signals/vectors.h"
#include "text.h"

#include <asm/ptrace-abi.h>
#include <elf.h>
#include <linux/audit.h>
#include <linux/ptrace.h>

enum {
    SERVED_OPTIONS = PTRACE_O_MASK & ~PTRACE_O_SUSPEND_SECCOMP
};

static long check_options(uint64_t options, long error) {
    if (options & ~(uint64_t)PTRACE_O_MASK) {
        return error;
    }
    return options & ~(uint64_t)SERVED_OPTIONS ? -EPERM : 0;
}

static long link_if_alive(uint32_t slot, uint32_t ticket, const struct tracee *settings) {
    tables_lock();
    bool is_alive = atomic_load(&thread_record_at(slot)->ticket) == ticket;
    long result = is_alive ? link_make(slot, settings) : -ESRCH;
    tables_unlock();
    if (result == 0) {
        thread_nudge(slot);
    }
    return result;
}

static long attach(int tid, struct tracee settings) {
    uint32_t slot = thread_slot_of(tid);
    if (!slot) {
        return tid == INIT_PID ? -EPERM : -ESRCH;
    }
    const struct thread_record *thread = thread_record_at(slot);
    uint32_t ticket = atomic_load(&thread->ticket);
    if (thread->process == current_process()->slot ||
        !may_inspect_process(current_process()->slot, thread->process)) {
        return -EPERM;
    }
    settings.tracer = current_thread()->ticket;
    return link_if_alive(slot, ticket, &settings);
}

static long seize(int tid, guest_ptr address, uint64_t options) {
    long result = address ? -EIO : check_options(options, -EIO);
    return result < 0
               ? result
               : attach(tid, (struct tracee){.is_seized = true, .options = (uint32_t)options});
}

static long be_traced_by_parent(void) {
    const struct thread *thread = current_thread();
    uint32_t parent = thread->process->record->parent_ticket;
    if (process_parent(thread->process->slot) < 0) {
        return unsupported("PTRACE_TRACEME by a child of process 1", -EPERM);
    }
    if (atomic_load(&thread_record_at(ticket_slot(parent))->ticket) != parent) {
        return unsupported("PTRACE_TRACEME after the thread that forked has ended", -EPERM);
    }
    return link_if_alive(thread->slot, thread->ticket, &(struct tracee){.tracer = parent});
}

static long resume(uint32_t slot, long request, uint64_t signal) {
    struct tracee *tracee = tracee_at(slot);
    if (signal > SIGNAL_COUNT) {
        return -EIO;
    }
    tracee->stop.signal = (int32_t)signal;
    tracee->stops_at_calls = request == PTRACE_SYSCALL;
    if (request == PTRACE_DETACH) {
        tables_lock();
        link_break(slot);
        tables_unlock();
    } else {
        atomic_store(&tracee->state, TRACEE_RUNNING);
        tracee_ring(tracee);
    }
    return 0;
}

static long listen_to(struct tracee *tracee) {
    if (!tracee->is_seized || tracee->stop.code >> 8 != PTRACE_EVENT_STOP) {
        return -EIO;
    }
    if (tracee->stop.kind != STOP_OF_GROUP) {
        return unsupported("PTRACE_LISTEN outside a stop by a signal", -EIO);
    }
    atomic_store(&tracee->state, TRACEE_LISTENING);
    tracee_ring(tracee);
    return 0;
}

static long interrupt(uint32_t slot) {
    struct tracee *tracee = tracee_at(slot);
    uint32_t listening = TRACEE_LISTENING;
    if (!tracee->is_seized) {
        return -EIO;
    }
    if (!atomic_compare_exchange_strong(&tracee->state, &listening, TRACEE_STOPPED)) {
        atomic_fetch_or(&tracee->wanted, WANTS_INTERRUPT);
        thread_nudge(slot);
    }
    return 0;
}

static long copy_memory(uint32_t slot, guest_ptr address, void *bytes, size_t size, bool is_write) {
    struct transfer local = transfer_of((guest_ptr)bytes, size, 0);
    long result = remote_memory_copy(slot, address, size, &local, is_write);
    return result == -EFAULT ? -EIO : result;
}

static long peek(uint32_t slot, guest_ptr address, guest_ptr to) {
    uint64_t word;
    long result = copy_memory(slot, address, &word, sizeof word, false);
    return result < 0 ? result : copy_out(to, &word, sizeof word);
}

static long poke(uint32_t slot, guest_ptr address, uint64_t word) {
    long result = copy_memory(slot, address, &word, sizeof word, true);
    if (result == -EIO && copy_memory(slot, address, &word, sizeof word, false) == 0) {
        return unsupported("PTRACE_POKETEXT to read-only memory, as for a breakpoint", -EIO);
    }
    return result;
}

static long peek_user(const struct stop *stop, uint64_t offset, guest_ptr to) {
    uint64_t word = 0;
    if (offset % sizeof word || offset >= sizeof(struct user)) {
        return -EIO;
    }
    if (offset < sizeof stop->registers) {
        memcpy(&word, (const char *)&stop->registers + offset, sizeof word);
    }
    return copy_out(to, &word, sizeof word);
}

static long poke_user(struct stop *stop, uint64_t offset, uint64_t word) {
    if (offset % sizeof word || offset >= sizeof(struct user)) {
        return -EIO;
    }
    if (offset >= offsetof(struct user, u_debugreg)) {
        return unsupported("PTRACE_POKEUSER to a debug register", -EIO);
    }
    if (offset >= sizeof stop->registers) {
        return -EIO;
    }
    memcpy((char *)&stop->registers + offset, &word, sizeof word);
    return 0;
}

/* A bad pointer changes nothing. */
static long copy_whole_in(void *to, guest_ptr from, size_t size) {
    char bytes[sizeof(struct user_regs_struct)];
    long result = copy_in(bytes, from, size);
    if (result == 0) {
        memcpy(to, bytes, size);
    }
    return result;
}

static long get_vectors(uint32_t slot, guest_ptr to, size_t size) {
    struct transfer local = transfer_of(to, size, 0);
    return remote_memory_copy(slot, tracee_at(slot)->stop.vectors, size, &local, false);
}

static long move_register_set(uint32_t slot, uint64_t set, guest_ptr vector, bool is_write) {
    struct stop *stop = &tracee_at(slot)->stop;
    struct segment part;
    if (copy_in(&part, vector, sizeof part) < 0) {
        return -EFAULT;
    }
    long result = -EINVAL;
    if (part.size % sizeof(uint64_t)) {
        return result;
    }
    if (set == NT_PRSTATUS) {
        part.size = smaller(part.size, sizeof stop->registers);
        result = is_write ? copy_whole_in(&stop->registers, part.address, part.size)
                          : copy_out(part.address, &stop->registers, part.size);
    } else if (set == NT_FPREGSET || set == NT_X86_XSTATE) {
        size_t size = set == NT_FPREGSET ? LEGACY_VECTOR_STATE_SIZE : stop->vector_size;
        part.size = smaller(part.size, size & -sizeof(uint64_t));
        result = is_write ? unsupported("PTRACE_SETREGSET for vector registers", -EINVAL)
                          : get_vectors(slot, part.address, part.size);
    }
    return result < 0 ? result : copy_out(vector, &part, sizeof part);
}

static long describe_call(const struct tracee *tracee, size_t room, guest_ptr to) {
    const struct user_regs_struct *registers = &tracee->stop.registers;
    struct ptrace_syscall_info info = {.arch = AUDIT_ARCH_X86_64,
                                       .instruction_pointer = registers->rip,
                                       .stack_pointer = registers->rsp};
    size_t size = offsetof(struct ptrace_syscall_info, entry);
    bool is_marked = tracee->options & PTRACE_O_TRACESYSGOOD;
    if (is_marked && tracee->stop.kind == STOP_AT_ENTRY) {
        const uint64_t arguments[] = {registers->rdi, registers->rsi, registers->rdx,
                                      registers->r10, registers->r8,  registers->r9};
        info.op = PTRACE_SYSCALL_INFO_ENTRY;
        info.entry.nr = registers->orig_rax;
        memcpy(info.entry.args, arguments, sizeof arguments);
        size += sizeof info.entry;
    } else if (is_marked && tracee->stop.kind == STOP_AT_EXIT) {
        info.op = PTRACE_SYSCALL_INFO_EXIT;
        info.exit.rval = (int64_t)registers->rax;
        info.exit.is_error = is_error((long)registers->rax);
        size += sizeof info.exit.rval + sizeof info.exit.is_error;
    }
    return copy_out(to, &info, smaller(size, room)) < 0 ? -EFAULT : (long)size;
}

static long move_signal_info(struct tracee *tracee, guest_ptr address, bool is_write) {
    siginfo_t *info = &tracee->stop.info;
    if (tracee->stop.kind == STOP_OF_GROUP && !tracee->is_seized) {
        return -EINVAL;
    }
    return is_write ? copy_whole_in(info, address, sizeof *info)
                    : copy_out(address, info, sizeof *info);
}

static long set_options(struct tracee *tracee, uint64_t options) {
    long result = check_options(options, -EINVAL);
    if (result == 0) {
        tracee->options = (uint32_t)options;
    }
    return result;
}

static long refuse(long request) {
    static const struct {
        long request;
        const char name[40];
    } unserved[] = {
        {PTRACE_SINGLESTEP, "PTRACE_SINGLESTEP"},
        {PTRACE_SINGLEBLOCK, "PTRACE_SINGLEBLOCK"},
        {PTRACE_SYSEMU, "PTRACE_SYSEMU"},
        {PTRACE_SYSEMU_SINGLESTEP, "PTRACE_SYSEMU_SINGLESTEP"},
        {PTRACE_SETFPREGS, "PTRACE_SETFPREGS"},
        {PTRACE_SETSIGMASK, "PTRACE_SETSIGMASK"},
        {PTRACE_PEEKSIGINFO, "PTRACE_PEEKSIGINFO"},
        {PTRACE_ARCH_PRCTL, "PTRACE_ARCH_PRCTL"},
        {PTRACE_GET_THREAD_AREA, "PTRACE_GET_THREAD_AREA"},
        {PTRACE_SET_THREAD_AREA, "PTRACE_SET_THREAD_AREA"},
    };
    for (size_t i = 0; i < sizeof unserved / sizeof *unserved; i++) {
        if (unserved[i].request == request) {
            return unsupported(unserved[i].name, -EIO);
        }
    }
    return -EIO;
}

static long ask_stopped(long request, uint32_t slot, guest_ptr address, guest_ptr data) {
    struct tracee *tracee = tracee_at(slot);
    struct stop *stop = &tracee->stop;
    switch (request) {
    case PTRACE_CONT:
    case PTRACE_SYSCALL:
    case PTRACE_DETACH:
        return resume(slot, request, data);
    case PTRACE_LISTEN:
        return listen_to(tracee);
    case PTRACE_PEEKTEXT:
    case PTRACE_PEEKDATA:
        return peek(slot, address, data);
    case PTRACE_POKETEXT:
    case PTRACE_POKEDATA:
        return poke(slot, address, data);
    case PTRACE_PEEKUSR:
        return peek_user(stop, address, data);
    case PTRACE_POKEUSR:
        return poke_user(stop, address, data);
    case PTRACE_GETREGS:
        return copy_out(data, &stop->registers, sizeof stop->registers);
    case PTRACE_SETREGS:
        return copy_whole_in(&stop->registers, data, sizeof stop->registers);
    case PTRACE_GETFPREGS:
        return get_vectors(slot, data, LEGACY_VECTOR_STATE_SIZE);
    case PTRACE_GETREGSET:
    case PTRACE_SETREGSET:
        return move_register_set(slot, address, data, request == PTRACE_SETREGSET);
    case PTRACE_GETSIGINFO:
    case PTRACE_SETSIGINFO:
        return move_signal_info(tracee, data, request == PTRACE_SETSIGINFO);
    case PTRACE_GETSIGMASK:
        return address == sizeof stop->mask ? copy_out(data, &stop->mask, address) : -EINVAL;
    case PTRACE_GETEVENTMSG:
        return copy_out(data, &tracee->message, sizeof tracee->message);
    case PTRACE_SETOPTIONS:
    case PTRACE_OLDSETOPTIONS:
        return set_options(tracee, data);
    case PTRACE_GET_SYSCALL_INFO:
        return describe_call(tracee, address, data);
    default:
        return refuse(request);
    }
}

long sys_ptrace(long request, int tid, guest_ptr address, guest_ptr data) {
    if (request == PTRACE_TRACEME) {
        return be_traced_by_parent();
    }
    if (request == PTRACE_ATTACH) {
        return attach(tid, (struct tracee){.wanted = WANTS_SIGSTOP});
    }
    if (request == PTRACE_SEIZE) {
        return seize(tid, address, data);
    }
    uint32_t slot = thread_slot_of(tid);
    if (!slot || atomic_load(&tracee_at(slot)->tracer) != current_thread()->ticket) {
        return -ESRCH;
    }
    if (request == PTRACE_INTERRUPT) {
        return interrupt(slot);
    }
    if (request == PTRACE_KILL) {
        return process_signal((int)process_status(thread_record_at(slot)->process).pid, SIGKILL);
    }
    uint32_t state = atomic_load(&tracee_at(slot)->state);
    bool is_stopped = state == TRACEE_STOPPED || state == TRACEE_REPORTED;
    return is_stopped ? ask_stopped(request, slot, address, data) : -ESRCH;
}
