#include "files/kept.h"

#include "files/name_cache.h"
#include "requests.h"

#include "stubs.h"

enum {
    OPENS_BEFORE_KEEPING = 64
};

static long open_again(uint32_t handle, const struct description *description) {
    request_buffer()[0] = '\0';
    return fs_open(handle, O_RDONLY, 0, index_of(description), 0, 0);
}

static bool qualifies(const struct description *description) {
    const uint32_t everyone = S_IRUSR | S_IRGRP | S_IROTH;
    return description->is_fixed && fixed_file_of(description)->name && description->direct &&
           (fixed_file_of(description)->status.mode & everyone) == everyone &&
           tables()->kept_count + 1 < MAX_KEPT_FILES;
}

void kept_consider(struct description *description) {
    if (description->kept || !qualifies(description)) {
        return;
    }
    struct cached_name *name = name_at(fixed_file_of(description)->name);
    AUTO_RELEASE struct description *kept =
        name->kept ? NULL : description_create(KIND_PATH, O_RDONLY);
    if (!kept || open_again(index_of(description), kept) < 0) {
        return;
    }
    tables_lock();
    if (!name->kept && qualifies(description)) {
        fixed_file_of(kept)->status = fixed_file_of(description)->status;
        kept->references++;
        tables()->kept[tables()->kept_count + 1] = (uint16_t)index_of(kept);
        name->kept = description->kept = (uint16_t)++tables()->kept_count;
    }
    tables_unlock();
}

/* Half of the room is left for programs and libraries. Threads may race on the count. */
void kept_note_open(struct description *description, struct cached_name *name) {
    if (++name->opens == OPENS_BEFORE_KEEPING && tables()->kept_count < MAX_KEPT_FILES / 2) {
        kept_consider(description);
    }
}

static void set_borrowing(struct description *description, bool borrows) {
    description->borrows = borrows;
    shared->borrowed_handles[index_of(description)] =
        borrows ? tables()->kept[description->kept] : 0;
}

struct description *kept_open(const struct cached_name *name, uint32_t flags) {
    struct description *description = description_create(KIND_FILE, flags);
    if (description) {
        description->kept = name->kept;
        fixed_file_of(description)->status =
            fixed_file_of(description_at(tables()->kept[name->kept]))->status;
        fixed_file_of(description)->name = 0;
        description->is_fixed = true;
        description->direct = true;
        set_borrowing(description, true);
    }
    return description;
}

long kept_stop_borrowing(struct description *description) {
    lock_acquire(&description->offset_lock);
    long result = description->borrows ? open_again(handle_of(description), description) : 0;
    if (result == 0) {
        set_borrowing(description, false);
    }
    lock_release(&description->offset_lock);
    return result;
}

/* Two threads may both fetch it, and then the second gives its own back. */
int kept_descriptor(const struct description *description) {
    _Atomic uint16_t *place = &current_process()->record->kept_descriptors[description->kept];
    long fd = -EAGAIN;
    while (!atomic_load(place) && fd == -EAGAIN) {
        fd = fs_hand_in(tables()->kept[description->kept], true);
    }
    uint16_t none = 0;
    if (fd > 0 &&
        (fd > UINT16_MAX || !atomic_compare_exchange_strong(place, &none, (uint16_t)fd))) {
        host(SYS_close, fd);
    }
    return atomic_load(place);
}
