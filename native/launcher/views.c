/* Views whose content depends on who launches the sandbox and where, so no bundle can hold it. */
#include "launcher/launcher.h"

#include "confine/fail.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    NOBODY = 65534
};

/* The caller, unless the policy names users. */
static struct identities listed_identities(const struct plan *source) {
    return source->identities.count ? source->identities
                                    : (struct identities){1, {{geteuid(), getegid()}}};
}

/* Whether the view has a line for the entry's user or group already. */
static bool is_repeated(struct identities listed, uint32_t index, bool group) {
    uint32_t id = group ? listed.list[index].gid : listed.list[index].uid;
    listed.count = index;
    return id == 0 || id == NOBODY || identities_have(&listed, group, id);
}

static void write_name(FILE *view, const char *name, uint32_t index, uint32_t id) {
    (void)fputs(name ? name : "user", view);
    if (!name && index > 0) {
        (void)fprintf(view, "%u", id);
    }
}

static void write_passwd(FILE *view, const struct plan *source) {
    struct identities listed = listed_identities(source);
    (void)fputs("root:x:0:0:root:/tmp:/bin/sh\n", view);
    for (uint32_t i = 0; i < listed.count; i++) {
        struct identity user = listed.list[i];
        const char *name = source->users[i].name;
        if (!is_repeated(listed, i, false)) {
            write_name(view, name ? name : host_user_name(user.uid), i, user.uid);
            (void)fprintf(view, ":x:%u:%u::/tmp:/bin/sh\n", user.uid, user.gid);
        }
    }
    (void)fputs("nobody:x:65534:65534:nobody:/nonexistent:/usr/sbin/nologin\n", view);
}

static void write_group(FILE *view, const struct plan *source) {
    struct identities listed = listed_identities(source);
    (void)fputs("root:x:0:\n", view);
    for (uint32_t i = 0; i < listed.count; i++) {
        uint32_t gid = listed.list[i].gid;
        if (!is_repeated(listed, i, true)) {
            write_name(view, host_group_name(gid), i, gid);
            (void)fprintf(view, ":x:%u:\n", gid);
        }
    }
    (void)fputs("nogroup:x:65534:\n", view);
}

static bool may_reach(const struct plan *source, const struct plan_peer *peer) {
    for (size_t i = 0; i < source->rule_count; i++) {
        if (source->rules[i].kind == RULE_PEER && strcmp(source->rules[i].name, peer->name) == 0) {
            return true;
        }
    }
    return false;
}

static void write_hosts(FILE *view, const struct plan *source) {
    (void)fprintf(view, "127.0.0.1 localhost\n::1 localhost ip6-localhost\n127.0.1.1 %s\n",
                  source->hostname);
    (void)fputs(HOST_ADDRESS_TEXT " " HOST_NAME "\n", view);
    /* Net's resolver knows these too, but a recorded policy may lack the calls to ask it. */
    for (size_t i = 0; i < source->peer_count; i++) {
        const uint8_t *bytes = source->peers[i].address.bytes + V4_OFFSET;
        if (may_reach(source, &source->peers[i])) {
            (void)fprintf(view, "%u.%u.%u.%u %s\n", bytes[0], bytes[1], bytes[2], bytes[3],
                          source->peers[i].name);
        }
    }
}

/* The CPUs that the sandbox may use, as ranges: "0-3,8". */
static void write_cpus(FILE *view, const struct plan *source) {
    (void)source;
    cpu_set_t cpus;
    must(sched_getaffinity(0, sizeof cpus, &cpus), "list the CPUs");
    const char *separator = "";
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (!CPU_ISSET(cpu, &cpus)) {
            continue;
        }
        int first = cpu;
        while (cpu + 1 < CPU_SETSIZE && CPU_ISSET(cpu + 1, &cpus)) {
            cpu++;
        }
        (void)fprintf(view, "%s%d", separator, first);
        if (cpu > first) {
            (void)fprintf(view, "-%d", cpu);
        }
        separator = ",";
    }
    (void)fputs("\n", view);
}

static const struct generator {
    const char *name;
    void (*write)(FILE *view, const struct plan *source);
} generators[] = {
    {"passwd", write_passwd},
    {"group", write_group},
    {"hosts", write_hosts},
    {"cpus", write_cpus},
};

static void generate(const struct plan *source, struct plan_mount *mount) {
    for (size_t i = 0; i < sizeof generators / sizeof *generators; i++) {
        if (strcmp(mount->data, generators[i].name) == 0) {
            char *content = NULL;
            FILE *view = open_memstream(&content, &mount->data_size);
            must(view ? 0 : -1, "generate a view");
            generators[i].write(view, source);
            must(fclose(view), "generate a view");
            mount->type = MOUNT_VIEW;
            mount->data = content;
            return;
        }
    }
    fail("compile the bundle again", "the plan asks for an unknown view, \"%s\"", mount->data);
}

void views_generate(struct plan *source) {
    for (size_t i = 0; i < source->mount_count; i++) {
        if (source->mounts[i].type == MOUNT_GENERATED) {
            generate(source, &source->mounts[i]);
        }
    }
}
