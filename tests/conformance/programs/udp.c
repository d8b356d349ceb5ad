// UDP on the loopback.
#include "harness.h"

#include <arpa/inet.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

static struct sockaddr_in name_of(int fd) {
    struct sockaddr_in name = {0};
    MUST(getsockname(fd, (struct sockaddr *)&name, &(socklen_t){sizeof name}));
    return name;
}

static int bound(void) {
    struct sockaddr_in any_port = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int fd = MUST(socket(AF_INET, SOCK_DGRAM, 0));
    MUST(bind(fd, (struct sockaddr *)&any_port, sizeof any_port));
    return fd;
}

static long send_to(int fd, int receiver, const char *text) {
    struct sockaddr_in target = name_of(receiver);
    return sendto(fd, text, strlen(text), 0, (struct sockaddr *)&target, sizeof target);
}

static void connect_to(int fd, int peer) {
    struct sockaddr_in target = name_of(peer);
    MUST(connect(fd, (struct sockaddr *)&target, sizeof target));
}

CASE(a_reply_finds_the_sender) {
    int server = bound();
    int client = MUST(socket(AF_INET, SOCK_DGRAM, 0));
    struct sockaddr_in source = {0};
    char bytes[16];
    int waiting = 0;
    SHOW(write(client, "nowhere", 7));
    SHOW(send_to(client, server, "question"));
    SHOW(recv(server, bytes, sizeof bytes, MSG_PEEK));
    MUST(ioctl(server, FIONREAD, &waiting));
    SHOW(waiting);
    SHOW(recvfrom(server, bytes, 3, 0, (struct sockaddr *)&source, &(socklen_t){sizeof source}));
    say("%s", inet_ntoa(source.sin_addr));
    CHECK(source.sin_port == name_of(client).sin_port);
    SHOW(sendto(server, "answer", 6, 0, (struct sockaddr *)&source, sizeof source));
    show_read(client);
    SHOW(recv(server, bytes, sizeof bytes, MSG_DONTWAIT));
}

CASE(ports_are_apart_from_those_of_tcp) {
    struct sockaddr_in name = name_of(bound());
    SHOW(bind(MUST(socket(AF_INET, SOCK_DGRAM, 0)), (struct sockaddr *)&name, sizeof name));
    SHOW(connect(MUST(socket(AF_INET, SOCK_STREAM, 0)), (struct sockaddr *)&name, sizeof name));
}

CASE(a_connected_socket_hears_only_its_peer_and_of_its_absence) {
    static char too_large[70000];
    int own = bound();
    int peer = bound();
    connect_to(own, peer);
    SHOW(send_to(bound(), own, "stranger"));
    SHOW(send_to(peer, own, "peer"));
    show_read(own);
    SHOW(write(own, too_large, sizeof too_large));
    MUST(close(peer));
    SHOW(write(own, "anyone", 6));
    show_read(own);
}

CASE(disconnecting_gives_up_the_address_that_connecting_chose) {
    int fd = MUST(socket(AF_INET, SOCK_DGRAM, 0));
    connect_to(fd, bound());
    say("%s %d", inet_ntoa(name_of(fd).sin_addr), name_of(fd).sin_port != 0);
    SHOW(connect(fd, &(struct sockaddr){.sa_family = AF_UNSPEC}, sizeof(struct sockaddr)));
    say("%s %d", inet_ntoa(name_of(fd).sin_addr), name_of(fd).sin_port != 0);
}

CASE(recvmmsg_takes_what_is_there) {
    int fd = bound();
    char bytes[3][8];
    struct iovec parts[3];
    struct mmsghdr messages[3];
    for (int i = 0; i < 3; i++) {
        parts[i] = (struct iovec){bytes[i], sizeof bytes[i]};
        messages[i] = (struct mmsghdr){.msg_hdr = {.msg_iov = &parts[i], .msg_iovlen = 1}};
    }
    MUST(send_to(fd, fd, "one"));
    MUST(send_to(fd, fd, "much too long"));
    SHOW(recvmmsg(fd, messages, 2, 0, NULL));
    say("%u %u %d", messages[0].msg_len, messages[1].msg_len, messages[1].msg_hdr.msg_flags);
    MUST(send_to(fd, fd, "last"));
    SHOW(recvmmsg(fd, messages, 3, MSG_WAITFORONE, NULL));
}

static void set_option(int fd, int level, int name, int value) {
    MUST(setsockopt(fd, level, name, &value, sizeof value));
}

static long send_with(int fd, int level, int type, const void *value, size_t size) {
    _Alignas(struct cmsghdr) char control[64] = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){"x", 1},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = CMSG_SPACE(size)};
    struct cmsghdr *header = (struct cmsghdr *)control;
    header->cmsg_level = level;
    header->cmsg_type = type;
    header->cmsg_len = CMSG_LEN(size);
    memcpy(CMSG_DATA(header), value, size);
    return sendmsg(fd, &message, 0);
}

static void show_control(int fd, size_t room) {
    _Alignas(struct cmsghdr) unsigned char control[256] = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){&(char){0}, 1},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = room};
    MUST(recvmsg(fd, &message, 0));
    say("flags %d, %zu bytes", message.msg_flags, (size_t)message.msg_controllen);
    for (size_t at = 0; at < message.msg_controllen; at += 8) {
        uint64_t word;
        memcpy(&word, control + at, sizeof word);
        say("%016llx", (unsigned long long)word);
    }
}

CASE(ipv4_header_fields_travel_as_control_messages) {
    int fd = bound();
    connect_to(fd, fd);
    set_option(fd, IPPROTO_IP, IP_PKTINFO, 1);
    set_option(fd, IPPROTO_IP, IP_RECVTTL, 1);
    set_option(fd, IPPROTO_IP, IP_RECVTOS, 1);
    set_option(fd, IPPROTO_IP, IP_TTL, 9);
    SHOW(send_with(fd, IPPROTO_IP, IP_TOS, &(int){16}, sizeof(int)));
    show_control(fd, 256);
    SHOW(send_with(fd, IPPROTO_IP, IP_TTL, &(int){3}, sizeof(int)));
    show_control(fd, 256);
    SHOW(send_with(fd, IPPROTO_IP, IP_TTL, &(int){0}, sizeof(int)));
    SHOW(setsockopt(fd, IPPROTO_IP, IP_TTL, &(int){256}, sizeof(int)));
}

CASE(ipv6_header_fields_are_cut_to_the_room_that_there_is) {
    struct sockaddr_in6 name = {.sin6_family = AF_INET6, .sin6_addr = IN6ADDR_LOOPBACK_INIT};
    int fd = socket(AF_INET6, SOCK_DGRAM, 0);
    if (bind(fd, (struct sockaddr *)&name, sizeof name) < 0) {
        skip("IPv6 on the loopback");
    }
    MUST(getsockname(fd, (struct sockaddr *)&name, &(socklen_t){sizeof name}));
    MUST(connect(fd, (struct sockaddr *)&name, sizeof name));
    set_option(fd, IPPROTO_IPV6, IPV6_RECVPKTINFO, 1);
    set_option(fd, IPPROTO_IPV6, IPV6_RECVHOPLIMIT, 1);
    set_option(fd, IPPROTO_IPV6, IPV6_RECVTCLASS, 1);
    set_option(fd, IPPROTO_IPV6, IPV6_TCLASS, 32);
    static const size_t rooms[] = {256, 0, 15, 16, 40, 58, 64};
    for (size_t i = 0; i < sizeof rooms / sizeof *rooms; i++) {
        MUST(send_with(fd, IPPROTO_IPV6, IPV6_HOPLIMIT, &(int){2}, sizeof(int)));
        show_control(fd, rooms[i]);
    }
    SHOW(send_with(fd, IPPROTO_IPV6, IPV6_HOPLIMIT, "12345", 5));
}

CASE(a_datagram_is_stamped_with_its_arrival) {
    int fd = bound();
    _Alignas(struct cmsghdr) char control[64];
    struct msghdr message = {.msg_control = control, .msg_controllen = sizeof control};
    struct timespec stamp;
    set_option(fd, SOL_SOCKET, SO_TIMESTAMPNS, 1);
    time_t before = time(NULL);
    MUST(send_to(fd, fd, ""));
    SHOW(recvmsg(fd, &message, 0));
    SHOW(((struct cmsghdr *)control)->cmsg_type);
    memcpy(&stamp, CMSG_DATA((struct cmsghdr *)control), sizeof stamp);
    CHECK(stamp.tv_sec >= before && stamp.tv_sec <= time(NULL) + 1);
}

static int bound_to(const char *host, in_port_t port) {
    struct sockaddr_in name = {AF_INET, port, {inet_addr(host)}, {0}};
    int fd = MUST(socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK, 0));
    set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
    MUST(bind(fd, (struct sockaddr *)&name, sizeof name));
    return fd;
}

static int change_membership(int fd, int option, const char *group) {
    struct ip_mreq request = {{inet_addr(group)}, {htonl(INADDR_LOOPBACK)}};
    return setsockopt(fd, IPPROTO_IP, option, &request, sizeof request);
}

CASE(a_group_on_the_loopback_reaches_those_who_listen_to_it) {
    const char *group = "239.200.1.9";
    int member = bound_to(group, 0);
    int bystander = bound_to("0.0.0.0", name_of(member).sin_port);
    int choosy = bound_to("0.0.0.0", name_of(member).sin_port);
    int sender = MUST(socket(AF_INET, SOCK_DGRAM, 0));
    set_option(choosy, IPPROTO_IP, IP_MULTICAST_ALL, 0);
    set_option(sender, IPPROTO_IP, IP_MULTICAST_IF, (int)htonl(INADDR_LOOPBACK));
    SHOW(send_to(sender, member, "too early"));
    SHOW(change_membership(member, IP_ADD_MEMBERSHIP, "10.0.0.1"));
    SHOW(change_membership(member, IP_ADD_MEMBERSHIP, group));
    SHOW(change_membership(member, IP_ADD_MEMBERSHIP, group));
    SHOW(send_to(sender, member, "to all"));
    pause_milliseconds(20);
    show_read(member);
    show_read(bystander);
    show_read(choosy);
    set_option(member, IPPROTO_IP, IP_RECVTTL, 1);
    set_option(member, IPPROTO_IP, IP_PKTINFO, 1);
    connect_to(sender, member);
    SHOW(write(sender, "x", 1));
    pause_milliseconds(20);
    show_control(member, 256);
    SHOW(change_membership(member, IP_DROP_MEMBERSHIP, group));
    SHOW(change_membership(member, IP_DROP_MEMBERSHIP, group));
    SHOW(write(sender, "too late", 8));
    show_read(member);
}

CASE(a_datagram_tells_where_it_was_sent) {
    int fd = bound();
    _Alignas(struct cmsghdr) char control[64];
    struct msghdr message = {.msg_control = control, .msg_controllen = sizeof control};
    struct sockaddr_in own = name_of(fd);
    set_option(fd, IPPROTO_IP, IP_RECVORIGDSTADDR, 1);
    MUST(send_to(fd, fd, ""));
    SHOW(recvmsg(fd, &message, 0));
    CHECK(memcmp(CMSG_DATA((struct cmsghdr *)control), &own, sizeof own) == 0);
    SHOW(sendto(fd, "!", 1, MSG_OOB, (struct sockaddr *)&own, sizeof own));
}

CASE(bad_arguments_are_found_whoever_listens) {
    int fd = bound();
    int gone = bound();
    struct sockaddr_in nobody = name_of(gone);
    int value;
    MUST(close(gone));
    SHOW(sendto(fd, bad_pointer(), 10, 0, (struct sockaddr *)&nobody, sizeof nobody));
    SHOW(recvmsg(fd, &(struct msghdr){.msg_name = &nobody, .msg_namelen = -1}, MSG_DONTWAIT));
    SHOW(getsockopt(fd, 500, 1, &value, &(socklen_t){sizeof value}));
    SHOW(setsockopt(fd, 500, 1, &value, sizeof value));
}
