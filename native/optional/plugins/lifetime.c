/* The plugins' threads, from the service's start to its end. */
#include "optional/plugins/plugin.h"

#include "fs/threads.h"
#include "fs/tree.h"
#include "lib/confine/fail.h"
#include "lib/service/service.h"

#include <string.h>

struct plugin plugins[MAX_PLUGINS];
size_t plugin_count;

static struct plugin_link plugin_links[MAX_PLUGINS];

/* The workload may be killed before they are. */
static bool are_loaded;
static pthread_cond_t loaded = PTHREAD_COND_INITIALIZER;

void plugins_attach(const struct plugin_files files[MAX_PLUGINS]) {
    for (size_t i = 0; i < plan->mount_count; i++) {
        if (plan->mounts[i].plugin) {
            plugin_links[plugin_count] = plugin_link_map(&plan->mounts[i], &files[plugin_count]);
            plugin_count++;
        }
    }
}

static void attend_plugin(void) {
    static _Atomic size_t thread_count;
    struct plugin *plugin = &plugins[thread_count++];
    for (;;) {
        sem_wait(&plugin->work);
        lock_take();
        claim_plugin(plugin); /* That tidies its files. */
        if (plugin->is_ending) {
            break;
        }
        plugins_release();
        lock_release();
    }
    files_release_all(plugin);
    channel_ask_to_finish(plugin);
    lock_release();
    for (;;) {
        sem_wait(
            &plugin->work); /* The plugin stays claimed. A thread's exit is not in the filter. */
    }
}

void plugins_prepare(void) {
    for (size_t i = 0; i < plugin_count; i++) {
        plugins[i].link = &plugin_links[i];
        sem_init(&plugins[i].work, 0, 0);
        pthread_cond_init(&plugins[i].released, NULL);
    }
    for (size_t i = 0; i < plugin_count; i++) {
        threads_start(attend_plugin);
    }
}

static void load(struct plugin *plugin) {
    const struct plan_mount *spec = plugin->link->spec;
    struct mount *mount = tree_mount((size_t)(spec - plan->mounts));
    plugin->mount = mount;
    channel_greet(plugin);
    struct file_status root;
    int error = channel_stat(plugin, LITESHIELD_ROOT, &root);
    if (error || !S_ISDIR(root.mode)) {
        fail("its `stat` must describe LITESHIELD_ROOT as a directory",
             "the plugin at %s has no root: %s (%s)", spec->path,
             strerror(error ? -error : ENOTDIR), spec->origin);
    }
    mount->plugin = plugin;
    mount->backend = &plugin_backend;
    mount->writable = spec->writable;
}

void plugins_load(void) {
    for (size_t i = 0; i < plugin_count; i++) {
        load(&plugins[i]);
    }
    are_loaded = true;
    pthread_cond_signal(&loaded);
}

bool plugins_finish(void) {
    lock_take();
    while (!are_loaded) {
        lock_await(&loaded);
    }
    for (struct plugin *plugin = plugins; plugin < plugins + plugin_count; plugin++) {
        plugin->is_ending = plugin->link->spec->writable;
        sem_post(&plugin->work);
    }
    lock_release();
    bool is_whole = true;
    for (const struct plugin *plugin = plugins; plugin < plugins + plugin_count; plugin++) {
        if (plugin->is_ending) {
            channel_await_exit(plugin);
            is_whole &= !plugin->has_lost_stores;
        }
    }
    return is_whole;
}
