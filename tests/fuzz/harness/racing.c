/* Picks the reads to race with, and runs the thread that rewrites them. racing.h has the method. */
#include "racing.h"

#include "lib/service/hash.h"

#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <semaphore.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

/* The compiler calls such a function for every load, so its usual way out must be quick. */
#define UNCHECKED __attribute__((no_sanitize("address", "undefined")))

enum {
    MAX_REGIONS = 2,
    MAX_PLACES = 128,
    MAX_REWRITES = 16, /* in one turn */
    LONGEST_REWRITE = PATH_MAX + 64,
    KEPT_TEXTS = 4,
    KEPT_TEXT_SIZE = 256,
};

struct rewrite {
    char *bytes; /* NULL if none is wanted */
    size_t size; /* of the read */
    enum read_kind kind;
    uint64_t choice;
    uint64_t turn;
};

/* The service and the guest share it. The lock guards all but the semaphores. */
static struct race {
    pthread_mutex_t lock;
    sem_t asked;
    sem_t done;
    uint64_t turn; /* odd while one lasts */
    uint64_t input_key;
    uint64_t turn_key;
    uint64_t rarity; /* One place in so many is picked. */
    struct place {
        const void *code;
        uint64_t reads;
    } places[MAX_PLACES]; /* in the order of their first reads, which no new build changes */
    size_t place_count;
    struct rewrite wanted;
    char texts[KEPT_TEXTS][KEPT_TEXT_SIZE]; /* the latest that the service has read */
    size_t text_count;
} * race;

static struct region {
    uintptr_t start;
    size_t size;
} regions[MAX_REGIONS];

/* Only the guest's process has these. */
static struct change {
    char *bytes;
    size_t size;
    char before[LONGEST_REWRITE];
    char after[LONGEST_REWRITE];
} changes[MAX_REWRITES];
static size_t change_count;

static _Thread_local bool is_ignored;
static _Thread_local struct rewrite pending; /* A load is reported before it happens. */

/* How many bytes are watched from this one on. */
UNCHECKED static size_t room_at(const void *bytes) {
    for (const struct region *region = regions; region < regions + MAX_REGIONS; region++) {
        if ((uintptr_t)bytes - region->start < region->size) {
            return region->start + region->size - (uintptr_t)bytes;
        }
    }
    return 0;
}

/* A number below `limit`. It moves `choice` on, as the generator SplitMix64 does. */
static uint64_t draw(uint64_t *choice, uint64_t limit) {
    uint64_t mixed = *choice += 0x9e3779b97f4a7c15;
    mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9;
    mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111eb;
    return (mixed ^ mixed >> 31) % limit;
}

static void await(sem_t *semaphore) {
    while (sem_wait(semaphore) < 0) {
    }
}

/* ---- The second thread ---- */

static void alter_number(char *bytes, size_t size, uint64_t *choice) {
    uint64_t old = 0;
    memcpy(&old, bytes, size);
    uint64_t bit = 1ULL << draw(choice, 8 * size) % 64;
    uint64_t highest_bit = 1ULL << (8 * size - 1) % 64;
    const uint64_t values[] = {0,         UINT64_MAX, highest_bit, highest_bit - 1,
                               old ^ bit, old + 1,    old - 1,     bit};
    memcpy(bytes, &values[draw(choice, sizeof values / sizeof *values)], size);
}

/* Each of these alters a copy of the bytes, and returns how many of them count. */
static size_t alter_field(char *bytes, size_t size, uint64_t *choice) {
    size_t wanted = 1U << draw(choice, 4);
    size_t width = MIN(size, wanted);
    alter_number(bytes + width * draw(choice, size / width), width, choice);
    return size;
}

static size_t alter_every_field(char *bytes, size_t size, uint64_t *choice) {
    for (size_t offset = 0; offset < size; offset += sizeof(uint32_t)) {
        alter_number(bytes + offset, MIN(size - offset, sizeof(uint32_t)), choice);
    }
    return size;
}

static size_t put_earlier_text(char *bytes, uint64_t *choice) {
    return (size_t)(stpcpy(bytes, race->texts[draw(choice, KEPT_TEXTS)]) + 1 - bytes);
}

static size_t fill(char *bytes, size_t size, int byte) {
    memset(bytes, byte, size);
    return size;
}

static size_t alter(char *bytes, struct rewrite rewrite) {
    size_t size = MIN(rewrite.size, LONGEST_REWRITE);
    if (rewrite.kind == READ_NUMBER) {
        alter_number(bytes, MIN(size, sizeof(uint64_t)), &rewrite.choice);
        return size;
    }
    switch (draw(&rewrite.choice, 4)) {
    case 0:
        return put_earlier_text(bytes, &rewrite.choice);
    case 1: /* A text loses its end. */
        return rewrite.kind == READ_TEXT ? fill(bytes, LONGEST_REWRITE, 'n')
                                         : fill(bytes, size, UINT8_MAX);
    case 2:
        return alter_every_field(bytes, size, &rewrite.choice);
    default:
        return alter_field(bytes, size, &rewrite.choice);
    }
}

static void carry_out(struct rewrite rewrite) {
    struct change *change = &changes[change_count++];
    size_t room = room_at(rewrite.bytes);
    memcpy(change->after, rewrite.bytes, MIN(rewrite.size, MIN(room, LONGEST_REWRITE)));
    size_t size = alter(change->after, rewrite);
    change->bytes = rewrite.bytes;
    change->size = MIN(size, room);
    memcpy(change->before, change->bytes, change->size);
    memcpy(change->bytes, change->after, change->size);
}

/* The thread that asks holds the lock for it. */
static void *rewrite_when_asked(void *unused) {
    (void)unused;
    racing_ignore_thread();
    for (;;) {
        await(&race->asked);
        if (change_count < MAX_REWRITES) {
            carry_out(race->wanted);
        }
        sem_post(&race->done);
    }
}

/* ---- In the service ---- */

static void hand_over(void) {
    int error = errno;
    pthread_mutex_lock(&race->lock);
    if (pending.turn == race->turn) {
        race->wanted = pending;
        sem_post(&race->asked);
        await(&race->done);
    }
    pthread_mutex_unlock(&race->lock);
    pending.bytes = NULL;
    errno = error;
}

/* A place that is picked has one of its reads raced with, and most often the first. */
static bool is_picked(const void *code, uint64_t *choice) {
    size_t index = 0;
    while (index < race->place_count && race->places[index].code != code) {
        index++;
    }
    if (index == MAX_PLACES) {
        return false;
    }
    if (index == race->place_count) {
        race->places[race->place_count++] = (struct place){.code = code};
    }
    *choice = hash_bytes(race->turn_key, (const char *)&index, sizeof index);
    uint64_t picked_read = (uint64_t)__builtin_ctzll(draw(choice, UINT32_MAX) + 1);
    return race->places[index].reads++ == picked_read && draw(choice, race->rarity) == 0;
}

static void keep_text(const char *text, size_t size) {
    char *kept = race->texts[race->text_count++ % KEPT_TEXTS];
    *(char *)mempcpy(kept, text, MIN(size, KEPT_TEXT_SIZE - 1)) = '\0';
}

static void consider(const void *bytes, size_t size, enum read_kind kind, const void *code) {
    is_ignored = true;
    pthread_mutex_lock(&race->lock);
    uint64_t choice;
    if (race->turn % 2 == 1 && is_picked(code, &choice)) {
        pending = (struct rewrite){(char *)bytes, size, kind, choice, race->turn};
    } else if (race->turn % 2 == 1 && kind == READ_TEXT) {
        keep_text(bytes, size);
    }
    pthread_mutex_unlock(&race->lock);
    is_ignored = false;
}

UNCHECKED void racing_before_read(void) {
    if (race && pending.bytes && !is_ignored) {
        is_ignored = true;
        hand_over();
        is_ignored = false;
    }
}

UNCHECKED void racing_after_read(const void *bytes, size_t size, enum read_kind kind,
                                 const void *code) {
    if (race && size > 0 && room_at(bytes) && !is_ignored) {
        consider(bytes, size, kind, code);
        racing_before_read();
    }
}

UNCHECKED static void note_load(const void *bytes, size_t size, const void *code) {
    racing_before_read();
    if (race && room_at(bytes) && !is_ignored) {
        consider(bytes, size, READ_NUMBER, code);
    }
}

// NOLINTBEGIN(bugprone-reserved-identifier): the compiler's names
#define DEFINE_LOAD_CALLBACK(size)                                                                 \
    UNCHECKED void __sanitizer_cov_load##size(const void *bytes) {                                 \
        note_load(bytes, size, __builtin_return_address(0));                                       \
    }

DEFINE_LOAD_CALLBACK(1)
DEFINE_LOAD_CALLBACK(2)
DEFINE_LOAD_CALLBACK(4)
DEFINE_LOAD_CALLBACK(8)
DEFINE_LOAD_CALLBACK(16)
// NOLINTEND(bugprone-reserved-identifier)

/* ---- In the guest ---- */

static struct race *create_race(void) {
    struct race *made =
        mmap(NULL, sizeof *made, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    need(made == MAP_FAILED ? -1 : 0, "map memory");
    pthread_mutexattr_t between_processes;
    pthread_mutexattr_init(&between_processes);
    pthread_mutexattr_setpshared(&between_processes, PTHREAD_PROCESS_SHARED);
    pthread_mutex_init(&made->lock, &between_processes);
    sem_init(&made->asked, true, 0);
    sem_init(&made->done, true, 0);
    return made;
}

bool racing_watch(void *start, size_t size) {
    const char *suffix = strrchr(program_invocation_short_name, '_');
    if (suffix && strcmp(suffix, "_racing") == 0) {
        regions[race ? 1 : 0] = (struct region){(uintptr_t)start, size};
        race = race ? race : create_race();
    }
    return race != NULL;
}

void racing_ignore_thread(void) {
    is_ignored = true;
}

void racing_begin_input(struct input first_step) {
    static const uint64_t rarities[] = {4, 8, 16, 1, 2};
    if (!race) {
        return;
    }
    pthread_mutex_lock(&race->lock);
    race->input_key = hash_bytes(HASH_START, (const char *)first_step.next, first_step.left);
    input_number(&first_step, 1);
    race->rarity = rarities[input_number(&first_step, 1) % (sizeof rarities / sizeof *rarities)];
    race->text_count = 0;
    memset(race->texts, 0, sizeof race->texts);
    pthread_mutex_unlock(&race->lock);
}

/* Not before the first turn, since a service may enter a user namespace as it starts. */
static void start_racer(void) {
    start_thread(rewrite_when_asked);
}

void racing_begin_turn(struct input step) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (!race) {
        return;
    }
    pthread_once(&once, start_racer);
    pthread_mutex_lock(&race->lock);
    race->turn |= 1;
    race->turn_key = hash_bytes(race->input_key, (const char *)step.next, step.left);
    race->place_count = 0;
    pthread_mutex_unlock(&race->lock);
}

/* Not memcmp, from whose arguments the fuzzer would learn what was written. */
static bool is_as_rewritten(const struct change *change) {
    size_t same = 0;
    while (same < change->size && change->bytes[same] == change->after[same]) {
        same++;
    }
    return same == change->size;
}

bool racing_end_turn(void) {
    if (!race) {
        return false;
    }
    bool was_ignored = is_ignored;
    is_ignored = true;
    pthread_mutex_lock(&race->lock);
    race->turn += race->turn % 2;
    bool is_rewritten = change_count > 0;
    while (change_count > 0) {
        const struct change *change = &changes[--change_count];
        if (is_as_rewritten(change)) {
            memcpy(change->bytes, change->before, change->size);
        }
    }
    pthread_mutex_unlock(&race->lock);
    is_ignored = was_ignored;
    return is_rewritten;
}
