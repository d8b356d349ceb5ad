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
    char byte;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
};

static void prepare(struct descriptor_message *message) {
    memset(message, 0, sizeof *message);
    message->vector = (struct iovec){.iov_base = &message->byte, .iov_len = 1};
    message->header.msg_iov = &message->vector;
    message->header.msg_iovlen = 1;
    message->header.msg_control = message->control;
    message->header.msg_controllen = sizeof message->control;
}

void send_descriptor(int socket, int fd) {
    struct descriptor_message message;
    prepare(&message);
    struct cmsghdr *control = CMSG_FIRSTHDR(&message.header);
    control->cmsg_level = SOL_SOCKET;
    control->cmsg_type = SCM_RIGHTS;
    control->cmsg_len = CMSG_LEN(sizeof fd);
    memcpy(CMSG_DATA(control), &fd, sizeof fd);
    ssize_t sent = sendmsg(socket, &message.header, MSG_NOSIGNAL);
    if (sent < 0 && (errno == EPIPE || errno == ECONNRESET)) {
        fail_after_peer();
    }
    must(sent, "pass a descriptor to a service");
}

int receive_descriptor(int socket) {
    struct descriptor_message message;
    prepare(&message);
    ssize_t received = recvmsg(socket, &message.header, 0);
    if (received == 0 || (received < 0 && errno == ECONNRESET)) {
        fail_after_peer();
    }
    must(received, "receive a descriptor");
    const struct cmsghdr *control = CMSG_FIRSTHDR(&message.header);
    if (!control) {
        errno = EMFILE; /* The kernel drops one that does not fit. */
        fail(NULL, "cannot receive a descriptor: %s", strerrordesc_np(EMFILE));
    }
    int fd;
    memcpy(&fd, CMSG_DATA(control), sizeof fd);
    return fd;
}
