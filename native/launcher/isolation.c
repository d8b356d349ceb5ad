/*
 * Hosts refuse namespaces in many ways, and often only at a later step than making them. So the
 * launcher takes those steps for real. If one is refused, it lets that outer init end and starts
 * another without namespaces, where these take their place:
 *
 *   fs sees only the sources     Landlock, and RESOLVE_BENEATH from each mount's descriptor
 *   the guest sees no files      its filter opens none, and Landlock lets it execute the runtime
 *   signals stay inside          three nested scopes of Landlock: the outer init's, core's and the
 *                                guest's
 *   the guest sees only its own  fs and core check each process ID that it names
 *   all ends with the sandbox    the outer init and core are subreapers, and each ends with a
 *                                kill(-1) from inside its scope
 */
#include "launcher/isolation.h"

#include "lib/confine/children.h"
#include "lib/confine/descriptors.h"
#include "lib/confine/fail.h"
#include "lib/confine/landlock.h"
#include "lib/confine/layers.h"
#include "lib/confine/namespaces.h"
#include "lib/confine/obstacles.h"
#include "lib/confine/privileges.h"
#include "lib/mounts/builder.h"

#include <errno.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    REFUSED = -1
};

static bool is_settled;

void isolation_prepare(void) {
    const char *most = getenv("LITESHIELD_LANDLOCK_ABI");
    long limit = most ? strtol(most, NULL, 10) : LONG_MAX;
    long abi = limit < ABI_NEEDED ? 0 : landlock_find_abi();
    layers.landlock_abi = abi < limit ? abi : limit;
}

/* Whatever starts these has looked at the host, and has made the plan for what it found. */
static bool plan_is_bound_to_layers(void) {
    return plan_is_managed(plan) || plan->saver_fd >= 0;
}

/* NULL if the sandbox can do without namespaces. Otherwise it completes the hint of a refusal. */
static const char *why_namespaces_are_needed(void) {
    if (plan->engine == ENGINE_HOST) {
        return "The host engine needs namespaces, and the userspace engine does not";
    }
    if (plan->container.is_set) {
        return "A container needs namespaces";
    }
    if (plan_has_mount(plan, MOUNT_PLUGIN)) {
        return "A plugin needs namespaces, and other mounts do not";
    }
    if (layers.landlock_abi < ABI_WITH_SCOPES) {
        return "Or use Linux 6.12 or later with Landlock, where LiteShield needs no namespaces";
    }
    return NULL;
}

static bool can_fall_back(void) {
    return !why_namespaces_are_needed() && !plan_is_bound_to_layers();
}

/* Whether a step has succeeded. If not, it fails a sandbox that cannot do without. */
static bool is_permitted(long result, const char *action) {
    return (can_fall_back() ? result : must_be_permitted(result, action)) >= 0;
}

/* The procfs stays open, since closing it now would make the start wait for the kernel. */
static bool later_steps_look_permitted(void) {
    bool may_change_root = syscall(SYS_pivot_root, "", "") < 0 && errno == ENOENT;
    return may_change_root && unshare(0) == 0 &&
           (!plan_has_mount(plan, MOUNT_PROC) || try_procfs(NULL, MOUNT_ATTR_RDONLY) >= 0);
}

/* Where the later steps must succeed, the process that takes them says why they do not. */
static bool take_over_namespaces(void) {
    return is_permitted(try_private_mounts(), "make the mounts private") &&
           is_permitted(sethostname(plan->hostname, strlen(plan->hostname)), "set the host name") &&
           (!can_fall_back() || later_steps_look_permitted());
}

static bool send_byte(int link) {
    return send(link, "", 1, MSG_NOSIGNAL) == 1;
}

static bool receive_byte(int link) {
    char byte;
    return read(link, &byte, 1) == 1;
}

/* The launcher sends a byte once it has mapped the users, and may then wait for one in return. */
static void enter_namespaces(int link) {
    must(prctl(PR_SET_PDEATHSIG, SIGKILL), "tie the sandbox to its launcher");
    if (!receive_byte(link) || !take_over_namespaces()) {
        _exit(EXIT_SANDBOX_FAILED);
    }
    send_byte(link);
}

/* A joined sandbox shares its workload's user namespace, which owns the mounts, and no other. */
static unsigned long choose_namespaces(void) {
    const unsigned long namespaces = CLONE_NEWPID | CLONE_NEWNS | CLONE_NEWUTS | CLONE_NEWIPC;
    if (!plan->join.is_set) {
        return namespaces | CLONE_NEWUSER;
    }
    enter_owner_of(plan->join.namespace_fd);
    return namespaces;
}

static bool start_in_namespaces(const struct engine_steps *engine, pid_t child, int link) {
    bool is_mapped = plan->join.is_set || engine->map_users(child);
    if (can_fall_back()) {
        return is_mapped && send_byte(link) && receive_byte(link);
    }
    must_map_users(is_mapped);
    send_byte(link);
    return true;
}

static pid_t fork_with_namespaces(const struct engine_steps *engine, void (*begin_child)(void)) {
    int link[2];
    must(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, link), "create a socket pair");
    pid_t child =
        check_limit_on_networks() < 0 ? -1 : try_fork_into_namespaces(choose_namespaces());
    if (child == 0) {
        begin_child();
        close(link[0]);
        enter_namespaces(link[1]);
        close(link[1]);
        return 0;
    }
    close_if_open(&link[1]);
    bool has_started = is_permitted(child, "create the sandbox's namespaces") &&
                       start_in_namespaces(engine, child, link[0]);
    close(link[0]);
    if (!has_started && child > 0) {
        wait_for_child(child, NULL, 0, NULL);
    }
    return has_started ? child : REFUSED;
}

static pid_t fork_without_namespaces(void (*begin_child)(void)) {
    pid_t launcher = getpid();
    pid_t child = (pid_t)must(fork(), "start the outer init");
    if (child > 0) {
        return child;
    }
    begin_child();
    /* What --host-user has kept of root's, a user namespace would have taken away. */
    drop_capabilities(geteuid() == 0 ? held_capabilities() : 0);
    follow_parent(launcher, SIGNAL_TO_END);
    must(prctl(PR_SET_CHILD_SUBREAPER, 1), "adopt the sandbox's orphans");
    landlock_enclose_descendants();
    return 0;
}

pid_t isolation_fork(const struct engine_steps *engine, void (*begin_child)(void)) {
    obstacle_remark = why_namespaces_are_needed();
    if (plan->lacks_namespaces && obstacle_remark) {
        fail(obstacle_remark, "this host refuses namespaces");
    }
    pid_t child = plan->lacks_namespaces ? REFUSED : fork_with_namespaces(engine, begin_child);
    if (child == REFUSED) {
        layers.has_namespaces = false;
        child = fork_without_namespaces(begin_child);
    }
    is_settled = true;
    return child;
}

const char *isolation_layers_as_json(void) {
    if (!is_settled) {
        return "[]";
    }
    if (!layers.has_namespaces) {
        return "[\"seccomp\", \"landlock\"]";
    }
    return layers.landlock_abi ? "[\"seccomp\", \"namespaces\", \"landlock\"]"
                               : "[\"seccomp\", \"namespaces\"]";
}

static void do_nothing(void) {
}

void isolation_print_layers(void) {
    static struct plan_mount procfs = {.type = MOUNT_PROC};
    static const struct plan trial = {
        .hostname = "trial", .mounts = &procfs, .mount_count = 1, .saver_fd = -1};
    plan = &trial;
    isolation_prepare();
    (void)signal(SIGCHLD, SIG_DFL);
    pid_t child = isolation_fork(&runtime_engine, do_nothing);
    if (child == 0) {
        if (layers.has_namespaces) {
            make_procfs(NULL, MOUNT_ATTR_RDONLY);
        }
        _exit(0);
    }
    int status;
    must(wait_for_child(child, &status, 0, NULL), "wait for a process");
    exit(status == 0 && puts(isolation_layers_as_json()) >= 0 ? 0 : EXIT_SANDBOX_FAILED);
}
