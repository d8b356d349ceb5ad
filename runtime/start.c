/* Where a fresh runtime begins: in the sandbox's first process, and after every exec. */
#include "clock.h"
#include "debugging.h"
#include "files/stream_copies.h"
#include "ipc_objects/objects.h"
#include "proc/thread_names.h"
#include "process/credentials.h"
#include "process/first.h"
#include "process/persona.h"
#include "process/slots.h"
#include "process/timers.h"
#include "ptrace/stops.h"
#include "requests.h"
#include "segment_bases.h"
#include "signals/signals.h"
#include "text.h"
#include "trace/trace.h"

#include <linux/prctl.h>
#include <sys/mman.h>

static struct process first_process;

static void map_shared_memory(void) {
    uint64_t area_limit = LARGEST_AREA_LIMIT;
    host(SYS_pread64, SHARED_MEMORY_FD, &area_limit, sizeof area_limit,
         offsetof(struct shared, boot.area_limit));
    areas = layout_within(area_limit);
    long address =
        host(SYS_mmap, 0, areas.size, PROT_READ | PROT_WRITE, MAP_SHARED, SHARED_MEMORY_FD, 0);
    if (is_error(address)) {
        runtime_fail(
            "cannot map the sandbox's shared memory; is the limit on address space too low?");
    }
    shared = (struct shared *)address;
}

/* The filter has no getpid, but Linux lets a thread claim SI_USER only to itself. */
static bool is_own_pid(int pid) {
    siginfo_t info = {.si_code = SI_USER};
    return host(SYS_rt_tgsigqueueinfo, pid, pid, 0, &info) == 0;
}

static uint32_t find_own_slot(void) {
    struct bitset *executing = &tables()->executing;
    for (uint32_t slot = 1; slot < atomic_load(&shared->process_extent); slot++) {
        if (bitset_has(executing, slot) && process_status(slot).state == PROCESS_ALIVE &&
            is_own_pid((int)process_status(slot).pid)) {
            bitset_remove(executing, slot);
            return slot;
        }
    }
    runtime_fail("a process is missing from the sandbox's table");
}

/* Returns the ID that the thread had before. */
static int resume_after_exec(struct thread *thread, struct process *process) {
    uint32_t slot = find_own_slot();
    thread->tid = (int)process_status(slot).pid;
    process_bind(process, slot, thread->tid);
    thread_bind(thread, process, process->record->executing_thread);
    int former_tid = thread->record->tid;
    thread_set_id(thread, thread->tid);
    process->record->is_undumpable = false;
    thread->syscall = SYS_execve;
    credentials_after_exec();
    threads_reap_siblings();
    descriptors_close_on_exec();
    stream_copies_check();
    stream_copies_settle_if_owed(thread);
    if (process->record->timers_created || process->record->uses_system_v) {
        tables_lock();
        timers_free_process(process->slot, true);
        segments_detach_all(process->slot);
        tables_unlock();
    }
    return former_tid;
}

/* The program gets the same bytes for its stack guard, which this must not give away. */
static uint64_t derive_randomness(const struct start_stack *stack) {
    uint64_t words[2];
    memcpy(words, (const void *)stack_auxiliary(stack, AT_RANDOM), sizeof words);
    unsigned __int128 product = (unsigned __int128)(words[0] | 1) * words[1];
    return (uint64_t)(product >> 64) ^ (uint64_t)product;
}

static void load_program(const struct start_stack *stack, const struct script_prefix *prefix,
                         bool is_first) {
    struct thread *thread = current_thread();
    struct loaded_image image;
    thread_name_forget(thread->slot);
    memcpy(thread->name, thread->process->record->program_name, sizeof thread->name);
    host(SYS_prctl, PR_SET_NAME, thread->name);
    if (trace_is_on && is_first) {
        trace_note_first_program(stack->arguments);
    } else if (trace_is_on) {
        trace_note_new_program();
    }
    uint64_t randomness = current_persona() & ADDR_NO_RANDOMIZE ? 0 : derive_randomness(stack);
    if (image_load(randomness, &image) < 0) {
        signal_die(SIGSEGV); /* as Linux does when it is too late to fail */
    }
    thread->registers =
        (struct registers){.rip = image.start, .rsp = stack_build(stack, prefix, &image)};
    if (image.needs_executable_stack) {
        host(SYS_mprotect, page_floor((uintptr_t)stack->bottom), PAGE_BYTES,
             PROT_READ | PROT_WRITE | PROT_EXEC | PROT_GROWSDOWN);
    }
    thread_arm_dispatch();
}

_Noreturn void runtime_start(uint64_t *stack_bottom) {
    relocate_self();
    struct start_stack stack = stack_parse(stack_bottom);
    struct thread *thread = &first_thread_block.thread;
    struct script_prefix prefix;
    prefix.count = 0;
    thread->self = thread;
    thread->in_use = 1;
    segment_bases_start(stack_auxiliary(&stack, AT_HWCAP2));
    thread_set_current(thread);
    clock_use_vdso(stack_auxiliary(&stack, AT_SYSINFO_EHDR));
    map_shared_memory();
    trace_start();

    bool is_first = !shared->boot.started;
    int former_tid = 0;
    if (is_first) {
        first_environment = stack.environment;
        first_process_confine(thread, &first_process);
    } else {
        former_tid = resume_after_exec(thread, &first_process);
    }
    signals_start(first_process.record->ignored_signals, first_process.record->blocked_signals);
    if (is_first) {
        first_process_prepare(&stack, &prefix);
    }
    load_program(&stack, &prefix, is_first);
    stop_after_exec(former_tid);
    debugging_announce_program(thread, is_first);
    debugging_return_to_program(thread);
    enter_program();
}
