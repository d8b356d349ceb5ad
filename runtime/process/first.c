#include "process/first.h"

#include "files/stream.h"
#include "files/stream_copies.h"
#include "ipc/exec_failure.h"
#include "process/credentials.h"
#include "process/slots.h"
#include "requests.h"
#include "signals/signals.h"
#include "stubs.h"
#include "terminals/terminals.h"
#include "text.h"
#include "tree/private/journal.h"
#include "tree/private/resuming.h"

#include <linux/prctl.h>
#include <linux/sched.h>
#include <linux/seccomp.h>

enum {
    EXIT_NOT_EXECUTABLE = 126,
    EXIT_NOT_FOUND = 127,
    WORKLOAD_SLOT = 1,
};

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

/* Tells apart a program that is missing from one whose interpreter is. */
static long try_command(const char *name, struct script_prefix *prefix, bool *exists) {
    DECLARE_PATH(path);
    struct file_status status;
    long result = path_take(&path, AT_FDCWD, (guest_ptr)name, 0);
    result = result < 0 ? result : path_status(&path, 0, &status);
    *exists |= result == 0;
    return result < 0 ? result : image_prepare(&path, 0, name, prefix);
}

static const char *search_path(const struct start_stack *stack) {
    static const char key[] = "PATH=";
    for (const char **variable = stack->environment; *variable; variable++) {
        if (memcmp(*variable, key, sizeof key - 1) == 0) {
            return *variable + sizeof key - 1;
        }
    }
    return "/usr/local/bin:/usr/bin:/bin";
}

static size_t length_before(const char *text, char end) {
    size_t length = 0;
    while (text[length] && text[length] != end) {
        length++;
    }
    return length;
}

static long search(const char *command, const char *directories, struct script_prefix *prefix,
                   bool *exists) {
    static char candidate[PATH_MAX + 1] RARELY_USED; /* A script's prefix points into it. */
    long failure = -ENOENT;
    for (;; directories++) {
        size_t length = length_before(directories, ':');
        struct text name = text_in(candidate, sizeof candidate);
        text_add_bytes(&name, directories, length);
        text_add(&name, length ? "/" : "");
        text_add(&name, command);
        long result = try_command(candidate, prefix, exists);
        if (result != -ENOENT && result != -ENOTDIR && result != -EACCES) {
            return result;
        }
        failure = result == -EACCES ? result : failure;
        directories += length;
        if (!*directories) {
            return failure;
        }
    }
}

void first_process_prepare(const struct start_stack *stack, struct script_prefix *prefix) {
    current_thread()->syscall = SYS_execve;
    memcpy(current_thread()->name, "liteshield", sizeof "liteshield");
    terminals_start();
    open_streams();
    stream_copies_start();
    enter_workdir();
    const char *command = stack->arguments[0];
    bool searches = command[0] && command[length_before(command, '/')] == '\0';
    bool exists = false;
    long result = searches ? search(command, search_path(stack), prefix, &exists)
                           : try_command(command, prefix, &exists);
    if (result == 0) {
        return;
    }
    char line[1024];
    struct text message = text_in(line, sizeof line);
    text_add(&message, "cannot run \"");
    text_add_bytes(&message, command, smaller(strlen(command), sizeof line / 2));
    text_add(&message, "\": ");
    const char *cause = explain_exec_failure((int)-result, exists, searches);
    text_add(&message, cause ? cause : "it or its interpreter cannot be read");
    report_detailed(REPORT_CANNOT_RUN, missing_part_of((int)-result, exists, searches), line);
    host(SYS_exit_group,
         result == -ENOENT || result == -ENOTDIR ? EXIT_NOT_FOUND : EXIT_NOT_EXECUTABLE);
}
