/* Fs's side of lib/service/socket_offers.h. */
#include "fs/denials.h"
#include "fs/resolve.h"
#include "fs/special_files.h"
#include "handlers.h"
#include "lib/service/service.h"
#include "lib/service/socket_offers.h"

#include <stdio.h>
#include <string.h>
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
