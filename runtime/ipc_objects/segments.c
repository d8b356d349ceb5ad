/* System V shared memory. A segment is a file in memory, and attaching maps it. */
#include "ipc_objects/objects.h"

#include "files/mapping.h"
#include "files/regular.h"
#include "memory/locking.h"
#include "patching/patcher.h"
#include "requests.h"

#include <sys/mman.h>
#include <sys/shm.h>

enum {
    ATTACHED,
    DETACHED,
};

static struct attachment *attachments_end(void) {
    return ipc_tables()->attachments + ipc_tables()->attachment_extent;
}

uint64_t segment_count_attachments(const struct ipc_object *segment) {
    uint64_t count = 0;
    for (const struct attachment *entry = ipc_tables()->attachments; entry < attachments_end();
         entry++) {
        count += entry->process && entry->segment == object_index(FAMILY_SEGMENTS, segment);
    }
    return count;
}

static bool add_attachment(struct attachment wanted) {
    struct attachment *entry = ipc_tables()->attachments;
    while (entry < attachments_end() && entry->process) {
        entry++;
    }
    if (entry == ipc_tables()->attachments + MAX_ATTACHMENTS) {
        return false;
    }
    ipc_tables()->attachment_extent += entry == attachments_end();
    process_record_at(wanted.process)->uses_system_v = true;
    *entry = (struct attachment){0, wanted.segment, wanted.address};
    atomic_signal_fence(memory_order_seq_cst); /* The commit comes last. */
    entry->process = wanted.process;
    return true;
}

static void destroy_if_unused(struct ipc_object *segment) {
    if (segment->in_use && segment->is_removed && segment_count_attachments(segment) == 0) {
        segment->in_use = false;
        description_drop(description_at(segment->file));
    }
}

static void detach(struct attachment *entry) {
    struct ipc_object *segment = &ipc_tables()->objects[FAMILY_SEGMENTS][entry->segment];
    object_note_use(segment, DETACHED, (int)process_status(entry->process).pid);
    segment->used_by[ATTACHED] = segment->used_by[DETACHED];
    entry->process = 0;
    destroy_if_unused(segment);
}

void segments_inherit(uint32_t parent_slot, uint32_t child_slot) {
    for (const struct attachment *entry = ipc_tables()->attachments; entry < attachments_end();
         entry++) {
        if (entry->process == parent_slot) {
            add_attachment((struct attachment){child_slot, entry->segment, entry->address});
        }
    }
}

void segments_detach_all(uint32_t slot) {
    for (struct attachment *entry = ipc_tables()->attachments; entry < attachments_end(); entry++) {
        if (entry->process == slot) {
            detach(entry);
        }
    }
}

void segments_recover(void) {
    for (uint32_t i = 0; i < ipc_tables()->object_extents[FAMILY_SEGMENTS]; i++) {
        struct ipc_object *segment = &ipc_tables()->objects[FAMILY_SEGMENTS][i];
        if (segment->in_use && segment->is_removed) {
            segment->key = IPC_PRIVATE;
            segment->in_use = segment_count_attachments(segment) > 0;
        }
        description_at(segment->file)->references += segment->in_use;
    }
}

static long create(struct ipc_object *segment, int flags) {
    if (segment->size == 0 || segment->size > LARGEST_SEGMENT || flags & SHM_HUGETLB) {
        return flags & SHM_HUGETLB ? -ENOMEM : -EINVAL;
    }
    AUTO_RELEASE struct description *file = NULL;
    long result =
        regular_create_in_memory("SYSV", false, (int64_t)page_ceiling(segment->size), &file);
    if (result == -ENOSYS) {
        return unsupported_until(REMEDY_WRITABLE_MOUNT,
                                 "shared memory under a policy without a writable mount", -ENOSYS);
    }

    if (result < 0) {
        return result;
    }
    file->references++;
    segment->file = index_of(file);

    return 0;
}

long sys_shmget(int key, size_t size, int flags) {
    struct ipc_object *segment = NULL;
    tables_lock();
    long result = object_get(FAMILY_SEGMENTS, key, flags, size, &segment);
    result = result < 0 || segment->in_use ? result : create(segment, flags);
    result = result < 0 ? result : object_publish(FAMILY_SEGMENTS, segment);
    tables_unlock();
    return result;
}

static long attach(struct ipc_object *segment, uintptr_t address, int flags) {
    int protection =
        PROT_READ | (flags & SHM_RDONLY ? 0 : PROT_WRITE) | (flags & SHM_EXEC ? PROT_EXEC : 0);
    int placement = !address ? 0 : (flags & SHM_REMAP ? MAP_FIXED : MAP_FIXED_NOREPLACE);
    if (placement == MAP_FIXED) {
        patcher_forget_code(address, segment->size);
    }
    AUTO_RELEASE struct description *file = description_hold_index(segment->file);
    long start = file_map(file, address, segment->size, protection, MAP_SHARED | placement, 0);
    start = locking_cover_new_mapping(start, segment->size, protection);
    if (is_error(start)) {
        return start == -EEXIST ? -EINVAL : start;
    }
    if (!add_attachment((struct attachment){
            current_process()->slot, object_index(FAMILY_SEGMENTS, segment), (uintptr_t)start})) {
        host(SYS_munmap, start, segment->size);
        return -ENOMEM;
    }
    object_note_use(segment, ATTACHED, current_process()->pid);
    return start;
}

long sys_shmat(int id, uintptr_t address, int flags) {
    address = flags & SHM_RND ? page_floor(address) : address;
    if (address % PAGE_BYTES || (!address && flags & SHM_REMAP)) {
        return -EINVAL;
    }
    struct ipc_object *segment = NULL;
    tables_lock();
    long result = object_find(FAMILY_SEGMENTS, id,
                              flags & SHM_RDONLY ? MAY_READ : MAY_READ | MAY_WRITE, &segment);
    result = result < 0 ? result : attach(segment, address, flags);
    tables_unlock();
    return result;
}

long sys_shmdt(uintptr_t address) {
    long result = -EINVAL;
    tables_lock();
    for (struct attachment *entry = ipc_tables()->attachments;
         entry < attachments_end() && result < 0; entry++) {
        if (entry->process == current_process()->slot && entry->address == address) {
            result = host(SYS_munmap, address,
                          ipc_tables()->objects[FAMILY_SEGMENTS][entry->segment].size);
            detach(entry);
        }
    }
    tables_unlock();
    return result;
}

static long describe(const struct ipc_object *segment, guest_ptr address) {
    struct shmid_ds answer = {
        .shm_perm = object_permissions(segment),
        .shm_segsz = segment->size,
        .shm_atime = segment->used_at[ATTACHED],
        .shm_dtime = segment->used_at[DETACHED],
        .shm_ctime = segment->changed_at,
        .shm_cpid = segment->creator_pid,
        .shm_lpid = segment->used_by[ATTACHED],
        .shm_nattch = segment_count_attachments(segment),
    };
    answer.shm_perm.mode |= segment->is_removed ? SHM_DEST : 0;
    return copy_out(address, &answer, sizeof answer);
}

static long change(struct ipc_object *segment, int command, guest_ptr address) {
    struct shmid_ds given;
    if (command == IPC_RMID) {
        segment->is_removed = true;
        atomic_signal_fence(memory_order_seq_cst); /* Recovery does the rest. */
        segment->key = IPC_PRIVATE;
        destroy_if_unused(segment);
    } else if (copy_in(&given, address, sizeof given) == 0) {
        object_set_permissions(segment, &given.shm_perm);
    } else {
        return -EFAULT;
    }
    return 0;
}

static long describe_at(int index, uint32_t access, guest_ptr address) {
    struct ipc_object *segment = NULL;
    tables_lock();
    long id = object_find_at(FAMILY_SEGMENTS, index, access, &segment);
    long result = id < 0 ? id : describe(segment, address);
    tables_unlock();
    return result < 0 ? result : id;
}

long sys_shmctl(int id, int command, guest_ptr address) {
    if (command == IPC_INFO || command == SHM_INFO) {
        return segments_summarise(command == SHM_INFO, address);
    }
    if (command == SHM_STAT || command == SHM_STAT_ANY) {
        return describe_at(id, command == SHM_STAT ? MAY_READ : 0, address);
    }
    if (command != IPC_STAT && command != IPC_SET && command != IPC_RMID) {
        return command == SHM_LOCK || command == SHM_UNLOCK
                   ? unsupported("SHM_LOCK and SHM_UNLOCK", -EINVAL)
                   : -EINVAL;
    }
    struct ipc_object *segment = NULL;
    tables_lock();
    long result = command == IPC_STAT ? object_find(FAMILY_SEGMENTS, id, MAY_READ, &segment)
                                      : object_find_owned(FAMILY_SEGMENTS, id, &segment);
    if (result == 0) {
        result =
            command == IPC_STAT ? describe(segment, address) : change(segment, command, address);
    }
    tables_unlock();
    if (command == IPC_STAT && result == -EINVAL && current_process()->record->foreign_pid) {
        return -EPERM; /* The ID may be one of the other sandbox's. */
    }
    return result;
}
