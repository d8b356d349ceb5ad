#include "process/first.h"

#include "files/stream.h"
#include "files/stream_copies.h"
#include "process/credentials.h"
#include "process/program_search.h"
#include "process/slots.h"
#include "requests.h"
#include "signals/signals.h"
#include "stubs.h"
#include "terminals/terminals.h"
#include "text.h"
#include "tree/private/journal.h"
#include "tree/private/resuming.h"
#include "wait.h"

#include <linux/prctl.h>
#include <linux/sched.h>
#include <linux/seccomp.h>

enum {
    WORKLOAD_SLOT = 1
};

const char **first_environment;

static void create_slots(uint32_t slot) {
    struct process_record *record = process_record_at(slot);
    memcpy(record->limits, shared->boot.limits, sizeof record->limits);
    record->umask = shared->boot.umask;
    record->oom_adjustment = shared->boot.oom_adjustment;
    record->session = INIT_PID;
    credentials_start(slot);
    record->ignored_signals = shared->boot.ignored_signals;
    atomic_store(&shared->process_extent, tables()->process_pool.extent = slot + 1);
    thread_slot_create(slot);
}

static void give_pid(uint32_t slot, int pid) {
    process_record_at(slot)->group = pid;
    union process_status status = {.pid = (uint32_t)pid, .state = PROCESS_ALIVE};
    atomic_store(&shared->processes[slot], status.word);
}

/* Both sides of the fork do it, since neither waits for the other. */
static void name_housekeeper(int pid) {
    give_pid(HOUSEKEEPER_SLOT, pid);
    shared->housekeeper_pid = pid;
}

static void take_identity(struct thread *thread, struct process *process, uint32_t slot, int pid) {
    process_bind(process, slot, pid);
    thread_bind(thread, process, slot);
    thread_set_id(thread, pid);
}

static void install_filter(struct sock_filter *program, unsigned short length) {
    struct sock_fprog filter = {.len = length, .filter = program};
    if (host(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &filter) != 0) {
        runtime_fail("cannot install the guest's seccomp filter");
    }
}

void first_process_confine(struct thread *thread, struct process *process) {
    /* The housekeeper may still be installing it when the program starts and can write shared
     * memory. */
    struct sock_filter program[BPF_MAXINSNS];
    unsigned short length = shared->boot.filter_length;
    memcpy(program, shared->boot.filter, length * sizeof *program);
    shared->boot.started = true;
    create_slots(WORKLOAD_SLOT);
    create_slots(HOUSEKEEPER_SLOT);
    give_pid(WORKLOAD_SLOT, shared->boot.workload_pid);

    uint64_t all = ~0ULL;
    uint64_t inherited = 0;
    host(SYS_rt_sigprocmask, SIG_SETMASK, &all, &inherited, sizeof all);
    int own_pid = 0;
    long housekeeper =
        host(SYS_clone, CLONE_PARENT | CLONE_CHILD_SETTID | SIGCHLD, 0, NULL, &own_pid);
    if (housekeeper == 0) {
        install_filter(program, length);
        host(SYS_prctl, PR_SET_NAME, "liteshield-keep");
        name_housekeeper(own_pid);
        take_identity(thread, process, HOUSEKEEPER_SLOT, shared->housekeeper_pid);
        housekeeper_run();
    }
    /* The workload leads a group, as a shell's job does. The housekeeper stays out of it. */
    if (housekeeper < 0 || host(SYS_setpgid, 0, 0) < 0) {
        runtime_fail("cannot start the sandbox's housekeeper process");
    }
    name_housekeeper((int)housekeeper);
    if (host(SYS_kill, housekeeper, 0) == -ESRCH) { /* Core has collected it without knowing it. */
        runtime_fail("the housekeeper was killed as it started");
    }
    install_filter(program, length);
    process_record_at(WORKLOAD_SLOT)->blocked_signals = inherited;
    take_identity(thread, process, WORKLOAD_SLOT, shared->boot.workload_pid);
}

static void open_streams(void) {
    for (uint32_t stream = 0; stream < MAX_CALLER_STREAMS; stream++) {
        if (shared->boot.streams[stream].open) {
            AUTO_RELEASE struct description *description =
                stream_open(stream, (uint32_t)shared->boot.streams[stream].flags);
            descriptor_replace(ANCHOR_COUNT + (uint32_t)shared->boot.streams[stream].number,
                               description, false);
        }
    }
}

static long open_workdir(struct description **directory) {
    DECLARE_PATH(path);
    long result = path_take(&path, AT_FDCWD, (guest_ptr)shared->boot.workdir, 0);
    return result < 0 ? result : path_open(&path, O_PATH | O_DIRECTORY, 0, directory);
}

/* Fs has made what was missing on the way, except in private mounts. */
static void make_workdir(void) {
    DECLARE_PATH(path);
    struct file_status status;
    size_t length = strlen(shared->boot.workdir);
    private_files()->is_setting_up = true;
    for (path.length = 1; path.length <= length; path.length++) {
        memcpy(path.text, shared->boot.workdir, path.length);
        path.text[path.length] = '\0';
        if ((path.length == length || shared->boot.workdir[path.length] == '/') &&
            path_status(&path, 0, &status) == -ENOENT) {
            path_make(&path, S_IFDIR | 0755, NULL);
        }
    }
    private_files()->is_setting_up = false;
}

static void enter_workdir(void) {
    AUTO_RELEASE struct description *directory = NULL;
    fs_close_released(); /* Once fs answers, the tree of mounts is there. */
    resume_changes();
    long result = open_workdir(&directory);
    if (result == -ENOENT) {
        make_workdir();
        result = open_workdir(&directory);
    }
    if (result < 0) {
        runtime_fail("the workdir is not a directory that the sandbox can enter");
    }
    descriptor_replace(ANCHOR_CWD, directory, false);
}

static _Noreturn void stay_idle(void) {
    host(SYS_prctl, PR_SET_NAME, "liteshield-idle");
    for (;;) {
        sleep_until(CLOCK_MONOTONIC, NO_DEADLINE);
    }
}

void first_process_prepare(const struct start_stack *stack, struct script_prefix *prefix) {
    current_thread()->syscall = SYS_execve;
    memcpy(current_thread()->name, "liteshield", sizeof "liteshield");
    terminals_start();
    open_streams();
    stream_copies_start();
    enter_workdir();
    if (!shared->boot.is_idle) {
        program_find_or_exit(stack->arguments[0], stack->environment, prefix);
    }
    if (shared->boot.takes_commands) {
        atomic_store(&tables()->is_set_up, true); /* The housekeeper reads it when it wakes. */
        ipc_wake_housekeeper();
    }
    if (shared->boot.is_idle) {
        stay_idle();
    }
}
