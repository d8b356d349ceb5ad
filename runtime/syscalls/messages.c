/* Sending and receiving with flags and addresses. A connected stream has no use for the addresses.
 */
#include "net/sockets.h"
#include "requests.h"

static bool takes_datagrams(const struct description *description) {
    return socket_at(description->endpoint)->settings.type == SOCK_DGRAM;
}

static long send_message(int fd, struct transfer *transfer, guest_ptr address, int address_size) {
    AUTO_RELEASE struct description *description = description_hold(fd);
    long result = check_socket(description);
    if (result < 0 || !address || !takes_datagrams(description)) {
        return result < 0 ? result : file_write(description, transfer);
    }
    struct address target;
    result = address_read(socket_at(description->endpoint)->settings.family, address, address_size,
                          &target);
    return result < 0 ? result : resolver_socket_send(description->endpoint, transfer, &target);
}

static long receive_message(int fd, struct transfer *transfer, guest_ptr address,
                            guest_ptr size_address) {
    static const socklen_t no_address = 0;
    AUTO_RELEASE struct description *description = description_hold(fd);
    long result = check_socket(description);
    if (result == 0) {
        result = transfer->flags & MSG_ERRQUEUE ? -EAGAIN : file_read(description, transfer);
    }
    if (result < 0 || !address) {
        return result;
    }
    const struct socket *socket = socket_at(description->endpoint);
    long stored =
        takes_datagrams(description)
            ? address_write(socket->settings.family, &socket->resolver, address, size_address)
            : copy_out(size_address, &no_address, sizeof no_address);
    return stored < 0 ? stored : result;
}

long sys_sendto(int fd, guest_ptr bytes, size_t size, int flags, guest_ptr address,
                int address_size) {
    struct transfer transfer = transfer_of(bytes, size, AT_CURRENT_OFFSET);
    transfer.flags = flags;
    return send_message(fd, &transfer, address, address_size);
}

long sys_recvfrom(int fd, guest_ptr bytes, size_t size, int flags, guest_ptr address,
                  guest_ptr size_address) {
    struct transfer transfer = transfer_of(bytes, size, AT_CURRENT_OFFSET);
    transfer.flags = flags;
    return receive_message(fd, &transfer, address, size_address);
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
    if (result < 0 || message.header.msg_controllen > 0) {
        return result < 0 ? result : unsupported("control messages", -EOPNOTSUPP);
    }
    return send_message(fd, &message.transfer, (guest_ptr)message.header.msg_name,
                        (int)message.header.msg_namelen);
}

long sys_sendmmsg(int fd, guest_ptr messages, unsigned count, int flags) {
    long sent = 0;
    for (; sent < (long)smaller(count, MAX_SEGMENTS); sent++) {
        guest_ptr message = messages + (size_t)sent * sizeof(struct mmsghdr);
        long result = sys_sendmsg(fd, message, flags);
        unsigned size = (unsigned)result;
        result = result < 0
                     ? result
                     : copy_out(message + offsetof(struct mmsghdr, msg_len), &size, sizeof size);
        if (result < 0) {
            return sent ? sent : result;
        }
    }
    return sent;
}

long sys_recvmsg(int fd, guest_ptr address, int flags) {
    struct message message;
    struct msghdr *header = &message.header;
    long result = read_message(&message, address, flags);
    if (result == 0) {
        result = receive_message(fd, &message.transfer, (guest_ptr)header->msg_name,
                                 (guest_ptr)&header->msg_namelen);
    }
    if (result < 0) {
        return result;
    }
    header->msg_controllen = 0;
    header->msg_flags = flags & MSG_CMSG_CLOEXEC;
    return copy_out(address, header, sizeof *header) < 0 ? -EFAULT : result;
}
