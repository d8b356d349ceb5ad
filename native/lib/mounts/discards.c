#include "lib/mounts/discards.h"

#include "lib/confine/fail.h"
#include "lib/confine/namespaces.h"
#include "lib/service/report.h"
#include "lib/service/service.h"

#include <sys/mman.h>
#include <sys/statfs.h>
#include <unistd.h>

/* The supervisor shares these with its children. */
static struct store {
    const struct plan_mount *mount;
    int fd;
    uint64_t inodes_at_start; /* 0 if the start was never reached */
} * stores;
static size_t store_count;

static bool is_discarded(const struct plan_mount *mount) {
    return mount_is_layered(mount) && mount->writable && !mount->changes && !plan->join.is_set;
}

static uint64_t count_inodes(const struct store *store) {
    struct statfs status;
    must(fstatfs(store->fd, &status), "look at an overlay's memory");
    return status.f_files - status.f_ffree;
}

void discards_prepare(void) {
    for (size_t i = 0; i < plan->mount_count; i++) {
        const struct plan_mount *mount = &plan->mounts[i];
        if (!is_discarded(mount)) {
            continue;
        }
        if (!stores) {
            stores = mmap(NULL, plan->mount_count * sizeof *stores, PROT_READ | PROT_WRITE,
                          MAP_SHARED | MAP_ANONYMOUS, -1, 0);
            must(stores == MAP_FAILED ? -1 : 0, "share a page with the services");
        }
        stores[store_count++] =
            (struct store){.mount = mount, .fd = make_tmpfs("0700", mount->size)};
    }
}

int *discards_list_descriptors(int *list) {
    for (size_t i = 0; i < store_count; i++) {
        *list++ = stores[i].fd;
    }
    return list;
}

int discards_open_store(const struct plan_mount *mount) {
    int fd = -1;
    for (size_t i = 0; i < store_count; i++) {
        if (stores[i].mount == mount) {
            fd = stores[i].fd;
        }
    }
    return (int)must(dup(fd), "open an overlay's memory");
}

void discards_begin(void) {
    for (size_t i = 0; i < store_count; i++) {
        stores[i].inodes_at_start = count_inodes(&stores[i]);
        close(stores[i].fd);
    }
}

void discards_report(void) {
    for (size_t i = 0; i < store_count; i++) {
        if (stores[i].inodes_at_start && count_inodes(&stores[i]) > stores[i].inodes_at_start) {
            report_notice(REPORT_DISCARDED, stores[i].mount);
        }
    }
}
