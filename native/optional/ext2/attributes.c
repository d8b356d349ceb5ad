/* Modes, owners, times and extended attributes. */
#include "optional/ext2/ext2.h"

#include "fs/tree.h"
#include "operations.h"

#include <string.h>
#include <sys/xattr.h>
#include <unistd.h>

static int find_changeable(const struct place *place, struct inode *inode) {
    int error = volume_check_changeable(place->mount->volume);
    return error ? error : directory_walk(place, place->length, inode);
}

static int touch_and_tell(const struct place *place, struct inode *inode, unsigned times,
                          uint32_t event) {
    int error = inode_touch(inode, times);
    if (!error && event) {
        events_of_place(place, inode, event);
    }
    return error;
}

int ext2_change_mode(const struct place *place, mode_t mode) {
    HOLD_VOLUMES;
    struct inode inode;
    int error = find_changeable(place, &inode);
    if (error) {
        return error;
    }
    inode.disk.i_mode = (uint16_t)((inode.disk.i_mode & S_IFMT) | mode);
    return touch_and_tell(place, &inode, TIME_CHANGED, IN_ATTRIB);
}

int ext2_change_owner(const struct place *place, uid_t user, gid_t group) {
    if (stored_permit_owner(user, group) < 0) {
        return -EPERM;
    }
    HOLD_VOLUMES;
    struct inode inode;
    int error = find_changeable(place, &inode);
    if (error) {
        return error;
    }
    inode_set_owner(&inode, user, group);
    /* Giving a new file to its maker is no chown. */
    bool is_chown = place->call && place->call->guest.operation == OPERATION_FS_CHANGE_OWNER;
    if (is_chown && !S_ISDIR(inode.disk.i_mode)) {
        inode.disk.i_mode &= ~(S_ISUID | (inode.disk.i_mode & S_IXGRP ? S_ISGID : 0));
    }
    return touch_and_tell(place, &inode, TIME_CHANGED, is_chown ? IN_ATTRIB : 0);
}

int ext2_set_times(const struct place *place, const struct timespec times[2]) {
    static const enum time_field fields[2] = {TIME_ACCESSED, TIME_MODIFIED};
    if (!stored_is_valid_time(times[0]) || !stored_is_valid_time(times[1])) {
        return -EINVAL;
    }
    HOLD_VOLUMES;
    /* Stores that were found later would change the time again. */
    mappings_store(open_inode_find(place->mount->volume, (ext2_ino_t)place->status.inode));
    struct inode inode;
    int error = find_changeable(place, &inode);
    if (error) {
        return error;
    }
    unsigned touched = 0;
    for (int i = 0; i < 2; i++) {
        touched |= times[i].tv_nsec == UTIME_OMIT ? 0 : TIME_CHANGED;
        if (times[i].tv_nsec == UTIME_NOW) {
            touched |= fields[i];
        } else if (times[i].tv_nsec != UTIME_OMIT) {
            inode_set_time(&inode, fields[i], times[i]);
        }
    }
    uint32_t event = (times[0].tv_nsec == UTIME_OMIT ? 0 : IN_ACCESS) |
                     (times[1].tv_nsec == UTIME_OMIT ? 0 : IN_MODIFY);
    return touch_and_tell(place, &inode, touched,
                          event == (IN_ACCESS | IN_MODIFY) ? IN_ATTRIB : event);
}

struct attributes {
    struct inode inode;
    struct ext2_xattr_handle *list;
};

static void close_attributes(struct attributes *attributes) {
    if (attributes->list) {
        ext2fs_xattrs_close(&attributes->list);
    }
}

#define AUTO_CLOSE_ATTRIBUTES __attribute__((cleanup(close_attributes)))

static int open_attributes(const struct place *place, int access, struct attributes *attributes) {
    struct inode *inode = &attributes->inode;
    int error = access == W_OK ? find_changeable(place, inode)
                               : directory_walk(place, place->length, inode);
    if (!error && access && !S_ISREG(inode->disk.i_mode) && !S_ISDIR(inode->disk.i_mode)) {
        return access == W_OK ? -EPERM : -ENODATA;
    }
    error = error ? error : inode_permit(inode, access);
    if (error) {
        return error;
    }
    errcode_t code = ext2fs_xattrs_open(inode->volume->fs, inode->number, &attributes->list);
    return volume_error(inode->volume, code ? code : ext2fs_xattrs_read(attributes->list));
}

/* With a size of 0, only measures. */
static long copy_value(struct attributes *attributes, const char *name, void *value, size_t size) {
    void *found = NULL;
    size_t length = 0;
    int error = volume_error(attributes->inode.volume,
                             ext2fs_xattr_get(attributes->list, name, &found, &length));
    if (!error && size > 0 && length > size) {
        error = -ERANGE;
    } else if (!error && size > 0) {
        memcpy(value, found, length);
    }
    free(found);
    return error ? error : (long)length;
}

long ext2_get_attribute(const struct place *place, const char *name, void *value, size_t size) {
    HOLD_VOLUMES;
    AUTO_CLOSE_ATTRIBUTES struct attributes attributes = {0};
    int error = open_attributes(place, R_OK, &attributes);
    return error ? error : copy_value(&attributes, name, value, size);
}

struct name_list {
    char *names;
    size_t size;
    size_t used;
};

/* NOLINTNEXTLINE(readability-non-const-parameter): the library's signature */
static int add_name(char *name, char *value, size_t length, void *context) {
    (void)value;
    (void)length;
    struct name_list *list = context;
    size_t size = strlen(name) + 1;
    if (list->used + size <= list->size) {
        memcpy(list->names + list->used, name, size);
    }
    list->used += size;
    return 0;
}

long ext2_list_attributes(const struct place *place, char *names, size_t size) {
    HOLD_VOLUMES;
    AUTO_CLOSE_ATTRIBUTES struct attributes attributes = {0};
    int error = open_attributes(place, 0, &attributes);
    if (error) {
        return error == -EOPNOTSUPP ? 0 : error;
    }
    struct name_list list = {.names = names, .size = size};
    ext2fs_xattrs_iterate(attributes.list, add_name, &list);
    return list.used <= size ? (long)list.used : -ERANGE;
}

/* It loads the inode again, since the library has changed it. */
static int note_change(const struct place *place, errcode_t code) {
    struct inode inode;
    int error = volume_error(place->mount->volume, code);
    error = error ? error : directory_walk(place, place->length, &inode);
    return error ? error : touch_and_tell(place, &inode, TIME_CHANGED, IN_ATTRIB);
}

int ext2_set_attribute(const struct place *place, const char *name, const void *value, size_t size,
                       int flags) {
    if (flags & ~(XATTR_CREATE | XATTR_REPLACE) || strcmp(name, "user.") == 0) {
        return -EINVAL;
    }
    HOLD_VOLUMES;
    AUTO_CLOSE_ATTRIBUTES struct attributes attributes = {0};
    int error = open_attributes(place, W_OK, &attributes);
    if (error) {
        return error;
    }
    bool exists = copy_value(&attributes, name, NULL, 0) >= 0;
    if (flags & (exists ? XATTR_CREATE : XATTR_REPLACE)) {
        return exists ? -EEXIST : -ENODATA;
    }
    error = volume_check_room(attributes.inode.volume);
    return error ? error : note_change(place, ext2fs_xattr_set(attributes.list, name, value, size));
}

int ext2_remove_attribute(const struct place *place, const char *name) {
    HOLD_VOLUMES;
    AUTO_CLOSE_ATTRIBUTES struct attributes attributes = {0};
    long result = open_attributes(place, W_OK, &attributes);
    result = result < 0 ? result : copy_value(&attributes, name, NULL, 0);
    return result < 0 ? (int)result
                      : note_change(place, ext2fs_xattr_remove(attributes.list, name));
}
