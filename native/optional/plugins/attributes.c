/* Modes, owners, times and extended attributes. Each place has just been looked up. */
#include "optional/plugins/plugin.h"

#include "fs/stored_files.h"

#include <stdio.h>
#include <string.h>
#include <sys/xattr.h>
#include <time.h>
#include <unistd.h>

_Static_assert(XATTR_SIZE_MAX == LITESHIELD_ATTRIBUTE_SIZE && XATTR_LIST_MAX == XATTR_SIZE_MAX &&
                   XATTR_NAME_MAX < LITESHIELD_NAME_SIZE,
               "an attribute fits a request");

static int change(const struct place *place, unsigned fields, struct liteshield_status status) {
    struct liteshield_request request = {.operation = LITESHIELD_CHANGE,
                                         .flags = fields,
                                         .node = place->status.inode,
                                         .status = status};
    return channel_order(place->mount->plugin, &request);
}

int plugin_change_mode(const struct place *place, mode_t mode) {
    return change(place, LITESHIELD_MODE,
                  (struct liteshield_status){.mode = (place->status.mode & S_IFMT) | mode});
}

int plugin_change_owner(const struct place *place, uid_t user, gid_t group) {
    int error = stored_permit_owner(user, group);
    struct liteshield_status status = {
        .uid = user == (uid_t)-1 ? place->status.uid : user,
        .gid = group == (gid_t)-1 ? place->status.gid : group,
    };
    return error ? error : change(place, LITESHIELD_OWNER, status);
}

int plugin_set_times(const struct place *place, const struct timespec times[2]) {
    if (!stored_is_valid_time(times[0]) || !stored_is_valid_time(times[1])) {
        return -EINVAL;
    }
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    struct liteshield_time chosen[2] = {0};
    unsigned fields = 0;
    for (int i = 0; i < 2; i++) {
        struct timespec time = times[i].tv_nsec == UTIME_NOW ? now : times[i];
        if (time.tv_nsec != UTIME_OMIT) {
            chosen[i] = (struct liteshield_time){time.tv_sec, time.tv_nsec};
            fields |= i == 0 ? LITESHIELD_ACCESSED : LITESHIELD_MODIFIED;
        }
    }
    /* Stores that were found later would change the time again. */
    mappings_write_back(files_find(place->mount->plugin, place->status.inode));
    return fields ? change(place, fields,
                           (struct liteshield_status){.accessed = chosen[0], .modified = chosen[1]})
                  : 0;
}

static int name_attribute(const struct place *place, const char *name, int access,
                          struct liteshield_request *request) {
    request->node = place->status.inode;
    (void)snprintf(request->name, sizeof request->name, "%s", name);
    if (!S_ISREG(place->status.mode) && !S_ISDIR(place->status.mode)) {
        return access == W_OK ? -EPERM : -ENODATA;
    }
    return strcmp(name, "user.") == 0 ? -EINVAL : stored_permit(place->status.mode, access);
}

/* Leaves the value in the plugin's buffer. */
static long fetch_attribute(const struct place *place, const char *name, int access) {
    struct plugin *plugin = place->mount->plugin;
    struct liteshield_request request = {.operation = LITESHIELD_GET_ATTRIBUTE,
                                         .size = XATTR_SIZE_MAX};
    int error = name_attribute(place, name, access, &request);
    return error ? error : channel_fetch(plugin, &request, plugin->in_plugin);
}

/* With a size of 0, only measures. */
long plugin_get_attribute(const struct place *place, const char *name, void *value, size_t size) {
    long length = fetch_attribute(place, name, R_OK);
    if (length < 0 || size == 0) {
        return length;
    }
    if ((size_t)length > size) {
        return -ERANGE;
    }
    memcpy(value, place->mount->plugin->in_plugin, (size_t)length);
    return length;
}

long plugin_list_attributes(const struct place *place, char *names, size_t size) {
    struct plugin *plugin = place->mount->plugin;
    struct liteshield_request request = {
        .operation = LITESHIELD_LIST_ATTRIBUTES, .node = place->status.inode, .size = size};
    long length = channel_fetch(plugin, &request, names);
    if (length > 0 && names[length - 1] != '\0') {
        channel_reject(plugin, "a list of attributes does not end with NUL");
    }
    return length == -EOPNOTSUPP ? 0 : length;
}

int plugin_set_attribute(const struct place *place, const char *name, const void *value,
                         size_t size, int flags) {
    if (flags & ~(XATTR_CREATE | XATTR_REPLACE)) {
        return -EINVAL;
    }
    struct liteshield_request request = {.operation = LITESHIELD_SET_ATTRIBUTE, .size = size};
    int error = name_attribute(place, name, W_OK, &request);
    long length = error || !flags ? 0 : fetch_attribute(place, name, W_OK);
    if (error || (length < 0 && length != -ENODATA)) {
        return error ? error : (int)length;
    }
    if (flags & (length >= 0 ? XATTR_CREATE : XATTR_REPLACE)) {
        return length >= 0 ? -EEXIST : -ENODATA;
    }
    return (int)channel_send(place->mount->plugin, &request, value);
}

int plugin_remove_attribute(const struct place *place, const char *name) {
    struct liteshield_request request = {.operation = LITESHIELD_REMOVE_ATTRIBUTE};
    int error = name_attribute(place, name, W_OK, &request);
    return error ? error : channel_order(place->mount->plugin, &request);
}
