#include "launcher/plugins.h"

#include "launcher/confinement.h"
#include "launcher/secrets.h"
#include "lib/confine/children.h"
#include "lib/confine/descriptors.h"
#include "lib/confine/fail.h"
#include "lib/confine/namespaces.h"
#include "lib/confine/privileges.h"
#include "lib/mounts/builder.h"
#include "lib/mounts/resolve.h"
#include "lib/mounts/sources.h"
#include "lib/reports/messages.h"
#include "lib/service/plugin_links.h"
#include "lib/service/tuning.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    PROGRAM_FD = LITESHIELD_CHANNEL_FD + 1, /* the only one that the filter lets it execute */
    PLUGIN_FD_COUNT,
    LINE_SIZE = 1024,
};

static int open_program(const struct plan_mount *spec) {
    const char *path = sources_find(spec->plugin->program);
    int fd = path ? open_without_links(path, O_PATH) : -1;
    if (fd < 0) {
        fail(errno == ENOENT ? "build it, or correct the mount's `program`" : NULL,
             "cannot open the plugin %s: %s (%s)", spec->plugin->program, strerror(errno),
             spec->origin);
    }
    return fd;
}

static void enter_own_root(const struct plan_mount *spec) {
    struct source source = {.tree = -1};
    if (*spec->data) {
        sources_open_one(spec, &source);
    }
    if (source.tree >= 0) {
        restrict_mounts(source.tree, MOUNT_ATTR_NOEXEC);
    }
    enter_root_with(&(struct root_entry){"source", source.tree}, 1);
}

static _Noreturn void execute(const struct plugin_link *link, int descriptors[PLUGIN_FD_COUNT]) {
    const struct plan_plugin *plugin = link->spec->plugin;
    tuning_pin(TUNED_PLUGINS);
    message_route = NULL; /* It is about to lose the report pipe. */
    move_descriptors(descriptors, 0, PLUGIN_FD_COUNT);
    must(fcntl(PROGRAM_FD, F_SETFD, FD_CLOEXEC), "pin a descriptor");
    must(syscall(SYS_close_range, PLUGIN_FD_COUNT, ~0U, 0), "close inherited descriptors");
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    drop_capabilities(0);
    install_filter(&plugin->filter);
    syscall(SYS_execveat, PROGRAM_FD, "", plugin->arguments, (char *[]){NULL}, AT_EMPTY_PATH);
    link->life->start_error = errno;
    _exit(EXIT_SANDBOX_FAILED);
}

static void print_line(const struct plan_mount *spec, char *line, size_t length) {
    char text[PATH_MAX + LINE_SIZE + 8];
    (void)snprintf(text, sizeof text, "%s: %.*s", spec->path, (int)length, line);
    print_message("plugin", text, NULL);
}

static void relay_output(const struct plan_mount *spec, int fd) {
    char line[LINE_SIZE];
    size_t length = 0;
    char bytes[LINE_SIZE];
    for (ssize_t count; (count = read(fd, bytes, sizeof bytes)) > 0;) {
        for (ssize_t i = 0; i < count; i++) {
            if (bytes[i] == '\n' || length == sizeof line) {
                print_line(spec, line, length);
                length = 0;
            }
            if (bytes[i] != '\n') {
                line[length++] = bytes[i];
            }
        }
    }
    if (length > 0) {
        print_line(spec, line, length);
    }
}

static _Noreturn void explain_end(const struct plugin_link *link, int status) {
    const struct plan_mount *spec = link->spec;
    int start_error = link->life->start_error;
    uint32_t plugins_claim = *(volatile uint32_t *)&link->channel->refused_call;
    if (start_error == ENOENT) {
        fail("link it with -static: its root holds no loader, library or interpreter",
             "cannot start the plugin %s: it is not a static program (%s)", spec->plugin->program,
             spec->origin);
    }
    if (start_error) {
        fail(NULL, "cannot start the plugin %s: %s (%s)", spec->plugin->program,
             strerror(start_error), spec->origin);
    }
    if (plugins_claim || (WIFSIGNALED(status) && WTERMSIG(status) == SIGSYS)) {
        fail("add the call to the mount's `host_calls`; if it is there, its arguments are refused",
             "the plugin at %s made a host call that its filter forbids%s%s (%s)", spec->path,
             plugins_claim ? ": " : "", plugins_claim ? syscall_name(plugins_claim - 1) : "",
             spec->origin);
    }
    if (WIFSIGNALED(status)) {
        const char *name = sigabbrev_np(WTERMSIG(status));
        fail(NULL, "the plugin at %s was killed by SIG%s (%s)", spec->path, name ? name : "RT",
             spec->origin);
    }
    fail(NULL, "the plugin at %s exited with %d (%s)", spec->path, WEXITSTATUS(status),
         spec->origin);
}

static _Noreturn void run_parent(const struct plugin_link *link, int channel_fd) {
    secrets_forget();
    must(setsid(), "start a plugin's session");
    int program = open_program(link->spec);
    enter_own_root(link->spec);
    int input[2];
    int output[2];
    must(pipe(input), "create a pipe");
    must(pipe(output), "create a pipe");
    pid_t plugin = (pid_t)must(fork(), "start a plugin");
    if (plugin == 0) {
        execute(link, (int[]){input[0], output[1], output[1], channel_fd, program});
    }
    const int kept[] = {report_fd, output[0]};
    keep_only_descriptors(kept, sizeof kept / sizeof *kept);
    confine_insider("liteshield-plug");

    relay_output(link->spec, output[0]);
    int status;
    must(wait_for_child(plugin, &status, 0, NULL), "wait for a plugin");
    if (status != 0 || atomic_load(&link->life->stage) != PLUGIN_ASKED_TO_FINISH) {
        explain_end(link, status);
    }
    atomic_store(&link->life->stage, PLUGIN_FINISHED);
    _exit(0);
}

static struct plugin_files start(const struct plan_mount *spec) {
    struct plugin_files files = {
        .channel_fd = shared_file_create("liteshield-plugin", sizeof(struct liteshield_channel)),
        .life_fd = shared_file_create("liteshield-plugin-life", sizeof(struct plugin_life)),
    };
    struct plugin_link link = plugin_link_map(spec, &files);
    tuning_calibrate();
    link.channel->service_version = LITESHIELD_PLUGIN_VERSION;
    link.channel->spin_ticks = tuning_spin_ticks(TUNED_PLUGINS);

    if (fork_into_namespaces(CLONE_NEWPID | CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC) == 0) {
        run_parent(&link, files.channel_fd);
    }
    must(munmap(link.channel, sizeof *link.channel), "leave a plugin's channel");
    must(munmap(link.life, sizeof *link.life), "leave a plugin's channel");
    return files;
}

void plugins_start(struct plugin_files files[MAX_PLUGINS]) {
    for (size_t i = 0; i < plan->mount_count; i++) {
        if (plan->mounts[i].plugin) {
            *files++ = start(&plan->mounts[i]);
        }
    }
}
