#include "launcher/launcher.h"

#include "host/identity.h"
#include "launcher/cgroups.h"
#include "launcher/ending.h"
#include "launcher/exclusive.h"
#include "launcher/host/engine.h"
#include "launcher/links.h"
#include "launcher/programs.h"
#include "launcher/scheduling.h"
#include "lib/confine/descriptors.h"
#include "lib/confine/fail.h"
#include "lib/confine/namespaces.h"
#include "lib/confine/obstacles.h"
#include "lib/network/listeners.h"
#include "lib/service/live.h"
#include "lib/service/outcome.h"
#include "lib/service/shared_files.h"
#include "lib/service/standard_error.h"
#include "lib/service/tuning.h"

#include <fcntl.h>
#include <libgen.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

static const char *find_own_directory(char path[PATH_MAX]) {
    path[must(readlink("/proc/self/exe", path, PATH_MAX - 1), "find the launcher")] = '\0';
    return dirname(path);
}

static int open_own_directory(void) {
    char path[PATH_MAX];
    return (int)must(open(find_own_directory(path), O_PATH | O_DIRECTORY),
                     "open the launcher's directory");
}

/* Reads the plan and returns the command: a bundle's own arguments, or else the plan's. */
static char **read_plan(int directory, int argc, char **argv, struct plan *loaded, int *plan_fd) {
    int fd = openat(directory, "plan", O_RDONLY);
    bool bundle = fd >= 0;
    bool takes_options = !bundle && errno == ENOENT;
    if (takes_options && argc >= 3 && strcmp(argv[1], "--restrict") == 0) {
        restrict_main(argc, argv);
    }
    if (takes_options && argc >= 3 && strcmp(argv[1], "--check-volume") == 0) {
        sigprocmask(SIG_SETMASK, &(sigset_t){0}, NULL);
        programs_execute_volume_checker(directory, argv + 1);
    }
    if (takes_options && argc >= 3 && strcmp(argv[1], "--check-links") == 0) {
        links_check_main(argv + 2);
    }
    if (takes_options && argc == 3 && strcmp(argv[1], "--plan-fd") == 0) {
        fd = (int)strtol(argv[2], NULL, 10);
    }
    if (fd < 0) {
        fail("make a bundle with `liteshield compile`", "cannot open the bundle's plan: %s",
             strerror(errno));
    }
    plan_read(fd, loaded);
    *plan_fd = fd;
    char **command = bundle && argc > 1 ? argv + 1 : loaded->command;
    if (!command[0]) {
        fail("give one as arguments, or set `command` in the policy", "there is no command to run");
    }
    return command;
}

static void locate_in_bundle(const char **name) {
    if (**name != '/') {
        char own[PATH_MAX];
        char *path;
        must(asprintf(&path, "%s/%s", find_own_directory(own), *name), "find a bundle's part");
        *name = path;
    }
}

/* A bundle holds its images and plugins, and names them relative to itself so that it can be moved.
 */
static void locate_parts(struct plan *loaded) {
    for (size_t i = 0; i < loaded->mount_count; i++) {
        struct plan_mount *mount = &loaded->mounts[i];
        if (mount->type == MOUNT_IMAGE) {
            locate_in_bundle(&mount->data);
        } else if (mount->plugin) {
            locate_in_bundle(&mount->plugin->program);
        }
    }
}

static void open_events(struct plan *loaded) {
    if (!loaded->events_path) {
        return;
    }
    const int flags = O_WRONLY | O_APPEND | O_CREAT | O_NOCTTY;
    loaded->events_fd = links_open(loaded->events_path, flags, "--events");
    if (loaded->events_fd < 0) {
        fail("give --events a file in a folder that exists and is writable", "cannot write %s: %s",
             loaded->events_path, strerror(errno));
    }
}

/* The monitor holds a runtime, and maps it from its own file. A bundle calls either `runtime`. */
static int open_runtime(int directory) {
    bool is_kvm = plan->engine == ENGINE_KVM;
    const char *name = is_kvm && faccessat(directory, "plan", F_OK, 0) < 0 ? "monitor" : "runtime";
    return (int)must(openat(directory, name, is_kvm ? O_RDONLY : O_PATH), "open the runtime");
}

/* The host engine has no runtime, so its processes share only the counts of reports. */
static void create_shared_memory(struct sandbox *sandbox) {
    bool has_runtime = plan->engine != ENGINE_HOST;
    size_t size = has_runtime ? sizeof *shared : sizeof *report_counts;
    sandbox->files.memory_fd = shared_file_create("liteshield", size);
    void *memory = shared_file_map(sandbox->files.memory_fd, size);
    shared = has_runtime ? memory : NULL;
    report_counts = has_runtime ? &shared->reports : memory;
    sandbox->boot = has_runtime ? &shared->boot : must_allocate(1, sizeof *sandbox->boot);
}

/* The runtime keeps each process to the limit, and the services must be able to hold that many. */
static void limit_open_files(struct boot *boot) {
    const struct plan_limit *limit = &plan->limits[LIMIT_NOFILE];
    struct rlimit wanted = {limit->amount, limit->amount};
    if (limit->amount > boot->limits[RLIMIT_NOFILE].rlim_max &&
        setrlimit(RLIMIT_NOFILE, &wanted) < 0) {
        fail("lower it, or raise the caller's, as with LimitNOFILE= in a unit",
             "cannot enforce %s: the caller's hard limit on open files is %ju", limit->text,
             (uintmax_t)boot->limits[RLIMIT_NOFILE].rlim_max);
    }
    if (limit->amount) {
        boot->limits[RLIMIT_NOFILE] = wanted;
    }
}

static void set_host_limits(struct boot *boot) {
    /* The services hold a descriptor for each file and connection of the whole sandbox. */
    struct rlimit files;
    must(getrlimit(RLIMIT_NOFILE, &files), "read the limit on open files");
    files.rlim_cur = files.rlim_max;
    must(setrlimit(RLIMIT_NOFILE, &files), "raise the limit on open files");

    /* A real-time guest could starve the host, and no cgroup's quota would hold it. */
    boot->limits[RLIMIT_RTPRIO] = (struct rlimit){0, 0};
    must(setrlimit(RLIMIT_RTPRIO, &(struct rlimit){0, 0}), "give up real-time priorities");

    /*
     * A limit of one byte is the kernel's sign to start no crash handler. Where the hard limit is
     * already 0, the filter at least keeps the sparse gigabytes out of the dump.
     */
    if (setrlimit(RLIMIT_CORE, &(struct rlimit){1, 1}) < 0) {
        AUTO_CLOSE int fd = (int)must(open("/proc/self/coredump_filter", O_WRONLY), "limit dumps");
        must(write(fd, "0", 1), "limit dumps");
    }
}

struct pipe_ends {
    int reader;
    int writer;
};

static struct pipe_ends make_pipe(bool writer_waits) {
    int ends[2];
    must(pipe(ends), "create a pipe");
    if (!writer_waits) {
        must(fcntl(ends[1], F_SETFL, O_NONBLOCK), "create a pipe");
    }
    return (struct pipe_ends){.reader = ends[0], .writer = ends[1]};
}

void forget_environment(void) {
    for (char **variable = environ; *variable; variable++) {
        explicit_bzero(*variable, strlen(*variable));
    }
}

static void open_control_block(void) {
    live_setup();
    FILE *stream = fdopen(dup(plan->manager.control_block_fd), "w");
    must(stream ? fseek(stream, CONTROL_BLOCK_CGROUPS_OFFSET, SEEK_SET) : -1,
         "write to the control block");
    cgroups_describe(stream);
    must(fclose(stream), "write to the control block");
}

/* A joined sandbox shares its workload's user namespace, which owns the mounts, and no other. */
static pid_t fork_outer_init(void) {
    if (plan->join.is_set) {
        enter_owner_of(plan->join.namespace_fd);
    }
    return fork_into_namespaces((plan->join.is_set ? 0 : CLONE_NEWUSER) | CLONE_NEWPID |
                                CLONE_NEWNS | CLONE_NEWUTS | CLONE_NEWIPC);
}

int main(int argc, char **argv) {
    static struct plan loaded;
    static struct sandbox sandbox;
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &sandbox.caller_mask);

    struct boot_stream streams[STREAM_COUNT] = {0};
    boot_capture_streams(streams);
    int directory = open_own_directory();
    sandbox.command = read_plan(directory, argc, argv, &loaded, &sandbox.files.plan_fd);
    locate_parts(&loaded);
    plan = &loaded;
    links_find_writers(&loaded);
    sandbox.files.outcome_fd = ending_prepare();
    links_pin_sources(&loaded);
    open_events(&loaded);
    if (plan->engine != ENGINE_HOST) {
        require_doorbell();
    }
    if (cgroups_plan() && !plan->manager.is_set) {
        cgroup_cleaner_start(); /* A manager removes them itself. */
    }
    secrets_read(&loaded);
    exclusive_acquire();
    cgroups_create();
    if (plan->manager.is_set) {
        open_control_block();
    }
    tuning_check(); /* A service may have any of the caller's CPUs. */
    scheduling_apply();
    if (plan->engine == ENGINE_KVM) {
        sandbox.device_fd = virtual_machine_open_device();
    } else if (plan->engine == ENGINE_USERSPACE) {
        sandbox.device_fd = workload_open_random_device();
    }
    sandbox.core.error_fd = standard_error_prepare();
    programs_open(&sandbox, directory);
    host_user_become();
    users_resolve(&loaded);
    views_generate(&loaded);
    sandbox.runtime_fd = open_runtime(directory);

    create_shared_memory(&sandbox);
    memcpy(sandbox.boot->streams, streams, sizeof streams);
    boot_describe_host(sandbox.boot);
    limit_open_files(sandbox.boot);
    set_host_limits(sandbox.boot);
    if (plan->engine == ENGINE_HOST) {
        host_prepare(sandbox.boot);
    }
    forget_environment();
    (void)signal(SIGCHLD, SIG_DFL);

    struct pipe_ends go = make_pipe(true);
    int reports = report_open();
    struct pipe_ends signals = make_pipe(false);
    sandbox.go_fd = go.reader;
    sandbox.core.signal_fd = signals.reader;
    sandbox.core.wake_fd = (int)must(eventfd(0, EFD_NONBLOCK), "create an eventfd");
    if (plan->engine == ENGINE_HOST) {
        listeners_open(&sandbox.net);
    } else {
        network_open(&sandbox.net);
    }

    outer_init_pid = fork_outer_init();
    if (outer_init_pid == 0) {
        outcome_take_failures();
        exclusive_leave_to_launcher();
        close(reports);
        close(go.writer);
        close(signals.writer);
        outer_init_main(&sandbox);
    }
    if (!plan->join.is_set) {
        (plan->engine == ENGINE_HOST ? host_map_identities : map_identity)(outer_init_pid);
    }
    must(write(go.writer, "", 1), "start the outer init");
    attend_sandbox(reports, signals.writer);
}
