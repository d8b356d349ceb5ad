#include "lib/confine/descriptors.h"

#include "lib/confine/fail.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

void close_if_open(const int *fd) {
    int saved_errno = errno;
    if (*fd >= 0) {
        close(*fd);
    }
    errno = saved_errno;
}

void keep_only_descriptors(const int *kept, size_t count) {
    for (int first = 0;;) {
        int next_kept = INT_MAX;
        for (size_t i = 0; i < count; i++) {
            if (kept[i] >= first && kept[i] < next_kept) {
                next_kept = kept[i];
            }
        }
        if (next_kept > first) {
            must(syscall(SYS_close_range, first, next_kept - 1, 0), "close inherited descriptors");
        }
        if (next_kept == INT_MAX) {
            return;
        }
        first = next_kept + 1;
    }
}

void move_descriptors(int *sources, int first, int end) {
    /* A source may itself sit at one of those numbers, so all move clear first. */
    for (int fd = first; fd < end; fd++) {
        sources[fd] = (int)must(fcntl(sources[fd], F_DUPFD, end), "pin a descriptor");
    }
    for (int fd = first; fd < end; fd++) {
        must(dup2(sources[fd], fd), "pin a descriptor");
    }
}

int make_placeholder(void) {
    int ends[2];
    must(pipe(ends), "create a pipe");
    close(ends[1]);
    return ends[0];
}

struct descriptor_message {
    struct msghdr header;
    struct iovec vector;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
};

static void prepare(struct descriptor_message *message, void *bytes, size_t size) {
    memset(message, 0, sizeof *message);
    message->vector = (struct iovec){.iov_base = bytes, .iov_len = size};
    message->header.msg_iov = &message->vector;
    message->header.msg_iovlen = 1;
    message->header.msg_control = message->control;
    message->header.msg_controllen = sizeof message->control;
}

long send_with_descriptor(int socket, const void *bytes, size_t size, int fd) {
    struct descriptor_message message;
    prepare(&message, (void *)bytes, size);
    struct cmsghdr *control = CMSG_FIRSTHDR(&message.header);
    control->cmsg_level = SOL_SOCKET;
    control->cmsg_type = SCM_RIGHTS;
    control->cmsg_len = CMSG_LEN(sizeof fd);
    memcpy(CMSG_DATA(control), &fd, sizeof fd);
    return sendmsg(socket, &message.header, MSG_NOSIGNAL);
}

long receive_with_descriptor(int socket, void *bytes, size_t size, int *fd) {
    struct descriptor_message message;
    prepare(&message, bytes, size);
    long received = recvmsg(socket, &message.header, 0);
    const struct cmsghdr *control = received < 0 ? NULL : CMSG_FIRSTHDR(&message.header);
    *fd = -1;
    if (control) {
        memcpy(fd, CMSG_DATA(control), sizeof *fd);
    }
    return received;
}

void send_descriptor(int socket, int fd) {
    long sent = send_with_descriptor(socket, "", 1, fd);
    if (sent < 0 && (errno == EPIPE || errno == ECONNRESET)) {
        fail_after_peer();
    }
    must(sent, "pass a descriptor to a service");
}

int receive_descriptor(int socket) {
    int fd;
    long received = receive_with_descriptor(socket, &(char){0}, 1, &fd);
    if (received == 0 || (received < 0 && errno == ECONNRESET)) {
        fail_after_peer();
    }
    must(received, "receive a descriptor");
    if (fd < 0) {
        errno = EMFILE; /* The kernel drops one that does not fit. */
        fail(NULL, "cannot receive a descriptor: %s", strerrordesc_np(EMFILE));
    }
    return fd;
}
