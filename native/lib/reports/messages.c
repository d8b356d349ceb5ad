#include "lib/reports/messages.h"

#include "ipc/address.h"
#include "ipc/exec_failure.h"
#include "lib/confine/fail.h"
#include "lib/mounts/paths.h"
#include "lib/service/hash.h"
#include "lib/service/service.h"
#include "syscall_names.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum {
    MAX_MESSAGES = 200,
    TEXT_SIZE = 2048,
};

struct message {
    const char *label;
    char call[TEXT_SIZE];
    char cause[TEXT_SIZE];
    char hint[TEXT_SIZE];
};

__attribute__((format(printf, 2, 3))) static void set(char *text, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, TEXT_SIZE, format, arguments);
    va_end(arguments);
}

const char *syscall_name(uint32_t number) {
    static char unknown[32];
    if (number < SYSCALL_LIMIT && syscall_names[number]) {
        return syscall_names[number];
    }
    (void)snprintf(unknown, sizeof unknown, "syscall_%u", number);
    return unknown;
}

static void describe_path_call(struct message *message, const struct report *report) {
    static const char *const modes[] = {", O_RDONLY", ", O_WRONLY", ", O_RDWR", ""};
    set(message->call, "%s(\"%s\"%s)", syscall_name(report->syscall), report->text,
        modes[report->detail & O_ACCMODE]);
}

static void set_cause(struct message *message, uint32_t syscall, const char *cause,
                      const char *hint) {
    static const char placeholder[] = "{syscall}";
    const char *gap = strstr(hint, placeholder);
    set(message->cause, "%s", cause);
    if (gap) {
        set(message->hint, "%.*s%s%s", (int)(gap - hint), hint, syscall_name(syscall),
            gap + strlen(placeholder));
    } else {
        set(message->hint, "%s", hint);
    }
}

/* A refused execve is tried in each folder of PATH, most of which lack the program. */
static const char *last_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static void describe_refusal(struct message *message, const struct report *report) {
    const struct plan_refusal *refusal = plan_refusal_of(plan, report->syscall);
    if ((uint64_t)report->detail < plan->host.rule_count) {
        const struct plan_call_rule *rule = &plan->host.rules[report->detail];
        set_cause(message, report->syscall, rule->cause, rule->hint);
    } else if (refusal) {
        set_cause(message, report->syscall, refusal->cause, refusal->hint);
    } else if ((uint64_t)report->detail < plan->condition_count) {
        const struct plan_condition *condition = &plan->conditions[report->detail];
        set_cause(message, report->syscall, condition->cause, condition->hint);
    } else {
        set(message->cause, "it sent a request that no allowed syscall makes");
    }
}

/* Other tools' names for the host, and the word that stands for it in a rule. */
static bool is_meant_for_host(const char *name) {
    static const char *const names[] = {"host", "host.docker.internal", "gateway.docker.internal",
                                        "host.containers.internal"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        if (strcasecmp(name, names[i]) == 0) {
            return true;
        }
    }
    return false;
}

/* Such as the `container_name` that a workload had under Docker. */
static bool may_be_meant_for_workload(const char *name) {
    for (size_t i = 0; i < plan->peer_count; i++) {
        if (strcasecmp(name, plan->peers[i].name) == 0) {
            return false;
        }
    }
    return plan->peer_count > 1 && !strchr(name, '.');
}

static bool has_rule_for_a_name(void) {
    for (size_t i = 0; i < plan->rule_count; i++) {
        if (plan->rules[i].kind == RULE_NAME && strcmp(plan->rules[i].name, "*") != 0) {
            return true;
        }
    }
    return false;
}

/* A container's user has its policy and its engine's flags, and none of the flags of `run`. */
static void suggest_rule_for_container(struct message *message, const char *target,
                                       const char *port) {
    const char *further = "";
    if (plan->network_mode == NETWORK_NONE) {
        further = ", and set network.mode to proxy there";
    } else if (!port[0] && has_rule_for_a_name()) {
        further = ". A name there covers what a name server answers, and not what is in "
                  "/etc/hosts, as from --add-host";
    }
    set(message->hint, "add \"%s%s\" to network.allow in the container's policy%s", target, port,
        further);
}

static void suggest_rule(struct message *message, const char *target, bool is_name) {
    const char *port = is_name ? ":PORT" : "";
    if (plan->container.is_set) {
        suggest_rule_for_container(message, target, port);
    } else if (is_name && is_meant_for_host(target)) {
        set(message->hint, "the host's loopback is named " HOST_NAME ", and the rule that allows "
                           "it is \"host:PORT\"");
    } else if (plan->network_mode == NETWORK_NONE) {
        set(message->hint,
            "pass --allow %s%s, or set network.mode to proxy and add it to network.allow", target,
            port);
    } else if (is_name && may_be_meant_for_workload(target)) {
        set(message->hint,
            "add \"%s:PORT\" to network.allow if it is outside: a workload has only the name "
            "under which `workloads` lists it",
            target);
    } else {
        set(message->hint, "add \"%s%s\" to network.allow", target, port);
    }
}

static void describe_egress(struct message *message, const struct report *report) {
    bool is_name = report->kind == REPORT_NO_NAME;
    set(message->call, is_name ? "lookup(\"%s\")" : "connect(%s)", report->text);
    if (plan->network_mode == NETWORK_NONE) {
        set(message->cause, "nothing leaves the sandbox under network mode none (%s)",
            plan->network_origin);
    } else {
        set(message->cause, "network.allow has no rule for it (%s)", plan->network_origin);
    }
    suggest_rule(message, report->text, is_name);
}

static void describe_site(struct message *message, const struct report *report) {
    set(message->call, "connect(%s)", report->text);
    if (report->kind == REPORT_NO_SITE) {
        set(message->cause,
            "its TLS or HTTP request names this site, and network.allow has no rule for it (%s)",
            plan->network_origin);
        set(message->hint, "add \"%s\" to network.allow", report->text);
    } else {
        set(message->cause, "its TLS or HTTP request is malformed, so it could be meant for any "
                            "site at that address");
        set(message->hint, "allow the server by its address, and not only by its name");
    }
}

static void describe_unmounted(struct message *message, const char *path) {
    set(message->cause, "no mount covers this path");
    if (path[0] != '/' && strcmp(plan->workdir, "/") == 0) {
        set(message->hint, "the command started in /, so choose its folder with -w or `workdir`");
    } else {
        set(message->hint, "add {path: PATH, type: host, source: PATH} under `filesystem`%s",
            plan_is_managed(plan) || plan->container.is_set ? "" : ", or pass -v SOURCE:PATH[:rw]");
    }
}

bool is_of_hosts_system(const struct plan_mount *mount) {
    static const char *const folders[] = {"/", "/bin", "/boot", "/etc", "/lib", "/sbin", "/usr"};
    static const char preset[] = "preset ";
    bool is_listed = strncmp(mount->origin, preset, strlen(preset)) == 0;
    for (size_t i = 0; i < sizeof folders / sizeof *folders && !is_listed; i++) {
        is_listed = strcmp(mount->data, folders[i]) == 0;
    }
    return mount->type == MOUNT_HOST && is_listed;
}

static void suggest_private_copy(struct message *message, const struct plan_mount *mount,
                                 const char *path) {
    if (strcmp(path, mount->path) == 0 || !path_is_within(path, mount->path)) {
        set(message->hint, "keep the host's read-only, and mount a copy with -v COPY:%s:rw", path);
        return;
    }
    size_t start = strcmp(mount->path, "/") == 0 ? 0 : strlen(mount->path);
    int below = (int)(strrchr(path, '/') - path - (ptrdiff_t)start);
    const char *source = strcmp(mount->data, "/") == 0 && below > 0 ? "" : mount->data;
    set(message->hint,
        "keep the host's read-only, and let the workload change a copy with -v %s%.*s:%.*s:overlay",
        source, below, path + start, start + (size_t)below > 0 ? (int)start + below : 1, path);
}

static void describe_read_only(struct message *message, const struct plan_mount *mount,
                               const char *path) {
    set(message->cause, "the mount is read-only (%s)", mount->origin);
    if (mount->type == MOUNT_IMAGE) {
        set(message->hint, "set mode: rw on the image at %s, or mount a tmpfs there", mount->path);
    } else if (mount->type == MOUNT_PROC) {
        set(message->hint, "no policy lets a workload change the settings of the host's kernel");
    } else if (plan->container.is_set && mount->type == MOUNT_HOST) {
        set(message->hint, "%s",
            strcmp(mount->path, "/") == 0
                ? "start the container without --read-only, or with a volume or a tmpfs there"
                : "have the container's engine mount it writable, as without :ro");
    } else if (is_of_hosts_system(mount)) {
        suggest_private_copy(message, mount, path);
    } else if (mount->type != MOUNT_HOST && !mount_is_stored(mount)) {
        set(message->hint, "only host and tmpfs mounts can be written: mount one there");
    } else if (mount->from_flag) {
        set(message->hint, "end the flag with :overlay for a writable copy, or with :rw to let it "
                           "change the host's files");
    } else {
        set(message->hint, "set mode: rw on %s", mount->path);
    }
}

static void describe_file_denial(struct message *message, const struct report *report) {
    describe_path_call(message, report);
    if (report->mount < 0 || (size_t)report->mount >= plan->mount_count) {
        describe_unmounted(message, report->text);
        return;
    }
    const struct plan_mount *mount = &plan->mounts[report->mount];
    switch (report->kind) {
    case REPORT_HIDDEN:
        set(message->cause, "the path is hidden (%s)", mount->origin);
        if (mount->type == MOUNT_HIDDEN) {
            set(message->hint, "remove the hidden entry for %s", mount->path);
        } else {
            set(message->hint, "remove the pattern of %s that matches it, from `hide` or --hide",
                mount->path);
        }
        break;
    case REPORT_HIDING_FOLDER:
        set(message->cause, "moving the folder would change what `hide` patterns cover in it (%s)",
            mount->origin);
        set(message->hint, "copy it, or use patterns that name no folder, such as *.pem");
        break;
    case REPORT_SET_ID:
        set(message->cause, "a set-ID file would work on the host too (%s)", mount->origin);
        set(message->hint, "leave the bit out%s",
            mount->scratch ? ": without namespaces, this mount is a folder of the host"
                           : ", or keep the file on a tmpfs");
        break;
    case REPORT_HOST_SOCKET:
        set(message->cause, "the mount passes on none of the host's sockets (%s)", mount->origin);
        set(message->hint, "set sockets: true on %s, or pass -v for the socket itself",
            mount->path);
        break;
    case REPORT_LIVE_PID_FILE:
        set(message->cause, "another sandbox wrote this PID file and is still running (%s)",
            mount->origin);
        set(message->hint, "stop that sandbox first, or give each a folder of its own");
        break;
    case REPORT_MOUNTED_FILE:
        set(message->cause, "a file that is mounted by itself cannot be removed or replaced (%s)",
            mount->origin);
        set(message->hint, "mount only its folder, and keep the policy's files outside that");
        break;
    case REPORT_SPECIAL_FILE:
        set(message->cause,
            "the mount passes on none of the host's FIFOs, devices or procfs files (%s)",
            mount->origin);
        break;
    default:
        describe_read_only(message, mount, report->text);
        break;
    }
}

static void describe_unsupported(struct message *message, const struct report *report) {
    static const char *const hints[REMEDY_COUNT] = {
        [REMEDY_HOST_ENGINE] = "`engine: host` leaves it to the kernel, behind a wider interface",
        [REMEDY_NONE] = "no other engine serves it either",
        [REMEDY_QUEUED_SIGNALS] = "add rt_sigqueueinfo to syscalls.allow",
        [REMEDY_DIRECT_ACCESS] = "keep the file on a tmpfs, or on a host mount with access: direct",
        [REMEDY_WRITABLE_MOUNT] = "add a tmpfs under `filesystem`",
    };
    message->label = "unsupported";
    set(message->cause, "the %s engine does not serve %s",
        plan->engine == ENGINE_KVM ? "kvm" : "userspace",
        report->text[0] ? report->text : "this call");
    uint64_t remedy = (uint64_t)report->detail & ~(uint64_t)UNSUPPORTED_BUT_OPTIONAL;
    set(message->hint, "%s", remedy < REMEDY_COUNT ? hints[remedy] : "");
}

static void describe(struct message *message, const struct report *report) {
    message->label = report->audited ? "audit" : "denied";
    set(message->call, "%s()", syscall_name(report->syscall));
    switch (report->kind) {
    case REPORT_REFUSED:
        set(message->call, "%s(%s)", syscall_name(report->syscall), last_name(report->text));
        describe_refusal(message, report);
        break;
    case REPORT_UNSUPPORTED:
        describe_unsupported(message, report);
        break;
    case REPORT_NO_USER:
        set(message->call, "%s(%s)", syscall_name(report->syscall), report->text);
        set(message->cause, "the policy lists no user or group with this ID");
        set(message->hint, "add its name, or UID:GID, to `users`");
        break;
    case REPORT_NO_ROUTE:
    case REPORT_NO_NAME:
        describe_egress(message, report);
        break;
    case REPORT_NO_SITE:
    case REPORT_UNCLEAR_SITE:
        describe_site(message, report);
        break;
    case REPORT_UPSTREAM_ITSELF:
        set(message->call, "connect(%s)", report->text);
        set(message->cause, "that may be the upstream proxy, which only LiteShield uses (%s)",
            plan->upstream.origin);
        set(message->hint, "leave variables such as http_proxy out; for another server on the "
                           "proxy's port, allow that port by itself");
        break;
    default:
        describe_file_denial(message, report);
        break;
    }
}

uint64_t hash_texts(const char *first, const char *second) {
    return hash_bytes(hash_bytes(HASH_START, first, strlen(first)), second, strlen(second));
}

static bool is_repeating;

static bool is_news(const char *subject, const char *cause) {
    static uint64_t seen[MAX_MESSAGES];
    static size_t count;
    if (is_repeating) {
        return true;
    }
    uint64_t hash = hash_texts(subject, cause);
    for (size_t i = 0; i < count && i < MAX_MESSAGES; i++) {
        if (seen[i] == hash) {
            return false;
        }
    }
    if (count < MAX_MESSAGES) {
        seen[count++] = hash;
        return true;
    }
    if (count == MAX_MESSAGES) {
        count++;
        print_message("note", "further denials are not printed", NULL);
    }
    return false;
}

static void print_no_listener(const struct plan_port *port) {
    char text[TEXT_SIZE];
    set(text, "turned a client away: nothing in the sandbox listens on port %u (%s)", port->port,
        port->origin);
    if (is_news(text, "")) {
        print_message("warning", text, "publish the port that the program listens on");
    }
}

static void print_low_port(uint16_t port) {
    char text[TEXT_SIZE];
    set(text, "listening on port %u: the container's user lacks CAP_NET_BIND_SERVICE", port);
    if (!plan->is_quiet && is_news(text, "")) {
        print_message("denied", text,
                      "use a port from 1024 up, or start the container with "
                      "--sysctl net.ipv4.ip_unprivileged_port_start=0");
    }
}

static void print_stall(uint32_t pid) {
    char text[TEXT_SIZE];
    set(text, "process %u of the sandbox has held a shared lock for 5 s, and others wait for it",
        pid);
    if (is_news(text, "")) {
        print_message("warning", text, "if it was stopped from outside, continue it or kill it");
    }
}

static void print_lone_fifo(const struct report *report) {
    char text[TEXT_SIZE];
    set(text, "%s is waiting for the other end of the FIFO %s", report->name, report->text);
    if (is_news(text, "")) {
        print_message("warning", text,
                      "only a process of this sandbox can be that, and none of the host");
    }
}

static void print_unguarded_pid_file(const struct report *report) {
    char text[TEXT_SIZE];
    set(text,
        "a PID file in %s is not guarded against other sandboxes: its folder cannot be locked, or "
        "%jd are guarded already",
        plan->mounts[report->mount].path, (intmax_t)report->detail);
    if (is_news(text, "")) {
        print_message("warning", text, "if it guards data, set exclusive: true on the mount");
    }
}

static void print_connections(const struct report *report) {
    char text[TEXT_SIZE];
    intmax_t count = report->detail;
    const char *noun = count == 1 ? "connection" : "connections";
    if (report->kind == REPORT_DRAINING) {
        set(text, "the workload has ended, and what it sent on %jd %s is still being delivered",
            count, noun);
        print_message("note", text, "to give that up, interrupt it");
    } else if (count > 0) {
        set(text, "reset %jd %s before all that the workload sent was delivered", count, noun);
        print_message("warning", text, NULL);
    }
}

static void print_upstream_failure(const struct report *report) {
    char text[TEXT_SIZE];
    set(text, "the upstream proxy (%s) has not connected to %s", plan->upstream.origin,
        report->text);
    if (is_news(text, "")) {
        print_message("warning", text, NULL);
    }
}

static void print_gateway_report(const struct report *report) {
    char text[TEXT_SIZE];
    const char *label = report->audited ? "audit" : "denied";
    const char *hint = NULL;
    if (report->kind == REPORT_NO_REQUEST) {
        set(text, "%s: network.http has no rule for it (%s)", report->text, plan->gateway.origin);
        hint = "add its method and its path to a rule for the host";
    } else if (report->kind == REPORT_UNCLEAR_REQUEST) {
        set(text, "a request to %s", report->text);
    } else {
        label = "warning";
        set(text, "the gateway has no answer from %s", report->text);
    }
    if (is_news(text, "")) {
        print_message(label, text, hint);
    }
}

static bool has_image_at_root(void) {
    return plan->container.is_set ||
           (plan->mount_count > 0 && plan->mounts[0].type == MOUNT_IMAGE &&
            strcmp(plan->mounts[0].path, "/") == 0);
}

static const char *hint_for_missing(int64_t part) {
    if ((part == MISSING_PROGRAM || part == MISSING_FROM_PATH) && has_image_at_root()) {
        return "the programs are the image's, and not the host's: name one that it has, by its "
               "whole path if that is outside its PATH";
    }
    switch (part) {
    case MISSING_PROGRAM:
        return "the sandbox sees only its mounts, and starts in `workdir`: check the path, or "
               "mount "
               "its folder with -v";
    case MISSING_FROM_PATH:
        return "install it, or give its whole path. The sandbox sees only its mounts, and has a "
               "PATH of its own, which `environment` or run's -e PATH=FOLDER:/usr/bin:/bin sets. "
               "An image's name goes after --image";
    case MISSING_INTERPRETER:
        return "a script names it in its first line, and a program in its header. Mount that "
               "path as it is spelled there: for a virtual environment, use -v DIR:DIR";
    default:
        return NULL;
    }
}

void print_report(const struct report *report) {
    /* Most lookups are harmless probes, so they are printed only if there is no file for them. */
    if (report->kind == REPORT_PROBED && plan->events_fd >= 0) {
        return;
    }
    if (report->kind == REPORT_CANNOT_RUN) {
        if (is_news(report->text, "")) {
            print_message("error", report->text, hint_for_missing(report->detail));
        }
        return;
    }
    if (report->kind == REPORT_NO_LISTENER) {
        if ((uint64_t)report->detail < plan->port_count) {
            print_no_listener(&plan->ports[report->detail]);
        }
        return;
    }
    if (report->kind == REPORT_LOW_PORT) {
        print_low_port((uint16_t)report->detail);
        return;
    }
    if (report->kind == REPORT_DRAINING || report->kind == REPORT_UNDELIVERED) {
        print_connections(report);
        return;
    }
    if (report->kind == REPORT_UNGUARDED_PID_FILE) {
        if ((size_t)report->mount < plan->mount_count) {
            print_unguarded_pid_file(report);
        }
        return;
    }
    if (report->kind == REPORT_LONE_FIFO) {
        print_lone_fifo(report);
        return;
    }
    if (report->kind == REPORT_UPSTREAM_FAILED) {
        print_upstream_failure(report);
        return;
    }
    if (report_is_from_gateway(report)) {
        print_gateway_report(report);
        return;
    }
    if (report->kind == REPORT_STALLED) {
        print_stall((uint32_t)report->detail);
        return;
    }
    struct message message = {0};
    describe(&message, report);
    /* The violation that ends the sandbox is printed even after the limit. */
    bool fatal = report->kind == REPORT_REFUSED && plan->kill_on_violation && !report->audited;
    if (fatal || (!plan->is_quiet && is_news(message.call, message.cause))) {
        char text[TEXT_SIZE];
        set(text, "%s by %s[%u]: %s", message.call, report->name, report->pid, message.cause);
        print_message(message.label, text, message.hint);
    }
}

void print_report_again(const struct report *report) {
    is_repeating = true;
    print_report(report);
    is_repeating = false;
}
