#include "tree/private/journal.h"

#include "requests.h"
#include "text.h"

/* A process is killed between two instructions, so only the compiler's order of stores matters. */
static void keep_order(void) {
    atomic_signal_fence(memory_order_seq_cst);
}

void journal_save(const void *field, size_t size) {
    struct undo_journal *journal = &private_files()->journal;
    if (journal->count >= JOURNAL_SIZE) {
        runtime_fail("a change to a private file is too large for the journal");
    }
    struct journal_record *record = &journal->records[journal->count];
    record->offset = (uintptr_t)field - (uintptr_t)shared;
    record->size = size;
    /* Reading on past a small field is harmless: all of them lie well inside the shared memory. */
    __builtin_memcpy(&record->old_value, field, sizeof record->old_value);
    keep_order();
    journal->count++;
    keep_order();
}

void journal_commit(void) {
    keep_order();
    private_files()->journal.count = 0;
    keep_order();
}

void journal_undo(void) {
    struct undo_journal *journal = &private_files()->journal;
    for (; journal->count > 0; journal->count--) {
        const struct journal_record *record =
            &journal->records[(journal->count - 1) % JOURNAL_SIZE];
        memcpy((char *)shared + record->offset, &record->old_value, record->size);
        keep_order();
    }
}
