/* What the policy forbids a guest to do to a place. Each reports it and returns the errno. */
#pragma once

#include "fs/backend.h"

/* 0 if the place may be changed or created. `open_flags` is -1 for a call that opens nothing. */
int check_writable(const struct place *place, int open_flags);
int check_name_changeable(const struct place *place);
int check_new_mode(const struct place *place, int64_t guest_mode, bool directory);
int deny(enum report_kind kind, const struct place *place, int open_flags, int error);
int deny_owner(const struct place *place, uint32_t id);

/* Gives -ENOENT. An audit hears of a path that no mount covers. */
int note_missing(const struct place *place);
