#include "launcher/gateway.h"

#include "launcher/cgroups.h"
#include "launcher/gateway_watcher.h"
#include "launcher/links.h"
#include "lib/confine/children.h"
#include "lib/confine/descriptors.h"
#include "lib/confine/fail.h"
#include "lib/confine/privileges.h"
#include "lib/service/service.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

static const char process_name[] = "liteshield-gateway";

static pid_t launcher;

/* In the order in which the gateway sends them. */
static struct trust_file {
    enum generated_view view;
    struct gateway_file content;
} files[] = {
    {.view = GENERATED_AUTHORITY},
    {.view = GENERATED_AUTHORITIES},
    {.view = GENERATED_JAVA_AUTHORITIES},
};

/* What the workload makes the gateway do counts towards the workload's limits. */
static _Noreturn void become_gateways_launcher(pid_t parent, int *descriptors) {
    on_failure = NULL;
    follow_parent(parent, SIGKILL);
    must(setsid(), "start the gateway's session");
    cgroup_enter(cgroups_entry(CGROUP_SERVICES));
    move_descriptors(descriptors, 0, GATEWAY_LINK_FD + 1);
    must(syscall(SYS_close_range, GATEWAY_LINK_FD + 1, ~0U, 0), "close inherited descriptors");
    sigprocmask(SIG_SETMASK, &(sigset_t){0}, NULL);
    execv("/proc/self/exe", (char *[]){(char *)process_name, NULL});
    fail(NULL, "cannot start the gateway's launcher: %s", strerror(errno));
}

int gateway_start(int plan_fd) {
    if (!plan->gateway.plan) {
        return plan->gateway.has_link ? plan->gateway.workloads_end_fd : -1;
    }
    int link[2] = {plan->gateway.workloads_end_fd, plan->gateway.gateways_end_fd};
    int input[2];
    int output[2];
    if (!plan->gateway.has_link) {
        must(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, link), "link the gateway");
    }
    must(pipe(input), "create a pipe");
    must(pipe(output), "create a pipe");
    pid_t parent = getpid();
    launcher = (pid_t)must(fork(), "start the gateway");
    if (launcher == 0) {
        become_gateways_launcher(parent, (int[]){input[0], output[1], output[1], plan_fd, link[1]});
    }
    close(input[0]);
    close(output[1]);
    close(link[1]);
    gateway_watcher_setup(output[0], input[1]);
    return link[0];
}

void gateway_await(void) {
    for (size_t i = 0; launcher > 0 && i < sizeof files / sizeof *files; i++) {
        files[i].content = gateway_watcher_take_file();
    }
}

void gateway_write_view(FILE *view, enum generated_view which) {
    for (size_t i = 0; i < sizeof files / sizeof *files; i++) {
        if (files[i].view == which && files[i].content.bytes) {
            (void)fwrite(files[i].content.bytes, 1, files[i].content.size, view);
        }
    }
}

pid_t gateway_pid(void) {
    return launcher;
}

void gateway_end(void) {
    if (launcher > 0) {
        kill(launcher, SIGTERM);
        wait_for_child(launcher, NULL, 0, NULL);
        launcher = 0;
    }
}

bool gateway_is_this_process(char **argv) {
    return argv[0] && strcmp(argv[0], process_name) == 0;
}

static void add_words(struct plan *own, const struct plan_gateway *gateway) {
    char **command = must_allocate(own->command_count + gateway->word_count + 1, sizeof *command);
    memcpy(mempcpy(command, own->command, own->command_count * sizeof *command), gateway->words,
           gateway->word_count * sizeof *command);
    own->command = command;
    own->command_count += gateway->word_count;
}

/* As after `-e TOKEN`, which passes the caller's value in. */
static void refuse_if_passed_in(const struct plan_secret *secret, const struct plan *workloads) {
    const char *value = secret->is_file ? NULL : getenv(secret->source);
    size_t length = strlen(secret->source);
    for (char **variable = workloads->environment; value && *value && *variable; variable++) {
        if (strncmp(*variable, secret->source, length) == 0 && (*variable)[length] == '=' &&
            strcmp(*variable + length + 1, value) == 0) {
            fail("leave the variable out, or give it any other text",
                 "the workload's own %s holds the secret that network.http keeps from it (%s)",
                 secret->source, secret->origin);
        }
    }
}

int gateway_read_own_plan(struct plan *own) {
    static struct plan workloads;
    plan_read(GATEWAY_PLAN_FD, &workloads);
    close(GATEWAY_PLAN_FD);
    const struct plan_gateway *gateway = &workloads.gateway;
    int fd = (int)must(memfd_create("liteshield-plan", 0), "copy the gateway's plan");
    bool is_whole = write(fd, gateway->plan, gateway->plan_size) == (ssize_t)gateway->plan_size;
    must(is_whole ? 0 : -1, "copy the gateway's plan");
    plan_read(fd, own);
    add_words(own, gateway);
    for (size_t i = 0; i < own->secret_count; i++) {
        refuse_if_passed_in(&own->secrets[i], &workloads);
    }
    /* A link that the workload has left must not choose what the gateway reads. */
    links_find_writers(&workloads);
    own->writers = workloads.writers;
    own->writer_count = workloads.writer_count;
    return fd;
}
