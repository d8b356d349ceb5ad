#include "fs/turns.h"

#include "fs/handles.h"
#include "fs/plugins.h"
#include "fs/resolve.h"
#include "fs/threads.h"
#include "operations.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    CROWD = SERVING_THREAD_COUNT - 4, /* The other threads go to mounts that nobody waits for. */
    NAP_NANOS = 1000 * 1000,
    MAX_PAUSE_NAPS = 10 * 1000,
};

#define REQUEST(name) (1ULL << OPERATION_FS_##name)

/* The first argument of these is a handle. */
static const uint64_t about_a_handle =
    REQUEST(GET_PATH) | REQUEST(OPEN_PARENT) | REQUEST(FLUSH) | REQUEST(READ) | REQUEST(HAND_IN) |
    REQUEST(WRITE) | REQUEST(LIST) | REQUEST(SEEK_DATA) | REQUEST(TRUNCATE) | REQUEST(ALLOCATE) |
    REQUEST(SYNC) | REQUEST(SYNC_MOUNT) | REQUEST(LOCK_RANGE) | REQUEST(LOCK_FILE);

/* Of these it is the base of the path with which their buffer starts. */
static const uint64_t about_a_path =
    REQUEST(OPEN) | REQUEST(LOOK) | REQUEST(LOOK_AHEAD) | REQUEST(ACCESS) |
    REQUEST(MAKE_DIRECTORY) | REQUEST(MAKE_NODE) | REQUEST(REMOVE) | REQUEST(RENAME) |
    REQUEST(LINK) | REQUEST(CHANGE_MODE) | REQUEST(CHANGE_OWNER) | REQUEST(SET_TIMES) |
    REQUEST(STAT_FILESYSTEM) | REQUEST(GET_ATTRIBUTE) | REQUEST(LIST_ATTRIBUTES) |
    REQUEST(SET_ATTRIBUTE) | REQUEST(REMOVE_ATTRIBUTE) | REQUEST(ADD_WATCH);

/* One for each thread that has a turn. */
struct holder {
    bool is_closing;
    const struct mount *awaited;
    struct holder *next;
};

static _Thread_local struct holder self;
static struct holder *holders;

/* One for each request slot. */
static struct queued {
    struct turn turn;
    const struct mount *mount; /* NULL unless it is in the queue */
    struct queued *next;
} slots[MAX_THREADS];
static struct queued *queue;

static bool is_open;
static bool is_paused;
static pthread_cond_t continued = PTHREAD_COND_INITIALIZER;

const struct mount *turns_start_waiting(const struct mount *mount) {
    if (mount) {
        self.awaited = mount;
        lock_release();
    }
    return mount;
}

void turns_stop_waiting(const struct mount *const *mount) {
    if (*mount) {
        lock_take();
        self.awaited = NULL;
    }
}

void turns_await(const struct mount *mount, pthread_cond_t *condition) {
    self.awaited = mount;
    lock_await(condition);
    self.awaited = NULL;
}

/* A plugin serves one request at a time, and no request may overtake a close. */
static bool has_room(const struct mount *mount) {
    size_t waiting = 0;
    bool is_awaited = false;
    for (const struct holder *holder = holders; holder; holder = holder->next) {
        if (!holder->awaited) {
            continue;
        }
        if (holder->awaited == mount && (holder->is_closing || is_plugin(mount))) {
            return false;
        }
        is_awaited |= holder->awaited == mount;
        waiting++;
    }
    return !is_awaited || waiting < CROWD;
}

/* The guest may yet change the path. It then only takes up a thread of its own sandbox. */
static const struct mount *mount_asked_about(struct call *call) {
    uint32_t operation = call->guest.operation;
    uint64_t request = operation < OPERATION_COUNT ? 1ULL << operation : 0;
    int64_t guest_base = call->guest.arguments[0];
    if (request & about_a_handle) {
        const struct handle *handle = handle_find(guest_base);
        return handle ? handle->mount : NULL;
    }
    struct place place;
    bool is_located = request & about_a_path && !resolve_request_unseen(call, guest_base, &place);
    return is_located ? place.mount : NULL;
}

static void await_continuation(void) {
    while (is_paused) {
        lock_await(&continued);
    }
}

static void take_turn(void) {
    self.next = holders;
    holders = &self;
}

static void close_lingering(const struct mount *mount) {
    self.is_closing = true;
    handles_close_lingering(mount);
    self.is_closing = false;
}

static void start(struct turn *turn, const struct mount *mount) {
    take_turn();
    if (mount) {
        close_lingering(mount);
    }
    turn->call.has_turn = true;
}

static void enqueue(const struct turn *turn, const struct mount *mount) {
    struct queued **link = &queue;
    while (*link) {
        link = &(*link)->next;
    }
    *link = &slots[turn->call.slot];
    **link = (struct queued){.turn = *turn, .mount = mount};
}

bool turns_begin(struct turn *turn) {
    await_continuation();
    handles_close_released();
    turn->handle_clock = handles_clock();
    handles_begin_request(turn->handle_clock);
    bool is_alone = !holders && !handles_find_lingering(NULL);
    const struct mount *mount = is_alone ? NULL : mount_asked_about(&turn->call);
    /* Only a hostile guest uses a slot again before it has been answered. */
    if (mount && !has_room(mount) && !slots[turn->call.slot].mount) {
        handles_unpin();
        enqueue(turn, mount);
        return false;
    }
    start(turn, mount);
    return true;
}

static struct queued **find_resumable(void) {
    struct queued **link = &queue;
    while (*link && !has_room((*link)->mount)) {
        link = &(*link)->next;
    }
    return link;
}

bool turns_resume(struct turn *turn) {
    await_continuation();
    struct queued **link = find_resumable();
    struct queued *queued = *link;
    if (!queued) {
        return false;
    }
    const struct mount *mount = queued->mount;
    *link = queued->next;
    *turn = queued->turn;
    queued->mount = NULL;
    handles_close_released();
    handles_begin_request(turn->handle_clock);
    start(turn, mount);
    return true;
}

void turns_end(void) {
    struct holder **link = &holders;
    while (*link != &self) {
        link = &(*link)->next;
    }
    *link = self.next;
}

bool turns_close_lingering(void) {
    const struct mount *mount = handles_find_lingering(has_room);
    if (mount) {
        take_turn();
        close_lingering(mount);
        turns_end();
    }
    return mount != NULL;
}

bool turns_have_backlog(void) {
    return *find_resumable() || handles_find_lingering(has_room);
}

void turns_open(void) {
    is_open = true;
}

static bool is_quiet(void) {
    return is_open && !holders;
}

static void nap(void) {
    uint32_t never = 0;
    lock_release();
    syscall(SYS_futex, &never, FUTEX_WAIT_PRIVATE, 0, &(struct timespec){.tv_nsec = NAP_NANOS});
    lock_take();
}

bool turns_pause(void) {
    is_paused = true;
    for (int naps = 0; !is_quiet() && naps < MAX_PAUSE_NAPS; naps++) {
        nap();
    }
    return is_quiet();
}

void turns_continue(void) {
    is_paused = false;
    pthread_cond_broadcast(&continued);
}
