/* The network loads that no packaged tool gives. Everything is on 127.0.0.1.
 *
 *   traffic echo PORT               a UDP echo server
 *   traffic udp PORT CONNECTIONS    its client, with 50 packets in flight over all its sockets
 *   traffic redis PORT CONNECTIONS  reads and updates, half each, one request at a time on each
 *
 * A client checks every reply, and prints "N operations in T ns" for a warm-up and then for a
 * second.
 */
#include <arpa/inet.h>
#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <time.h>
#include <unistd.h>

enum {
    MOST_CONNECTIONS = 1000,
    PACKETS_IN_FLIGHT = 50,
    PACKET_SIZE = 64,
    LOSS_MILLISECONDS = 100,
    KEYS = 10000, /* redis.py stores these first. */
    VALUE_SIZE = 1000,
    MESSAGE_SIZE = VALUE_SIZE + 100,
    WARM_UP_NANOSECONDS = 200 * 1000 * 1000,
    MEASURED_NANOSECONDS = 1000 * 1000 * 1000,
};

struct connection {
    int socket;
    int reply_size;
    int received;
    char reply[MESSAGE_SIZE];
};

/* Takes what has arrived, sends the next request if a reply is complete, and counts those. */
typedef int (*receiver)(struct connection *);

static struct connection connections[MOST_CONNECTIONS];
static int connection_count;
static struct sockaddr_in address = {.sin_family = AF_INET};
static int event_set;

static void require(bool condition, const char *what) {
    if (!condition) {
        fprintf(stderr, "traffic: wrong result from %s (last error: %s)\n", what, strerror(errno));
        exit(EXIT_FAILURE);
    }
}

static uint64_t now(void) {
    struct timespec time;
    require(clock_gettime(CLOCK_MONOTONIC, &time) == 0, "clock_gettime");
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

static void serve_echo(void) {
    int server = socket(AF_INET, SOCK_DGRAM, 0);
    require(bind(server, (struct sockaddr *)&address, sizeof address) == 0, "bind");
    require(puts("listening") >= 0 && fflush(stdout) == 0, "write");
    for (;;) {
        char packet[PACKET_SIZE];
        struct sockaddr client;
        socklen_t length = sizeof client;
        ssize_t size = recvfrom(server, packet, sizeof packet, 0, &client, &length);
        require(size >= 0 && sendto(server, packet, size, 0, &client, length) == size, "echoing");
    }
}

static void connect_all(int type) {
    event_set = epoll_create1(0);
    for (int index = 0; index < connection_count; index++) {
        int descriptor = socket(AF_INET, type, 0);
        struct epoll_event event = {.events = EPOLLIN, .data.ptr = &connections[index]};
        require(connect(descriptor, (struct sockaddr *)&address, sizeof address) == 0, "connect");
        require(epoll_ctl(event_set, EPOLL_CTL_ADD, descriptor, &event) == 0, "epoll_ctl");
        connections[index].socket = descriptor;
    }
}

/* A packet names its socket, so that an echo to the wrong one is noticed. */
static void send_packet(void) {
    static int turn;
    struct connection *connection = &connections[turn];
    turn = (turn + 1) % connection_count;
    snprintf(connection->reply, PACKET_SIZE, "%0*d", PACKET_SIZE - 1, connection->socket);
    require(write(connection->socket, connection->reply, PACKET_SIZE) == PACKET_SIZE, "write");
}

static void send_window(void) {
    for (int count = 0; count < PACKETS_IN_FLIGHT; count++) {
        send_packet();
    }
}

static int receive_packet(struct connection *connection) {
    char packet[PACKET_SIZE + 1];
    require(read(connection->socket, packet, sizeof packet) == PACKET_SIZE, "read");
    require(memcmp(packet, connection->reply, PACKET_SIZE) == 0, "the echo");
    send_packet();
    return 1;
}

/* A key's value is its number, padded with zeros. An update writes the same again. */
static void send_command(struct connection *connection) {
    char command[MESSAGE_SIZE];
    int key = (int)(random() % KEYS);
    int size;
    if (random() % 2) {
        size = sprintf(command, "*2\r\n$3\r\nGET\r\n$4\r\n%04d\r\n", key);
        connection->reply_size =
            sprintf(connection->reply, "$%d\r\n%0*d\r\n", VALUE_SIZE, VALUE_SIZE, key);
    } else {
        size = sprintf(command, "*3\r\n$3\r\nSET\r\n$4\r\n%04d\r\n$%d\r\n%0*d\r\n", key, VALUE_SIZE,
                       VALUE_SIZE, key);
        connection->reply_size = sprintf(connection->reply, "+OK\r\n");
    }
    connection->received = 0;
    require(write(connection->socket, command, size) == size, "write");
}

static int receive_reply(struct connection *connection) {
    char piece[MESSAGE_SIZE];
    ssize_t size = read(connection->socket, piece, sizeof piece);
    require(size > 0 && size <= connection->reply_size - connection->received, "read");
    require(memcmp(piece, connection->reply + connection->received, size) == 0, "Redis");
    connection->received += (int)size;
    if (connection->received < connection->reply_size) {
        return 0;
    }
    send_command(connection);
    return 1;
}

/* `after_silence`, if given, makes up for lost packets. */
static void exchange(receiver receive, void (*after_silence)(void), uint64_t nanoseconds) {
    static struct epoll_event events[MOST_CONNECTIONS];
    uint64_t replies = 0;
    uint64_t start = now();
    while (now() - start < nanoseconds) {
        int ready = epoll_wait(event_set, events, MOST_CONNECTIONS, LOSS_MILLISECONDS);
        for (int index = 0; index < ready; index++) {
            replies += receive(events[index].data.ptr);
        }
        if (ready == 0 && after_silence) {
            after_silence();
        }
    }
    printf("%ju operations in %ju ns\n", (uintmax_t)replies, (uintmax_t)(now() - start));
}

static void measure(receiver receive, void (*after_silence)(void)) {
    exchange(receive, after_silence, WARM_UP_NANOSECONDS);
    exchange(receive, after_silence, MEASURED_NANOSECONDS);
}

int main(int argc, char **argv) {
    require(argc == 3 || argc == 4, "the command line");
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    address.sin_port = htons(strtol(argv[2], NULL, 10));
    if (strcmp(argv[1], "echo") == 0) {
        serve_echo();
    }
    connection_count = argc == 4 ? (int)strtol(argv[3], NULL, 10) : 0;
    require(connection_count > 0 && connection_count <= MOST_CONNECTIONS, "the command line");
    if (strcmp(argv[1], "udp") == 0) {
        connect_all(SOCK_DGRAM);
        send_window();
        measure(receive_packet, send_window);
    } else {
        connect_all(SOCK_STREAM);
        for (int index = 0; index < connection_count; index++) {
            send_command(&connections[index]);
        }
        measure(receive_reply, NULL);
    }
    return EXIT_SUCCESS;
}
