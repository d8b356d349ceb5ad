#include "lib/mounts/discards.h"

#include "ipc/shared.h"
#include "lib/confine/fail.h"
#include "lib/mounts/builder.h"
#include "lib/service/report.h"
#include "lib/service/service.h"
#include "lib/service/shared_files.h"

#include <fcntl.h>
#include <sys/statfs.h>
#include <unistd.h>

/* The outer init shares these with its children. */
static struct stores {
    size_t count;
    struct store {
        size_t mount;             /* an index into the plan's */
        int fd;                   /* or -1 if no tmpfs keeps the mount */
        uint64_t inodes_at_start; /* 0 if the start was never reached */
    } list[];
} * stores;

static size_t size_of_stores(void) {
    return sizeof *stores + plan->mount_count * sizeof *stores->list;
}

static size_t store_count(void) {
    return stores ? stores->count : 0;
}

static bool is_discarded(const struct plan_mount *mount) {
    return mount_is_layered(mount) && mount->writable && !mount->changes && !plan->join.is_set;
}

static uint64_t count_inodes(const struct store *store) {
    struct statfs status;
    must(fstatfs(store->fd, &status), "look at an overlay's memory");
    return status.f_files - status.f_ffree;
}

int discards_prepare(void) {
    int list_fd = -1;
    for (size_t i = 0; i < plan->mount_count; i++) {
        if (!is_discarded(&plan->mounts[i])) {
            continue;
        }
        if (!stores) {
            list_fd = shared_file_create("liteshield-discards", size_of_stores());
            discards_attach(list_fd);
        }
        int fd = -1;
        if (!plan_keeps_private(plan, &plan->mounts[i]) && !plan->mounts[i].scratch) {
            fd = make_tmpfs("0700", plan->mounts[i].size);
            must(fcntl(fd, F_SETFD, 0), "pass an overlay's memory on");
        }
        stores->list[stores->count++] = (struct store){.mount = i, .fd = fd};
    }
    return list_fd;
}

void discards_attach(int list_fd) {
    if (list_fd >= 0) {
        stores = shared_file_map(list_fd, size_of_stores());
    }
}

int *discards_list_descriptors(int *list) {
    for (size_t i = 0; i < store_count(); i++) {
        *list++ = stores->list[i].fd;
    }
    return list;
}

int discards_open_store(const struct plan_mount *mount) {
    int fd = -1;
    for (size_t i = 0; i < store_count(); i++) {
        if (&plan->mounts[stores->list[i].mount] == mount) {
            fd = stores->list[i].fd;
        }
    }
    return (int)must(dup(fd), "open an overlay's memory");
}

void discards_begin(void) {
    for (size_t i = 0; i < store_count(); i++) {
        if (stores->list[i].fd >= 0) {
            stores->list[i].inodes_at_start = count_inodes(&stores->list[i]);
            close(stores->list[i].fd);
        }
    }
}

void discards_note_change(const struct plan_mount *mount) {
    if (mount->scratch) {
        uint32_t bit = (uint32_t)(mount - plan->mounts) % CHANGED_OVERLAY_BITS;
        atomic_fetch_or(&shared->reports.changed_overlays[bit / 64], bit_of(bit));
    }
}

static bool was_written(const struct store *store) {
    if (store->fd < 0) {
        uint32_t bit = (uint32_t)store->mount % CHANGED_OVERLAY_BITS;
        return atomic_load(&shared->reports.changed_overlays[bit / 64]) & bit_of(bit);
    }
    return store->inodes_at_start && count_inodes(store) > store->inodes_at_start;
}

void discards_report(void) {
    for (size_t i = 0; i < store_count(); i++) {
        if (was_written(&stores->list[i])) {
            report_notice(REPORT_DISCARDED, &plan->mounts[stores->list[i].mount]);
        }
    }
}
