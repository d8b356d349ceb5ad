/*
 * Reads a plan's records. policies/plan_records.yaml states their fields, with each field's bounds,
 * and the code that checks and stores them is generated from it. This file has the rest: what one
 * field or record requires of another, and the members that follow from the fields.
 */
#include "lib/plan/records.h"

#include "ipc/dns.h"

#include <string.h>

struct record_type {
    const char *name;
    void (*read)(struct plan *plan, const struct field *fields);
    size_t field_count;
    const char *field_names[MAX_FIELDS - 1];
};

/* For a text whose type depends on another field. */
static struct field as_field(const char *name, const char *text) {
    return (struct field){.bytes = (char *)text, .size = strlen(text), .name = name};
}

static void place_secret_argument(struct plan *plan, struct plan_secret_argument *argument) {
    require(plan->command_count > 0, "its program is a secret");
    argument->position = plan->command_count;
    plan->command[plan->command_count++] = (char *)argument->template;
}

static void choose_view(struct plan_mount *mount) {
    if (mount->type == MOUNT_GENERATED) {
        mount->view = choice_in(as_field("data", mount->data), generated_names, GENERATED_COUNT);
    }
}

static struct plan_mount *earlier_mount(struct plan *plan, const char *path, enum mount_type type) {
    struct plan_mount *mount = (struct plan_mount *)plan_mount_at(plan, path);
    require(mount && mount->type == type, "a record is about no mount of its type");
    return mount;
}

static void attach_changes(struct plan *plan, const struct plan_changes *changes) {
    struct plan_mount *mount = (struct plan_mount *)plan_mount_at(plan, changes->mount_path);
    require(mount && mount_is_layered(mount) && mount->writable,
            "a record is about no mount of its type");
    mount->changes = changes->folder;
}

static void attach_scratch(struct plan *plan, const struct plan_scratch *scratch) {
    struct plan_mount *mount = (struct plan_mount *)plan_mount_at(plan, scratch->mount_path);
    require(mount && (mount->type == MOUNT_TMPFS || mount_is_layered(mount)),
            "a record is about no mount of its type");
    mount->scratch = scratch->folder;
    mount->scratch_source = scratch->source;
}

static void check_pattern(const struct plan *plan, const struct plan_pattern *pattern) {
    const struct plan_mount *mount = plan_mount_at(plan, pattern->mount_path);
    require(mount && mount_shows_host(mount), "a record is about no mount of its type");
    require(strcmp(basename(pattern->names), "**") != 0, "a pattern ends with **");
}

static void attach_plugin(struct plan *plan, const struct plan_plugin *plugin) {
    struct plan_mount *mount = earlier_mount(plan, plugin->mount_path, MOUNT_PLUGIN);
    require(plan->plugin_count++ < MAX_PLUGINS, "there are too many plugins");
    mount->plugin = must_allocate(1, sizeof *plugin);
    *mount->plugin = *plugin;
}

static void attach_plugin_argument(struct plan *plan, const struct plan_plugin_argument *argument) {
    struct plan_plugin *plugin = earlier_mount(plan, argument->mount_path, MOUNT_PLUGIN)->plugin;
    require(plugin && plugin->argument_count <= MAX_PLUGIN_ARGUMENTS,
            "a plugin has too many arguments");
    plugin->arguments[plugin->argument_count++] = argument->word;
}

static void attach_tap_address(struct plan *plan, struct plan_tap_address *own) {
    bool is_v4 = address_is_v4(&own->address);
    if (!own->has_gateway) {
        own->gateway = address_wildcard(is_v4);
    }
    if (is_v4) {
        require(own->prefix_length <= 32, "a prefix is longer than its address");
        plan->tap.v4 = *own;
    } else {
        plan->tap.v6 = *own;
    }
}

static void add_dns_port(struct address *server) {
    *server = address_at_port(*server, DNS_PORT);
}

static void complete_port(const struct plan *plan, struct plan_port *port) {
    /* A valid policy can reach this bound, so it has a message of its own. */
    if (plan->port_count == MAX_PUBLISHED) {
        fail(NULL, "a sandbox can publish at most %d ports (%s)", MAX_PUBLISHED, port->origin);
    }
    struct address address = address_in(as_field("host_address_text", port->host_address_text));
    port->host_address = address_at_port(address, port->host_port);
}

static void complete_rule(struct plan_rule *rule) {
    if (rule->kind == RULE_CIDR) {
        rule->network = address_in(as_field("name", rule->name));
    }
}

static void require_peer_socket(const struct plan *plan) {
    require(plan->peer_socket.name != NULL, "it has a peer and no door");
}

static void check_condition(const struct plan_condition *condition) {
    require(condition->comparison_count <= MAX_COMPARISONS, "there are too many comparisons");
}

static void attach_filter(struct plan *plan, const struct plan_filter *filter) {
    plan->filters[filter->role] = filter->program;
}

static void check_call_rule(const struct plan_call_rule *rule) {
    require(rule->error != 0, "a rule has no error");
}

#include "plan_readers.h"

static const struct record_type *record_type_named(const char *name) {
    for (size_t i = 0; i < sizeof record_types / sizeof *record_types; i++) {
        if (strcmp(name, record_types[i].name) == 0) {
            return &record_types[i];
        }
    }
    return NULL;
}

void record_count(struct record_counts *counts, const char *name) {
    _Static_assert(sizeof record_types / sizeof *record_types <= MAX_RECORD_TYPES,
                   "each has a count");
    const struct record_type *type = record_type_named(name);
    counts->total++;
    if (type) {
        counts->of_type[type - record_types]++;
    }
}

void record_read(struct plan *plan, struct field *fields, size_t count) {
    const struct record_type *type = record_type_named(fields[0].bytes);
    require(type != NULL, "it holds an unknown record");
    require(count - 1 == type->field_count, "a record lacks fields");
    for (size_t i = 0; i < type->field_count; i++) {
        fields[1 + i].name = type->field_names[i];
    }
    type->read(plan, fields + 1);
}
