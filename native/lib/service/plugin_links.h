/*
 * What joins the fs service to each plugin. The outer init makes it all before it starts either.
 * Every byte of a channel is the plugin's to change at any moment. It cannot reach the stage.
 */
#pragma once

#include "include/liteshield/plugin_channel.h"
#include "lib/service/service.h"
#include "lib/service/shared_files.h"

#include <stdatomic.h>

enum plugin_stage {
    PLUGIN_RUNNING,
    PLUGIN_ASKED_TO_FINISH, /* fs stores this before it asks, and the plugin's parent reads it at
                               the exit */
    PLUGIN_FINISHED,        /* the plugin's parent's answer, which fs polls for */
};

struct plugin_life {
    _Atomic uint32_t stage;
    int start_error; /* why its program could not be executed */
};

struct plugin_link {
    const struct plan_mount *spec;
    struct liteshield_channel *channel;
    struct plugin_life *life;
};

static inline struct plugin_link plugin_link_map(const struct plan_mount *spec,
                                                 const struct plugin_files *files) {
    return (struct plugin_link){
        .spec = spec,
        .channel = shared_file_map(files->channel_fd, sizeof(struct liteshield_channel)),
        .life = shared_file_map(files->life_fd, sizeof(struct plugin_life)),
    };
}
