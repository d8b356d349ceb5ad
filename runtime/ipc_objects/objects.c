/* What the three System V families share: keys, IDs and permissions. */
#include "ipc_objects/objects.h"

#include "clock.h"
#include "process/credentials.h"

enum {
    IDS_PER_SEQUENCE = 32768,
    PERMISSION_BITS = 0777,
};

int64_t seconds_now(void) {
    return clock_now(CLOCK_REALTIME_COARSE) / NANOS_PER_SECOND;
}

static bool is_permitted(const struct ipc_object *object, uint32_t access) {
    bool is_creator = current_credentials()->user.effective == object->creator.uid;
    return credentials_permit(is_creator ? object->creator : object->owner, object->mode, access);
}

static long check_existing(const struct ipc_object *object, int flags, uint64_t size) {
    if (flags & IPC_CREAT && flags & IPC_EXCL) {
        return -EEXIST;
    }
    if (size > object->size) {
        return -EINVAL;
    }
    return is_permitted(object, (uint32_t)(flags >> 6 | flags >> 3 | flags) & 7) ? 0 : -EACCES;
}

long object_get(enum object_family family, int key, int flags, uint64_t size,
                struct ipc_object **object) {
    struct ipc_object *all = ipc_tables()->objects[family];
    uint32_t *extent = &ipc_tables()->object_extents[family];
    uint32_t vacant = *extent;
    for (uint32_t i = *extent; i-- > 0;) {
        if (all[i].in_use && key != IPC_PRIVATE && all[i].key == key) {
            *object = &all[i];
            return check_existing(*object, flags, size);
        }
        vacant = all[i].in_use ? vacant : i;
    }
    if (key != IPC_PRIVATE && !(flags & IPC_CREAT)) {
        return -ENOENT;
    }
    if (vacant == MAX_OBJECTS) {
        return -ENOSPC;
    }
    struct identity caller = identity_of_process(current_process()->pid);
    *extent += vacant == *extent;
    *object = &all[vacant];
    **object = (struct ipc_object){
        .sequence = (uint16_t)(all[vacant].sequence + 1),
        .key = key,
        .mode = (uint32_t)flags & PERMISSION_BITS,
        .owner = caller,
        .creator = caller,
        .creator_pid = current_process()->pid,
        .size = size,
        .changed_at = seconds_now(),
    };
    return 0;
}

long object_id(enum object_family family, const struct ipc_object *object) {
    return (long)object->sequence * IDS_PER_SEQUENCE + object_index(family, object);
}

long object_publish(enum object_family family, struct ipc_object *object) {
    atomic_signal_fence(memory_order_seq_cst); /* The commit comes last. */
    object->in_use = true;
    return object_id(family, object);
}

long object_find(enum object_family family, int id, uint32_t access, struct ipc_object **object) {
    if (id < 0 || id % IDS_PER_SEQUENCE >= MAX_OBJECTS) {
        return -EINVAL;
    }
    *object = &ipc_tables()->objects[family][id % IDS_PER_SEQUENCE];
    if (!(*object)->in_use || (*object)->sequence != id / IDS_PER_SEQUENCE) {
        return -EINVAL;
    }
    return is_permitted(*object, access) ? 0 : -EACCES;
}

long object_find_at(enum object_family family, int index, uint32_t access,
                    struct ipc_object **object) {
    if (index < 0 || index % IDS_PER_SEQUENCE >= MAX_OBJECTS) {
        return -EINVAL;
    }
    long id = object_id(family, &ipc_tables()->objects[family][index % IDS_PER_SEQUENCE]);
    long result = object_find(family, (int)id, access, object);
    return result < 0 ? result : id;
}

long object_find_owned(enum object_family family, int id, struct ipc_object **object) {
    uint32_t user = current_credentials()->user.effective;
    long result = object_find(family, id, 0, object);
    return result < 0 || is_superuser() || user == (*object)->owner.uid ||
                   user == (*object)->creator.uid
               ? result
               : -EPERM;
}

long object_find_again(enum object_family family, int id, uint32_t access, bool *found_before,
                       struct ipc_object **object) {
    long result = object_find(family, id, access, object);
    if (result == -EINVAL && *found_before) {
        return -EIDRM;
    }
    *found_before = true;
    return result;
}

struct ipc_perm object_permissions(const struct ipc_object *object) {
    return (struct ipc_perm){
        .__key = object->key,
        .uid = object->owner.uid,
        .gid = object->owner.gid,
        .cuid = object->creator.uid,
        .cgid = object->creator.gid,
        .mode = object->mode,
        .__seq = object->sequence,
    };
}

void object_set_permissions(struct ipc_object *object, const struct ipc_perm *permissions) {
    object->owner = (struct identity){permissions->uid, permissions->gid};
    object->mode = permissions->mode & PERMISSION_BITS;
    object->changed_at = seconds_now();
}

void object_note_use(struct ipc_object *object, int which, int pid) {
    object->used_at[which] = seconds_now();
    object->used_by[which] = pid;
}

long count_waiters(uint32_t code) {
    long count = 0;
    for (uint32_t slot = 1; slot < tables()->thread_pool.extent; slot++) {
        count += thread_record_at(slot)->ticket && thread_record_at(slot)->waits_for == code;
    }
    return count;
}

void ipc_objects_recover(void) {
    segments_recover();
    semaphores_replay_journal();
}
