/* A Bloom filter of three kinds of statement about a path. */
#include "fs/loans.h"

#include "lib/service/hash.h"
#include "lib/service/service.h"

#include <string.h>

enum {
    FILTER_BITS = 1 << 19
};

enum statement {
    HOLDS_A_LOAN, /* the path itself or something beneath it */
    IS_WATCHED,
    IS_ALL_SUSPECT /* something with a loan was renamed to here, and where it lies is unknown */
};

static uint8_t filter[FILTER_BITS / 8];

static void add(enum statement statement, const char *path, size_t length) {
    uint64_t hash = hash_bytes(HASH_START + statement, path, length);
    for (int part = 0; part < 2; part++, hash >>= 32) {
        filter[hash % FILTER_BITS / 8] |= 1 << hash % 8;
    }
}

static bool has(enum statement statement, const char *path, size_t length) {
    uint64_t hash = hash_bytes(HASH_START + statement, path, length);
    return bitmap_has(filter, hash % FILTER_BITS) && bitmap_has(filter, (hash >> 32) % FILTER_BITS);
}

/* The length of the next longer prefix that is a path. */
static size_t extend(const char *path, size_t length) {
    return (size_t)(strchrnul(path + length + 1, '/') - path);
}

void loans_note(const char *path) {
    for (size_t length = 0; plan->manager.is_set && path[length];) {
        length = extend(path, length);
        add(HOLDS_A_LOAN, path, length);
    }
}

void loans_note_watch(const char *path) {
    loans_note(path);
    if (plan->manager.is_set) {
        add(IS_WATCHED, path, strlen(path));
    }
}

static bool may_be_beneath(const char *path) {
    for (size_t length = 0; path[length];) {
        length = extend(path, length);
        if (has(IS_ALL_SUSPECT, path, length)) {
            return true;
        }
    }
    return has(HOLDS_A_LOAN, path, strlen(path));
}

bool loans_may_reveal(const char *path) {
    const char *last_slash = strrchr(path, '/');
    return may_be_beneath(path) ||
           (last_slash && has(IS_WATCHED, path, (size_t)(last_slash - path)));
}

static void follow(const char *from, const char *to) {
    if (plan->manager.is_set && may_be_beneath(from)) {
        loans_note(to);
        add(IS_ALL_SUSPECT, to, strlen(to));
    }
}

void loans_follow_rename(const char *first, const char *second, bool exchange) {
    follow(first, second);
    if (exchange) {
        follow(second, first);
    }
}
