#include "files/hot_reads.h"

#include "files/transfer.h"

#include <sys/mman.h>

enum {
    LARGEST_READ = 16 * 1024,
    LARGEST_FILE = 16 * 1024 * 1024,
    /* Touching a mapped page for the first time costs many reads, so a file has to earn it. */
    READS_BEFORE_MAPPING = 256,
    READS_PER_PAGE = 2,
    BLOCK_SIZE = 512,
};

/*
 * Only file systems on a local disk keep a mapping in step with changes made elsewhere. Reading a
 * hole through a mapping can allocate it.
 */
static bool suits_mapping(const struct description *description, const struct file_status *status) {
    return !(description->flags & O_DIRECT) && status->device_major != 0 && status->size > 0 &&
           status->size <= LARGEST_FILE && status->blocks * BLOCK_SIZE >= status->size;
}

static void consider_mapping(struct description *description, struct direct_entry *entry,
                             uint32_t reads) {
    struct file_status status;
    if (file_status(description, &status) < 0 || !suits_mapping(description, &status) ||
        reads < status.size / PAGE_BYTES * READS_PER_PAGE) {
        return;
    }
    lock_acquire(&memory_lock);
    long address = entry->mapping
                       ? -EEXIST
                       : host(SYS_mmap, 0, status.size, PROT_READ, MAP_SHARED, entry->fd, 0);
    if (!is_error(address)) {
        entry->mapped_size = (uint32_t)status.size;
        entry->mapping = (uintptr_t)address;
        atomic_store(&entry->usable_size, entry->mapped_size); /* This releases the two above. */
    }
    lock_release(&memory_lock);
}

/* Past a file's end its last page holds zeros, and the pages after that one fault. */
static bool still_reaches(struct direct_entry *entry, size_t end, size_t known_size) {
    const size_t witnesses[] = {end - 1, smaller(page_ceiling(end), known_size - 1)};
    for (size_t i = 0; i < sizeof witnesses / sizeof *witnesses; i++) {
        char byte = 0;
        if (copy_in(&byte, entry->mapping + witnesses[i], 1) < 0) {
            atomic_store(&entry->usable_size, 0);
            return false;
        }
        if (byte != 0 || witnesses[i] == page_ceiling(end)) {
            return true;
        }
    }
    return false;
}

bool hot_read(struct description *description, guest_ptr bytes, size_t size, int64_t offset) {
    struct direct_entry *entry = &direct_entries[index_of(description)];
    size_t known_size = atomic_load_explicit(&entry->usable_size, memory_order_acquire);
    if (size == 0 || size > LARGEST_READ) {
        return false;
    }
    if (known_size == 0) {
        uint32_t reads =
            ++entry->small_reads; /* Threads race on it, which only delays the mapping. */
        if (reads >= READS_BEFORE_MAPPING && (reads & (reads - 1)) == 0 && !entry->mapping) {
            consider_mapping(description, entry, reads);
        }
        return false;
    }
    if ((uint64_t)offset >= known_size || size > known_size - (size_t)offset) {
        return false;
    }
    /* The proof comes first too, so that a short read leaves the rest of the buffer alone. */
    size_t end = (size_t)offset + size;
    return still_reaches(entry, end, known_size) &&
           guarded_copy(bytes, entry->mapping + (size_t)offset, size) == 0 &&
           still_reaches(entry, end, known_size);
}

void hot_reads_unmap(struct direct_entry *entry) {
    if (entry->mapping) {
        host(SYS_munmap, entry->mapping, entry->mapped_size);
    }
    entry->usable_size = 0;
    entry->mapping = 0;
    entry->small_reads = 0;
}
