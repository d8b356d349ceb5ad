#include "kvm/memory.h"

#include "kvm/descriptors.h"
#include "kvm/lock.h"
#include "kvm/machine.h"
#include "kvm/page_tables.h"
#include "kvm/regions.h"
#include "patching/rewriting.h"

#include <sys/mman.h>

enum {
    ALL_RIGHTS = PROT_READ | PROT_WRITE | PROT_EXEC
};

static const guest_ptr end_of_32_bits = 1ULL << 31;

static guest_ptr mappings_top;

void memory_start(guest_ptr top) {
    mappings_top = top;
}

/* Sizes are capped first, so that rounding cannot wrap. */
static uint64_t whole_pages(uint64_t size) {
    return round_up(lesser(size, MONITOR_START), PAGE_BYTES);
}

/* KVM reads what the guest executes. Under page tables, any right includes reading anyway. */
static int host_protection(int protection) {
    return protection == PROT_NONE ? PROT_NONE : protection | PROT_READ;
}

static guest_ptr choose_place(guest_ptr hint, uint64_t size, guest_ptr ceiling) {
    hint = round_down(hint, PAGE_BYTES);
    if (hint >= GUEST_START && guest_has_range(hint, size) && !regions_overlap(hint, hint + size)) {
        return hint;
    }
    return regions_find_gap(size, size % TABLE_SPAN ? PAGE_BYTES : TABLE_SPAN, ceiling);
}

/* Makes the host call while no other thread can reach the range through the page tables. */
static long change(guest_ptr start, uint64_t size, const struct guest_call *checked) {
    const uint64_t *argument = checked->arguments;
    page_tables_forget(start, start + size);
    return host(checked->number, argument[0], argument[1], argument[2], argument[3], argument[4],
                argument[5]);
}

static enum contents contents_of_new(uint32_t flags, int protection) {
    if (flags & MAP_ANONYMOUS || (flags & MAP_TYPE) != MAP_PRIVATE) {
        return NO_COPY_OF_FILE;
    }
    return protection & PROT_WRITE ? WRITTEN_COPY_OF_FILE : UNWRITTEN_COPY_OF_FILE;
}

static void note_writing(struct region *region) {
    if (region->contents == UNWRITTEN_COPY_OF_FILE) {
        region->contents = WRITTEN_COPY_OF_FILE;
    }
}

long memory_map(const struct guest_call *call) {
    HOLD(memory_lock);
    guest_ptr address = call->arguments[0];
    uint64_t size = whole_pages(call->arguments[1]);
    int protection = (int)call->arguments[2] & ALL_RIGHTS;
    uint32_t flags = (uint32_t)call->arguments[3];
    uint32_t fd = (uint32_t)call->arguments[4];
    bool is_fixed = flags & (MAP_FIXED | MAP_FIXED_NOREPLACE);
    if (size == 0 || (is_fixed && address % PAGE_BYTES) || flags & MAP_HUGETLB) {
        return -EINVAL;
    }
    if (!(flags & MAP_ANONYMOUS) && descriptor_is_monitors(fd)) {
        return -EBADF;
    }
    if (!is_fixed) {
        address = choose_place(address, size, flags & MAP_32BIT ? end_of_32_bits : mappings_top);
    }
    if (address < GUEST_START || !guest_has_range(address, size) || !regions_have_room()) {
        return is_fixed && address < GUEST_START ? -EPERM : -ENOMEM;
    }
    uint64_t host_flags = flags | (is_fixed ? 0 : MAP_FIXED_NOREPLACE);
    long result = change(address, size,
                         &(struct guest_call){SYS_mmap,
                                              {address, size, (uint64_t)host_protection(protection),
                                               host_flags, fd, call->arguments[5]}});
    if (!is_error(result)) {
        bool is_plain = flags & MAP_ANONYMOUS && (flags & MAP_TYPE) == MAP_PRIVATE;
        regions_add((struct region){address, address + size, protection, !is_plain,
                                    contents_of_new(flags, protection)});
    }
    page_tables_refresh(address, address + size);
    return result;
}

long memory_unmap(const struct guest_call *call) {
    HOLD(memory_lock);
    guest_ptr address = call->arguments[0];
    uint64_t size = whole_pages(call->arguments[1]);
    if (address % PAGE_BYTES || !guest_has_range(address, size)) {
        return -EINVAL;
    }
    if (!regions_have_room()) {
        return -ENOMEM;
    }
    long result = change(address, size, &(struct guest_call){SYS_munmap, {address, size}});
    if (result == 0) {
        regions_remove(address, address + size);
    }
    return result;
}

/* The part of the region at `start` that lies before `end`. There must be one. */
static struct region piece_at(guest_ptr start, guest_ptr end) {
    struct region piece = *regions_find(start);
    piece.start = start;
    piece.end = lesser(piece.end, end);
    return piece;
}

static long protect(struct region piece) {
    uint64_t size = piece.end - piece.start;
    struct guest_call checked = {SYS_mprotect,
                                 {piece.start, size, (uint64_t)host_protection(piece.protection)}};
    long result = change(piece.start, size, &checked);
    if (result == 0) {
        regions_add(piece);
    }
    page_tables_refresh(piece.start, piece.end);
    return result;
}

long memory_protect(const struct guest_call *call) {
    HOLD(memory_lock);
    guest_ptr address = call->arguments[0];
    uint64_t size = whole_pages(call->arguments[1]);
    uint64_t protection = call->arguments[2];
    if (address % PAGE_BYTES || protection & ~(uint64_t)(ALL_RIGHTS | PROT_GROWSDOWN)) {
        return -EINVAL;
    }
    if (size && !guest_has_range(address, size)) {
        return -ENOMEM;
    }
    guest_ptr end = address + size;
    if (protection & PROT_GROWSDOWN && regions_find(address)) {
        address = regions_find(address)->start;
    }
    long result = 0;
    while (address < end && result == 0) {
        if (!regions_find(address) || !regions_have_room()) {
            return -ENOMEM;
        }
        struct region piece = piece_at(address, end);
        piece.protection = (int)protection & ALL_RIGHTS;
        if (protection & PROT_WRITE && call->arguments[3] != PROTECTING_FOR_PATCHER) {
            note_writing(&piece);
        }
        result = protect(piece);
        address = piece.end;
    }
    return result;
}

/* Where a mapping will be after mremap, or 0. */
static guest_ptr choose_new_place(const struct guest_call *call, uint64_t size, uint64_t new_size) {
    guest_ptr address = call->arguments[0];
    uint64_t flags = call->arguments[3];
    if (flags & MREMAP_FIXED) {
        return call->arguments[4];
    }
    bool fits = guest_has_range(address, new_size) && !(flags & MREMAP_DONTUNMAP) &&
                (new_size <= size || !regions_overlap(address + size, address + new_size));
    if (fits) {
        return address;
    }
    return flags & MREMAP_MAYMOVE ? choose_place(0, new_size, mappings_top) : 0;
}

long memory_remap(const struct guest_call *call) {
    HOLD(memory_lock);
    guest_ptr address = call->arguments[0];
    uint64_t size = whole_pages(call->arguments[1]);
    uint64_t new_size = whole_pages(call->arguments[2]);
    uint64_t flags = call->arguments[3];
    bool must_move = flags & (MREMAP_FIXED | MREMAP_DONTUNMAP);
    if (address % PAGE_BYTES || new_size == 0 || (must_move && !(flags & MREMAP_MAYMOVE))) {
        return -EINVAL;
    }
    const struct region *source = regions_find(address);
    if (!source || !guest_has_range(address, size) ||
        lesser(size, new_size) > source->end - address) {
        return -EFAULT;
    }
    guest_ptr place = choose_new_place(call, size, new_size);
    if (place < GUEST_START || place % PAGE_BYTES || !guest_has_range(place, new_size)) {
        return flags & MREMAP_FIXED ? -EINVAL : -ENOMEM;
    }
    if (!regions_have_room()) {
        return -ENOMEM;
    }
    struct region moved = *source;
    moved.start = place;
    moved.end = place + new_size;
    flags =
        must_move || place != address ? flags | MREMAP_FIXED : flags & ~(uint64_t)MREMAP_MAYMOVE;
    page_tables_forget(moved.start, moved.end);
    long result = change(address, size,
                         &(struct guest_call){SYS_mremap, {address, size, new_size, flags, place}});
    if (!is_error(result)) {
        regions_remove(address, flags & MREMAP_DONTUNMAP ? address : address + size);
        regions_add(moved);
    }
    page_tables_refresh(moved.start, moved.end);
    return result;
}

long memory_advise(const struct guest_call *call) {
    guest_ptr address = call->arguments[0];
    uint64_t size = whole_pages(call->arguments[1]);
    int advice = (int)call->arguments[2];
    if (!guest_has_range(address, size)) {
        return -ENOMEM;
    }
    long result = host(SYS_madvise, address, size, advice);
    if (advice == MADV_DONTFORK) {
        HOLD(memory_lock);
        for (guest_ptr at = address; at < address + size && regions_find(at);) {
            struct region piece = piece_at(at, address + size);
            piece.may_be_absent = true;
            regions_add(piece);
            at = piece.end;
        }
    }
    return result;
}

static enum fault_cause enter_if_present(guest_ptr page, int protection, bool for_writing) {
    if (host_for_monitor(SYS_madvise, page, PAGE_BYTES, MADV_NORMAL, 0) == -ENOMEM) {
        return FAULT_UNMAPPED;
    }
    if (!guest_can_touch(page, PAGE_BYTES, for_writing)) {
        return FAULT_ABSENT;
    }
    protection = for_writing ? protection : (protection | PROT_READ) & ~PROT_WRITE;
    page_tables_set(page, machine_physical_address(page), protection);
    return FAULT_REPAIRED;
}

enum fault_cause memory_fault(guest_ptr address, int access) {
    HOLD(memory_lock);
    const struct region *region = regions_find(address);
    if (!region) {
        return FAULT_UNMAPPED;
    }
    if (!(host_protection(region->protection) & access)) {
        return FAULT_FORBIDDEN;
    }
    if (region->may_be_absent && page_tables_are_distrustful()) {
        return enter_if_present(round_down(address, PAGE_BYTES), region->protection,
                                access == PROT_WRITE);
    }
    page_tables_fill(address);
    return FAULT_REPAIRED;
}

void memory_find_absent_page(void) {
    HOLD(memory_lock);
    page_tables_distrust();
}

long memory_overwrite(guest_ptr address, uint8_t byte) {
    HOLD(memory_lock);
    const struct region *region = regions_find(address);
    if (!region) {
        return -EFAULT;
    }
    guest_ptr page = round_down(address, PAGE_BYTES);
    host(SYS_mprotect, page, PAGE_BYTES, region->protection | PROT_READ | PROT_WRITE);
    long result = guest_write(address, &byte, 1);
    host(SYS_mprotect, page, PAGE_BYTES, host_protection(region->protection));
    return result;
}

void memory_note_written(guest_ptr address) {
    HOLD(memory_lock);
    guest_ptr page = round_down(address, PAGE_BYTES);
    if (regions_find(page) && regions_have_room()) {
        struct region piece = piece_at(page, page + PAGE_BYTES);
        note_writing(&piece);
        regions_add(piece);
    }
}
