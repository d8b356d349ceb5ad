/*
 * A monitoring tool's uprobe is an int3 that Linux writes into every private mapping of a file.
 * Linux cannot serve one that is hit inside a machine, so the monitor takes it out, and the guest
 * runs the instruction that it hid. The tool sees nothing of the guest.
 *
 * An int3 is a probe's if the file has another byte there, and the program has never been able to
 * write to the page. The monitor has no descriptor for the file. It reads the file's page by
 * dropping the mapping's own copy for a moment, while the page is out of the guest's reach.
 */
#pragma once

#include "kvm/guest.h"

enum breakpoint_owner {
    OWNER_PROGRAM,
    OWNER_UPROBE,  /* It is gone now, and the instruction at the address is still to run. */
    OWNER_UNKNOWN, /* The file does not have it, but the program may have written it. */
};

/* `address` is the last byte of a breakpoint that is not GDB's. */
enum breakpoint_owner uprobe_remove(guest_ptr address);
