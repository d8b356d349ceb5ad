/* Sets the service up as the launcher does without namespaces. The guest is a thread beside it. */
#include "fs_child.h"

#include "isolation.h"

#include "lib/confine/descriptors.h"
#include "lib/confine/fail.h"
#include "lib/confine/layers.h"
#include "lib/confine/privileges.h"
#include "operations.h"

#include <linux/seccomp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    ORDINARY_USER = 1000
};

static const struct stored_mount *stored;
static struct input whole_input;

uint8_t fs_child_choice(const uint8_t *data, size_t size) {
    struct input first = input_text(&(struct input){data, size});
    return (uint8_t)input_number(&first, 1);
}

/* The last request has fs close what the steps have released. The other handles stay open. */
static void *be_guest(void *unused) {
    (void)unused;
    requests_play(&stored->guest, whole_input.next, whole_input.left);
    requests_send((struct request_header){.operation = OPERATION_FS_CLOSE_RELEASED}, "");
    if (!plan_lets_fs_finish(plan)) {
        _exit(0);
    }
    kill(getpid(), SIGTERM);
    return NULL;
}

// NOLINTNEXTLINE(bugprone-reserved-identifier): the linker's name
void __wrap_threads_start_serving(void (*function)(void)) {
    (void)function;
    if (stored->start_threads) {
        stored->start_threads();
    }
    start_thread(be_guest);
}

static void adopt_plan(uint8_t choice) {
    static struct sock_filter allow_all = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    static struct plan_mount mounts[] = {{0}, {MOUNT_HIDDEN, "/work/hidden", "", .origin = "here"}};
    static struct plan chosen;
    mounts[0] = stored->spec;
    mounts[0].path = "/work";
    mounts[0].origin = "here";
    mounts[0].writable = !(choice & CHOICE_IS_READ_ONLY);
    chosen = (struct plan){
        .workdir = "/work/tmp",
        .identities = {choice & CHOICE_HAS_USERS ? 3 : 0, {{0, 0}, {1, 1}, {2, 2}}},
        .mounts = mounts,
        .mount_count = sizeof mounts / sizeof *mounts,
        .operations = UINT64_MAX,
        .filters[ROLE_FS] = {1, &allow_all},
        .tunings[TUNED_FS].has_spin = true,
        .saver_fd = -1,
        .manager.fs_fd = -1,
        .join.namespace_fd = -1,
    };
    plan = &chosen;
}

/* Fs keeps streams that are files, so no descriptor that it hands in gets the number 0. */
static void open_streams(void) {
    child_report_on_standard_error();
    int file = (int)need(memfd_create("stream", 0), "create a file");
    need(dup2(file, STDIN_FILENO) | dup2(file, STDOUT_FILENO), "open a stream");
    int ends[2];
    need(pipe(ends), "create a pipe");
    report_fd = ends[1]; /* Fs closes the other end, so reports are dropped. */
    message_route = stored->check_message;
}

static _Noreturn void serve(uint8_t choice) {
    if (choice & CHOICE_IS_ORDINARY_USER) {
        become_user(ORDINARY_USER);
    }
    layers.has_namespaces = false;
    adopt_plan(choice);
    open_streams();
    map_shared_memory();
    requests_limit_files();
    int ends[2];
    need(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends), "create a socket pair");
    send_descriptor(ends[1], install_doorbell_filter());
    fs_main(&(struct fs_setup){.socket = ends[0], .offers_fd = -1, .memory = {-1, -1}});
}

int fs_child_play(const struct stored_mount *mount, const uint8_t *data, size_t size) {
    pid_t child = child_start(0);
    if (child == 0) {
        stored = mount;
        whole_input = (struct input){data, size};
        serve(fs_child_choice(data, size));
    }
    return child_wait(child);
}
