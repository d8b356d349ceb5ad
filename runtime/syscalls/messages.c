/* Sending and receiving with flags, addresses and control data. */
#include "clock.h"
#include "net/envelope.h"
#include "net/sockets.h"

/* A connected stream has no use for a destination. */
static long read_destination(const struct socket *socket, guest_ptr address, int size,
                             struct envelope *envelope) {
    envelope->is_addressed = address && size != 0 && socket->settings.type == SOCK_DGRAM;
    if (!envelope->is_addressed) {
        return 0;
    }
    if (socket->settings.family == AF_NETLINK) {
        return netlink_check_destination(address, size);
    }
    if (socket->settings.family != AF_UNIX) {
        return address_read(socket->settings.family, address, size, &envelope->address);
    }
    long result = unix_name_read(address, size, &envelope->name);
    return result < 0 ? result : unix_name_look_up(&envelope->name);
}

static long write_source(const struct socket *socket, const struct envelope *envelope,
                         guest_ptr address, guest_ptr size_address) {
    const struct unix_name *name =
        socket->settings.type == SOCK_STREAM ? &socket->peer_name : &envelope->origin.name;
    if (socket->settings.family == AF_UNIX && name->size > 0) {
        return unix_name_write(name, address, size_address);
    }
    if (socket->settings.family == AF_NETLINK) {
        return netlink_write_name(NULL, address, size_address);
    }
    if (socket_is_udp(socket)) {
        return address_write(socket->settings.family, &envelope->origin.source, address,
                             size_address);
    }
    return write_sized("", 0, address, size_address);
}

static long send_message(int fd, struct transfer *transfer, const struct msghdr *message) {
    AUTO_RELEASE struct description *description = description_hold(fd);
    long result = check_socket(description);
    if (result < 0) {
        return result;
    }
    const struct socket *socket = socket_at(description->endpoint);
    struct envelope envelope;
    envelope_clear(&envelope);
    result = read_destination(socket, (guest_ptr)message->msg_name, (int)message->msg_namelen,
                              &envelope);
    result = result < 0 ? result : control_messages_read(socket, message, &envelope);
    struct transfer enveloped = *transfer;
    enveloped.envelope = &envelope;
    return result < 0 ? result : file_write(description, &enveloped);
}

/* Changes the message's sizes and flags. The name's size is wherever `name_size` points. */
static long receive_message(int fd, struct transfer *transfer, struct msghdr *message,
                            guest_ptr name_size) {
    AUTO_RELEASE struct description *description = description_hold(fd);
    long result = check_socket(description);
    if (result < 0 || transfer->flags & MSG_ERRQUEUE) {
        return result < 0 ? result : -EAGAIN;
    }
    const struct socket *socket = socket_at(description->endpoint);
    struct envelope envelope;
    envelope_clear(&envelope);
    envelope.rights_capacity = control_messages_rights_capacity(socket, message);
    struct transfer enveloped = *transfer;
    enveloped.envelope = &envelope;
    result = file_read(description, &enveloped);
    if (result < 0) {
        return result;
    }
    message->msg_flags = envelope.result_flags | (transfer->flags & MSG_CMSG_CLOEXEC);
    control_messages_write(socket, message, &envelope);
    long stored = message->msg_name
                      ? write_source(socket, &envelope, (guest_ptr)message->msg_name, name_size)
                      : 0;
    return stored < 0 ? stored : result;
}

long sys_sendto(int fd, guest_ptr bytes, size_t size, int flags, guest_ptr address,
                int address_size) {
    struct transfer transfer = transfer_of(bytes, size, AT_CURRENT_OFFSET);
    transfer.flags = flags;
    return send_message(
        fd, &transfer,
        &(struct msghdr){.msg_name = (void *)address, .msg_namelen = (socklen_t)address_size});
}

long sys_recvfrom(int fd, guest_ptr bytes, size_t size, int flags, guest_ptr address,
                  guest_ptr size_address) {
    struct transfer transfer = transfer_of(bytes, size, AT_CURRENT_OFFSET);
    transfer.flags = flags;
    return receive_message(fd, &transfer, &(struct msghdr){.msg_name = (void *)address},
                           size_address);
}

struct message {
    struct msghdr header;
    struct transfer transfer;
    struct segment segments[MAX_SEGMENTS];
};

static long read_message(struct message *message, guest_ptr address, int flags) {
    const struct msghdr *header = &message->header;
    if (copy_in(&message->header, address, sizeof *header) < 0) {
        return -EFAULT;
    }
    if (header->msg_name && (int)header->msg_namelen < 0) {
        return -EINVAL;
    }
    if (header->msg_iovlen > MAX_SEGMENTS) {
        return -EMSGSIZE;
    }
    long result = transfer_of_vector(&message->transfer, message->segments,
                                     (guest_ptr)header->msg_iov, header->msg_iovlen);
    message->transfer.flags = flags;
    return result;
}

long sys_sendmsg(int fd, guest_ptr address, int flags) {
    struct message message;
    long result = read_message(&message, address, flags);
    return result < 0 ? result : send_message(fd, &message.transfer, &message.header);
}

long sys_recvmsg(int fd, guest_ptr address, int flags) {
    struct message message;
    struct msghdr *header = &message.header;
    long result = read_message(&message, address, flags);
    if (result == 0) {
        result = receive_message(fd, &message.transfer, header, (guest_ptr)&header->msg_namelen);
    }
    return result >= 0 && copy_out(address, header, sizeof *header) < 0 ? -EFAULT : result;
}

/* As in Linux, the deadline is looked at only after each message. */
static long exchange_many(long (*exchange)(int, guest_ptr, int), int fd, guest_ptr messages,
                          unsigned count, int flags, int64_t deadline) {
    long done = 0;
    while (done < (long)smaller(count, MAX_SEGMENTS)) {
        guest_ptr message = messages + (size_t)done * sizeof(struct mmsghdr);
        bool hurries = done > 0 && flags & MSG_WAITFORONE;
        long result =
            exchange(fd, message, (flags & ~MSG_WAITFORONE) | (hurries ? MSG_DONTWAIT : 0));
        unsigned size = (unsigned)result;
        result = result < 0
                     ? result
                     : copy_out(message + offsetof(struct mmsghdr, msg_len), &size, sizeof size);
        if (result < 0) {
            return done ? done : result;
        }
        done++;
        if (deadline != NO_DEADLINE && time_until(deadline) == 0) {
            break;
        }
    }
    return done;
}

long sys_sendmmsg(int fd, guest_ptr messages, unsigned count, int flags) {
    return exchange_many(sys_sendmsg, fd, messages, count, flags, NO_DEADLINE);
}

long sys_recvmmsg(int fd, guest_ptr messages, unsigned count, int flags, guest_ptr time) {
    int64_t timeout = time ? read_timespec(time) : 0;
    return timeout < 0 ? timeout
                       : exchange_many(sys_recvmsg, fd, messages, count, flags,
                                       time ? deadline_after(timeout) : NO_DEADLINE);
}
