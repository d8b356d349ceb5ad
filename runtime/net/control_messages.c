/* The control data of sendmsg and recvmsg: descriptors and credentials on Unix sockets. */
#include "net/sockets.h"

#include "net/envelope.h"
#include "requests.h"

static long read_one(const struct cmsghdr *header, guest_ptr data, bool is_unix,
                     struct envelope *envelope) {
    size_t size = header->cmsg_len - sizeof *header;
    struct ucred claimed;
    if (!is_unix || header->cmsg_level != SOL_SOCKET) {
        return is_unix ? 0 : unsupported("control messages on network sockets", -EINVAL);
    }
    if (header->cmsg_type == SCM_RIGHTS &&
        size / sizeof(int) <= MAX_RIGHTS - envelope->rights_count) {
        int *free_part = envelope->rights + envelope->rights_count;
        envelope->rights_count += (uint32_t)(size / sizeof(int));
        return copy_in(free_part, data, size / sizeof(int) * sizeof(int));
    }
    if (header->cmsg_type != SCM_CREDENTIALS || size != sizeof claimed) {
        return -EINVAL;
    }
    if (copy_in(&claimed, data, size) < 0) {
        return -EFAULT;
    }
    bool truthful = claimed.pid == current_process()->pid && claimed.uid == shared->boot.uid &&
                    claimed.gid == shared->boot.gid;
    return truthful ? 0 : -EPERM;
}

long control_messages_read(const struct socket *socket, const struct msghdr *message,
                           struct envelope *envelope) {
    long result = 0;
    struct cmsghdr header;
    for (size_t at = 0; result == 0 && at + sizeof header <= message->msg_controllen;
         at += CMSG_ALIGN(header.cmsg_len)) {
        guest_ptr place = (guest_ptr)message->msg_control + at;
        if (copy_in(&header, place, sizeof header) < 0) {
            return -EFAULT;
        }
        if (header.cmsg_len < sizeof header || header.cmsg_len > message->msg_controllen - at) {
            return -EINVAL;
        }
        result =
            read_one(&header, place + sizeof header, socket->settings.family == AF_UNIX, envelope);
    }
    return result;
}

static bool passes_credentials(const struct socket *socket) {
    return socket->settings.family == AF_UNIX && socket_option(socket, SOL_SOCKET, SO_PASSCRED);
}

uint32_t control_messages_rights_capacity(const struct socket *socket,
                                          const struct msghdr *message) {
    size_t taken = sizeof(struct cmsghdr) +
                   (passes_credentials(socket) ? CMSG_SPACE(sizeof(struct ucred)) : 0);
    size_t room = message->msg_control && message->msg_controllen > taken
                      ? message->msg_controllen - taken
                      : 0;
    return (uint32_t)smaller(room / sizeof(int), MAX_RIGHTS);
}

/* Returns how far the control data now reaches. */
static size_t write_one(struct msghdr *message, size_t at, int type, const void *data,
                        size_t size) {
    struct cmsghdr header = {
        .cmsg_len = CMSG_LEN(size), .cmsg_level = SOL_SOCKET, .cmsg_type = type};
    guest_ptr place = (guest_ptr)message->msg_control + at;
    if (!message->msg_control || at + header.cmsg_len > message->msg_controllen ||
        copy_out(place, &header, sizeof header) < 0 ||
        copy_out(place + sizeof header, data, size) < 0) {
        message->msg_flags |= MSG_CTRUNC;
        return at;
    }
    return smaller(at + CMSG_SPACE(size), message->msg_controllen);
}

void control_messages_write(const struct socket *socket, struct msghdr *message,
                            const struct envelope *envelope) {
    size_t used = 0;
    if (passes_credentials(socket)) {
        struct ucred sender = {envelope->sender_pid ? envelope->sender_pid : socket->peer_pid,
                               shared->boot.uid, shared->boot.gid};
        used = write_one(message, used, SCM_CREDENTIALS, &sender, sizeof sender);
    }
    if (envelope->rights_count > 0) {
        used = write_one(message, used, SCM_RIGHTS, envelope->rights,
                         envelope->rights_count * sizeof(int));
    }
    message->msg_controllen = used;
}
