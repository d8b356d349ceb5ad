/*
 * The control data of sendmsg and recvmsg: descriptors and credentials on Unix sockets, and the
 * fields of a datagram's IP header.
 */
#include "net/sockets.h"

#include "clock.h"
#include "net/envelope.h"
#include "net/host_unix.h"
#include "net/interfaces.h"
#include "net/multicast.h"
#include "net/rights.h"
#include "process/credentials.h"
#include "requests.h"
#include "text.h"

#include <netinet/in.h>

struct control {
    int type;
    guest_ptr data;
    size_t size;
};

static long read_exactly(const struct control *control, void *value, size_t size) {
    return control->size == size ? copy_in(value, control->data, size) : -EINVAL;
}

static long read_rights(const struct socket *socket, const struct control *control,
                        struct envelope *envelope) {
    size_t count = control->size / sizeof(int);
    if (count > MAX_RIGHTS - envelope->rights_count) {
        return -EINVAL;
    }
    if (count > 0 && socket->leaves_sandbox) {
        return unsupported("passing descriptors out of the sandbox (SCM_RIGHTS)", -EOPNOTSUPP);
    }
    int *free_part = envelope->rights + envelope->rights_count;
    envelope->rights_count += (uint32_t)count;
    long result = copy_in(free_part, control->data, count * sizeof(int));
    return result < 0 ? result : rights_check(free_part, count);
}

static long check_credentials(const struct control *control) {
    struct ucred claimed;
    long result = read_exactly(control, &claimed, sizeof claimed);
    if (result < 0) {
        return result;
    }
    struct identity own = identity_of_process(current_process()->pid);
    bool truthful =
        claimed.pid == current_process()->pid && claimed.uid == own.uid && claimed.gid == own.gid;
    return truthful ? 0 : -EPERM;
}

/* A `lowest` of -1 admits that value, which leaves the choice to the socket. */
static long read_field(const struct control *control, int lowest, int choice,
                       struct envelope *envelope) {
    int value = 0;
    long result = read_exactly(control, &value, sizeof value);
    if (result < 0 || value < lowest || value > (int)UINT8_MAX) {
        return result < 0 ? result : -EINVAL;
    }
    struct origin *origin = &envelope->origin;
    *(choice == CHOSE_HOP_LIMIT ? &origin->hop_limit : &origin->traffic_class) = (uint8_t)value;
    envelope->chosen = value < 0 ? envelope->chosen & ~choice : envelope->chosen | choice;
    return 0;
}

static long choose_source(struct address source, int interface, struct envelope *envelope) {
    if (interface && !interface_at(interface)) {
        return -ENODEV;
    }
    if (address_is_wildcard(&source)) {
        return 0;
    }
    envelope->origin.source = source;
    envelope->chosen |= CHOSE_SOURCE;
    if (address_is_own(&source)) {
        return 0;
    }
    return address_is_v4(&source) ? -ENETUNREACH : -EINVAL;
}

static long read_v4(const struct control *control, struct envelope *envelope) {
    struct in_pktinfo info = {0};
    struct address source = address_wildcard(true);
    switch (control->type) {
    case IP_TTL:
        return read_field(control, 1, CHOSE_HOP_LIMIT, envelope);
    case IP_TOS:
        if (control->size != 1) {
            return read_field(control, 0, CHOSE_TRAFFIC_CLASS, envelope);
        }
        envelope->chosen |= CHOSE_TRAFFIC_CLASS;
        return read_exactly(control, &envelope->origin.traffic_class, 1);
    case IP_PKTINFO: {
        long result = read_exactly(control, &info, sizeof info);
        memcpy(source.bytes + V4_OFFSET, &info.ipi_spec_dst, sizeof info.ipi_spec_dst);
        return result < 0 ? result : choose_source(source, info.ipi_ifindex, envelope);
    }
    default:
        return unsupported_number("the IPPROTO_IP control message of type", (unsigned)control->type,
                                  -EINVAL);
    }
}

static long read_v6(const struct control *control, struct envelope *envelope) {
    struct in6_pktinfo info = {0};
    struct address source = {0};
    switch (control->type) {
    case IPV6_HOPLIMIT:
        return read_field(control, -1, CHOSE_HOP_LIMIT, envelope);
    case IPV6_TCLASS:
        return read_field(control, -1, CHOSE_TRAFFIC_CLASS, envelope);
    case IPV6_PKTINFO: {
        long result = read_exactly(control, &info, sizeof info);
        memcpy(source.bytes, &info.ipi6_addr, sizeof source.bytes);
        return result < 0 ? result : choose_source(source, (int)info.ipi6_ifindex, envelope);
    }
    default:
        return unsupported_number("the IPPROTO_IPV6 control message of type",
                                  (unsigned)control->type, -EINVAL);
    }
}

/* As in Linux, a socket ignores the levels of other protocols, and a network one SCM_ messages. */
static long read_one(const struct socket *socket, int level, const struct control *control,
                     struct envelope *envelope) {
    bool is_unix = socket->settings.family == AF_UNIX;
    if (level == SOL_SOCKET && control->type == SCM_RIGHTS) {
        return is_unix ? read_rights(socket, control, envelope) : 0;
    }
    if (level == SOL_SOCKET && control->type == SCM_CREDENTIALS) {
        return is_unix ? check_credentials(control) : 0;
    }
    if (level == SOL_SOCKET) {
        return -EINVAL;
    }
    if (!socket_is_udp(socket)) {
        return 0;
    }
    if (level == IPPROTO_UDP) {
        return unsupported("segmenting datagrams (UDP_SEGMENT)", -EINVAL);
    }
    if (level == IPPROTO_IP) {
        return read_v4(control, envelope);
    }
    return level == IPPROTO_IPV6 && socket->settings.family == AF_INET6 ? read_v6(control, envelope)
                                                                        : 0;
}

long control_messages_read(const struct socket *socket, const struct msghdr *message,
                           struct envelope *envelope) {
    long result = 0;
    struct cmsghdr header;
    for (size_t at = 0; result == 0 && at + sizeof header <= message->msg_controllen;
         at += CMSG_ALIGN(header.cmsg_len)) {
        guest_ptr guest_header = (guest_ptr)message->msg_control + at;
        if (copy_in(&header, guest_header, sizeof header) < 0) {
            return -EFAULT;
        }
        if (header.cmsg_len < sizeof header || header.cmsg_len > message->msg_controllen - at) {
            return -EINVAL;
        }
        struct control control = {header.cmsg_type, guest_header + sizeof header,
                                  header.cmsg_len - sizeof header};
        result = read_one(socket, header.cmsg_level, &control, envelope);
    }
    return result;
}

static bool passes_credentials(const struct socket *socket) {
    return socket->settings.family == AF_UNIX && socket_option(socket, SOL_SOCKET, SO_PASSCRED);
}

static bool passes_time(const struct socket *socket) {
    return socket->settings.type != SOCK_STREAM && socket_wants_times(socket);
}

uint32_t control_messages_rights_capacity(const struct socket *socket,
                                          const struct msghdr *message) {
    if (!message->msg_control) {
        return 0;
    }
    size_t taken = sizeof(struct cmsghdr) +
                   (passes_time(socket) ? CMSG_SPACE(sizeof(struct timeval)) : 0) +
                   (passes_credentials(socket) ? CMSG_SPACE(sizeof(struct ucred)) : 0);
    size_t room = message->msg_controllen > taken ? message->msg_controllen - taken : 0;
    return (uint32_t)smaller(room / sizeof(int), MAX_RIGHTS);
}

struct control_writer {
    const struct socket *socket;
    struct msghdr *message;
    size_t used;
};

/* What does not fit is cut short, as long as its header does. */
static void write_one(struct control_writer *writer, int level, int type, const void *data,
                      size_t size) {
    struct msghdr *message = writer->message;
    size_t room = message->msg_control ? message->msg_controllen - writer->used : 0;
    struct cmsghdr header = {
        .cmsg_len = smaller(CMSG_LEN(size), room), .cmsg_level = level, .cmsg_type = type};
    guest_ptr guest_header = (guest_ptr)message->msg_control + writer->used;
    bool is_written =
        room >= sizeof header && copy_out(guest_header, &header, sizeof header) == 0 &&
        copy_out(guest_header + sizeof header, data, header.cmsg_len - sizeof header) == 0;
    message->msg_flags |= !is_written || room < CMSG_LEN(size) ? MSG_CTRUNC : 0;
    writer->used += is_written ? smaller(CMSG_SPACE(size), room) : 0;
}

static void write_if_asked(struct control_writer *writer, int level, int option, int type,
                           const void *data, size_t size) {
    if (socket_option(writer->socket, level, option)) {
        write_one(writer, level, type, data, size);
    }
}

static void write_time(struct control_writer *writer, int64_t nanos) {
    struct timeval coarse = timeval_from(nanos);
    struct timespec fine = timespec_from(nanos);
    if (socket_option(writer->socket, SOL_SOCKET, SO_TIMESTAMPNS)) {
        write_one(writer, SOL_SOCKET, SCM_TIMESTAMPNS, &fine, sizeof fine);
    } else {
        write_one(writer, SOL_SOCKET, SCM_TIMESTAMP, &coarse, sizeof coarse);
    }
}

static void write_header_fields(struct control_writer *writer, const struct origin *origin) {
    int hop_limit = origin->hop_limit;
    int traffic_class = origin->traffic_class;
    bool is_to_group = address_is_multicast(&origin->target);
    int interface =
        address_is_loopback(&origin->target) || is_to_group ? LOOPBACK_INDEX : OUTWARD_INDEX;
    struct in6_pktinfo v6 = {.ipi6_ifindex = (unsigned)interface};
    struct in_pktinfo v4 = {.ipi_ifindex = interface};
    memcpy(&v6.ipi6_addr, origin->target.bytes, sizeof v6.ipi6_addr);
    memcpy(&v4.ipi_addr, origin->target.bytes + V4_OFFSET, sizeof v4.ipi_addr);
    memcpy(&v4.ipi_spec_dst, (is_to_group ? &origin->source : &origin->target)->bytes + V4_OFFSET,
           sizeof v4.ipi_spec_dst);
    uint16_t port = __builtin_bswap16(origin->target.port);
    struct sockaddr_in v4_target = {
        .sin_family = AF_INET, .sin_port = port, .sin_addr = v4.ipi_addr};
    struct sockaddr_in6 v6_target = {
        .sin6_family = AF_INET6, .sin6_port = port, .sin6_addr = v6.ipi6_addr};
    write_if_asked(writer, IPPROTO_IPV6, IPV6_RECVPKTINFO, IPV6_PKTINFO, &v6, sizeof v6);
    if (address_is_v4(&origin->target)) {
        write_if_asked(writer, IPPROTO_IP, IP_PKTINFO, IP_PKTINFO, &v4, sizeof v4);
        write_if_asked(writer, IPPROTO_IP, IP_RECVTTL, IP_TTL, &hop_limit, sizeof hop_limit);
        write_if_asked(writer, IPPROTO_IP, IP_RECVTOS, IP_TOS, &origin->traffic_class, 1);
        write_if_asked(writer, IPPROTO_IP, IP_RECVORIGDSTADDR, IP_ORIGDSTADDR, &v4_target,
                       sizeof v4_target);
    } else {
        write_if_asked(writer, IPPROTO_IPV6, IPV6_RECVHOPLIMIT, IPV6_HOPLIMIT, &hop_limit,
                       sizeof hop_limit);
        write_if_asked(writer, IPPROTO_IPV6, IPV6_RECVTCLASS, IPV6_TCLASS, &traffic_class,
                       sizeof traffic_class);
        write_if_asked(writer, IPPROTO_IPV6, IPV6_RECVORIGDSTADDR, IPV6_ORIGDSTADDR, &v6_target,
                       sizeof v6_target);
    }
}

void control_messages_write(const struct socket *socket, struct msghdr *message,
                            const struct envelope *envelope) {
    struct control_writer writer = {socket, message, 0};
    if (socket->settings.type != SOCK_STREAM && socket->settings.changed_options) {
        if (passes_time(socket)) {
            write_time(&writer, envelope->origin.time);
        }
        if (socket_is_udp(socket)) {
            write_header_fields(&writer, &envelope->origin);
        }
    }
    if (passes_credentials(socket)) {
        struct ucred sender = socket_peer_credentials(socket, envelope->origin.pid);
        write_one(&writer, SOL_SOCKET, SCM_CREDENTIALS, &sender, sizeof sender);
    }
    if (envelope->rights_count > 0) {
        write_one(&writer, SOL_SOCKET, SCM_RIGHTS, envelope->rights,
                  envelope->rights_count * sizeof(int));
    }
    message->msg_controllen = writer.used;
}
