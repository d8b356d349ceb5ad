/* The text of /proc/mounts and mountinfo: the guest's own tree, with nothing of the host's paths.
 */
#include "services/fs/fs.h"

#include "confine/fail.h"

#include <stdio.h>
#include <string.h>

static struct mount_list {
    FILE *stream;
    char *text;
    size_t size;
} lists[MOUNT_LIST_COUNT];

static void write_path(FILE *stream, const char *path) {
    for (path = *path ? path : "/"; *path; path++) {
        (void)fprintf(stream, strchr(" \t\n\\", *path) ? "\\%03o" : "%c", *path);
    }
}

void mount_list_add(const struct place *place) {
    static const char *const types[MOUNT_TYPE_COUNT] = {
        [MOUNT_HOST] = "host",   [MOUNT_TMPFS] = "tmpfs", [MOUNT_OVERLAY] = "overlay",
        [MOUNT_IMAGE] = "image", [MOUNT_PROC] = "proc",   [MOUNT_DEV] = "devtmpfs"};
    static int count;
    const struct mount *mount = place->mount;
    const char *type = mount->spec ? types[mount->spec->type] : "rootfs";
    const char *access = mount->writable ? "rw" : "ro";
    if (!type || !place->found || S_ISLNK(place->status.mode)) {
        return;
    }
    for (struct mount_list *list = lists; list < lists + MOUNT_LIST_COUNT && !list->stream;
         list++) {
        list->stream = open_memstream(&list->text, &list->size);
        must(list->stream ? 0 : -1, "list the mounts");
    }
    FILE *brief = lists[MOUNT_LIST_BRIEF].stream;
    FILE *full = lists[MOUNT_LIST_FULL].stream;
    (void)fprintf(brief, "%s ", type);
    write_path(brief, place->path);
    (void)fprintf(brief, " %s %s,nosuid 0 0\n", type, access);
    (void)fprintf(full, "%d 1 %u:%u / ", ++count, place->status.device_major,
                  place->status.device_minor);
    write_path(full, place->path);
    (void)fprintf(full, " %s,nosuid - %s %s %s\n", access, type, type, access);
    must(fflush(brief) | fflush(full), "list the mounts");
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
