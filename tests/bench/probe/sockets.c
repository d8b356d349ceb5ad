/* Connections to a listener outside. The subject is its host, and the crowd's size its port. */
#include "probe.h"

#include <netdb.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

static struct sockaddr_in listener_address;

static void find_listener(void) {
    struct addrinfo *found;
    require(getaddrinfo(subject_path, NULL, &(struct addrinfo){.ai_family = AF_INET}, &found) == 0,
            "getaddrinfo");
    listener_address = *(struct sockaddr_in *)found->ai_addr;
    listener_address.sin_port = htons((uint16_t)crowd_size);
    freeaddrinfo(found);
}

static void connect_and_close(uint64_t iteration) {
    (void)iteration;
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    require(connect(fd, (struct sockaddr *)&listener_address, sizeof listener_address) == 0,
            "connect");
    require(close(fd) == 0, "close");
}

/* It answers each close with a reset, so that no port stays in TIME_WAIT and slows later rounds. */
void accept_clients(const char *port) {
    struct sockaddr_in address = {.sin_family = AF_INET,
                                  .sin_port = htons((uint16_t)strtoul(port, NULL, 10)),
                                  .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    struct linger at_once = {.l_onoff = 1};
    require(setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
                setsockopt(listener, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once) == 0 &&
                bind(listener, (struct sockaddr *)&address, sizeof address) == 0 &&
                listen(listener, SOMAXCONN) == 0,
            "listen");
    require(puts("waiting") >= 0 && fflush(stdout) == 0, "write");
    struct pollfd sources[] = {{STDIN_FILENO, POLLIN, 0}, {listener, POLLIN, 0}};
    while (poll(sources, 2, -1) > 0 && !sources[0].revents) {
        char byte;
        int client = accept(listener, NULL, NULL);
        require(read(client, &byte, 1) == 0 && close(client) == 0, "a client");
    }
}

const struct operation socket_operations[] = {
    {"connect", connect_and_close, find_listener, NULL},
    {0},
};
