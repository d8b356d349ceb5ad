#include "kvm/uprobes.h"

#include "kvm/lock.h"
#include "kvm/page_tables.h"
#include "kvm/regions.h"

#include <sys/mman.h>

enum {
    OPCODE_BREAKPOINT = 0xcc,
    OPCODE_INTERRUPT = 0xcd,
    OPCODE_MOV_EAX = 0xb8,
    OPCODE_ESCAPE = 0x0f, /* the first byte of `syscall` and of the long no-ops */
    OPCODE_JUMP = 0xe9,
    OPCODE_SHORT_JUMP = 0xeb,
    JUMP_SIZE = 5,
    SHORT_JUMP_SIZE = 2,
};

/* Under the memory lock. */
static uint8_t in_memory[PAGE_BYTES];
static uint8_t in_file[PAGE_BYTES];

static bool is_code_from_file(const struct region *region) {
    return region && region->protection & PROT_EXEC && region->contents != NO_COPY_OF_FILE;
}

static bool holds_byte(guest_ptr address, uint8_t wanted) {
    uint8_t byte;
    return guest_read(&byte, address, 1) == 0 && byte == wanted;
}

/* `int $3`, the two-byte spelling, which no probe uses. */
static bool ends_long_breakpoint(guest_ptr address) {
    return holds_byte(address, 3) && holds_byte(address - 1, OPCODE_INTERRUPT);
}

/* Another thread that runs into the page now faults, and waits for the lock. */
static long open_page(guest_ptr page) {
    page_tables_forget(page, page + PAGE_BYTES);
    return host(SYS_mprotect, page, PAGE_BYTES, PROT_READ | PROT_WRITE);
}

static void close_page(guest_ptr page) {
    monitor_must(host(SYS_mprotect, page, PAGE_BYTES, regions_find(page)->protection | PROT_READ),
                 "protect code again after looking for a uprobe");
    page_tables_refresh(page, page + PAGE_BYTES);
}

/* Fills `in_memory` and `in_file`, and leaves the page as it was. */
static bool read_both_versions(guest_ptr page) {
    bool is_read = open_page(page) == 0 && guest_read(in_memory, page, PAGE_BYTES) == 0 &&
                   host_for_monitor(SYS_madvise, page, PAGE_BYTES, MADV_DONTNEED_LOCKED, 0) == 0 &&
                   guest_read(in_file, page, PAGE_BYTES) == 0 &&
                   guest_write(page, in_memory, PAGE_BYTES) == 0;
    close_page(page);
    return is_read;
}

static bool has_other_operand(size_t offset, size_t size) {
    return offset + size <= PAGE_BYTES &&
           memcmp(in_memory + offset + 1, in_file + offset + 1, size - 1) != 0;
}

/* The probe may lie on one of the two jumps that patching/rewriting.c writes. */
static uint8_t hidden_byte(size_t offset) {
    if (in_file[offset] == OPCODE_MOV_EAX && has_other_operand(offset, JUMP_SIZE)) {
        return OPCODE_JUMP;
    }
    if (in_file[offset] == OPCODE_ESCAPE && has_other_operand(offset, SHORT_JUMP_SIZE)) {
        return OPCODE_SHORT_JUMP;
    }
    return in_file[offset];
}

/* Returns whether the byte has stayed. */
static bool store(guest_ptr address, uint8_t byte) {
    guest_ptr page = round_down(address, PAGE_BYTES);
    if (open_page(page) == 0) {
        guest_write(address, &byte, 1);
    }
    close_page(page);
    return holds_byte(address, byte);
}

/*
 * Linux writes its probes again whenever it joins two mappings. Advice about reading ahead keeps
 * the page apart, and one of the three kinds is unlike that of both its neighbours.
 */
static void restore(guest_ptr address, uint8_t byte) {
    static const int advice[] = {MADV_RANDOM, MADV_SEQUENTIAL, MADV_NORMAL};
    for (size_t i = 0; !store(address, byte); i++) {
        if (i == sizeof advice / sizeof *advice) {
            monitor_fail("take a uprobe of the host's out of the workload's code", 0);
        }
        host_for_monitor(SYS_madvise, round_down(address, PAGE_BYTES), PAGE_BYTES, advice[i], 0);
    }
}

enum breakpoint_owner uprobe_remove(guest_ptr address) {
    HOLD(memory_lock);
    const struct region *region = regions_find(address);
    if (!is_code_from_file(region) || ends_long_breakpoint(address)) {
        return OWNER_PROGRAM;
    }
    bool is_unwritten = region->contents == UNWRITTEN_COPY_OF_FILE;
    if (is_unwritten && !holds_byte(address, OPCODE_BREAKPOINT)) {
        return OWNER_UPROBE; /* Another thread has taken it out, or the tool has. */
    }
    /* A host call could be storing into the page, and its bytes would be lost. */
    if (!is_unwritten && region->protection & PROT_WRITE) {
        return OWNER_UNKNOWN;
    }
    size_t offset = address % PAGE_BYTES;
    if (!read_both_versions(address - offset)) {
        return OWNER_UNKNOWN;
    }
    if (in_file[offset] == OPCODE_BREAKPOINT) {
        return OWNER_PROGRAM;
    }
    if (!is_unwritten) {
        return OWNER_UNKNOWN;
    }
    restore(address, hidden_byte(offset));
    return OWNER_UPROBE;
}
