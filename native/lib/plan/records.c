/* What each record of a plan means. docs/bundle.md lists them. */
#include "lib/plan/records.h"

#include "ipc/dns.h"

#include <limits.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_HOSTNAME = 64,
    MAX_DIGEST = 128,
};

const char *const role_names[ROLE_COUNT] = {"guest",   "core",    "fs",        "net",
                                            "carrier", "monitor", "supervisor"};

const char *const limit_names[LIMIT_COUNT] = {"memory", "cpus", "pids", "nofile", "timeout"};

const char *const tuned_names[TUNED_COUNT] = {"fs", "net", "core", "plugins"};

static const char *const mount_type_names[MOUNT_TYPE_COUNT] = {
    "host", "tmpfs",   "view",  "generated", "hidden", "proc",
    "dev",  "overlay", "image", "ext2",      "plugin",
};

static void read_argument(struct plan *plan, const struct field *fields) {
    plan->command[plan->command_count++] = fields[0].bytes;
}

static void read_secret_argument(struct plan *plan, const struct field *fields) {
    require(plan->command_count > 0, "its program is a secret");
    plan->secret_arguments[plan->secret_argument_count++] = (struct plan_secret_argument){
        .position = plan->command_count,
        .secret_path = path_in(fields[0]),
        .template = fields[1].bytes,
        .template_size = fields[1].size,
    };
    read_argument(plan, fields + 1);
}

static void read_environment(struct plan *plan, const struct field *fields) {
    plan->environment[plan->environment_count++] = fields[0].bytes;
}

static void read_workdir(struct plan *plan, const struct field *fields) {
    plan->workdir = path_in(fields[0]);
}

static void read_hostname(struct plan *plan, const struct field *fields) {
    require(fields[0].size <= MAX_HOSTNAME, "the host name is too long");
    plan->hostname = fields[0].bytes;
}

static void read_user(struct plan *plan, const struct field *fields) {
    require(plan->identities.count < MAX_IDENTITIES, "there are too many users");
    plan->users[plan->identities.count++] =
        (struct plan_user){.text = fields[0].bytes, .origin = fields[1].bytes};
}

static void read_mount(struct plan *plan, const struct field *fields) {
    const char *flags = fields[3].bytes;
    require(strspn(flags, "wcdoasnfx") == fields[3].size, "a mount has an unknown flag");
    plan->mounts[plan->mount_count++] = (struct plan_mount){
        .type = choice_in(fields[0], mount_type_names, MOUNT_TYPE_COUNT),
        .path = path_in(fields[1]),
        .data = fields[2].bytes,
        .data_size = fields[2].size,
        .writable = strchr(flags, 'w') != NULL,
        .cached = strchr(flags, 'c') != NULL,
        .delegated = strchr(flags, 'd') != NULL,
        .optional = strchr(flags, 'o') != NULL,
        .sockets = strchr(flags, 's') != NULL,
        .socketless = strchr(flags, 'n') != NULL,
        .from_flag = strchr(flags, 'f') != NULL,
        .exclusive = strchr(flags, 'x') != NULL,
        .audited = strchr(flags, 'a') != NULL,
        .size = number_in(fields[4], INT64_MAX),
        .origin = fields[5].bytes,
    };
}

static void read_changes(struct plan *plan, const struct field *fields) {
    struct plan_mount *mount = (struct plan_mount *)plan_mount_at(plan, fields[0].bytes);
    require(mount && mount->type == MOUNT_OVERLAY, "it keeps the changes of what is no overlay");
    mount->changes = path_in(fields[1]);
}

static void read_network(struct plan *plan, const struct field *fields) {
    plan->network_mode = fields[0].bytes;
    plan->network_origin = fields[1].bytes;
}

static void read_tap(struct plan *plan, const struct field *fields) {
    plan->tap.name = fields[0].bytes;
    plan->tap.origin = fields[1].bytes;
}

static void read_tap_address(struct plan *plan, const struct field *fields) {
    struct address address = address_in(fields[0]);
    bool v4 = address_is_v4(&address);
    *(v4 ? &plan->tap.v4 : &plan->tap.v6) = (struct plan_tap_address){
        .address = address,
        .prefix_length = (unsigned)number_in(fields[1], v4 ? 32 : 128),
        .has_gateway = fields[2].size > 0,
        .gateway = fields[2].size > 0 ? address_in(fields[2]) : address_wildcard(v4),
    };
}

static void read_name_server(struct plan *plan, const struct field *fields) {
    require(plan->tap.name_server_count < MAX_NAME_SERVERS, "there are too many name servers");
    plan->tap.name_servers[plan->tap.name_server_count++] =
        address_at_port(address_in(fields[0]), DNS_PORT);
}

static void read_publish(struct plan *plan, const struct field *fields) {
    if (plan->port_count == MAX_PUBLISHED) {
        fail(NULL, "a sandbox can publish at most %d ports (%s)", MAX_PUBLISHED, fields[3].bytes);
    }
    plan->ports[plan->port_count++] = (struct plan_port){
        .host_address_text = fields[0].bytes,
        .host_address = address_at_port(address_in(fields[0]), port_in(fields[1])),
        .port = port_in(fields[2]),
        .origin = fields[3].bytes,
        .protocol = protocol_in(fields[4]),
    };
}

static void read_allow(struct plan *plan, const struct field *fields) {
    static const char *const kinds[RULE_KIND_COUNT] = {"cidr", "name", "host", "peer"};
    struct plan_rule *rule = &plan->rules[plan->rule_count++];
    *rule = (struct plan_rule){
        .kind = choice_in(fields[0], kinds, RULE_KIND_COUNT),
        .name = fields[1].bytes,
        .prefix_length = (unsigned)number_in(fields[2], 128),
        .first_port = port_in(fields[3]),
        .last_port = port_in(fields[4]),
        .protocol = protocol_in(fields[6]),
    };
    if (rule->kind == RULE_CIDR) {
        rule->network = address_in(fields[1]);
    }
}

static const char *workload_name_in(struct field field) {
    require(field.size > 0 && field.size < DOOR_NAME_SIZE && !strpbrk(field.bytes, "/."),
            "a workload's name is wrong");
    return field.bytes;
}

static void read_door(struct plan *plan, const struct field *fields) {
    static const char *const uses[] = {"own", "joins"};
    plan->door = (struct plan_door){
        .directory = path_in(fields[0]),
        .name = workload_name_in(fields[1]),
        .joins = choice_in(fields[2], uses, 2) == 1,
    };
}

static void read_peer(struct plan *plan, const struct field *fields) {
    require(plan->door.name != NULL, "it has a peer and no door");
    plan->peers[plan->peer_count++] =
        (struct plan_peer){workload_name_in(fields[0]), address_in(fields[1])};
}

static void read_writer(struct plan *plan, const struct field *fields) {
    plan->writers[plan->writer_count++] = (struct plan_writer){path_in(fields[0]), fields[1].bytes};
}

static void check_comparisons(const struct comparison *comparisons, size_t count) {
    for (size_t i = 0; i < count; i++) {
        require(comparisons[i].index < MAX_COMPARISONS && comparisons[i].test < TEST_COUNT,
                "a comparison is wrong");
    }
}

static void read_condition(struct plan *plan, const struct field *fields) {
    static const char *const effects[] = {"allow", "block"};
    size_t count = fields[2].size / sizeof(struct comparison);
    require(fields[2].size % sizeof(struct comparison) == 0 && count <= MAX_COMPARISONS &&
                plan->condition_count < MAX_CONDITIONS,
            "there are too many conditions");
    struct plan_condition *condition = &plan->conditions[plan->condition_count++];
    *condition = (struct plan_condition){
        .test.syscall = (uint32_t)number_in(fields[0], SYSCALL_LIMIT - 1),
        .test.blocks = choice_in(fields[1], effects, 2) == 1,
        .test.count = (uint8_t)count,
        .cause = fields[3].bytes,
        .hint = fields[4].bytes,
    };
    memcpy(condition->test.comparisons, fields[2].bytes, fields[2].size);
    check_comparisons(condition->test.comparisons, count);
}

static void read_rule(struct plan *plan, const struct field *fields) {
    static const char *const verdicts[CALL_VERDICT_COUNT] = {
        "allowed", "absent", "refused", "withheld", "audited", "watched", "socket",
    };
    require(fields[2].size % sizeof(struct comparison) == 0, "a comparison is wrong");
    struct plan_call_rule *rule = &plan->host.rules[plan->host.rule_count++];
    *rule = (struct plan_call_rule){
        .syscall = (uint32_t)number_in(fields[0], SYSCALL_LIMIT - 1),
        .verdict = choice_in(fields[1], verdicts, CALL_VERDICT_COUNT),
        .comparisons = memcpy(must_allocate(fields[2].size, 1), fields[2].bytes, fields[2].size),
        .comparison_count = fields[2].size / sizeof(struct comparison),
        .error = (int)number_in(fields[5], UINT8_MAX),
        .cause = fields[3].bytes,
        .hint = fields[4].bytes,
    };
    require(rule->error != 0, "a rule has no error");
    check_comparisons(rule->comparisons, rule->comparison_count);
}

static void read_engine(struct plan *plan, const struct field *fields) {
    static const char *const names[ENGINE_COUNT] = {"userspace", "host", "kvm"};
    plan->engine = choice_in(fields[0], names, ENGINE_COUNT);
}

static void read_capabilities(struct plan *plan, const struct field *fields) {
    plan->host.capabilities = number_in(fields[0], UINT64_MAX);
}

static void read_sysctl(struct plan *plan, const struct field *fields) {
    plan->host.sysctls[plan->host.sysctl_count++] =
        (struct plan_sysctl){fields[0].bytes, fields[1].bytes, fields[2].bytes};
}

static void read_scheduling(struct plan *plan, const struct field *fields) {
    static const char *const names[] = {"", "other", "batch", "idle", "fifo", "rr"};
    static const int policies[] = {0, SCHED_OTHER, SCHED_BATCH, SCHED_IDLE, SCHED_FIFO, SCHED_RR};
    require(fields[2].size <= sizeof(cpu_set_t), "there are too many CPUs");
    plan->scheduling = (struct plan_scheduling){
        .has_policy = fields[0].size > 0,
        .has_priority = fields[1].size > 0,
        .policy = policies[choice_in(fields[0], names, sizeof names / sizeof *names)],
        .priority = (int)strtol(fields[1].bytes, NULL, 10),
        .cpus = (const uint8_t *)fields[2].bytes,
        .cpus_size = fields[2].size,
        .futex_slots = (uint32_t)number_in(fields[3], UINT32_MAX),
        .origin = fields[4].bytes,
    };
}

static void read_identity(struct plan *plan, const struct field *fields) {
    require(fields[1].size <= MAX_DIGEST, "the digest is too long");
    plan->workload = fields[0].bytes;
    plan->digest = fields[1].bytes;
}

static void read_trace(struct plan *plan, const struct field *fields) {
    (void)fields;
    plan->traces = true;
}

static void read_audit(struct plan *plan, const struct field *fields) {
    (void)fields;
    plan->audit = true;
}

static int descriptor_in(struct field field) {
    return (int)number_in(field, INT_MAX);
}

static void read_events(struct plan *plan, const struct field *fields) {
    plan->events_fd = descriptor_in(fields[0]);
}

static void read_events_file(struct plan *plan, const struct field *fields) {
    plan->events_path = fields[0].bytes;
}

static void read_keeper(struct plan *plan, const struct field *fields) {
    plan->keeper_fd = descriptor_in(fields[0]);
}

static void read_limit(struct plan *plan, const struct field *fields) {
    plan->limits[choice_in(fields[0], limit_names, LIMIT_COUNT)] =
        (struct plan_limit){number_in(fields[1], INT64_MAX), fields[2].bytes};
}

static void read_secret(struct plan *plan, const struct field *fields) {
    static const char *const kinds[] = {"file", "variable"};
    plan->secrets[plan->secret_count++] = (struct plan_secret){
        .path = path_in(fields[0]),
        .is_file = choice_in(fields[1], kinds, 2) == 0,
        .source = fields[2].bytes,
        .variable = fields[3].bytes,
        .origin = fields[4].bytes,
    };
}

static void read_report(struct plan *plan, const struct field *fields) {
    require(fields[0].size < PATH_MAX, "a path is too long");
    plan->report_path = fields[0].bytes;
}

static void read_host_user(struct plan *plan, const struct field *fields) {
    plan->host_user = (struct plan_host_user){
        .is_set = true,
        .uid = (uint32_t)number_in(fields[0], UINT32_MAX - 1),
        .gid = (uint32_t)number_in(fields[1], UINT32_MAX - 1),
        .groups = memcpy(must_allocate(fields[2].size, 1), fields[2].bytes, fields[2].size),
        .group_count = fields[2].size / sizeof(uint32_t),
    };
}

static void read_manager(struct plan *plan, const struct field *fields) {
    plan->manager = (struct plan_manager){
        .is_set = true,
        .ledger_fd = descriptor_in(fields[0]),
        .fs_fd = descriptor_in(fields[1]),
        .core_fd = descriptor_in(fields[2]),
        .net_fd = descriptor_in(fields[3]),
        .beacon_fd = descriptor_in(fields[4]),
    };
}

static void read_join(struct plan *plan, const struct field *fields) {
    plan->join.is_set = true;
    plan->join.namespace_fd = descriptor_in(fields[0]);
    plan->join.lifeline_fd = descriptor_in(fields[1]);
}

static void read_debugger(struct plan *plan, const struct field *fields) {
    plan->debugger_fd = descriptor_in(fields[0]);
}

static void read_backstage(struct plan *plan, const struct field *fields) {
    plan->host.backstage_fd = descriptor_in(fields[0]);
}

static void read_placed(struct plan *plan, const struct field *fields) {
    plan->join.placements[plan->join.placement_count++] = (struct plan_placement){
        .path = fields[0].bytes,
        .staged_name = fields[1].bytes,
        .place = fields[2].bytes,
        .cacheable = fields[3].size > 0,
    };
}

static void read_cgroup(struct plan *plan, const struct field *fields) {
    require(plan->join.cgroup_count < MAX_CGROUPS, "there are too many cgroups");
    plan->join.cgroups[plan->join.cgroup_count].services = path_in(fields[0]);
    plan->join.cgroups[plan->join.cgroup_count++].guest = fields[1].bytes;
}

static void read_container(struct plan *plan, const struct field *fields) {
    plan->container.is_set = true;
    plan->container.file_capabilities = number_in(fields[0], INT_MAX);
}

static void read_binder(struct plan *plan, const struct field *fields) {
    plan->container.binder_fd = descriptor_in(fields[0]);
}

static void read_on_violation(struct plan *plan, const struct field *fields) {
    static const char *const actions[] = {"errno", "kill"};
    plan->kill_on_violation = choice_in(fields[0], actions, 2) == 1;
}

static void read_refusal(struct plan *plan, const struct field *fields) {
    require(fields[0].size == SYSCALL_LIMIT / 8, "a syscall bitmap has the wrong size");
    plan->refusals[plan->refusal_count++] = (struct plan_refusal){
        .syscalls = (const uint8_t *)fields[0].bytes,
        .cause = fields[1].bytes,
        .hint = fields[2].bytes,
        .by_name = number_in(fields[3], 1) == 1,
        .enforced = number_in(fields[4], 1) == 1,
    };
}

static void read_operations(struct plan *plan, const struct field *fields) {
    require(fields[0].size == sizeof plan->operations, "the operation bitmap has the wrong size");
    memcpy(&plan->operations, fields[0].bytes, sizeof plan->operations);
}

static struct sock_fprog filter_in(struct field field) {
    size_t length = field.size / sizeof(struct sock_filter);
    require(field.size % sizeof(struct sock_filter) == 0 && length <= BPF_MAXINSNS,
            "a filter has the wrong size");
    void *program = must_allocate(length, sizeof(struct sock_filter));
    return (struct sock_fprog){(unsigned short)length, memcpy(program, field.bytes, field.size)};
}

static void read_filter(struct plan *plan, const struct field *fields) {
    plan->filters[choice_in(fields[0], role_names, ROLE_COUNT)] = filter_in(fields[1]);
}

static struct plan_mount *plugin_mount_in(struct plan *plan, struct field field) {
    struct plan_mount *mount = (struct plan_mount *)plan_mount_at(plan, field.bytes);
    require(mount && mount->type == MOUNT_PLUGIN, "it has a plugin for no such mount");
    return mount;
}

static void read_plugin(struct plan *plan, const struct field *fields) {
    struct plan_mount *mount = plugin_mount_in(plan, fields[0]);
    require(plan->plugin_count++ < MAX_PLUGINS, "there are too many plugins");
    mount->plugin = must_allocate(1, sizeof *mount->plugin);
    mount->plugin->program = fields[1].bytes;
    mount->plugin->filter = filter_in(fields[2]);
}

static void read_plugin_argument(struct plan *plan, const struct field *fields) {
    struct plan_plugin *plugin = plugin_mount_in(plan, fields[0])->plugin;
    require(plugin && plugin->argument_count <= MAX_PLUGIN_ARGUMENTS,
            "a plugin has too many arguments");
    plugin->arguments[plugin->argument_count++] = fields[1].bytes;
}

static void read_cpus(struct plan *plan, const struct field *fields) {
    struct plan_tuning *tuning = &plan->tunings[choice_in(fields[0], tuned_names, TUNED_COUNT)];
    require(fields[1].size == MAX_TUNED_CPUS / 8, "a CPU bitmap has the wrong size");
    tuning->cpus = (const uint8_t *)fields[1].bytes;
    tuning->cpus_origin = fields[2].bytes;
}

static void read_spin(struct plan *plan, const struct field *fields) {
    struct plan_tuning *tuning = &plan->tunings[choice_in(fields[0], tuned_names, TUNED_COUNT)];
    tuning->has_spin = true;
    tuning->spin_micros = number_in(fields[1], UINT32_MAX);
}

static const struct record_type {
    const char *name;
    size_t field_count;
    void (*read)(struct plan *plan, const struct field *fields);
} record_types[] = {
    {"argument", 1, read_argument},
    {"secret_argument", 2, read_secret_argument},
    {"environment", 1, read_environment},
    {"workdir", 1, read_workdir},
    {"hostname", 1, read_hostname},
    {"mount", 6, read_mount},
    {"changes", 2, read_changes},
    {"keeper", 1, read_keeper},
    {"container", 1, read_container},
    {"binder", 1, read_binder},
    {"network", 2, read_network},
    {"tap", 2, read_tap},
    {"tap_address", 3, read_tap_address},
    {"name_server", 1, read_name_server},
    {"publish", 5, read_publish},
    {"on_violation", 1, read_on_violation},
    {"refusal", 5, read_refusal},
    {"allow", 7, read_allow},
    {"condition", 5, read_condition},
    {"identity", 2, read_identity},
    {"audit", 0, read_audit},
    {"trace", 0, read_trace},
    {"events", 1, read_events},
    {"events_file", 1, read_events_file},
    {"operations", 1, read_operations},
    {"filter", 2, read_filter},
    {"plugin", 3, read_plugin},
    {"plugin_argument", 2, read_plugin_argument},
    {"cpus", 3, read_cpus},
    {"spin", 2, read_spin},
    {"door", 3, read_door},
    {"peer", 2, read_peer},
    {"writer", 2, read_writer},
    {"limit", 3, read_limit},
    {"secret", 5, read_secret},
    {"report", 1, read_report},
    {"host_user", 3, read_host_user},
    {"manager", 5, read_manager},
    {"join", 2, read_join},
    {"placed", 4, read_placed},
    {"cgroup", 2, read_cgroup},
    {"user", 2, read_user},
    {"engine", 1, read_engine},
    {"debugger", 1, read_debugger},
    {"scheduling", 5, read_scheduling},
    {"rule", 6, read_rule},
    {"capabilities", 1, read_capabilities},
    {"sysctl", 3, read_sysctl},
    {"backstage", 1, read_backstage},
};

void record_read(struct plan *plan, const struct field *fields, size_t count) {
    for (size_t i = 0; i < sizeof record_types / sizeof *record_types; i++) {
        if (strcmp(fields[0].bytes, record_types[i].name) == 0) {
            require(count - 1 == record_types[i].field_count, "a record lacks fields");
            record_types[i].read(plan, fields + 1);
            return;
        }
    }
    require(false, "it holds an unknown record");
}
