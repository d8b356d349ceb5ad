/*
 * The fs service, started as the outer init starts it, and a guest that rings its doorbell.
 *
 * The first step chooses a plan. Each further one is a request, or a write to a table that fs
 * reads. Setting mounts up is slow, so each plan's service lasts, and its guest undoes each input.
 */
#include "../harness/file_tree.h"
#include "../harness/isolation.h"
#include "../harness/steps.h"
#include "../harness/whole_memory.h"

#include "ipc/protocol.h"
#include "lib/confine/descriptors.h"
#include "lib/confine/namespaces.h"
#include "lib/confine/privileges.h"
#include "lib/mounts/builder.h"
#include "lib/service/outcome.h"
#include "lib/service/service.h"
#include "operations.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    LONGEST_INPUT = 4096,
    LONGEST_TEXT = 3 * PATH_MAX,
    LARGEST_FILE = 4 * 1024 * 1024,
    SLOT = 5,
    ARGUMENT_COUNT = 6,
    STEP_SCRIBBLE = OPERATION_COUNT + 1, /* The one before is no operation. */
    STEP_CLOSE,
    STEP_KINDS,
};

#define TIMES_4(text) text text text text
#define LONG_NAME TIMES_4(TIMES_4("nnnnnnnnnnnnnnn"))

/* seeds/fs.py reads this list. */
static const char *const words[] = {
    "/work",
    "/tmp",
    "/data",
    "/proc",
    "/dev",
    "/etc",
    "/view",
    "/audited",
    "/sockets",
    "/hidden",
    "/file",
    "/dir",
    "/link",
    "/new",
    "/fifo",
    "/socket",
    "/outside",
    "/scratch",
    "/..",
    "/.",
    "/self",
    "/thread-self",
    "/2",
    "/0",
    "/fd",
    "/task",
    "/cwd",
    "/root",
    "/exe",
    "/maps",
    "/status",
    "/stat",
    "/mounts",
    "/mountinfo",
    "/net",
    "/if_inet6",
    "/sys",
    "/pts",
    "/ptmx",
    "/null",
    "/stdin",
    "/overlay",
    "user.overlay.opaque",
    "user.",
    "/" LONG_NAME,
    TIMES_4("/" LONG_NAME),
    NULL,
};

static const struct table tables[] = {
    TABLE(processes),    FIELD(process_extent),  TABLE_UP_TO(tables, 4096), TABLE(credentials),
    TABLE(tree.entries), FIELD(terminals),       TABLE(terminal_entries),   TABLE(left_terminal),
    FIELD(fs),           FIELD(housekeeper_pid), FIELD(given_name_extent),  TABLE(tree.versions),
    TABLE(given_names),
};

/* A mount's index is its name in the service's root. */
static const struct plan_mount common_mounts[] = {
    {MOUNT_HOST, "/work", WORK_SOURCE, .writable = true},
    {MOUNT_TMPFS, "/tmp", .writable = true, .size = LARGEST_FILE},
    {MOUNT_HOST, "/data", DATA_SOURCE, .cached = true},
    {MOUNT_HIDDEN, "/work/hidden"},
    {MOUNT_HIDDEN, "/data/hidden"},
    {MOUNT_HOST, "/sockets", DATA_SOURCE, .delegated = true, .sockets = true},
    {MOUNT_HIDDEN, "/sockets/hidden"},
    {MOUNT_VIEW, "/etc/view", "a view\n", sizeof "a view"},
    {MOUNT_VIEW, "/data/dir/view", ""},
    {MOUNT_PROC, "/proc"},
    {MOUNT_DEV, "/dev"},
    {MOUNT_SYS, "/sys"},
};

static const struct plan_mount audited_mounts[] = {
    {MOUNT_HOST, "/audited", WORK_SOURCE, .writable = true, .audited = true},
    {MOUNT_HIDDEN, "/audited/hidden"},
};

static const struct plan_mount overlay_mounts[] = {
    {MOUNT_OVERLAY, "/overlay", DATA_SOURCE, .writable = true, .changes = CHANGES_STORE},
    {MOUNT_VIEW, "/overlay/dir/view", ""},
    {MOUNT_HIDDEN, "/overlay/hidden"},
};

/* Fs then admits these only for the overlay's layers and for files in memory. */
static const uint64_t blocked_beside_changes =
    1ULL << OPERATION_FS_MAKE_DIRECTORY | 1ULL << OPERATION_FS_RENAME | 1ULL << OPERATION_FS_LINK |
    1ULL << OPERATION_FS_SYMLINK | 1ULL << OPERATION_FS_WRITE | 1ULL << OPERATION_FS_LIST;

static struct session {
    unsigned caller;
    uint32_t identity_count;
    bool audit;
    bool keeps_changes;
    enum engine engine;
    pid_t guest;
    int socket;
} sessions[] = {
    {.caller = 1000},
    {.caller = 1000, .identity_count = 3},
    {.caller = 0, .identity_count = 3, .engine = ENGINE_KVM},
    {.caller = 0, .audit = true},
    {.caller = 1000, .keeps_changes = true},
};

/* What the guest has to undo. */
static struct {
    struct scribble scribbles[MAX_STEPS];
    size_t scribble_count;
    int64_t numbers[MAX_STEPS * ARGUMENT_COUNT]; /* any of which may be a handle */
    size_t number_count;
    int64_t lock_owners[MAX_STEPS];
    size_t lock_owner_count;
} traces;

/* Fs keeps its inotify instance for good, once it has been asked for one and has got one. */
static bool service_watches_names;

static size_t choose_mounts(const struct session *session, struct plan_mount *mounts) {
    struct plan_mount *end = mempcpy(mounts, common_mounts, sizeof common_mounts);
    if (session->audit) {
        end = mempcpy(end, audited_mounts, sizeof audited_mounts);
    }
    if (session->keeps_changes) {
        end = mempcpy(end, overlay_mounts, sizeof overlay_mounts);
    }
    return (size_t)(end - mounts);
}

/* It has to hold through the other mounts of that source too. */
static struct plan_pattern pattern = {.mount_path = "/data", .names = "outside"};

static void adopt_plan(const struct session *session) {
    static struct sock_filter allow_all = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    static struct plan_mount
        mounts[(sizeof common_mounts + sizeof audited_mounts + sizeof overlay_mounts) /
               sizeof(struct plan_mount)];
    static struct plan chosen;
    chosen = (struct plan){
        .engine = session->engine,
        .workdir = "/work",
        .identities = {session->identity_count, {{0, 0}, {1, 1}, {2, 2}}},
        .mounts = mounts,
        .mount_count = choose_mounts(session, mounts),
        .patterns = &pattern,
        .pattern_count = 1,
        .audit = session->audit,
        .operations = session->keeps_changes ? ~blocked_beside_changes : UINT64_MAX,
        .filters[ROLE_FS] = {1, &allow_all},
        .tunings[TUNED_FS].has_spin = true,
        .saver_fd = -1,
        .manager.fs_fd = -1,
        .join.namespace_fd = -1,
    };
    for (size_t i = 0; i < chosen.mount_count; i++) {
        mounts[i].origin = "the harness";
        if (mounts[i].type == MOUNT_VIEW) {
            mounts[i].data = strdup(mounts[i].data); /* The file finder wipes its copy. */
        }
    }
    plan = &chosen;
}

/* It is only there to be seen in /proc, which shows fs no process with more capabilities. */
static void start_workload(void) {
    pid_t workload = fork_into_namespaces(0);
    if (workload == 0) {
        drop_capabilities(0);
        kill(getpid(), SIGSTOP);
        _exit(0);
    }
    need(waitpid(workload, NULL, WUNTRACED), "start the workload");
}

static struct file_identity own_program;

static void identify_own_program(void) {
    struct statx host;
    need(statx(AT_FDCWD, "/proc/self/exe", 0, STATX_INO, &host), "find this program");
    struct file_status status = file_status_from_statx(&host);
    own_program = file_identity_of(&status);
}

/* The two share a mount namespace, so the service's root becomes the guest's too. */
static pid_t start_service(void) {
    int sockets[2];
    int ignored[2];
    need(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets), "create a socket pair");
    need(pipe2(ignored, O_NONBLOCK), "create a pipe");
    report_fd = ignored[1];
    AUTO_CLOSE int procfs = make_procfs(NULL, MOUNT_ATTR_RDONLY);
    pid_t service = fork_into_namespaces(0);
    if (service == 0) {
        child_report_on_standard_error();
        static struct outcome unread;
        outcome = &unread;
        fs_main(&(struct fs_setup){.memory = {-1, -1},
                                   .socket = sockets[0],
                                   .offers_fd = ignored[1],
                                   .runtime = own_program});
    }
    send_descriptor(sockets[1], procfs);
    AUTO_CLOSE int listener = install_doorbell_filter();
    send_descriptor(sockets[1], listener);
    close(sockets[0]);
    close(sockets[1]);
    return service;
}

static void check_handed_in(int fd) {
    struct stat status;
    char start[64];
    expect(fstat(fd, &status) == 0 && S_ISREG(status.st_mode), "only regular files are handed in");
    long size = pread(fd, start, sizeof start, 0);
    expect(size < 0 || !file_tree_is_secret(start, (size_t)size), "no secret is handed in");
    close(fd);
}

static void send_request(const struct request_header *header) {
    struct request *request = request_at(SLOT);
    request->header = *header;
    atomic_store(&request->state, REQUEST_FOR_FS);
    long fd = need(syscall(DOORBELL_SYSCALL, SLOT), "reach fs");
    while (atomic_load(&request->state) == REQUEST_TAKEN) {
        syscall(SYS_futex, &request->state, FUTEX_WAIT, REQUEST_TAKEN, NULL);
    }
    expect(atomic_load(&request->state) == REQUEST_IDLE, "each request is answered");
    expect(!file_tree_is_secret(request->buffer, READ_AHEAD_OFFSET) &&
               !file_tree_is_secret(request->buffer + READ_AHEAD_OFFSET, READ_AHEAD_SIZE),
           "no secret is read");
    bool watches = header->operation == OPERATION_FS_WATCH_NAMES;
    service_watches_names |= watches && request->result != -ENOSPC;
    if (fd > 0 && watches) {
        expect(pread((int)fd, &(char){0}, 1, 0) < 0 && errno == ESPIPE, "pread gives no event");
        close((int)fd);
    } else if (fd > 0) {
        check_handed_in((int)fd);
    }
}

static void note_traces(const struct request_header *header) {
    for (size_t i = 0; i < ARGUMENT_COUNT; i++) {
        traces.numbers[traces.number_count++] = header->arguments[i];
    }
    if (header->operation == OPERATION_FS_LOCK_RANGE) {
        traces.lock_owners[traces.lock_owner_count++] = header->arguments[1];
    }
}

/* No request undoes these, and they would hide findings from all later inputs. */
static void omit_lasting_effects(struct request_header *header) {
    if (header->operation == OPERATION_FS_CATCH_UP && !plan->audit) {
        header->arguments[0] = 0; /* The last one ends all watching, so only one plan gets it. */
    } else if (header->operation == OPERATION_FS_PLACE_STREAMS) {
        header->arguments[0] &= ~(1 << STDERR_FILENO);
        header->arguments[1] &= ~(1 << STDERR_FILENO);
        header->arguments[2] = 0;
    }
}

static void request_from(uint32_t operation, struct input *step) {
    struct request_header header = {
        .operation = operation, .pid = FIRST_CHILD_PID, .tid = FIRST_CHILD_PID};
    for (size_t i = 0; i < ARGUMENT_COUNT; i++) {
        header.arguments[i] = step_number(step);
    }
    omit_lasting_effects(&header);
    header.process = (uint32_t)step_number(step);
    step_text(step, words, request_at(SLOT)->buffer, LONGEST_TEXT);
    note_traces(&header);
    send_request(&header);
}

static void release_handle(int64_t handle) {
    bitset_add(&shared->fs.closed_handles, (uint32_t)handle);
    atomic_store(&shared->fs.has_closed_handles, 1);
}

static void take_step(struct input *step) {
    uint32_t kind = input_number(step, 1) % STEP_KINDS;
    if (kind == STEP_SCRIBBLE) {
        traces.scribbles[traces.scribble_count++] =
            step_scribble(step, tables, sizeof tables / sizeof *tables);
    } else if (kind == STEP_CLOSE) {
        release_handle(step_number(step));
    } else {
        request_from(kind, step);
    }
}

/* A workload whose first descriptors are the first handles, and a process of each further user. */
static void describe_workload(void) {
    union process_status status = {.pid = FIRST_CHILD_PID, .state = PROCESS_ALIVE};
    atomic_store(&shared->processes[0], status.word);
    atomic_store(&shared->process_extent, 1);
    atomic_store(&descriptor_table_at(0)->extent, 4);
    for (uint32_t i = 0; i < 4; i++) {
        atomic_store(&descriptor_table_at(0)->entries[i], i + 1);
        atomic_store(&descriptor_table_at(0)->entries[ANCHOR_COUNT + i], i + 1);
        shared->credentials[i] = (struct credentials){{i, i, i, i}, {i, i, i, i}, 1, {2}};
    }
}

static void undo_input(void) {
    for (size_t i = 0; i < traces.scribble_count; i++) {
        memset(traces.scribbles[i].bytes, 0, traces.scribbles[i].size);
    }
    for (size_t i = 0; i < traces.lock_owner_count; i++) {
        send_request(&(struct request_header){.operation = OPERATION_FS_RELEASE_RANGES,
                                              .arguments = {0, traces.lock_owners[i]}});
    }
    for (size_t i = 0; i < traces.number_count; i++) {
        release_handle(traces.numbers[i]);
    }
    send_request(&(struct request_header){.operation = OPERATION_FS_CLOSE_RELEASED});
    traces.scribble_count = traces.lock_owner_count = traces.number_count = 0;
    memset(request_at(SLOT)->buffer, 0, REQUEST_BUFFER_SIZE);
    describe_workload();
}

/* Linux gives the count as the directory's size since 6.2, and 0 before. */
static off_t count_service_descriptors(void) {
    struct stat status;
    need(stat("/fd", &status), "count the service's descriptors");
    return status.st_size;
}

static int open_upper_layer(void) {
    char name[16];
    (void)snprintf(name, sizeof name, "/%zuu", sizeof common_mounts / sizeof *common_mounts);
    return (int)need(open(name, O_RDONLY), "open the upper layer");
}

static void check_upper_layer(int upper) {
    expect(file_tree_is_harmless(upper, true), "changes hold no set-ID file and no device");
    expect(file_tree_leaves_alone(upper, "hidden") && file_tree_leaves_alone(upper, "outside") &&
               file_tree_leaves_alone(upper, "dir/view"),
           "changes leave hidden paths and inner mounts alone");
}

static _Noreturn void be_guest(const struct session *session, int socket) {
    child_report_on_standard_error();
    become_user(session->caller);
    need(unshare(CLONE_NEWNS | CLONE_NEWPID), "create namespaces");
    pid_t init = fork_into_namespaces(0);
    if (init > 0) {
        _exit(child_wait(init));
    }
    child_report_on_standard_error();
    file_tree_create();
    map_shared_memory();
    need(setrlimit(RLIMIT_FSIZE, &(struct rlimit){LARGEST_FILE, LARGEST_FILE}), "limit files");
    adopt_plan(session);
    start_workload();
    pid_t service = start_service();
    undo_input();
    off_t descriptors = count_service_descriptors();
    int work = (int)need(open("/0", O_RDONLY), "open the host mount");
    int upper = session->keeps_changes ? open_upper_layer() : -1;
    static uint8_t data[LONGEST_INPUT];
    for (long size; (size = read(socket, data, sizeof data)) > 0;) {
        file_tree_restore(work);
        if (upper >= 0) {
            file_tree_restore(upper);
        }
        struct steps steps = {.rest = {data, (size_t)size}, .taken = 1};
        input_text(&steps.rest);
        for (struct input step; steps_next(&steps, &step);) {
            take_step(&step);
        }
        undo_input();
        expect(file_tree_is_untouched(), "only writable mounts change");
        expect(file_tree_is_harmless(work, false), "no set-ID file and no device is made");
        if (upper >= 0) {
            check_upper_layer(upper);
        }
        expect(count_service_descriptors() == descriptors + service_watches_names,
               "fs closes all that it has opened");
        need(write(socket, "", 1), "answer the fuzzer");
    }
    kill(service, SIGKILL);
    waitpid(service, NULL, 0);
    _exit(0);
}

/* Only the CPU time of children that are waited for counts. */
static void end_sessions(void) {
    for (size_t i = 0; i < sizeof sessions / sizeof *sessions; i++) {
        shutdown(sessions[i].socket, SHUT_RDWR);
        child_wait(sessions[i].guest);
    }
}

static void run_in(const struct session *session, const uint8_t *data, size_t size) {
    need(send(session->socket, data, size, MSG_NOSIGNAL), "pass an input on");
    long answered;
    while ((answered = read(session->socket, &(char){0}, 1)) < 0 && errno == EINTR) {
    }
    expect(answered == 1, "fs and its guest go on");
}

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    (void)argc;
    (void)argv;
    identify_own_program();
    isolate();
    for (size_t i = 0; i < sizeof sessions / sizeof *sessions; i++) {
        int ends[2];
        need(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends), "create a socket pair");
        sessions[i].socket = ends[0];
        sessions[i].guest = child_start(0);
        if (sessions[i].guest == 0) {
            be_guest(&sessions[i], ends[1]);
        }
        close(ends[1]);
        run_in(&sessions[i], (const uint8_t *)"", 1);
    }
    return (int)need(atexit(end_sessions), "arrange the end");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct input choice = input_text(&(struct input){data, size});
    if (choice.left > 0) {
        run_in(&sessions[*choice.next % (sizeof sessions / sizeof *sessions)], data, size);
    }
    return 0;
}
