/* The tables of /proc/sysvipc. An object's row is one more than its index. */
#include "ipc_objects/objects.h"
#include "proc/rows.h"
#include "proc/texts.h"

#include <sys/shm.h>

enum {
    WIDE = 10,
    NARROW = 5,
};

static const char *const headings[FAMILY_COUNT] = {
    [FAMILY_SEGMENTS] =
        "       key      shmid perms       size  cpid  lpid nattch   uid   gid  cuid "
        " cgid      atime      dtime      ctime        rss       swap\n",
    [FAMILY_SEMAPHORES] =
        "       key      semid perms      nsems   uid   gid  cuid  cgid      otime "
        "     ctime\n",
    [FAMILY_MESSAGES] =
        "       key      msqid perms      cbytes       qnum lspid lrpid   uid   gid "
        " cuid  cgid      stime      rtime      ctime\n",
};

static enum object_family family_of(enum device file) {
    if (file == DEVICE_SEGMENT_TABLE) {
        return FAMILY_SEGMENTS;
    }
    return file == DEVICE_SEMAPHORE_TABLE ? FAMILY_SEMAPHORES : FAMILY_MESSAGES;
}

static void add_contents(struct text *line, enum object_family family,
                         const struct ipc_object *object) {
    if (family == FAMILY_MESSAGES) {
        struct queue_contents contents = messages_measure(keyed_queue_number(object));
        rows_add_number(line, (int64_t)contents.bytes, WIDE, " ");
        rows_add_number(line, contents.count, WIDE, " ");
        rows_add_number(line, object->used_by[0], NARROW, " ");
        rows_add_number(line, object->used_by[1], NARROW, " ");
        return;
    }
    rows_add_number(line, (int64_t)object->size, WIDE, " ");
    if (family == FAMILY_SEGMENTS) {
        rows_add_number(line, object->creator_pid, NARROW, " ");
        rows_add_number(line, object->used_by[0], NARROW, "  ");
        rows_add_number(line, (int64_t)segment_count_attachments(object), NARROW, " ");
    }
}

/* As under SHM_INFO, how much of a segment is resident is not counted. */
static void add_object(struct text *line, enum object_family family,
                       const struct ipc_object *object) {
    rows_add_number(line, object->key, WIDE, " ");
    rows_add_number(line, object_id(family, object), WIDE, "   ");
    text_add_number(line, object->mode | (object->is_removed ? SHM_DEST : 0), 8);
    text_add(line, " ");
    add_contents(line, family, object);
    rows_add_number(line, object->owner.uid, NARROW, " ");
    rows_add_number(line, object->owner.gid, NARROW, " ");
    rows_add_number(line, object->creator.uid, NARROW, " ");
    rows_add_number(line, object->creator.gid, NARROW, " ");
    rows_add_number(line, object->used_at[0], WIDE, " ");
    if (family != FAMILY_SEMAPHORES) {
        rows_add_number(line, object->used_at[1], WIDE, " ");
    }
    rows_add_number(line, object->changed_at, WIDE,
                    family == FAMILY_SEGMENTS ? "          0          0\n" : "\n");
}

static void write_line(struct text *line, enum device file, uint32_t row) {
    enum object_family family = family_of(file);
    if (row == HEADING_ROW) {
        text_add(line, headings[family]);
    } else if (ipc_tables()->objects[family][row - 1].in_use) {
        add_object(line, family, &ipc_tables()->objects[family][row - 1]);
    }
}

static uint32_t row_after(enum device file, uint32_t row) {
    return row < ipc_tables()->object_extents[family_of(file)] ? row + 1 : NO_ROW;
}

const struct rows ipc_object_rows = {write_line, row_after};
