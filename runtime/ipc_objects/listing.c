/* The commands that describe a whole System V family: its limits, and how much of it is in use. */
#include "ipc_objects/objects.h"

#include <sys/msg.h>
#include <sys/sem.h>
#include <sys/shm.h>

struct usage {
    int count;
    long highest_index;
    uint64_t amount; /* pages, semaphores, or the bytes of messages */
    uint32_t messages;
};

static struct usage measure(enum object_family family) {
    struct usage usage = {0};
    tables_lock();
    for (uint32_t index = 0; index < ipc_tables()->object_extents[family]; index++) {
        const struct ipc_object *object = &ipc_tables()->objects[family][index];
        if (!object->in_use) {
            continue;
        }
        usage.count++;
        usage.highest_index = index;
        if (family == FAMILY_MESSAGES) {
            struct queue_contents contents = messages_measure(keyed_queue_number(object));
            usage.amount += contents.bytes;
            usage.messages += contents.count;
        } else {
            usage.amount +=
                family == FAMILY_SEGMENTS ? page_ceiling(object->size) / PAGE_BYTES : object->size;
        }
    }
    tables_unlock();
    return usage;
}

static long answer(struct usage usage, guest_ptr address, const void *bytes, size_t size) {
    return copy_out(address, bytes, size) < 0 ? -EFAULT : usage.highest_index;
}

long segments_summarise(bool wants_usage, guest_ptr address) {
    struct usage usage = measure(FAMILY_SEGMENTS);
    struct shm_info used = {.used_ids = usage.count, .shm_tot = usage.amount};
    struct shminfo limits = {
        .shmmax = LARGEST_SEGMENT,
        .shmmin = 1,
        .shmmni = MAX_OBJECTS,
        .shmseg = MAX_OBJECTS,
        .shmall = LARGEST_SEGMENT / PAGE_BYTES,
    };
    return wants_usage ? answer(usage, address, &used, sizeof used)
                       : answer(usage, address, &limits, sizeof limits);
}

/* Here and for queues, Linux reports usage in fields that otherwise hold unused limits. */
long semaphores_summarise(bool wants_usage, guest_ptr address) {
    struct usage usage = measure(FAMILY_SEMAPHORES);
    struct seminfo summary = {
        .semmni = MAX_OBJECTS,
        .semmns = MAX_OBJECTS * MAX_SET_SIZE,
        .semmnu = MAX_UNDO_ENTRIES,
        .semmsl = MAX_SET_SIZE,
        .semopm = MAX_SEMAPHORE_OPERATIONS,
        .semume = MAX_SEMAPHORE_OPERATIONS,
        .semusz = wants_usage ? usage.count : (int)sizeof(struct undo_entry),
        .semvmx = LARGEST_SEMAPHORE_VALUE,
        .semaem = wants_usage ? (int)usage.amount : LARGEST_SEMAPHORE_VALUE,
    };
    return answer(usage, address, &summary, sizeof summary);
}

long keyed_queues_summarise(bool wants_usage, guest_ptr address) {
    struct usage usage = measure(FAMILY_MESSAGES);
    struct msginfo summary = {
        .msgpool = wants_usage ? usage.count : MAX_MESSAGES * MAX_MESSAGE_SIZE / 1024,
        .msgmap = wants_usage ? (int)usage.messages : MAX_MESSAGES,
        .msgmax = MAX_MESSAGE_SIZE,
        .msgmnb = USUAL_QUEUE_CAPACITY,
        .msgmni = MAX_OBJECTS,
        .msgtql = wants_usage ? (int)usage.amount : MAX_MESSAGES,
    };
    return answer(usage, address, &summary, sizeof summary);
}
