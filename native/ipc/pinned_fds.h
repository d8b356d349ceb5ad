/* How a guest process reaches the outside. */
#pragma once

/* Host descriptors that every guest process holds. Its filter does not let it close them. */
enum {
    STREAM_COUNT = 3,
    SHARED_MEMORY_FD = 3,
    RUNTIME_FD = 4,
    CORE_WAKE_FD = 5,
    NET_WAKE_FD = 6,
    RANDOM_FD = 7,       /* /dev/urandom, for reading, unless the next or KVM_FD has its place */
    SOCKET_QUEUE_FD = 7, /* see switching.h */
    PINNED_FD_COUNT = 8,
};

/*
 * The descriptors of `run --pass-fd` are further streams, numbered after the standard ones. A guest
 * process holds them from FIRST_PASSED_FD on, whichever numbers the program knows them by.
 */
enum {
    MAX_PASSED_FDS = 5,
    MAX_CALLER_STREAMS = STREAM_COUNT + MAX_PASSED_FDS, /* A set of streams is one byte. */
    FIRST_PASSED_FD = 10,
};

static inline int guest_descriptor_of_stream(unsigned stream) {
    return (int)(stream < STREAM_COUNT ? stream : FIRST_PASSED_FD + stream - STREAM_COUNT);
}

/* Under `mode: switch`, the eventfds that wake threads that are waiting for host sockets. */
enum {
    FIRST_BELL_FD = 32,
    BELL_COUNT = 32,
};

/* Under `engine: kvm`, RUNTIME_FD is the monitor, which keeps these two from the guest. */
enum {
    KVM_FD = 7,
    DEBUGGER_FD = 8,
};

/* Without namespaces, the guest also holds this one, and never uses it: see launcher/workload.c. */
enum {
    LAST_RESORT_FD = 9
};

/*
 * The number of `epoll_wait_old`, which seccomp turns into a notification for fs. Linux has never
 * implemented it, yet the allow lists of Docker, Podman and systemd have it. That matters because a
 * refusal by a filter that the sandbox inherits would outrank the notification.
 */
enum {
    DOORBELL_SYSCALL = 215
};

/* Under a larger limit, Linux would put the monitor among the guest's addresses. */
#define LARGEST_GUEST_STACK (4ULL << 30)
