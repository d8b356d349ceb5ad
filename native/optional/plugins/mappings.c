/*
 * mmap. A file that the guest maps is copied into a stand-in, which gets its writes along with the
 * plugin. Stores through a mapping reach only the stand-in, and are found by comparing the two.
 */
#include "optional/plugins/plugin.h"

#include "fs/stored_files.h"
#include "lib/confine/descriptors.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    LARGEST_MAPPED_FILE = 1 << 30 /* The size is the plugin's word, and the memory is ours. */
};

static bool is_zeros(const char *bytes, size_t size) {
    return bytes[0] == 0 && memcmp(bytes, bytes + 1, size - 1) == 0;
}

static int copy_range(const struct plugin_file *file, int fd, uint64_t offset, uint64_t end,
                      bool keeps_holes) {
    char *bytes = file->plugin->in_plugin;
    while (offset < end) {
        size_t wanted = end - offset < CHUNK_SIZE ? end - offset : CHUNK_SIZE;
        long size = channel_read(file->plugin, file->node, bytes, wanted, offset);
        if (size <= 0) {
            return (int)size;
        }
        if (!(keeps_holes && is_zeros(bytes, (size_t)size)) &&
            pwrite(fd, bytes, (size_t)size, (off_t)offset) != size) {
            return -ENOMEM;
        }
        offset += (uint64_t)size;
    }
    return 0;
}

static int copy_to_memory(struct plugin_file *file, uint64_t size) {
    int fd = memfd_create("liteshield-plugin-file", 0);
    int error =
        fd < 0 || ftruncate(fd, (off_t)size) < 0 ? -ENOMEM : copy_range(file, fd, 0, size, true);
    if (error) {
        close_if_open(&fd);
        return error;
    }
    file->stand_in.memory_fd = fd;
    file->plugin->mapped[file->plugin->mapped_count++] = file;
    return 0;
}

int mappings_load(struct plugin_file *file) {
    struct plugin *plugin = file->plugin;
    if (file->stand_in.memory_fd >= 0) {
        return 0;
    }
    struct file_status status;
    int error = channel_stat(plugin, file->node, &status);
    if (error || status.size > LARGEST_MAPPED_FILE) {
        return error ? error : -EFBIG;
    }
    /* Nothing tells us when a mapping goes, so this is when the others are looked at. */
    for (size_t i = 0; i < plugin->mapped_count; i++) {
        if (plugin->mapped[i]->handles == 0 && !stand_in_is_mapped(&plugin->mapped[i]->stand_in)) {
            files_tidy_later(plugin->mapped[i]);
        }
    }
    return plugin->mapped_count < MAX_MAPPED_FILES ? copy_to_memory(file, status.size) : -ENOMEM;
}

int mappings_refresh(struct plugin_file *file, uint64_t offset, uint64_t end) {
    if (file->stand_in.memory_fd < 0) {
        return 0;
    }
    struct file_status status;
    int error = channel_stat(file->plugin, file->node, &status);
    if (error || ftruncate(file->stand_in.memory_fd, (off_t)status.size) < 0) {
        return error ? error : -errno;
    }
    end = end < status.size ? end : status.size;
    return copy_range(file, file->stand_in.memory_fd, offset, end, false);
}

static int write_whole(const struct plugin_file *file, const char *bytes, size_t size,
                       uint64_t offset) {
    for (size_t done = 0; done < size;) {
        long count =
            channel_write(file->plugin, file->node, bytes + done, size - done, offset + done);
        if (count <= 0) {
            return count ? (int)count : -ENOSPC;
        }
        done += (size_t)count;
    }
    return 0;
}

/* Writes from the chunk's first changed block to its last. */
static int store_chunk(void *context, size_t size, uint64_t offset) {
    const struct plugin_file *file = context;
    const char *ours = file->plugin->in_memory;
    char *theirs = file->plugin->in_plugin;
    long count = channel_read(file->plugin, file->node, theirs, size, offset);
    size_t first = size;
    size_t end = 0;
    for (size_t block = 0; count >= 0 && block < size; block += STORED_BLOCK_SIZE) {
        size_t block_end = size - block < STORED_BLOCK_SIZE ? size : block + STORED_BLOCK_SIZE;
        if (block_end > (size_t)count ||
            memcmp(ours + block, theirs + block, block_end - block) != 0) {
            first = first < block ? first : block;
            end = block_end;
        }
    }
    if (count < 0 || end == 0) {
        return count < 0 ? (int)count : 0;
    }
    return write_whole(file, ours + first, end - first, offset + first);
}

int mappings_write_back(struct plugin_file *file) {
    if (!file || !file->stand_in.may_hold_stores) {
        return 0;
    }
    struct file_status status;
    int error = channel_stat(file->plugin, file->node, &status);
    if (error) {
        return error;
    }
    struct store_target target = {status.size, file->plugin->in_memory, CHUNK_SIZE, store_chunk,
                                  file};
    return stand_in_store(&file->stand_in, &target);
}

int mappings_write_back_all(struct plugin *plugin) {
    int first_error = 0;
    for (size_t i = 0; i < plugin->mapped_count; i++) {
        int error = mappings_write_back(plugin->mapped[i]);
        first_error = first_error ? first_error : error;
    }
    return first_error;
}

void mappings_drop(struct plugin_file *file) {
    struct plugin *plugin = file->plugin;
    for (size_t i = 0; i < plugin->mapped_count; i++) {
        if (plugin->mapped[i] == file) {
            plugin->mapped[i] = plugin->mapped[--plugin->mapped_count];
            break;
        }
    }
    stand_in_drop_memory(&file->stand_in);
}

/* The next mapping then starts from what the plugin has by that time. */
void mappings_drop_if_unused(struct plugin_file *file) {
    if (file->stand_in.memory_fd >= 0 && file->handles == 0 &&
        !stand_in_is_mapped(&file->stand_in) && mappings_write_back(file) == 0) {
        mappings_drop(file);
    }
}

int plugins_prepare_loan(const struct handle *handle) {
    plugins_claim(handle->mount);
    return stored_can_read(handle->flags) ? mappings_load(files_of(handle)) : -EACCES;
}

static bool may_have_stores(const struct plugin *plugin) {
    for (size_t i = 0; i < plugin->mapped_count; i++) {
        if (plugin->mapped[i]->stand_in.may_hold_stores) {
            return true;
        }
    }
    return false;
}

static int sync_mappings(struct plugin *plugin) {
    claim_plugin(plugin);
    int error = 0;
    for (size_t i = 0; i < plugin->mapped_count && !error; i++) {
        struct plugin_file *file = plugin->mapped[i];
        if (file->stand_in.may_hold_stores) {
            struct liteshield_request request = {.operation = LITESHIELD_SYNC, .node = file->node};
            error = mappings_write_back(file);
            error = error ? error : channel_order(plugin, &request);
        }
    }
    return error;
}

int plugins_sync_mappings(void) {
    int error = 0;
    for (size_t i = 0; i < plugin_count && !error; i++) {
        error = may_have_stores(&plugins[i]) ? sync_mappings(&plugins[i]) : 0;
    }
    return error;
}
