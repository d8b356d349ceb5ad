/* The store of messages that both kinds of queue draw on. */
#include "ipc_objects/objects.h"

static struct stored_message *messages_end(void) {
    return ipc_tables()->messages + ipc_tables()->message_extent;
}

static char *bytes_of(const struct stored_message *message) {
    return ipc_tables()->message_bytes[message - ipc_tables()->messages];
}

static void announce_change(void) {
    endpoint_raise(MESSAGES_ENDPOINT, &current_thread()->wakeups);
}

struct queue_contents messages_measure(uint32_t queue) {
    struct queue_contents contents = {0};
    for (const struct stored_message *message = ipc_tables()->messages; message < messages_end();
         message++) {
        contents.count += message->queue == queue;
        contents.bytes += message->queue == queue ? message->size : 0;
    }
    return contents;
}

long messages_add(uint32_t queue, int64_t type, guest_ptr bytes, size_t size) {
    struct stored_message *message = ipc_tables()->messages;
    while (message < messages_end() && message->queue) {
        message++;
    }
    if (message == ipc_tables()->messages + MAX_MESSAGES) {
        return -EAGAIN;
    }
    if (copy_in(bytes_of(message), bytes, size) < 0) {
        return -EFAULT;
    }
    ipc_tables()->message_extent += message == messages_end();
    *message = (struct stored_message){0, (uint32_t)size, ipc_tables()->next_order++, type};
    atomic_signal_fence(memory_order_seq_cst); /* The commit comes last. */
    message->queue = queue;
    announce_change();
    return 0;
}

struct stored_message *messages_choose(uint32_t queue,
                                       int64_t (*rank)(int64_t type, const void *context),
                                       const void *context) {
    struct stored_message *chosen = NULL;
    int64_t best = 0;
    for (struct stored_message *message = ipc_tables()->messages; message < messages_end();
         message++) {
        int64_t own = message->queue == queue ? rank(message->type, context) : -1;
        if (own > best || (own == best && (!chosen || message->order < chosen->order))) {
            chosen = message;
            best = own;
        }
    }
    return chosen;
}

long messages_take(struct stored_message *message, guest_ptr bytes, size_t size) {
    size = smaller(size, message->size);
    long result = copy_out(bytes, bytes_of(message), size);
    message->queue = 0;
    announce_change();
    return result < 0 ? result : (long)size;
}

void messages_drop_all(uint32_t queue) {
    for (struct stored_message *message = ipc_tables()->messages; message < messages_end();
         message++) {
        message->queue = message->queue == queue ? 0 : message->queue;
    }
    announce_change();
}
