// Linked into a conformance program, this takes its connections out of the sandbox and back in.
//
// The first socket that is bound gets the port that is published, and connections to that port go
// to the host's side of it, which DETOUR_HOST_PORT names. Each is noted on standard error.
#include <netdb.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    PUBLISHED_PORT = 7000
};

static struct sockaddr_in host;

__attribute__((constructor)) static void find_host(void) {
    struct addrinfo *found;
    if (getaddrinfo("host.liteshield.internal", getenv("DETOUR_HOST_PORT"),
                    &(struct addrinfo){.ai_family = AF_INET}, &found) != 0) {
        abort();
    }
    host = *(struct sockaddr_in *)found->ai_addr;
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): those of libc are reserved
int bind(int fd, __CONST_SOCKADDR_ARG address, socklen_t size) {
    static bool has_bound;
    if (has_bound) {
        return (int)syscall(SYS_bind, fd, address.__sockaddr__, size);
    }
    has_bound = true;
    struct sockaddr_in published = *address.__sockaddr_in__;
    published.sin_port = htons(PUBLISHED_PORT);
    return (int)syscall(SYS_bind, fd, &published, sizeof published);
}

int connect(int fd, __CONST_SOCKADDR_ARG address, socklen_t size) {
    const struct sockaddr_in *target = address.__sockaddr_in__;
    if (target->sin_family == AF_INET && target->sin_port == htons(PUBLISHED_PORT) &&
        write(STDERR_FILENO, "detour\n", 7) > 0) {
        target = &host;
    }
    return (int)syscall(SYS_connect, fd, target, size);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
