/* Breakpoints, and the program's memory as it would be without them. All need the stop lock. */
#pragma once

#include "kvm/guest.h"

bool breakpoint_exists(guest_ptr address);
bool breakpoint_insert(guest_ptr address);
void breakpoint_remove(guest_ptr address);
void breakpoints_clear(void);

/* Takes them out of memory for a while, or puts them back. The calls nest. */
void breakpoints_lift(bool is_lifted);

/* The byte, or -1. */
int program_byte(guest_ptr address);
bool program_set_byte(guest_ptr address, uint8_t byte);
