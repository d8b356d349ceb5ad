/* The machine, which has no disk and no swap, and boots when the sandbox starts. */
#include "ipc/paging_text.h"
#include "proc/texts.h"
#include "tree/file_systems.h"

/* A random UUID, of version 4. */
static void describe_boot_id(struct text *text) {
    uint8_t id[sizeof shared->boot.boot_id];
    memcpy(id, shared->boot.boot_id, sizeof id);
    id[6] = (id[6] & 0x0f) | 0x40;
    id[8] = (id[8] & 0x3f) | 0x80;
    proc_add_hex(text, id, 4, "-");
    proc_add_hex(text, id + 4, 2, "-");
    proc_add_hex(text, id + 6, 2, "-");
    proc_add_hex(text, id + 8, 2, "-");
    proc_add_hex(text, id + 10, 6, "\n");
}

static void describe_file_count(struct text *text) {
    int64_t count = 0;
    for (uint32_t index = 1; index < tables()->description_pool.extent; index++) {
        if (description_at(index)->kind != KIND_NONE) {
            count++;
        }
    }
    proc_add_number(text, count, "\t0\t");
    proc_add_number(text, MAX_DESCRIPTIONS - 1, "\n");
}

long proc_describe_system(struct text *text, enum device file) {
    switch (file) {
    case DEVICE_BOOT_ID:
        describe_boot_id(text);
        break;
    case DEVICE_CONTROLLERS:
        /* Hierarchy 0 is that of version 2, which /sys shows. */
        text_add(text, "#subsys_name\thierarchy\tnum_cgroups\tenabled\n"
                       "cpuset\t0\t1\t1\ncpu\t0\t1\t1\ncpuacct\t0\t1\t1\nblkio\t0\t1\t1\n"
                       "memory\t0\t1\t1\npids\t0\t1\t1\n");
        break;
    case DEVICE_FILE_COUNT:
        describe_file_count(text);
        break;
    case DEVICE_FILE_SYSTEMS:
        file_systems_describe(text);
        break;
    case DEVICE_PAGING:
        text_add(text, PAGING_TEXT);
        break;
    case DEVICE_PARTITIONS:
        text_add(text, "major minor  #blocks  name\n\n");
        break;
    case DEVICE_SWAPS:
        text_add(text, "Filename\t\t\t\tType\t\tSize\t\tUsed\t\tPriority\n");
        break;
    default:
        break;
    }
    return 0;
}
