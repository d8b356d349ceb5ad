/* Fs's side of lib/service/socket_offers.h. */
#include "fs/denials.h"
#include "fs/resolve.h"
#include "fs/special_files.h"
#include "fs/staging.h"
#include "handlers.h"
#include "lib/confine/descriptors.h"
#include "lib/service/service.h"
#include "lib/service/socket_offers.h"

#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MAX_OWN_SOCKETS = 4096
};

int socket_offers_fd = -1;

static struct file_identity own_sockets[MAX_OWN_SOCKETS];
static size_t own_socket_count;

void socket_note_created(const struct place *place) {
    own_sockets[own_socket_count++ % MAX_OWN_SOCKETS] = file_identity_of(&place->status);
}

static bool is_hosts(const struct place *place) {
    for (size_t i = 0; i < own_socket_count && i < MAX_OWN_SOCKETS; i++) {
        if (same_file(own_sockets[i], file_identity_of(&place->status))) {
            return false;
        }
    }
    return S_ISSOCK(place->status.mode) && place->mount->spec &&
           place->mount->spec->type == MOUNT_HOST;
}

static unsigned number_in_net(const struct plan_mount *mount) {
    unsigned number = 0;
    for (size_t i = 0; i < plan->mount_count && strcmp(plan->mounts[i].path, mount->path) != 0;
         i++) {
        number += plan->mounts[i].sockets;
    }
    return number;
}

long handle_fs_offer_socket(struct call *call, struct fs_offer_socket_arguments guest) {
    struct place place;
    int error = resolve_existing(call, guest.base, 0, &place);
    if (error) {
        return error;
    }
    /* The host may have reused an inode of the sandbox's, so that only decides about the message.
     */
    if (!S_ISSOCK(place.status.mode) || !place.mount->spec || !place.mount->spec->sockets) {
        return is_hosts(&place) ? deny(REPORT_HOST_SOCKET, &place, -1, -ECONNREFUSED)
                                : -ECONNREFUSED;
    }
    struct socket_offer offer = {.channel = (uint32_t)guest.channel};
    int length = snprintf(offer.path, sizeof offer.path, "/%u%s", number_in_net(place.mount->spec),
                          place.path + place.mount_length);
    if ((size_t)length >= sizeof offer.path) {
        return -ENAMETOOLONG;
    }
    return write(socket_offers_fd, &offer, sizeof offer) < 0 ? -EAGAIN : 0;
}

bool socket_is_for_host(const struct place *place, int64_t guest_type) {
    const struct mount *mount = place->mount;
    return (guest_type == SOCK_STREAM || guest_type == SOCK_DGRAM) && mount->spec &&
           mount->spec->sockets && mount->writable && mount->backend->bind_socket;
}

/* The new name takes the socket's own mode, so it is never more open than it should be. */
int socket_bind_for_host(const struct place *place, mode_t mode, int type, uint32_t channel) {
    AUTO_CLOSE int fd = socket(AF_UNIX, type | SOCK_NONBLOCK, 0);
    char path[32];
    (void)snprintf(path, sizeof path, "fd/%d", fd);
    if (fd < 0 || fchmodat(staging_root(), path, mode & 0777, 0) < 0) {
        return -errno;
    }
    int error = place->mount->backend->bind_socket(place, fd);
    struct socket_offer offer = {.channel = channel, .bound_type = (uint32_t)type};
    if (!error && send_with_descriptor(socket_offers_fd, &offer, sizeof offer, fd) < 0) {
        return -ENOBUFS;
    }
    return error;
}
