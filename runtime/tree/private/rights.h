/* Linux's permission checks, for private files. They make programs work, and confine nothing. */
#pragma once

#include "tree/private/nodes.h"

/*
 * Each gives 0 or the errno that Linux would. `mode` has bits such as R_OK. Those that may have to
 * fetch an access list from the lower layer are for an attempt.
 */
long rights_to_access(const struct node *node, int mode);
long rights_by_status(const struct node *node, const struct file_status *status, int mode,
                      bool uses_real_identity);
long rights_of_owner(const struct node *node);
/* `removed` is the file whose name is to go, or NULL. */
long rights_to_change_names(const struct node *directory, const struct node *removed);
long rights_to_give(const struct node *node, struct identity owner);

bool rights_are_roots(void);
bool rights_is_member(struct identity who, uint32_t group);

/* As chmod does, once the caller is known to own the node. */
void rights_set_mode(struct node *node, mode_t mode);
