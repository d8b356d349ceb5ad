#include "fs/guest_tree.h"

#include "fs/freshness.h"
#include "fs/owners.h"
#include "fs/stored_files.h"
#include "lib/confine/fail.h"
#include "lib/service/service.h"

#include <string.h>

static uint32_t entry_count = ROOT_TREE_ENTRY;
static size_t text_size;

static enum tree_kind kind_of(const struct mount *mount) {
    if (!mount->spec) {
        return mount->link_target ? TREE_SERVED : TREE_SCAFFOLD;
    }
    if (!mount->is_private) {
        return mount->backend == &hidden_backend ? TREE_HIDDEN : TREE_SERVED;
    }
    if (mount->spec->type == MOUNT_DEV) {
        return TREE_DEVICES;
    }
    return mount->spec->type == MOUNT_TMPFS ? TREE_TMPFS : TREE_OVERLAY;
}

static enum consistency consistency_of(const struct mount *mount) {
    bool is_on_host =
        mount->backend == &host_backend && mount->spec && mount->spec->type != MOUNT_VIEW;
    if (mount->cacheable) {
        return is_on_host ? CONSISTENCY_CACHED : CONSISTENCY_FIXED;
    }
    return is_on_host && !mount->is_private ? CONSISTENCY_STRICT : CONSISTENCY_NONE;
}

static void describe_mount(const struct mount *mount, struct tree_entry *entry) {
    entry->kind = (uint8_t)kind_of(mount);
    entry->consistency = (uint8_t)consistency_of(mount);
    entry->is_directory = !mount->is_file && !mount->link_target;
    entry->has_host_locks = mount->backend == &host_backend && !mount->is_private;
    entry->keeps_changes = mount->upper != NULL;
    entry->has_patterns = mount->progress != NULL;
    if (mount->spec) {
        entry->is_hosts = mount->spec->type == MOUNT_HOST;
        entry->has_short_cuts = entry->is_hosts && mount->writable && !plan_is_managed(plan);
        entry->is_image = mount->spec->type == MOUNT_IMAGE;
        entry->saves_as_root = own_uid == 0 && owners_are_real(mount);
        entry->plan_index = (uint32_t)(mount->spec - plan->mounts);
        entry->device_minor = made_up_device_minor(mount);
        /* Changes that go to a tmpfs are held to the size by the kernel. */
        entry->size = mount->upper && plan->saver_fd >= 0 ? 0 : mount->spec->size;
    }
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the policy's longest path */
static uint16_t publish(struct node *node, uint16_t parent, char *path, char *end) {
    size_t length = (size_t)(end - path);
    if (entry_count == MAX_TREE_ENTRIES || length >= TREE_TEXT_SIZE - text_size) {
        fail("mount their folder in place of single files", "the policy has too many mounts");
    }
    uint16_t index = node->guest_index = (uint16_t)entry_count++;
    struct tree_entry entry = {.parent = parent,
                               .path = (uint32_t)text_size,
                               .path_length = (uint16_t)length,
                               .name_length = node->name ? (uint8_t)strlen(node->name) : 0};
    memcpy(shared->tree.text + text_size, path, length);
    text_size += length + 1;
    if (node->mount) {
        describe_mount(node->mount, &entry);
    }
    uint16_t *link = &entry.first_child;
    for (struct node *child = node->children; child; child = child->sibling) {
        uint16_t added = publish(child, index, path, stpcpy(stpcpy(end, "/"), child->name));
        *link = added;
        link = &shared->tree.entries[added].sibling;
    }
    shared->tree.entries[index] = entry;
    return index;
}

void guest_tree_publish(struct node *root) {
    char path[PATH_MAX] = "";
    shared->tree.entries[NO_TREE_ENTRY] =
        (struct tree_entry){.kind = TREE_SERVED, .has_host_locks = true};
    shared->tree.can_watch = freshness_can_watch();
    shared->tree.is_audited = plan->audit;
    publish(root, ROOT_TREE_ENTRY, path, path);
}
