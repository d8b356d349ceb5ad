#include "host/init/streams.h"

#include "host/init/devices.h"
#include "ipc/shared.h"
#include "lib/confine/descriptors.h"
#include "lib/confine/fail.h"
#include "lib/service/service.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

static int socket_option(int fd, int option) {
    int value = 0;
    socklen_t size = sizeof value;
    must(getsockopt(fd, SOL_SOCKET, option, &value, &size), "look at a standard stream");
    return value;
}

/* Any other socket can be aimed elsewhere, and belongs to the host's network namespace. */
static bool has_one_peer_for_good(int fd) {
    struct sockaddr_storage peer;
    socklen_t size = sizeof peer;
    return socket_option(fd, SO_DOMAIN) == AF_UNIX && socket_option(fd, SO_TYPE) != SOCK_DGRAM &&
           getpeername(fd, (struct sockaddr *)&peer, &size) == 0;
}

/* Through a read-only mount, or else a workload of root's could change the mode of /dev/null. */
static void reopen_device(int fd, int flags, dev_t number) {
    AUTO_CLOSE int tree = device_tree_of(number);
    if (tree >= 0) {
        char path[32];
        (void)snprintf(path, sizeof path, "/proc/self/fd/%d", tree);
        AUTO_CLOSE int reopened = (int)must(open(path, flags), "reopen a standard stream");
        must(dup2(reopened, fd), "reopen a standard stream");
    }
}

void streams_confine(void) {
    for (int stream = 0; stream < plan_stream_count(plan); stream++) {
        int fd = plan_stream_descriptor(plan, stream);
        int flags = (int)must(fcntl(fd, F_GETFL), "look at a standard stream");
        struct stat status;
        must(fstat(fd, &status), "look at a standard stream");
        const char *name = stream < STREAM_COUNT ? "standard stream" : "descriptor";
        if (S_ISDIR(status.st_mode) || flags & O_PATH) {
            fail("mount it instead", "%s %d is a directory or a bare path", name, fd);
        }
        if (S_ISSOCK(status.st_mode) && !has_one_peer_for_good(fd)) {
            fail("pass it through a pipe, or use the userspace engine",
                 "%s %d is a socket with which the workload could reach the host's network", name,
                 fd);
        }
        if (S_ISCHR(status.st_mode) && !isatty(fd)) {
            reopen_device(fd, flags, status.st_rdev);
        }
    }
}
