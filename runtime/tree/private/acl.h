/*
 * POSIX access control lists of private files. Each is an extended attribute in Linux's form. The
 * rights of the owner, the mask and the others are always taken from the file's mode, so chmod has
 * nothing to keep in step. All of this needs the lock, and the node's attributes.
 */
#pragma once

#include "tree/private/extended_attributes.h"

#include <linux/xattr.h>

bool acl_is_named(const char *attribute);

/* The bits of rwx that the list gives to somebody who does not own the file, or -ENODATA. */
long acl_rights(const struct node *node, struct identity who, int wanted);

/* Puts the list in the request buffer, and returns its size. */
long acl_get(const struct node *node, const char *attribute);

/* Sets or removes a list in memory. One for access sets the mode too. */
long acl_change(struct node *node, const struct attribute_call *call);

/* Narrows a new node's mode by the directory's default list, or else by the umask. */
long acl_inherit(struct node *node, const struct node *directory);
