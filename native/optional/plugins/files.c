/*
 * The table of plugins' files that have a handle or a mapping. It costs memory only where it is
 * used. A close must not wait, so what it means for the plugin is left to files_tidy.
 */
#include "optional/plugins/plugin.h"

#include "lib/confine/descriptors.h"
#include "lib/confine/fail.h"

#include <stdio.h>
#include <string.h>

enum {
    MAX_FILES = MAX_DESCRIPTIONS + MAX_PLUGINS * MAX_MAPPED_FILES,
    CHAIN_COUNT = 4096,
};

static struct plugin_file files[MAX_FILES];
static struct plugin_file *chains[CHAIN_COUNT];
static struct plugin_file *first_free;
static size_t extent;

static struct plugin_file **find_link(const struct plugin *plugin, liteshield_node node) {
    struct plugin_file **link = &chains[node % (CHAIN_COUNT - 3)]; /* Nodes may be addresses. */
    while (*link && ((*link)->plugin != plugin || (*link)->node != node)) {
        link = &(*link)->next;
    }
    return link;
}

struct plugin_file *files_find(const struct plugin *plugin, liteshield_node node) {
    return *find_link(plugin, node);
}

struct plugin_file *files_of(const struct handle *handle) {
    return &files[handle->subject];
}

void files_tidy_later(struct plugin_file *file) {
    if (!file->is_untidy) {
        file->is_untidy = true;
        file->next_untidy = file->plugin->untidy;
        file->plugin->untidy = file;
    }
}

struct plugin_file *files_add(struct plugin *plugin, liteshield_node node) {
    struct plugin_file **link = find_link(plugin, node);
    if (!*link && (first_free || extent < MAX_FILES)) {
        struct plugin_file *file = first_free ? first_free : &files[extent++];
        first_free = file->next;
        *file = (struct plugin_file){.plugin = plugin, .node = node, .stand_in = NO_STAND_IN};
        *link = file;
    }
    if (*link) {
        files_tidy_later(*link);
    }
    return *link;
}

void files_attach(struct plugin_file *file, struct handle *handle) {
    file->handles++;
    handle->subject = (uint32_t)(file - files);
}

void files_release(struct plugin_file *file) {
    if (--file->handles > 0) {
        return;
    }
    files_tidy_later(file);
    if (file->may_be_unlinked || file->stand_in.memory_fd >= 0) {
        sem_post(&file->plugin->work); /* Any other can wait for the next request. */
    }
}

static bool is_unlinked(struct plugin_file *file) {
    struct file_status status;
    file->may_be_unlinked = file->may_be_unlinked &&
                            channel_stat(file->plugin, file->node, &status) == 0 &&
                            status.links == 0;
    return file->may_be_unlinked;
}

static void tidy(struct plugin_file *file) {
    if (is_unlinked(file)) {
        mappings_drop(file); /* A mapping that remains keeps its memory, and needs no more. */
        channel_order(file->plugin, &(struct liteshield_request){.operation = LITESHIELD_DISCARD,
                                                                 .node = file->node});
    } else if (mappings_write_back(file) == 0) {
        mappings_drop_if_unused(file);
    }
    if (file->stand_in.memory_fd < 0) {
        *find_link(file->plugin, file->node) = file->next;
        *file = (struct plugin_file){.next = first_free};
        first_free = file;
    }
}

/* A file without handles gets none while this waits, since an open would need the plugin. */
void files_tidy(struct plugin *plugin) {
    for (struct plugin_file *file; (file = plugin->untidy);) {
        plugin->untidy = file->next_untidy;
        file->is_untidy = false;
        if (file->handles == 0) {
            tidy(file);
        }
    }
}

/* As the service ends. The handles stay as they are, and no request uses them again. */
void files_release_all(struct plugin *plugin) {
    int error = mappings_write_back_all(plugin);
    if (error) {
        char text[PATH_MAX + 256];
        (void)snprintf(text, sizeof text, "cannot write a mapped file to the plugin at %s: %s (%s)",
                       plugin->link->spec->path, strerror(-error), plugin->link->spec->origin);
        print_message("error", text, NULL);
        plugin->has_lost_stores = true;
    }
    for (struct plugin_file *file = files; file < files + extent; file++) {
        if (file->plugin == plugin && is_unlinked(file)) {
            channel_order(plugin, &(struct liteshield_request){.operation = LITESHIELD_DISCARD,
                                                               .node = file->node});
        }
    }
}
