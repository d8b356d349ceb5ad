/* POSIX access control lists of host files, with IDs as the guest sees them. */
#pragma once

#include "fs/backend.h"

/* Whether the attribute is such a list, on a mount that can have them. */
bool acl_is_served(const struct place *place, const char *attribute);

/*
 * The type and mode for a file that a request makes at the place, or with `is_inside` in it. The
 * request's umask counts unless the directory has a default list, which the kernel then applies.
 */
mode_t acl_mode_to_create(const struct place *place, bool is_inside, int64_t guest_mode);

long acl_get(const struct place *place, const char *attribute, char *guest_value, size_t size);
int acl_set(const struct place *place, const char *attribute, const char *guest_value, size_t size);
int acl_remove(const struct place *place, const char *attribute);
