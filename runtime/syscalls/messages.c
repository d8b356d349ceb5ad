/* Sending and receiving with flags. A connected stream has no use for the addresses. */
#include "net/sockets.h"
#include "requests.h"

static long exchange(int fd, struct transfer *transfer, int flags, bool sends) {
    AUTO_RELEASE struct description *description = description_hold(fd);
    long result = check_socket(description);
    if (result < 0) {
        return result;
    }
    if (!sends && flags & MSG_ERRQUEUE) {
        return -EAGAIN;
    }
    transfer->flags = flags;
    return sends ? file_write(description, transfer) : file_read(description, transfer);
}

long sys_sendto(int fd, guest_ptr bytes, size_t size, int flags) {
    struct transfer transfer = transfer_of(bytes, size, AT_CURRENT_OFFSET);
    return exchange(fd, &transfer, flags, true);
}

long sys_recvfrom(int fd, guest_ptr bytes, size_t size, int flags, guest_ptr address,
                  guest_ptr size_address) {
    struct transfer transfer = transfer_of(bytes, size, AT_CURRENT_OFFSET);
    long result = exchange(fd, &transfer, flags, false);
    socklen_t none = 0;
    return result >= 0 && address && copy_out(size_address, &none, sizeof none) < 0 ? -EFAULT
                                                                                    : result;
}

static long exchange_message(int fd, guest_ptr address, struct msghdr *message, int flags,
                             bool sends) {
    struct segment segments[MAX_SEGMENTS];
    struct transfer transfer;
    if (copy_in(message, address, sizeof *message) < 0) {
        return -EFAULT;
    }
    if (message->msg_iovlen > MAX_SEGMENTS) {
        return -EMSGSIZE;
    }
    if (sends && message->msg_controllen > 0) {
        return unsupported("control messages", -EOPNOTSUPP);
    }
    long result =
        transfer_of_vector(&transfer, segments, (guest_ptr)message->msg_iov, message->msg_iovlen);
    return result < 0 ? result : exchange(fd, &transfer, flags, sends);
}

long sys_sendmsg(int fd, guest_ptr address, int flags) {
    struct msghdr message;
    return exchange_message(fd, address, &message, flags, true);
}

long sys_recvmsg(int fd, guest_ptr address, int flags) {
    struct msghdr message;
    long result = exchange_message(fd, address, &message, flags, false);
    if (result < 0) {
        return result;
    }
    message.msg_namelen = message.msg_name ? 0 : message.msg_namelen;
    message.msg_controllen = 0;
    message.msg_flags = flags & MSG_CMSG_CLOEXEC;
    return copy_out(address, &message, sizeof message) < 0 ? -EFAULT : result;
}
