/*
 * What joins the fs service to each plugin. The supervisor maps it all before it starts either.
 * Every byte of a channel is the plugin's to change at any moment. It cannot reach the stage.
 */
#pragma once

#include "include/liteshield/plugin_channel.h"
#include "lib/plan/plan.h"

#include <stdatomic.h>

enum plugin_stage {
    PLUGIN_RUNNING,
    PLUGIN_ASKED_TO_FINISH, /* fs stores this before it asks, and the warden reads it at the exit */
    PLUGIN_FINISHED,        /* the warden's answer, which fs polls for */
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

extern struct plugin_link plugin_links[MAX_PLUGINS];
extern size_t plugin_count;
