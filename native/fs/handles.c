/* The table of open files. Its size is fixed, so the guest cannot make the service allocate. */
#include "fs/handles.h"

#include "fs/turns.h"
#include "fs/watches.h"
#include "handlers.h"
#include "lib/confine/fail.h"
#include "lib/mounts/paths.h"
#include "lib/service/service.h"

#include <string.h>
#include <sys/mman.h>

enum {
    MAX_PINS = 8,                          /* more than a request has arguments */
    MAX_ENTRIES = MAX_DESCRIPTIONS + 1024, /* Some have lost their number and are still in use. */
};

static struct entry {
    struct handle handle;
    uint32_t references; /* its number and its pins */
    struct entry *next;  /* among the free or the lingering */
} entries[MAX_ENTRIES];
static char (*long_paths)[PATH_MAX]; /* one for each entry; costs memory only where it is used */
static size_t extent;
static struct entry *first_free;
static struct entry *first_lingering;

static struct number {
    struct entry *entry; /* or NULL */
    uint64_t changed_at;
} numbers[MAX_DESCRIPTIONS];
static uint64_t change_count;

static _Thread_local struct {
    uint64_t came_at;
    size_t pin_count;
    struct pin {
        int64_t number;
        struct entry *entry;
        uint64_t vacated_at; /* if the request has made the entry, else 0 */
    } pins[MAX_PINS];
} request;

/* Not static: Linux kills a program as it starts if its static data exceeds the host's memory. Not
 * private: that would count against `ulimit -d`. */
void handles_prepare(void) {
    long_paths = mmap(NULL, MAX_ENTRIES * sizeof *long_paths, PROT_READ | PROT_WRITE,
                      MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    must(long_paths == MAP_FAILED ? -1 : 0, "reserve addresses for the paths of open files");
}

static char *path_storage(const struct handle *handle) {
    size_t index = (size_t)((const struct entry *)handle - entries);
    return handle->path_length < SHORT_PATH_SIZE ? entries[index].handle.short_path
                                                 : long_paths[index];
}

const char *handle_path(const struct handle *handle) {
    return path_storage(handle);
}

static void set_path(struct handle *handle, const char *path, size_t length) {
    handle->path_length = length;
    memcpy(path_storage(handle), path, length + 1);
}

void handle_move(struct handle *handle, const char *path) {
    set_path(handle, path, strlen(path));
}

static struct entry *take_entry(void) {
    struct entry *entry = first_free;
    if (entry) {
        first_free = entry->next;
    } else if (extent < MAX_ENTRIES) {
        entry = &entries[extent++];
    } else {
        return NULL;
    }
    memset(&entry->handle, 0, offsetof(struct handle, short_path));
    entry->handle.fd = -1;
    return entry;
}

static void free_entry(struct entry *entry) {
    entry->handle.mount = NULL;
    entry->next = first_free;
    first_free = entry;
}

/* It never gives up the lock. */
static void unreference(struct entry *entry) {
    const struct mount *mount = entry->handle.mount;
    if (--entry->references > 0) {
        return;
    }
    if (mount && mount->is_remote) {
        entry->next = first_lingering;
        first_lingering = entry;
        return;
    }
    if (mount) {
        mount->backend->close(&entry->handle);
    }
    free_entry(entry);
}

const struct mount *handles_find_lingering(bool (*suits)(const struct mount *mount)) {
    for (const struct entry *entry = first_lingering; entry; entry = entry->next) {
        if (!suits || suits(entry->handle.mount)) {
            return entry->handle.mount;
        }
    }
    return NULL;
}

static struct entry *take_lingering(const struct mount *mount) {
    struct entry **link = &first_lingering;
    while (*link && (*link)->handle.mount != mount) {
        link = &(*link)->next;
    }
    struct entry *entry = *link;
    if (entry) {
        *link = entry->next;
    }
    return entry;
}

static void close_remote(struct handle *handle) {
    WAIT_FOR(handle->mount);
    handle->mount->backend->close(handle);
}

void handles_close_lingering(const struct mount *mount) {
    for (struct entry *entry; (entry = take_lingering(mount));) {
        close_remote(&entry->handle);
        free_entry(entry);
    }
}

static bool is_in_range(int64_t guest_handle) {
    return guest_handle > 0 && guest_handle < MAX_DESCRIPTIONS;
}

static void close_number(int64_t number) {
    watches_close(number);
    if (numbers[number].entry) {
        unreference(numbers[number].entry);
    }
    numbers[number] = (struct number){.changed_at = ++change_count};
}

uint64_t handles_clock(void) {
    return change_count;
}

void handles_begin_request(uint64_t clock) {
    request.came_at = clock;
}

static struct pin *find_pin(int64_t guest_handle) {
    for (size_t i = 0; i < request.pin_count; i++) {
        if (request.pins[i].number == guest_handle) {
            return &request.pins[i];
        }
    }
    return NULL;
}

static bool may_pin(int64_t guest_handle) {
    return is_in_range(guest_handle) && numbers[guest_handle].changed_at <= request.came_at &&
           request.pin_count < MAX_PINS;
}

static struct handle *add_pin(struct pin pin) {
    pin.entry->references++;
    request.pins[request.pin_count++] = pin;
    return &pin.entry->handle;
}

static void remove_pin(struct pin *pin) {
    unreference(pin->entry);
    *pin = request.pins[--request.pin_count];
}

void handles_publish(void) {
    for (const struct pin *pin = request.pins; pin < request.pins + request.pin_count; pin++) {
        struct number *number = &numbers[pin->number];
        if (pin->vacated_at && pin->vacated_at == number->changed_at && pin->entry->handle.mount) {
            pin->entry->references++;
            number->entry = pin->entry;
        }
    }
}

void handles_unpin(void) {
    while (request.pin_count > 0) {
        remove_pin(request.pins);
    }
}

struct handle *handle_find(int64_t guest_handle) {
    const struct pin *pin = find_pin(guest_handle);
    if (pin) {
        return pin->entry->handle.mount ? &pin->entry->handle : NULL;
    }
    if (!may_pin(guest_handle) || !numbers[guest_handle].entry) {
        return NULL;
    }
    return add_pin((struct pin){.number = guest_handle, .entry = numbers[guest_handle].entry});
}

struct handle *handle_vacate(int64_t guest_handle) {
    struct pin *pin = find_pin(guest_handle);
    if (pin) {
        remove_pin(pin);
    }
    if (!may_pin(guest_handle)) {
        return NULL;
    }
    close_number(guest_handle);
    struct entry *entry = take_entry();
    return entry ? add_pin((struct pin){guest_handle, entry, change_count}) : NULL;
}

void handle_attach(struct handle *handle, const struct place *place) {
    handle->mount = place->mount;
    set_path(handle, place->path, place->length);
}

/* A guest does not wait for the close of a file. It marks the handle instead. */
void handles_close_released(void) {
    uint32_t written =
        atomic_load(&shared->fs.written_closed); /* The guest counts after the flag. */
    if (atomic_load(&shared->fs.has_closed_handles)) {
        atomic_store(&shared->fs.has_closed_handles, 0); /* The guest sets it after the mark. */
        BITSET_DRAIN(guest_handle, &shared->fs.closed_handles) {
            if (is_in_range(guest_handle)) {
                close_number(guest_handle);
            }
        }
    }
    atomic_store_explicit(&shared->fs.written_closed_by_fs, written, memory_order_release);
}

void handles_close_beneath(const char *path) {
    for (int64_t number = 1; number < MAX_DESCRIPTIONS; number++) {
        const struct entry *entry = numbers[number].entry;
        if (entry && path_is_within(handle_path(&entry->handle), path)) {
            close_number(number);
        }
    }
}

/* Released handles are closed before every request. This one is for a guest that cannot wait. */
long handle_fs_close_released(struct call *call, struct fs_close_released_arguments guest) {
    (void)call;
    (void)guest;
    return 0;
}

static bool move_if_beneath(struct handle *handle, const struct place *from,
                            const struct place *to) {
    const char *path = handle_path(handle);
    if (handle->mount != from->mount || handle->path_length < from->length ||
        memcmp(path, from->path, from->length) != 0 ||
        (path[from->length] != '/' && path[from->length] != '\0')) {
        return false;
    }
    char moved[PATH_MAX];
    size_t below = handle->path_length - from->length;
    if (to->length + below < sizeof moved) {
        memcpy(moved, to->path, to->length);
        memcpy(moved + to->length, path + from->length, below + 1);
        set_path(handle, moved, to->length + below);
    }
    return true;
}

void handles_follow_rename(const struct place *from, const struct place *to, bool exchange) {
    for (size_t i = 0; i < extent; i++) {
        if (!move_if_beneath(&entries[i].handle, from, to) && exchange) {
            move_if_beneath(&entries[i].handle, to, from);
        }
    }
}
