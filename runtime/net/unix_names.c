/*
 * The names of Unix sockets. A path is a node in the file tree, which stands for the socket by its
 * inode, so it can be renamed and linked. The host's sockets are reached through net.
 */
#include "net/sockets.h"

#include "text.h"
#include "tree/paths.h"

#include <sys/un.h>
#include <unistd.h>

enum {
    AUTOMATIC_NAME_DIGITS = 5
};

bool unix_name_is_path(const struct unix_name *name) {
    return name->size > 0 && name->bytes[0] != '\0';
}

long unix_name_read(guest_ptr bytes, int size, struct unix_name *name) {
    struct sockaddr_un given = {0};
    if (size < (int)sizeof given.sun_family || (size_t)size > sizeof given) {
        return -EINVAL;
    }
    if (copy_in(&given, bytes, (size_t)size) < 0) {
        return -EFAULT;
    }
    *name = (struct unix_name){.size = (uint8_t)((size_t)size - sizeof given.sun_family)};
    memcpy(name->bytes, given.sun_path, name->size);
    if (unix_name_is_path(name)) {
        name->size = (uint8_t)(strlen(name->bytes) + 1);
    }
    return given.sun_family == AF_UNIX ? 0 : -EINVAL;
}

long unix_name_write(const struct unix_name *name, guest_ptr bytes, guest_ptr size_address) {
    struct {
        sa_family_t family;
        char path[sizeof name->bytes];
    } answer = {.family = AF_UNIX};
    memcpy(answer.path, name->bytes, name->size);
    return write_sized(&answer, sizeof answer.family + name->size, bytes, size_address);
}

static long identify(const struct path *path, struct unix_name *name) {
    struct file_status status;
    long result = path_status(path, 0, &status);
    if (result == 0) {
        name->file = file_identity_of(&status);
    }
    return result < 0 || S_ISSOCK(status.mode) ? result : -ECONNREFUSED;
}

long unix_name_create(struct unix_name *name, uint32_t endpoint) {
    if (name->size == 0) {
        struct text text = text_in(name->bytes + 1, sizeof name->bytes - 1);
        text_add_number(&text, 0x10000 + tables()->next_port++ % 0xf0000, 16);
        name->size = 1 + AUTOMATIC_NAME_DIGITS;
    }
    if (!unix_name_is_path(name)) {
        return 0;
    }
    DECLARE_PATH(path);
    long result = path_take(&path, AT_FDCWD, (guest_ptr)name->bytes, 0);
    /* One that is connected has no channel left for net. */
    const struct socket *socket = socket_at(endpoint);
    int type = socket->state == SOCKET_UNCONNECTED ? socket->settings.type : 0;
    result = result < 0 ? result : path_bind_socket(&path, type, endpoint / 2);
    if (result < 0) {
        return result == -EEXIST ? -EADDRINUSE : result;
    }
    long error = identify(&path, name);
    return error ? error : result;
}

long unix_name_look_up(struct unix_name *name) {
    if (!unix_name_is_path(name)) {
        return name->size > 0 ? 0 : -EINVAL;
    }
    DECLARE_PATH(path);
    long result = path_take(&path, AT_FDCWD, (guest_ptr)name->bytes, 0);
    result = result < 0 ? result : identify(&path, name);
    result = result < 0 ? result : path_access(&path, 0, W_OK);
    return result == -EROFS ? 0 : result;
}

long unix_name_offer(const struct unix_name *name, uint32_t endpoint) {
    DECLARE_PATH(path);
    long result = unix_name_is_path(name) ? path_take(&path, AT_FDCWD, (guest_ptr)name->bytes, 0)
                                          : -ECONNREFUSED;
    return result < 0 ? result : path_offer_socket(&path, endpoint / 2);
}

struct peer_request unix_name_request(const struct unix_name *name) {
    struct peer_request request = {
        .target = PEER_TO_UNIX, .name_size = name->size, .file = name->file};
    memcpy(request.name, name->bytes, name->size);
    return request;
}

uint16_t unix_name_chain(const struct unix_name *name) {
    uint32_t hash = (uint32_t)name->file.inode;
    for (size_t i = 0; !unix_name_is_path(name) && i < name->size; i++) {
        hash = hash * 31 + (uint8_t)name->bytes[i];
    }
    return (uint16_t)(1 + hash % UNIX_NAME_CHAINS);
}

bool unix_name_same(const struct unix_name *first, const struct unix_name *second) {
    if (unix_name_is_path(first) || unix_name_is_path(second)) {
        return same_file(first->file, second->file);
    }
    return first->size == second->size && memcmp(first->bytes, second->bytes, first->size) == 0;
}
