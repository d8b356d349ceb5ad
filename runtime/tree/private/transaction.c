#include "tree/private/transaction.h"

#include "thread.h"
#include "tree/private/mirror.h"

enum {
    HAS_NEED = 1003 /* a result beyond every errno, and beyond those of fs and of a walk */
};

long transaction_needs_name(long (*meet)(const struct need *need), const struct node *directory,
                            const char *name, size_t length) {
    current_thread()->need =
        (struct need){meet, node_reference_to(node_id(directory)), name, length};
    return -HAS_NEED;
}

long transaction_needs(long (*meet)(const struct need *need), const struct node *node) {
    return transaction_needs_name(meet, node, NULL, 0);
}

long transaction_finish(long result) {
    if (result < 0) {
        journal_undo();
    } else if (private_files()->journal.count > 0) {
        journal_commit();
    }
    nodes_free_orphan();
    heap_trim();
    return result;
}

long transaction_run(long (*attempt)(void *context), void *context) {
    for (;;) {
        tables_lock();
        long result = transaction_finish(attempt(context));
        tables_unlock();
        if (result != -HAS_NEED) {
            return result;
        }
        struct need need = current_thread()->need;
        result = need.meet(&need);
        if (result < 0) {
            return result;
        }
    }
}

/* A change that has begun to reach the upper layer on the host is finished there instead. */
void transaction_recover(void) {
    if (private_files()->step.is_pending) {
        journal_commit();
    } else {
        journal_undo();
    }
}

void transaction_finish_recovery(void) {
    if (private_files()->step.is_pending) {
        mirror_repeat_step();
    }
    transaction_finish(0);
}
