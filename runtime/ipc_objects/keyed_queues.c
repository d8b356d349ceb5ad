/* System V message queues. */
#include "ipc_objects/objects.h"

#include "process/credentials.h"
#include "requests.h"
#include "wait.h"

#include <sys/msg.h>

enum {
    SENT,
    RECEIVED,
};

struct message_call {
    int id;
    int flags;
    bool found_before;
    int64_t type;
    guest_ptr message; /* a type, and then the bytes */
    size_t size;
};

long sys_msgget(int key, int flags) {
    struct ipc_object *queue = NULL;
    tables_lock();
    long result = object_get(FAMILY_MESSAGES, key, flags, 0, &queue);
    if (result == 0 && !queue->in_use) {
        queue->size = USUAL_QUEUE_CAPACITY;
        messages_drop_all(keyed_queue_number(queue));
    }
    result = result < 0 ? result : object_publish(FAMILY_MESSAGES, queue);
    tables_unlock();
    return result;
}

static long run(long (*attempt)(void *), struct message_call *call) {
    long result = attempt(call);
    if (result == -EAGAIN && !(call->flags & IPC_NOWAIT)) {
        result = retry_when_raised(MESSAGES_ENDPOINT, 0, attempt, call);
    }
    return result == -ERESTARTSYS ? -EINTR : result;
}

static long try_send(void *context) {
    struct message_call *call = context;
    struct ipc_object *queue = NULL;
    tables_lock();
    long result =
        object_find_again(FAMILY_MESSAGES, call->id, MAY_WRITE, &call->found_before, &queue);
    if (result == 0) {
        struct queue_contents contents = messages_measure(keyed_queue_number(queue));
        bool fits = contents.bytes + call->size <= queue->size && contents.count < queue->size;
        result = fits ? messages_add(keyed_queue_number(queue), call->type,
                                     call->message + sizeof call->type, call->size)
                      : -EAGAIN;
    }
    if (result == 0) {
        object_note_use(queue, SENT, current_process()->pid);
    }
    tables_unlock();
    return result;
}

long sys_msgsnd(int id, guest_ptr message, size_t size, int flags) {
    struct message_call call = {.id = id, .flags = flags, .message = message, .size = size};
    if (copy_in(&call.type, message, sizeof call.type) < 0) {
        return -EFAULT;
    }
    return size > MAX_MESSAGE_SIZE || call.type < 1 ? -EINVAL : run(try_send, &call);
}

static int64_t rank(int64_t type, const void *context) {
    const struct message_call *call = context;
    if (call->type < 0) {
        return type + call->type <= 0 ? INT64_MAX - type : -1;
    }
    return call->type == 0 || (type == call->type) != ((call->flags & MSG_EXCEPT) != 0) ? 0 : -1;
}

static long receive(const struct message_call *call, struct ipc_object *queue) {
    struct stored_message *message = messages_choose(keyed_queue_number(queue), rank, call);
    if (!message || (message->size > call->size && !(call->flags & MSG_NOERROR))) {
        return message ? -E2BIG : -EAGAIN;
    }
    object_note_use(queue, RECEIVED, current_process()->pid);
    long stored = copy_out(call->message, &message->type, sizeof message->type);
    long size = messages_take(message, call->message + sizeof message->type, call->size);
    return stored < 0 ? stored : size;
}

static long try_receive(void *context) {
    struct message_call *call = context;
    struct ipc_object *queue = NULL;
    tables_lock();
    long result =
        object_find_again(FAMILY_MESSAGES, call->id, MAY_READ, &call->found_before, &queue);
    result = result < 0 ? result : receive(call, queue);
    tables_unlock();
    return result;
}

long sys_msgrcv(int id, guest_ptr message, size_t size, int64_t type, int flags) {
    struct message_call call = {
        .id = id, .flags = flags, .type = type, .message = message, .size = size};
    if ((int64_t)size < 0 || flags & MSG_COPY) {
        return flags & MSG_COPY ? unsupported("MSG_COPY", -ENOSYS) : -EINVAL;
    }
    long result = run(try_receive, &call);
    return result == -EAGAIN ? -ENOMSG : result;
}

static long describe(const struct ipc_object *queue, guest_ptr address) {
    struct queue_contents contents = messages_measure(keyed_queue_number(queue));
    struct msqid_ds answer = {
        .msg_perm = object_permissions(queue),
        .msg_stime = queue->used_at[SENT],
        .msg_rtime = queue->used_at[RECEIVED],
        .msg_ctime = queue->changed_at,
        .__msg_cbytes = contents.bytes,
        .msg_qnum = contents.count,
        .msg_qbytes = queue->size,
        .msg_lspid = queue->used_by[SENT],
        .msg_lrpid = queue->used_by[RECEIVED],
    };
    return copy_out(address, &answer, sizeof answer);
}

static long change(struct ipc_object *queue, int command, guest_ptr address) {
    struct msqid_ds given;
    if (command == IPC_RMID) {
        queue->in_use = false;
        messages_drop_all(keyed_queue_number(queue));
        return 0;
    }
    if (copy_in(&given, address, sizeof given) < 0) {
        return -EFAULT;
    }
    if (given.msg_qbytes > USUAL_QUEUE_CAPACITY && !is_superuser()) {
        return -EPERM;
    }
    object_set_permissions(queue, &given.msg_perm);
    queue->size = given.msg_qbytes;
    endpoint_raise(MESSAGES_ENDPOINT, &current_thread()->wakeups);
    return 0;
}

static long describe_at(int index, uint32_t access, guest_ptr address) {
    struct ipc_object *queue = NULL;
    tables_lock();
    long id = object_find_at(FAMILY_MESSAGES, index, access, &queue);
    long result = id < 0 ? id : describe(queue, address);
    tables_unlock();
    return result < 0 ? result : id;
}

long sys_msgctl(int id, int command, guest_ptr address) {
    if (command == IPC_INFO || command == MSG_INFO) {
        return keyed_queues_summarise(command == MSG_INFO, address);
    }
    if (command == MSG_STAT || command == MSG_STAT_ANY) {
        return describe_at(id, command == MSG_STAT ? MAY_READ : 0, address);
    }
    if (command != IPC_STAT && command != IPC_SET && command != IPC_RMID) {
        return -EINVAL;
    }
    struct ipc_object *queue = NULL;
    tables_lock();
    long result = command == IPC_STAT ? object_find(FAMILY_MESSAGES, id, MAY_READ, &queue)
                                      : object_find_owned(FAMILY_MESSAGES, id, &queue);
    if (result == 0) {
        result = command == IPC_STAT ? describe(queue, address) : change(queue, command, address);
    }
    tables_unlock();
    return result;
}
