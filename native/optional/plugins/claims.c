/*
 * A plugin serves one request at a time, from that request's first exchange to its end. A request
 * changes only one mount, so it lets go of one plugin before it waits for another, and two requests
 * cannot deadlock.
 */
#include "optional/plugins/plugin.h"

#include "fs/turns.h"

static _Thread_local struct plugin *claimed;

void plugins_release(void) {
    if (claimed) {
        files_tidy(claimed);
        claimed->is_claimed = false;
        pthread_cond_broadcast(&claimed->released);
        claimed = NULL;
    }
}

void claim_plugin(struct plugin *plugin) {
    if (claimed == plugin) {
        return;
    }
    plugins_release();
    while (plugin->is_claimed) {
        turns_await(plugin->mount, &plugin->released);
    }
    plugin->is_claimed = true;
    claimed = plugin;
    files_tidy(plugin);
}

void plugins_claim(const struct mount *mount) {
    if (mount->plugin) {
        claim_plugin(mount->plugin);
    }
}
