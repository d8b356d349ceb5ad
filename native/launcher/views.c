#include "launcher/views.h"

#include "launcher/accounts.h"
#include "launcher/gateway.h"
#include "lib/confine/fail.h"
#include "lib/mounts/sysfs.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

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

static void write_cpus(FILE *view, const struct plan *source) {
    (void)source;
    char *line = sysfs_spell_usable_cpus();
    (void)fputs(line, view);
    free(line);
}

static void (*const generators[GENERATED_COUNT])(FILE *view, const struct plan *source) = {
    [GENERATED_PASSWD] = accounts_write_passwd,
    [GENERATED_GROUP] = accounts_write_group,
    [GENERATED_HOSTS] = write_hosts,
    [GENERATED_CPUS] = write_cpus,
};

static void generate(const struct plan *source, struct plan_mount *mount) {
    char *content = NULL;
    FILE *view = open_memstream(&content, &mount->data_size);
    must(view ? 0 : -1, "generate a view");
    if (generators[mount->view]) {
        generators[mount->view](view, source);
    } else {
        gateway_write_view(view, mount->view);
    }
    must(fclose(view), "generate a view");
    mount->type = MOUNT_VIEW;
    mount->data = content;
}

void views_generate(struct plan *source) {
    for (size_t i = 0; i < source->mount_count; i++) {
        if (source->mounts[i].type == MOUNT_GENERATED) {
            generate(source, &source->mounts[i]);
        }
    }
}
