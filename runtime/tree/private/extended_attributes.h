/* The extended attributes of private files. */
#pragma once

#include "tree/private/transaction.h"
#include "tree/walk.h"

/* The private layer's `use_attribute`. */
long private_use_attribute(struct walk *walk, const struct attribute_call *call);

/* For an attempt. It gives 0 once the node has those of the lower layer. */
long attributes_need_all(const struct node *node);

struct attribute_value {
    const void *bytes; /* NULL for none */
    size_t size;
};

/* With the lock held. The second sets or removes one in memory, and checks no rights. */
struct attribute_value attributes_find(const struct node *node, const char *name);
long attributes_store(struct node *node, const char *name, struct attribute_value value);

/* With the lock held: fills in the name and value of the next one. `*position` starts at 0. */
bool attributes_next(const struct node *node, size_t *position, struct attribute_call *call);
