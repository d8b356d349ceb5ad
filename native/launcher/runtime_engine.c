/*
 * The userspace and kvm engines, in which the runtime answers the workload's syscalls.
 *
 *   outer init
 *   |- parent          one for each plugin, which is its child
 *   |- fs              reaches only the policy's sources
 *   |- net             only with a published port, a way out or a peer socket
 *   |- NAT service     only under `mode: stack` without a tap
 *   `- core            the guest's init
 *      |- workload     the runtime, which loads the program
 *      `- housekeeper  the runtime too: timers, and tidying up after the dead
 */
#include "ipc/areas.h"
#include "launcher/boot.h"
#include "launcher/cgroups.h"
#include "launcher/guest_id.h"
#include "launcher/network.h"
#include "launcher/plugins.h"
#include "launcher/programs.h"
#include "launcher/virtual_machine.h"
#include "launcher/workload.h"
#include "lib/confine/descriptors.h"
#include "lib/confine/fail.h"
#include "lib/confine/landlock.h"
#include "lib/confine/layers.h"
#include "lib/confine/namespaces.h"
#include "lib/confine/obstacles.h"
#include "lib/mounts/builder.h"
#include "lib/service/report.h"
#include "lib/service/shared_files.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/auxv.h>
#include <sys/eventfd.h>
#include <sys/mount.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    SERVICE_DATA_SIZE = 256 << 20 /* the static data of the largest service, which is fs */
};

/* liteshield/compiler/programs.py makes the same choice, for a bundle. */
static void open_programs(struct sandbox *sandbox) {
    require_doorbell();
    if (plan->engine == ENGINE_KVM) {
        sandbox->device_fd = virtual_machine_open_device();
    } else {
        sandbox->device_fd = workload_open_random_device();
    }
    bool stores = plan_has_mount(plan, MOUNT_EXT2) || plan_has_mount(plan, MOUNT_PLUGIN);
    programs_open(sandbox, ROLE_CORE, "programs/core-service");
    programs_open(sandbox, ROLE_FS, stores ? "programs/fs-stored-service" : "programs/fs-service");
    if (plan_uses_stack(plan)) {
        programs_open(sandbox, ROLE_NET, "programs/net-stack-service");
    } else if (plan_needs_net(plan)) {
        programs_open(sandbox, ROLE_NET, "programs/net-service");
    }
    if (plan_needs_nat(plan)) {
        programs_open(sandbox, ROLE_NAT, "programs/nat-service");
    }
}

/* The monitor holds a runtime, and maps it from its own file. A bundle calls either `runtime`. */
static const char *name_runtime(int directory) {
    if (plan->is_gateway && faccessat(directory, "plan", F_OK, 0) == 0) {
        return "programs/gateway-runtime";
    }
    bool is_kvm = plan->engine == ENGINE_KVM;
    return is_kvm && faccessat(directory, "plan", F_OK, 0) < 0 ? "monitor" : "runtime";
}

static int open_runtime(int directory) {
    bool is_kvm = plan->engine == ENGINE_KVM;
    const char *name = name_runtime(directory);
    struct stat status;
    must(fstatat(directory, name, &status, 0), "open the runtime");
    /* Root's guests are another user, and each of them executes it. */
    const mode_t for_all = S_IROTH | S_IXOTH;
    if (geteuid() == 0 && (status.st_mode & for_all) != for_all) {
        AUTO_CLOSE int original = (int)must(openat(directory, name, O_RDONLY), "open the runtime");
        return programs_copy(original, 0555);
    }
    return (int)must(openat(directory, name, is_kvm ? O_RDONLY : O_PATH), "open the runtime");
}

static uint64_t choose_area_limit(void) {
    uint64_t room = MIN(shared_room_in_addresses(), shared_room_in_file());
    uint64_t limit = LARGEST_AREA_LIMIT;
    while (limit > SMALLEST_AREA_LIMIT && layout_within(limit).size > room) {
        limit /= 2;
    }
    return limit;
}

/* Linux would kill fs as it starts, without a word. */
static void require_room_for_static_data(void) {
    struct rlimit limit;
    must(getrlimit(RLIMIT_DATA, &limit), "read a resource limit");
    if (limit.rlim_cur < SERVICE_DATA_SIZE) {
        fail("it is sparse and costs little memory: raise `ulimit -d`",
             "the fs service needs room for %d MiB of data", SERVICE_DATA_SIZE >> 20);
    }
}

static void prepare(struct sandbox *sandbox) {
    require_room_for_static_data();
    sandbox->runtime_fd = open_runtime(sandbox->own_directory);
    sandbox->files.area_limit = choose_area_limit();
    areas = layout_within(sandbox->files.area_limit);
    sandbox->files.memory_fd = shared_file_create("liteshield", areas.size);
    struct rlimit addresses = shared_make_room(areas.size);
    sandbox->workload_addresses = shared_make_room(SIZE_MAX); /* for the services' own tables */
    shared = shared_file_map(sandbox->files.memory_fd, areas.size);
    shared->boot.area_limit = sandbox->files.area_limit;
    report_counts = &shared->reports;
    boot_describe_host(&shared->boot);
    shared->boot.limits[RLIMIT_AS] = addresses;
    sandbox->core.wake_fd = (int)must(eventfd(0, EFD_NONBLOCK), "create an eventfd");
    network_open(&sandbox->net);
}

/*
 * The outer init, core, net and the NAT service share this process's mount namespace, so emptying
 * it here empties it for all of them. Where the programs are linked dynamically, they need the
 * host's files as they load, so this first waits for each to close its end of the pipe.
 */
static void leave_host_files(const int loading[2]) {
    close(loading[1]);
    bool is_linked_dynamically = getauxval(AT_BASE) != 0;
    if (is_linked_dynamically) {
        char nothing;
        must(read(loading[0], &nothing, 1), "wait for the services");
    }
    enter_root_with(NULL, 0);
}

/* The procfs comes first: mounting one takes a view of the host's. */
static void finish_cores_namespaces(int fs_socket) {
    if (plan_has_mount(plan, MOUNT_PROC)) {
        AUTO_CLOSE int procfs = make_procfs(NULL, MOUNT_ATTR_RDONLY);
        send_descriptor(fs_socket, procfs);
    }
    must_be_permitted(unshare(CLONE_NEWNET), "create the sandbox's network namespace");
}

static void act_as_init_without_namespaces(void) {
    must(prctl(PR_SET_CHILD_SUBREAPER, 1), "adopt the guest's orphans");
    landlock_enclose_descendants();
}

static _Noreturn void start_core(const struct sandbox *sandbox, int fs_socket,
                                 const int loading[2]) {
    must(setsid(), "start the guest's session");
    if (layers.has_namespaces) {
        finish_cores_namespaces(fs_socket);
    } else {
        act_as_init_without_namespaces();
    }
    shared->boot.core_pid = getpid();
    struct core_setup core = sandbox->core;
    core.workload_pid = (pid_t)must(fork(), "start the workload");
    if (core.workload_pid == 0) {
        if (layers.has_namespaces) {
            leave_host_files(loading);
        }
        workload_start(sandbox, fs_socket);
    }
    programs_execute(sandbox, (struct handover){.role = ROLE_CORE, .core = core});
}

static struct file_identity identify_runtime(const struct sandbox *sandbox) {
    struct statx host;
    must(statx(sandbox->runtime_fd, "", AT_EMPTY_PATH, STATX_INO, &host), "look at the runtime");
    struct file_status status = file_status_from_statx(&host);
    return file_identity_of(&status);
}

/* Returns the socket through which fs gets what core and the workload make for it. */
static int start_fs(struct sandbox *sandbox, int discards_fd, pid_t *pid) {
    struct fs_setup fs = {.discards_fd = discards_fd,
                          .runtime = identify_runtime(sandbox),
                          .memory = cgroups_memory_counters()};
    plugins_start(fs.plugins);
    int sockets[2];
    must(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets), "create a socket pair");
    int offers[2] = {-1, -1};
    if (plan_has_host_sockets(plan)) {
        must(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, offers),
             "create a socket pair");
        must(shutdown(offers[0], SHUT_WR), "make a socket pair one-way");
    }
    sandbox->net.offers_fd = offers[0];
    fs.offers_fd = offers[1];
    fs.socket = sockets[0];
    *pid = programs_start(sandbox, (struct handover){.role = ROLE_FS, .fs = fs}, true);
    close(sockets[0]);
    return sockets[1];
}

static void start(struct sandbox *sandbox, int discards_fd, pid_t pids[ROLE_COUNT]) {
    guest_id_choose((uint32_t)sandbox->launcher_pid);
    int fs_socket = start_fs(sandbox, discards_fd, &pids[ROLE_FS]);
    int alive[2];
    int loading[2];
    must(pipe(alive), "create a pipe");
    must(pipe(loading), "create a pipe");
    sandbox->net.alive_fd = alive[0];
    sandbox->core.alive_fd = alive[1];
    if (plan_needs_net(plan)) {
        struct handover net = {.role = ROLE_NET, .net = sandbox->net};
        pids[ROLE_NET] = programs_start(sandbox, net, plan_dials_unix_sockets(plan));
    }
    if (plan_needs_nat(plan)) {
        struct handover nat = {.role = ROLE_NAT, .net = sandbox->net};
        pids[ROLE_NAT] = programs_start(sandbox, nat, false);
    }
    if (layers.has_namespaces) {
        pids[ROLE_CORE] = fork_into_namespaces(CLONE_NEWPID);
    } else {
        int beacon[2];
        must(pipe(beacon), "create a pipe");
        sandbox->core.parent_fd = beacon[0];
        sandbox->beacon_fd = beacon[1];
        pids[ROLE_CORE] = (pid_t)must(fork(), "start the core service");
    }
    if (pids[ROLE_CORE] == 0) {
        start_core(sandbox, fs_socket, loading);
    }
    close(loading[1]);
}

const struct engine_steps runtime_engine = {
    .open_programs = open_programs,
    .prepare = prepare,
    .map_users = map_identity,
    .start = start,
};
