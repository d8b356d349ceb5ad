#include "files/mapping.h"
#include "guest_rules.h"
#include "memory/locking.h"
#include "memory/ranges.h"
#include "patching/patcher.h"
#include "process/image.h"
#include "text.h"
#include "tree/host/recent.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

static uintptr_t heap_start;
static uintptr_t heap_end;

void heap_start_at(uintptr_t address) {
    heap_start = address;
    heap_end = address;
}

static bool resize_heap(uintptr_t mapped_end, uintptr_t wanted_end) {
    if (wanted_end < mapped_end) {
        return host(SYS_munmap, wanted_end, mapped_end - wanted_end) == 0;
    }
    if (wanted_end == mapped_end) {
        return true;
    }
    const int protection = PROT_READ | PROT_WRITE;
    size_t size = wanted_end - mapped_end;
    long start = host(SYS_mmap, mapped_end, size, protection,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
    return !is_error(locking_cover_new_mapping(start, size, protection));
}

/* The kernel's own break belongs to the runtime's file, so the program's heap is a mapping. */
long sys_brk(uintptr_t end) {
    lock_acquire(&memory_lock);
    if (end >= heap_start && end <= INTPTR_MAX &&
        resize_heap(page_ceiling(heap_end), page_ceiling(end))) {
        heap_end = end;
    }
    end = heap_end;
    lock_release(&memory_lock);
    return (long)end;
}

static long map(uintptr_t address, size_t size, int protection, int flags, int fd, int64_t offset) {
    if (flags & MAP_FIXED) {
        patcher_forget_code(address, size);
    }
    if (flags & MAP_ANONYMOUS) {
        if ((flags & MAP_TYPE) != MAP_PRIVATE) {
            recent_note_shared_memory();
        }
        return host(SYS_mmap, address, size, protection, flags, -1, offset);
    }
    AUTO_RELEASE struct description *file = description_hold(fd);
    return file ? file_map(file, address, size, protection, flags, offset) : -EBADF;
}

long sys_mmap(uintptr_t address, size_t size, int protection, int flags, int fd, int64_t offset) {
    return locking_cover_new_mapping(map(address, size, protection, flags, fd, offset), size,
                                     protection);
}

long sys_munmap(uintptr_t address, size_t size) {
    patcher_forget_code(address, size);
    return host(SYS_munmap, address, size);
}

long sys_mprotect(uintptr_t address, size_t size, long protection) {
    patcher_forget_code(address, size);
    return host(SYS_mprotect, address, size, protection);
}

long sys_mremap(uintptr_t address, size_t size, size_t new_size, long flags,
                uintptr_t new_address) {
    patcher_forget_code(address, size);
    if (flags & MREMAP_FIXED) {
        patcher_forget_code(new_address, new_size);
    }
    return host(SYS_mremap, address, size, new_size, flags, new_address);
}

/* Allocators try newer advice and take EINVAL as an older kernel's answer, so it gets no message.
 */
long sys_madvise(uintptr_t address, size_t size, unsigned advice) {
    return filter_allows_madvise_argument2(advice) ? host(SYS_madvise, address, size, advice)
                                                   : -EINVAL;
}

/* Only a file that is open both ways can be written through a mapping. */
static long sync_mappable_streams(void) {
    for (unsigned index = 0; index < MAX_CALLER_STREAMS; index++) {
        const struct boot_stream *stream = &shared->boot.streams[index];
        int fd = guest_descriptor_of_stream(index);
        bool is_file = S_ISREG(stream->status.mode) || S_ISBLK(stream->status.mode);
        long result = is_file && (stream->flags & O_ACCMODE) == O_RDWR ? host(SYS_fsync, fd) : 0;
        if (result < 0) {
            return result;
        }
    }
    return 0;
}

/* The filter has no msync if the only files on a disk that can be written are standard streams. */
static long sync_without_disks(uintptr_t address, size_t size, int flags) {
    if (flags & ~(MS_ASYNC | MS_INVALIDATE | MS_SYNC) || (flags & MS_ASYNC && flags & MS_SYNC) ||
        address % PAGE_BYTES) {
        return -EINVAL;
    }
    size = page_ceiling(size);
    if (address + size < address) {
        return -ENOMEM;
    }
    long result = size > 0 && flags & MS_SYNC ? sync_mappable_streams() : 0;
    return result < 0 || range_is_mapped(address, size) ? result : -ENOMEM;
}

long sys_msync(uintptr_t address, size_t size, int flags) {
    long result = host(SYS_msync, address, size, flags);
    if (result == -ENOSYS) {
        result = sync_without_disks(address, size, flags);
    }
    return result == 0 && flags & MS_SYNC ? mapping_sync() : result;
}

/* Linux gives the same answer where the truth would show what the host has cached. */
long sys_mincore(uintptr_t address, size_t size, guest_ptr vector) {
    char resident[256];
    if (address % PAGE_BYTES) {
        return -EINVAL;
    }
    if (size > INTPTR_MAX || address > INTPTR_MAX ||
        !range_is_mapped(address, page_ceiling(size))) {
        return -ENOMEM;
    }
    memset(resident, 1, sizeof resident);
    size_t pages = page_ceiling(size) / PAGE_BYTES;
    for (size_t done = 0; done < pages; done += sizeof resident) {
        if (copy_out(vector + done, resident, smaller(pages - done, sizeof resident)) < 0) {
            return -EFAULT;
        }
    }
    return 0;
}
