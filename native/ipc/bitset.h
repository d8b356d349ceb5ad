/*
 * A set of small numbers in shared memory that many processes add to and take from without a lock.
 *
 * A summary bit covers each word, so finding a member costs a few loads whatever the set's size.
 * Whatever the memory holds, every function stays inside the set and ends in bounded time.
 * All operations are sequentially consistent: a sleeper announces itself and then looks at the set,
 * while a waker adds to the set and then looks for sleepers.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    BITSET_SIZE = 65536,
    BITSET_WORDS = BITSET_SIZE / 64,
    BITSET_SUMMARY_WORDS = BITSET_WORDS / 64,
};

struct bitset {
    _Alignas(64) _Atomic uint64_t summary[BITSET_SUMMARY_WORDS];
    _Atomic uint64_t words[BITSET_WORDS];
};

static inline uint64_t bit_of(uint32_t index) {
    return 1ULL << (index % 64);
}

/* Skips the locked instruction when the bit is there already. */
static inline void set_bit(_Atomic uint64_t *words, uint32_t index) {
    if (!(atomic_load(&words[index / 64]) & bit_of(index))) {
        atomic_fetch_or(&words[index / 64], bit_of(index));
    }
}

static inline void bitset_add(struct bitset *set, uint32_t member) {
    member %= BITSET_SIZE;
    set_bit(set->words, member);
    set_bit(set->summary, member / 64);
}

static inline bool bitset_has(struct bitset *set, uint32_t member) {
    member %= BITSET_SIZE;
    return atomic_load(&set->words[member / 64]) & bit_of(member);
}

/* May be true of an empty set, until the next search tidies the summary. */
static inline bool bitset_may_have_members(struct bitset *set) {
    uint64_t any = 0;
    for (int i = 0; i < BITSET_SUMMARY_WORDS; i++) {
        any |= atomic_load(&set->summary[i]);
    }
    return any != 0;
}

/* The first word at or after `word` that the summary marks, or BITSET_WORDS. */
static inline uint32_t bitset_next_word(struct bitset *set, uint32_t word) {
    while (word < BITSET_WORDS) {
        uint64_t marked = atomic_load(&set->summary[word / 64]) >> (word % 64);
        if (marked) {
            return word + (uint32_t)__builtin_ctzll(marked);
        }
        word = (word / 64 + 1) * 64;
    }
    return BITSET_WORDS;
}

static inline void bitset_unmark_if_empty(struct bitset *set, uint32_t word) {
    if (atomic_load(&set->words[word])) {
        return;
    }
    atomic_fetch_and(&set->summary[word / 64], ~bit_of(word));
    if (atomic_load(&set->words[word])) {
        set_bit(set->summary, word); /* An adder saw the old mark and left it alone. */
    }
}

/* The smallest member that is at least `from`, or -1. */
static inline int bitset_next(struct bitset *set, uint32_t from) {
    for (uint32_t word = bitset_next_word(set, from / 64); word < BITSET_WORDS;
         word = bitset_next_word(set, word + 1)) {
        uint64_t members = atomic_load(&set->words[word]);
        if (word == from / 64) {
            members &= ~(bit_of(from) - 1);
        }
        if (members) {
            return (int)(word * 64) + __builtin_ctzll(members);
        }
        bitset_unmark_if_empty(set, word);
    }
    return -1;
}

static inline void bitset_remove(struct bitset *set, uint32_t member) {
    member %= BITSET_SIZE;
    atomic_fetch_and(&set->words[member / 64], ~bit_of(member));
    bitset_unmark_if_empty(set, member / 64);
}

/* Removes and returns the smallest member that is at least `from`, or -1. For one taker at a time.
 */
static inline int bitset_take(struct bitset *set, uint32_t from) {
    int member = bitset_next(set, from);
    if (member >= 0) {
        bitset_remove(set, (uint32_t)member);
    }
    return member;
}

/* Takes each member once, in order. Members added behind the cursor wait for the next pass. */
// NOLINTBEGIN(bugprone-macro-parentheses): it declares `member`
#define BITSET_DRAIN(member, set)                                                                  \
    for (int member = bitset_take(set, 0); (member) >= 0;                                          \
         (member) = bitset_take(set, (uint32_t)(member) + 1))
// NOLINTEND(bugprone-macro-parentheses)
