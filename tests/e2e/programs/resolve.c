/* Prints the first IPv4 address of a name. Each C library has a resolver of its own. */
#include <arpa/inet.h>
#include <netdb.h>
#include <stdio.h>

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        struct addrinfo *found;
        if (getaddrinfo(argv[i], NULL, &(struct addrinfo){.ai_family = AF_INET}, &found) != 0) {
            puts("unknown");
            continue;
        }
        puts(inet_ntoa(((struct sockaddr_in *)found->ai_addr)->sin_addr));
        freeaddrinfo(found);
    }
    return 0;
}
