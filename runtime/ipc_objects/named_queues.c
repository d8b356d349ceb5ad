/* POSIX message queues. Their names are not in the file tree. */
#include "ipc_objects/objects.h"

#include "clock.h"
#include "files/ends.h"
#include "net/envelope.h"
#include "net/sockets.h"
#include "process/credentials.h"
#include "requests.h"
#include "signals/descriptor.h"
#include "text.h"
#include "wait.h"

#include <mqueue.h>
#include <poll.h>

enum {
    USUAL_MOST_MESSAGES = 10,
    PRIORITY_COUNT = 32768,
    COOKIE_WOKEN = 1,
    COOKIE_REMOVED = 2,
};

static struct named_queue *queue_of(const struct description *description) {
    return &ipc_tables()->named_queues[description->object % MAX_NAMED_QUEUES];
}

static uint32_t number_of(const struct named_queue *queue) {
    return 1 + MAX_OBJECTS + (uint32_t)(queue - ipc_tables()->named_queues);
}

static long read_name(char name[NAME_MAX + 1], guest_ptr text) {
    long length = guarded_copy_text(name, text, NAME_MAX + 1);
    if (length <= 0 || length > NAME_MAX) {
        return length < 0 ? length : (length ? -ENAMETOOLONG : -ENOENT);
    }
    for (long i = 0; i < length; i++) {
        if (name[i] == '/') {
            return -EACCES;
        }
    }
    return 0;
}

static struct named_queue *find(const char *name) {
    for (struct named_queue *queue = ipc_tables()->named_queues;
         queue < ipc_tables()->named_queues + MAX_NAMED_QUEUES; queue++) {
        if (queue->has_name && memcmp(queue->name, name, strlen(name) + 1) == 0) {
            return queue;
        }
    }
    return NULL;
}

static bool is_open(const struct named_queue *queue) {
    for (uint32_t i = 1; i < tables()->description_pool.extent; i++) {
        if (description_at(i)->kind == KIND_QUEUE && queue_of(description_at(i)) == queue) {
            return true;
        }
    }
    return false;
}

/* A queue without a name lasts until its last descriptor is closed, which is found out here. */
static struct named_queue *find_vacant(void) {
    for (struct named_queue *queue = ipc_tables()->named_queues;
         queue < ipc_tables()->named_queues + MAX_NAMED_QUEUES; queue++) {
        if (!queue->has_name && !is_open(queue)) {
            messages_drop_all(number_of(queue));
            return queue;
        }
    }
    return NULL;
}

static long create(const char *name, mode_t mode, guest_ptr address, struct named_queue **created) {
    struct mq_attr attributes = {.mq_maxmsg = USUAL_MOST_MESSAGES, .mq_msgsize = MAX_MESSAGE_SIZE};
    if (address && copy_in(&attributes, address, sizeof attributes) < 0) {
        return -EFAULT;
    }
    if (attributes.mq_maxmsg <= 0 ||
        attributes.mq_maxmsg > (is_superuser() ? MAX_MESSAGES : USUAL_MOST_MESSAGES) ||
        attributes.mq_msgsize <= 0 || attributes.mq_msgsize > MAX_MESSAGE_SIZE) {
        return -EINVAL;
    }
    struct named_queue *queue = *created = find_vacant();
    if (!queue) {
        return -ENOSPC;
    }
    *queue = (struct named_queue){
        .mode = mode & 0777 & ~current_process()->table_owner->umask,
        .owner = identity_of_process(current_process()->pid),
        .most_messages = attributes.mq_maxmsg,
        .largest_message = attributes.mq_msgsize,
    };
    memcpy(queue->name, name, strlen(name) + 1);
    atomic_signal_fence(memory_order_seq_cst); /* The commit comes last. */
    queue->has_name = true;
    return 0;
}

static long check_existing(const struct named_queue *queue, int flags) {
    static const uint32_t access[] = {
        [O_RDONLY] = MAY_READ, [O_WRONLY] = MAY_WRITE, [O_RDWR] = MAY_READ | MAY_WRITE};
    if (flags & O_CREAT && flags & O_EXCL) {
        return -EEXIST;
    }
    if ((flags & O_ACCMODE) == O_ACCMODE) {
        return -EINVAL;
    }
    return credentials_permit(queue->owner, queue->mode, access[flags & O_ACCMODE]) ? 0 : -EACCES;
}

long sys_mq_open(guest_ptr text, int flags, mode_t mode, guest_ptr attributes) {
    char name[NAME_MAX + 1];
    long result = read_name(name, text);
    if (result < 0) {
        return result;
    }
    tables_lock();
    struct named_queue *queue = find(name);
    if (queue) {
        result = check_existing(queue, flags);
    } else {
        result = flags & O_CREAT ? create(name, mode, attributes, &queue) : -ENOENT;
    }
    AUTO_RELEASE struct description *description =
        result < 0 ? NULL
                   : end_describe(MESSAGES_ENDPOINT, KIND_QUEUE,
                                  (uint32_t)flags & (O_ACCMODE | O_NONBLOCK));
    if (description) {
        description->object = (uint32_t)(queue - ipc_tables()->named_queues);
    }
    tables_unlock();
    return description ? descriptor_install(description, true, 0) : (result < 0 ? result : -ENFILE);
}

long sys_mq_unlink(guest_ptr text) {
    char name[NAME_MAX + 1];
    long result = read_name(name, text);
    tables_lock();
    struct named_queue *queue = result < 0 ? NULL : find(name);
    if (queue && (is_superuser() || queue->owner.uid == current_credentials()->user.effective)) {
        queue->has_name = false;
    } else if (result == 0) {
        result = queue ? -EACCES : -ENOENT;
    }
    tables_unlock();
    return result;
}

struct queue_call {
    struct named_queue *queue;
    guest_ptr bytes;
    size_t size;
    uint32_t priority;
};

/* The time limit is on the real-time clock. */
static long run(const struct description *description, guest_ptr time, long (*attempt)(void *),
                struct queue_call *call) {
    int64_t limit = time ? read_timespec(time) : 0;
    long result = limit < 0 ? limit : attempt(call);
    if (result != -EAGAIN || is_nonblocking(description)) {
        return result;
    }
    int64_t timeout = time ? limit - clock_now(CLOCK_REALTIME) : 0;
    result = time && timeout <= 0 ? -EAGAIN
                                  : retry_when_raised(MESSAGES_ENDPOINT, timeout, attempt, call);
    if (result == -EINTR) {
        return -ERESTARTSYS;
    }
    return result == -EAGAIN ? -ETIMEDOUT : result;
}

/* The last byte of the cookie says what has become of the notification. */
static void send_cookie(struct notification *notification, uint8_t outcome) {
    const struct end *end = end_at(notification->socket);
    if (notification->socket && end->in_use && end->generation == notification->generation) {
        notification->cookie[sizeof notification->cookie - 1] = outcome;
        struct transfer cookie = transfer_of((guest_ptr)notification->cookie,
                                             sizeof notification->cookie, AT_CURRENT_OFFSET);
        record_put(notification->socket, &(struct origin){0}, &cookie);
    }
}

static void notify(struct named_queue *queue) {
    struct notification *notification = &queue->notification;
    siginfo_t info = {.si_signo = notification->signal, .si_code = SI_MESGQ};
    info.si_pid = current_process()->pid;
    info.si_uid = current_credentials()->user.real;
    info.si_value.sival_ptr = (void *)notification->value;
    int listener = queue->listener;
    queue->listener = 0;
    send_cookie(notification, COOKIE_WOKEN);
    if (notification->signal) {
        host(SYS_rt_sigqueueinfo, listener, notification->signal, &info);
        signal_descriptors_raise();
    }
}

static long try_send(void *context) {
    const struct queue_call *call = context;
    uint32_t number = number_of(call->queue);
    tables_lock();
    uint32_t count = messages_measure(number).count;
    long result = count < call->queue->most_messages
                      ? messages_add(number, call->priority, call->bytes, call->size)
                      : -EAGAIN;
    if (result == 0 && count == 0 && call->queue->listener && count_waiters(number) == 0) {
        notify(call->queue);
    }
    tables_unlock();
    return result;
}

long sys_mq_timedsend(int fd, guest_ptr bytes, size_t size, unsigned priority, guest_ptr time) {
    AUTO_RELEASE struct description *description = description_hold(fd);
    if (priority >= PRIORITY_COUNT || !description || description->kind != KIND_QUEUE ||
        !is_writable(description)) {
        return priority >= PRIORITY_COUNT ? -EINVAL : -EBADF;
    }
    struct queue_call call = {queue_of(description), bytes, size, priority};
    return size > (size_t)call.queue->largest_message ? -EMSGSIZE
                                                      : run(description, time, try_send, &call);
}

static int64_t by_priority(int64_t priority, const void *context) {
    (void)context;
    return priority;
}

static long try_receive(void *context) {
    struct queue_call *call = context;
    tables_lock();
    struct stored_message *message = messages_choose(number_of(call->queue), by_priority, NULL);
    call->priority = message ? (uint32_t)message->type : 0;
    long result = message ? messages_take(message, call->bytes, call->size) : -EAGAIN;
    current_thread()->record->waits_for = message ? 0 : number_of(call->queue);
    tables_unlock();
    return result;
}

long sys_mq_timedreceive(int fd, guest_ptr bytes, size_t size, guest_ptr priority, guest_ptr time) {
    AUTO_RELEASE struct description *description = description_hold(fd);
    if (!description || description->kind != KIND_QUEUE || !is_readable(description)) {
        return -EBADF;
    }
    struct queue_call call = {queue_of(description), bytes, size, 0};
    long result = size < (size_t)call.queue->largest_message
                      ? -EMSGSIZE
                      : run(description, time, try_receive, &call);
    current_thread()->record->waits_for = 0;
    return result >= 0 && copy_out_if_wanted(priority, &call.priority, sizeof call.priority) < 0
               ? -EFAULT
               : result;
}

static long read_cookie(const struct sigevent *event, struct notification *notification) {
    if (copy_in(notification->cookie, (guest_ptr)event->sigev_value.sival_ptr,
                sizeof notification->cookie) < 0) {
        return -EFAULT;
    }
    AUTO_RELEASE struct description *socket = description_hold(event->sigev_signo);
    long result = check_socket(socket);
    if (result < 0 || socket_at(socket->endpoint)->settings.family != AF_NETLINK) {
        return result < 0 ? result : -EINVAL;
    }
    notification->socket = socket->endpoint;
    notification->generation = end_at(socket->endpoint)->generation;
    return 0;
}

static long read_notification(guest_ptr address, struct notification *notification) {
    struct sigevent event;
    if (copy_in(&event, address, sizeof event) < 0) {
        return -EFAULT;
    }
    if (event.sigev_notify == SIGEV_THREAD) {
        return read_cookie(&event, notification);
    }
    notification->signal = event.sigev_notify == SIGEV_NONE ? 0 : event.sigev_signo;
    notification->value = (uintptr_t)event.sigev_value.sival_ptr;
    bool known = event.sigev_notify == SIGEV_NONE || event.sigev_notify == SIGEV_SIGNAL;
    return known && (unsigned)notification->signal <= SIGNAL_COUNT ? 0 : -EINVAL;
}

static void withdraw_notification(struct named_queue *queue) {
    if (queue->listener == current_process()->pid) {
        queue->listener = 0;
        send_cookie(&queue->notification, COOKIE_REMOVED);
    }
}

long sys_mq_notify(int fd, guest_ptr address) {
    AUTO_RELEASE struct description *description = description_hold(fd);
    struct notification notification = {0};
    long result = address ? read_notification(address, &notification) : 0;
    if (result < 0 || !description || description->kind != KIND_QUEUE) {
        return result < 0 ? result : -EBADF;
    }
    struct named_queue *queue = queue_of(description);
    tables_lock();
    if (!address) {
        withdraw_notification(queue);
    } else if (queue->listener && process_find((uint32_t)queue->listener) >= 0) {
        result = -EBUSY;
    } else {
        queue->notification = notification;
        queue->listener = current_process()->pid;
    }
    tables_unlock();
    return result;
}

static uint32_t count_messages(const struct named_queue *queue) {
    tables_lock();
    uint32_t count = messages_measure(number_of(queue)).count;
    tables_unlock();
    return count;
}

long sys_mq_getsetattr(int fd, guest_ptr new_attributes, guest_ptr old_attributes) {
    AUTO_RELEASE struct description *description = description_hold(fd);
    struct mq_attr given = {0};
    if (new_attributes && copy_in(&given, new_attributes, sizeof given) < 0) {
        return -EFAULT;
    }
    if (given.mq_flags & ~O_NONBLOCK || !description || description->kind != KIND_QUEUE) {
        return given.mq_flags & ~O_NONBLOCK ? -EINVAL : -EBADF;
    }
    const struct named_queue *queue = queue_of(description);
    struct mq_attr answer = {.mq_flags = description->flags & O_NONBLOCK,
                             .mq_maxmsg = queue->most_messages,
                             .mq_msgsize = queue->largest_message,
                             .mq_curmsgs = count_messages(queue)};
    if (new_attributes) {
        atomic_fetch_xor(&description->flags, (uint32_t)(answer.mq_flags ^ given.mq_flags));
    }
    return copy_out_if_wanted(old_attributes, &answer, sizeof answer);
}

static uint32_t queue_poll(struct description *description, uint32_t wanted) {
    (void)wanted;
    uint32_t count = count_messages(queue_of(description));
    return (count ? POLLIN : 0) | (count < queue_of(description)->most_messages ? POLLOUT : 0);
}

/* Pads with spaces, as printf does for a negative width. */
static void add_field(struct text *line, const char *name, uint64_t value, size_t width) {
    text_add(line, name);
    size_t end = line->length + width;
    text_add_number(line, value, 10);
    while (line->length < end) {
        text_add(line, " ");
    }
}

static uint64_t kind_of_notification(const struct named_queue *queue) {
    if (!queue->listener || queue->notification.signal) {
        return SIGEV_SIGNAL;
    }
    return queue->notification.socket ? SIGEV_THREAD : SIGEV_NONE;
}

/* A queue reads as a line about its state. */
static long queue_read(struct description *description, struct transfer *transfer) {
    const struct named_queue *queue = queue_of(description);
    char bytes[128];
    struct text line = text_in(bytes, sizeof bytes);
    tables_lock();
    add_field(&line, "QSIZE:", messages_measure(number_of(queue)).bytes, 10);
    add_field(&line, " NOTIFY:", kind_of_notification(queue), 5);
    add_field(&line, " SIGNO:", queue->listener ? (uint64_t)queue->notification.signal : 0, 5);
    add_field(&line, " NOTIFY_PID:", (uint64_t)queue->listener, 6);
    text_add(&line, "\n");
    size_t start = smaller((size_t)description->offset, line.length);
    size_t size = smaller(transfer->left, line.length - start);
    long result = transfer_store(transfer, bytes + start, size);
    description->offset += result < 0 ? 0 : (int64_t)size;
    tables_unlock();
    return result < 0 ? result : (long)size;
}

const struct file_operations queue_operations = {.read = queue_read, .poll = queue_poll};
