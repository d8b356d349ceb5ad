/* The launcher's program. sandbox.h says what it starts. */
#include "launcher/attend.h"
#include "launcher/boot.h"
#include "launcher/cgroup_cleaner.h"
#include "launcher/cgroups.h"
#include "launcher/ending.h"
#include "launcher/exclusive.h"
#include "launcher/gateway.h"
#include "launcher/host_user.h"
#include "launcher/isolation.h"
#include "launcher/links.h"
#include "launcher/new_sources.h"
#include "launcher/outer_init.h"
#include "launcher/programs.h"
#include "launcher/restrict.h"
#include "launcher/scheduling.h"
#include "launcher/secrets.h"
#include "launcher/users.h"
#include "launcher/views.h"
#include "lib/confine/fail.h"
#include "lib/service/live.h"
#include "lib/service/outcome.h"
#include "lib/service/report.h"
#include "lib/service/standard_error.h"
#include "lib/service/tuning.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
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
    if (gateway_is_this_process(argv)) {
        *plan_fd = gateway_read_own_plan(loaded);
        return loaded->command;
    }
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
    if (takes_options && argc == 2 && strcmp(argv[1], "--layers") == 0) {
        isolation_print_layers();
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
    if (!command[0] && loaded->commands.is_set) {
        static char *idle[] = {"liteshield-idle", NULL};
        return idle;
    }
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

/* A bundle holds its images, its plugins and the gateway's code, and names them relative to itself
 * so that it can move. */
static void locate_parts(struct plan *loaded) {
    for (size_t i = 0; i < loaded->mount_count; i++) {
        struct plan_mount *mount = &loaded->mounts[i];
        if (mount->type == MOUNT_IMAGE || (mount->type == MOUNT_HOST && loaded->is_gateway)) {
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

/* The manager learns their names first, so that it can remove them whenever we are killed. */
static void create_managed_cgroups(void) {
    FILE *stream = fdopen(dup(plan->manager.control_block_fd), "w");
    must(stream ? fseek(stream, CONTROL_BLOCK_CGROUPS_OFFSET, SEEK_SET) : -1,
         "write to the control block");
    cgroups_describe_directories(stream);
    must(fflush(stream), "write to the control block");
    cgroups_create();
    cgroups_describe_entrances(stream);
    must(fclose(stream), "write to the control block");
}

/* Takes what the sandbox holds on the host. A joined one is part of its workload, which has it. */
static void claim_resources(struct plan *loaded) {
    if (plan->join.is_set) {
        secrets_read(loaded);
        cgroups_join();
        return;
    }
    if (cgroups_plan() && !plan->manager.is_set) {
        cgroup_cleaner_start(); /* A manager removes them itself. */
    }
    secrets_read(loaded); /* only now, so that the cleaner never has them */
    exclusive_acquire();
    if (plan->manager.is_set) {
        create_managed_cgroups();
    } else {
        cgroups_create();
    }
}

static _Noreturn void run(struct sandbox *sandbox) {
    int signals[2];
    must(pipe(signals), "create a pipe");
    must(fcntl(signals[1], F_SETFL, O_NONBLOCK), "create a pipe");
    sandbox->core.signal_fd = signals[0];
    sandbox->core.parent_fd = sandbox->beacon_fd = -1;
    sandbox->launcher_pid = getpid();
    int reports = report_open();

    outer_init_pid = isolation_fork(sandbox->engine, outcome_take_failures);
    if (outer_init_pid == 0) {
        exclusive_leave_to_launcher();
        close(reports);
        close(signals[1]);
        outer_init_main(sandbox);
    }
    attend_sandbox(sandbox->engine, reports, signals[1]);
}

int main(int argc, char **argv) {
    static struct plan loaded;
    static struct sandbox sandbox;
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &sandbox.caller_mask);

    boot_capture_streams();
    sandbox.own_directory = open_own_directory();
    sandbox.command = read_plan(sandbox.own_directory, argc, argv, &loaded, &sandbox.files.plan_fd);
    sandbox.engine = loaded.engine == ENGINE_HOST ? &host_engine : &runtime_engine;
    locate_parts(&loaded);
    plan = &loaded;
    boot_capture_passed_descriptors();
    links_find_writers(&loaded);
    sandbox.files.outcome_fd = ending_prepare();
    links_pin_sources(&loaded);
    new_sources_create();
    open_events(&loaded);
    claim_resources(&loaded);
    if (plan->manager.is_set) {
        live_setup();
    }
    sandbox.net.gateway_fd = gateway_start(sandbox.files.plan_fd);
    tuning_check(); /* A service may have any of the caller's CPUs. */
    scheduling_apply();
    sandbox.core.error_fd = standard_error_prepare();
    sandbox.engine->open_programs(&sandbox);

    host_user_become();
    users_resolve(&loaded);
    gateway_await();
    views_generate(&loaded);
    sandbox.engine->prepare(&sandbox);
    isolation_prepare();
    secrets_forget_environment();
    (void)signal(SIGCHLD, SIG_DFL);
    run(&sandbox);
}
