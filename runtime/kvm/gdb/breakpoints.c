#include "kvm/gdb/breakpoints.h"

#include "kvm/loader.h"
#include "kvm/memory.h"
#include "kvm/uprobes.h"

enum {
    MAX_BREAKPOINTS = 4096,
    OPCODE_BREAKPOINT = 0xcc,
};

static struct breakpoint {
    guest_ptr address;
    uint8_t original;
} breakpoints[MAX_BREAKPOINTS];
static size_t breakpoint_count;
static uint32_t lifts;

static struct breakpoint *find(guest_ptr address) {
    for (size_t i = 0; i < breakpoint_count; i++) {
        if (breakpoints[i].address == address) {
            return &breakpoints[i];
        }
    }
    return NULL;
}

bool breakpoint_exists(guest_ptr address) {
    return find(address) != NULL;
}

bool breakpoint_insert(guest_ptr address) {
    if (find(address)) {
        return true;
    }
    int original = program_byte(address);
    if (original < 0 || breakpoint_count == MAX_BREAKPOINTS ||
        memory_overwrite(address, lifts ? (uint8_t)original : OPCODE_BREAKPOINT) < 0) {
        return false;
    }
    breakpoints[breakpoint_count++] = (struct breakpoint){address, (uint8_t)original};
    return true;
}

/* The program may have mapped something else there. */
static void restore(const struct breakpoint *breakpoint) {
    uint8_t byte;
    if (guest_read(&byte, breakpoint->address, 1) == 0 && byte == OPCODE_BREAKPOINT) {
        memory_overwrite(breakpoint->address, breakpoint->original);
    }
}

void breakpoint_remove(guest_ptr address) {
    struct breakpoint *breakpoint = find(address);
    if (breakpoint) {
        restore(breakpoint);
        *breakpoint = breakpoints[--breakpoint_count];
    }
}

void breakpoints_clear(void) {
    while (breakpoint_count) {
        restore(&breakpoints[--breakpoint_count]);
    }
}

void breakpoints_lift(bool is_lifted) {
    lifts = is_lifted ? lifts + 1 : lifts - 1;
    for (size_t i = 0; i < breakpoint_count; i++) {
        if (lifts) {
            restore(&breakpoints[i]);
        } else {
            memory_overwrite(breakpoints[i].address, OPCODE_BREAKPOINT);
        }
    }
}

int program_byte(guest_ptr address) {
    const struct breakpoint *breakpoint = find(address);
    uint8_t byte;
    if (guest_read(&byte, address, 1) < 0) {
        return vdso_byte(address);
    }
    /* GDB would take a uprobe for an int3 of the program's, and skip that one byte. */
    if (!breakpoint && byte == OPCODE_BREAKPOINT && uprobe_remove(address) == OWNER_UPROBE) {
        guest_read(&byte, address, 1);
    }
    return breakpoint ? breakpoint->original : byte;
}

bool program_set_byte(guest_ptr address, uint8_t byte) {
    struct breakpoint *breakpoint = find(address);
    if (breakpoint) {
        breakpoint->original = byte;
    }
    if (byte == OPCODE_BREAKPOINT) {
        memory_note_written(address);
    }
    return breakpoint || memory_overwrite(address, byte) == 0;
}
