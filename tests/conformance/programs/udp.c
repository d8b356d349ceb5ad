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
