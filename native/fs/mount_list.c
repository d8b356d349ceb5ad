/* The text of /proc/mounts and mountinfo: the guest's own tree, with nothing of the host's paths.
 */
#include "fs/stored_files.h"
#include "lib/confine/fail.h"
#include "lib/mounts/sysfs.h"

#include <stdio.h>
#include <string.h>

static struct mount_list {
    FILE *stream;
    char *text;
    size_t size;
} lists[MOUNT_LIST_COUNT];

/* The places in the lists that say "rw" or "ro". */
static struct mention {
    const struct mount *mount;
    enum mount_list_form form;
    long offset;
} * mentions;
static size_t mention_count;

static bool is_writable(const struct mount *mount) {
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a private mount has a spec
    return mount->is_private ? mount->spec->writable : mount->writable;
}

static void write_access(enum mount_list_form form, const struct mount *mount) {
    mentions = must_grow(mentions, mention_count, sizeof *mentions);
    mentions[mention_count++] = (struct mention){mount, form, ftell(lists[form].stream)};
    (void)fputs(is_writable(mount) ? "rw" : "ro", lists[form].stream);
}

static void write_path(FILE *stream, const char *path) {
    for (path = *path ? path : "/"; *path; path++) {
        (void)fprintf(stream, strchr(" \t\n\\", *path) ? "\\%03o" : "%c", *path);
    }
}

static void add_line(const struct place *place, const char *below, const char *type) {
    static int count;
    const struct mount *mount = place->mount;
    for (struct mount_list *list = lists; list < lists + MOUNT_LIST_COUNT && !list->stream;
         list++) {
        list->stream = open_memstream(&list->text, &list->size);
        must(list->stream ? 0 : -1, "list the mounts");
    }
    FILE *brief = lists[MOUNT_LIST_BRIEF].stream;
    FILE *full = lists[MOUNT_LIST_FULL].stream;
    (void)fprintf(brief, "%s ", type);
    write_path(brief, place->path);
    (void)fputs(below, brief);
    (void)fprintf(brief, " %s ", type);
    write_access(MOUNT_LIST_BRIEF, mount);
    (void)fputs(",nosuid 0 0\n", brief);
    (void)fprintf(full, "%d 1 %u:%u / ", ++count,
                  mount->is_private ? 0 : place->status.device_major,
                  mount->is_private ? made_up_device_minor(mount) : place->status.device_minor);
    write_path(full, place->path);
    (void)fputs(below, full);
    (void)fputc(' ', full);
    write_access(MOUNT_LIST_FULL, mount);
    (void)fprintf(full, ",nosuid - %s %s ", type, type);
    write_access(MOUNT_LIST_FULL, mount);
    (void)fputc('\n', full);
    must(fflush(brief) | fflush(full), "list the mounts");
}

void mount_list_add(const struct place *place) {
    static const char *const types[MOUNT_TYPE_COUNT] = {
        [MOUNT_HOST] = "host",   [MOUNT_TMPFS] = "tmpfs",   [MOUNT_OVERLAY] = "overlay",
        [MOUNT_IMAGE] = "image", [MOUNT_PROC] = "proc",     [MOUNT_DEV] = "devtmpfs",
        [MOUNT_EXT2] = "ext2",   [MOUNT_PLUGIN] = "plugin", [MOUNT_SYS] = "sysfs"};
    const struct mount *mount = place->mount;
    const char *type = mount->spec ? types[mount->spec->type] : "rootfs";
    if (!type || !place->found || S_ISLNK(place->status.mode)) {
        return;
    }
    add_line(place, "", type);
    if (mount->spec && mount->spec->type == MOUNT_SYS) {
        add_line(place, SYSFS_CGROUP, "cgroup2"); /* Runtimes look for their limits by this line. */
    }
}

void mount_list_revise(void) {
    for (size_t i = 0; i < mention_count; i++) {
        const struct mention *each = &mentions[i];
        lists[each->form].text[each->offset + 1] = is_writable(each->mount) ? 'w' : 'o';
    }
}

long read_text(struct span text, void *bytes, size_t size, int64_t offset) {
    if (offset < 0) {
        return -EINVAL;
    }
    size_t left = (uint64_t)offset < text.size ? text.size - (size_t)offset : 0;
    size = size < left ? size : left;
    if (size > 0) {
        memcpy(bytes, text.bytes + offset, size);
    }
    return (long)size;
}

long mount_list_read(enum mount_list_form form, void *bytes, size_t size, int64_t offset) {
    return read_text((struct span){lists[form].text, lists[form].size}, bytes, size, offset);
}
