#include "process/prefetch.h"

#include "process/slots.h"
#include "tree/host/kept.h"
#include "tree/host/watching.h"

/* If the parent ends meanwhile, its slot's next owner fetches a descriptor in vain. */
void prefetch_ask_parent(uint32_t item) {
    int parent = process_parent(current_process()->slot);
    if (parent >= 0) {
        set_bit(process_record_at(parent)->wanted_by_children, item);
    }
}

static void prefetch(uint32_t item) {
    if (item != PREFETCH_EVENT_QUEUE) {
        kept_prefetch(item);
    } else if (watching_is_on()) {
        watching_queue_descriptor();
    }
}

void prefetch_for_children(void) {
    _Atomic uint64_t *wanted = current_process()->record->wanted_by_children;
    for (uint32_t word = 0; word < MAX_KEPT_FILES / 64; word++) {
        for (uint64_t bits = atomic_exchange(&wanted[word], 0); bits; bits &= bits - 1) {
            prefetch(word * 64 + (uint32_t)__builtin_ctzll(bits));
        }
    }
}
