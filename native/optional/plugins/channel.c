/*
 * The service's side of a plugin's channel, and the only code that touches it. A plugin is not
 * trusted: each value is copied out once and then checked, and one that breaks the interface ends
 * the sandbox. Only opaque data is taken as it comes.
 */
#include "optional/plugins/plugin.h"

#include "fs/stored_files.h"
#include "fs/turns.h"
#include "ipc/cpu.h"
#include "lib/confine/fail.h"
#include "lib/service/tuning.h"

#include <linux/futex.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    PATIENCE_SECONDS = 30, /* at the start and the end; in between, a plugin takes what it needs */
    NAPS_PER_SECOND = 1000,
    NANOS_PER_SECOND = 1000 * 1000 * 1000,
    LAST_ERRNO = EHWPOISON, /* Higher numbers mean something else to the runtime. */
};

_Static_assert(REQUEST_BUFFER_SIZE <= LITESHIELD_DATA_SIZE, "a guest's transfer fits the channel");

static const uint64_t position_limit = 1ULL << 62;

void channel_reject(const struct plugin *plugin, const char *what) {
    const struct plan_mount *spec = plugin->link->spec;
    fail("liteshield/plugin.h says what each function may return",
         "the plugin at %s broke the interface: %s (%s)", spec->path, what, spec->origin);
}

static void require(const struct plugin *plugin, bool condition, const char *otherwise) {
    if (!condition) {
        channel_reject(plugin, otherwise);
    }
}

/* Keeps the compiler from reading the shared original again in place of the copy. */
static void copy_out(void *copy, const void *original, size_t size) {
    memcpy(copy, original, size);
    __asm__ volatile("" ::: "memory");
}

static bool is_our_turn(const struct liteshield_channel *channel) {
    return __atomic_load_n(&channel->turn, __ATOMIC_ACQUIRE) != LITESHIELD_TURN_PLUGIN;
}

static void pass_turn(struct liteshield_channel *channel) {
    __atomic_store_n(&channel->turn, LITESHIELD_TURN_PLUGIN, __ATOMIC_RELEASE);
    syscall(SYS_futex, &channel->turn, FUTEX_WAKE, 1);
}

static void await_turn(struct liteshield_channel *channel) {
    for (uint64_t start = cpu_ticks(); !is_our_turn(channel);) {
        if (cpu_ticks() - start < tuning_spin_ticks(TUNED_PLUGINS)) {
            cpu_relax();
        } else {
            syscall(SYS_futex, &channel->turn, FUTEX_WAIT, LITESHIELD_TURN_PLUGIN, NULL);
        }
    }
}

static void nap(const void *word, uint32_t value) {
    struct timespec length = {.tv_nsec = NANOS_PER_SECOND / NAPS_PER_SECOND};
    syscall(SYS_futex, word, FUTEX_WAIT, value, &length);
}

void channel_greet(struct plugin *plugin) {
    struct liteshield_channel *channel = plugin->link->channel;
    const struct plan_mount *spec = plugin->link->spec;
    for (int naps = 0; !is_our_turn(channel); naps++) {
        if (naps == PATIENCE_SECONDS * NAPS_PER_SECOND) {
            fail("it must call liteshield_serve", "the plugin at %s is not ready after %d s (%s)",
                 spec->path, PATIENCE_SECONDS, spec->origin);
        }
        nap(&channel->turn, LITESHIELD_TURN_PLUGIN);
    }
    uint32_t version;
    copy_out(&version, &channel->plugin_version, sizeof version);
    if (version != LITESHIELD_PLUGIN_VERSION) {
        fail("build it again with the headers in `liteshield include-dir`",
             "the plugin at %s speaks version %u of the interface, and this LiteShield %d (%s)",
             spec->path, version, LITESHIELD_PLUGIN_VERSION, spec->origin);
    }
}

void channel_ask_to_finish(struct plugin *plugin) {
    atomic_store(&plugin->link->life->stage, PLUGIN_ASKED_TO_FINISH);
    plugin->link->channel->request = (struct liteshield_request){.operation = LITESHIELD_FINISH};
    pass_turn(plugin->link->channel);
}

void channel_await_exit(const struct plugin *plugin) {
    const struct plugin_link *link = plugin->link;
    uint64_t answers = plugin->answer_count;
    int naps = 0;
    for (uint32_t stage; (stage = atomic_load(&link->life->stage)) != PLUGIN_FINISHED; naps++) {
        if (answers != plugin->answer_count) {
            answers = plugin->answer_count;
            naps = 0;
        }
        if (naps == PATIENCE_SECONDS * NAPS_PER_SECOND) {
            fail("what was not flushed with fsync may be lost",
                 "the plugin at %s did not finish within %d s of the workload (%s)",
                 link->spec->path, PATIENCE_SECONDS, link->spec->origin);
        }
        nap(&link->life->stage, stage);
    }
}

static void let_plugin_answer(const struct plugin *plugin) {
    WAIT_FOR(plugin->mount);
    pass_turn(plugin->link->channel);
    await_turn(plugin->link->channel);
}

/* Returns an error, or a count of at most `most`. `sent` and `reply` may be NULL. */
static long exchange(struct plugin *plugin, const struct liteshield_request *request,
                     const void *sent, uint64_t most, struct liteshield_reply *reply) {
    claim_plugin(plugin);
    struct liteshield_channel *channel = plugin->link->channel;
    channel->request = *request;
    if (sent) {
        memcpy(channel->data, sent, request->size);
    }
    let_plugin_answer(plugin);
    plugin->answer_count++;

    struct liteshield_reply copy;
    copy_out(&copy, &channel->reply, sizeof copy);
    require(plugin, copy.result >= -LAST_ERRNO, "it returned a negative number that is no errno");
    require(plugin, copy.result <= (int64_t)most, "it returned a greater count than was asked for");
    if (reply) {
        *reply = copy;
    }
    /* These would make fs or the runtime try again. */
    bool is_ours = copy.result == -EAGAIN || copy.result == -EINTR || copy.result == -ELOOP;
    return is_ours ? -EIO : copy.result;
}

int channel_order(struct plugin *plugin, const struct liteshield_request *request) {
    return (int)exchange(plugin, request, NULL, 0, NULL);
}

static bool is_served_type(uint32_t mode) {
    return S_ISREG(mode) || S_ISDIR(mode) || S_ISLNK(mode) || S_ISFIFO(mode) || S_ISSOCK(mode);
}

static struct file_time checked_time(const struct plugin *plugin, struct liteshield_time time) {
    require(plugin, time.nanos >= 0 && time.nanos < NANOS_PER_SECOND, "a time is out of range");
    return (struct file_time){time.seconds, time.nanos};
}

static struct file_status checked_status(const struct plugin *plugin, liteshield_node node,
                                         const struct liteshield_status *claimed) {
    require(plugin, node != 0, "it gave a file the node 0");
    require(plugin, is_served_type(claimed->mode) && !(claimed->mode & ~(S_IFMT | 07777)),
            "a file's mode has no type, or that of a device");
    require(plugin, claimed->size <= INT64_MAX && claimed->blocks <= INT64_MAX,
            "a size is out of range");
    return (struct file_status){
        .inode = node,
        .size = claimed->size,
        .blocks = claimed->blocks,
        .mode = claimed->mode,
        .links = claimed->links,
        .uid = stored_shown_id(claimed->uid, false),
        .gid = stored_shown_id(claimed->gid, true),
        .block_size = STORED_BLOCK_SIZE,
        .device_minor = made_up_device_minor(plugin->mount),
        .accessed = checked_time(plugin, claimed->accessed),
        .modified = checked_time(plugin, claimed->modified),
        .changed = checked_time(plugin, claimed->changed),
    };
}

int channel_stat(struct plugin *plugin, liteshield_node node, struct file_status *status) {
    struct liteshield_request request = {.operation = LITESHIELD_STAT, .node = node};
    struct liteshield_reply reply;
    int error = (int)exchange(plugin, &request, NULL, 0, &reply);
    if (!error) {
        *status = checked_status(plugin, node, &reply.status);
    }
    return error;
}

int channel_look_up(struct plugin *plugin, const struct liteshield_request *request,
                    struct file_status *status) {
    struct liteshield_reply reply;
    int error = (int)exchange(plugin, request, NULL, 0, &reply);
    if (!error) {
        *status = checked_status(plugin, reply.node, &reply.status);
    }
    return error;
}

int channel_create(struct plugin *plugin, struct liteshield_request *request, const char *target,
                   liteshield_node *created) {
    struct liteshield_reply reply;
    request->size = target ? strlen(target) + 1 : 0;
    int error = (int)exchange(plugin, request, target, 0, &reply);
    require(plugin, error || reply.node != 0, "it gave a file the node 0");
    *created = reply.node;
    return error;
}

int channel_measure(struct plugin *plugin, struct liteshield_space *space) {
    int error =
        channel_order(plugin, &(struct liteshield_request){.operation = LITESHIELD_MEASURE});
    copy_out(space, &plugin->link->channel->space, sizeof *space);
    return error;
}

long channel_fetch(struct plugin *plugin, const struct liteshield_request *request, void *bytes) {
    long size = exchange(plugin, request, NULL, request->size, NULL);
    if (size > 0) {
        copy_out(bytes, plugin->link->channel->data, (size_t)size);
    }
    return size;
}

long channel_send(struct plugin *plugin, const struct liteshield_request *request,
                  const void *bytes) {
    return exchange(plugin, request, bytes,
                    request->operation == LITESHIELD_WRITE ? request->size : 0, NULL);
}

long channel_read(struct plugin *plugin, liteshield_node node, void *bytes, size_t size,
                  uint64_t offset) {
    struct liteshield_request request = {
        .operation = LITESHIELD_READ, .node = node, .offset = offset, .size = size};
    return channel_fetch(plugin, &request, bytes);
}

long channel_write(struct plugin *plugin, liteshield_node node, const void *bytes, size_t size,
                   uint64_t offset) {
    struct liteshield_request request = {
        .operation = LITESHIELD_WRITE, .node = node, .offset = offset, .size = size};
    return channel_send(plugin, &request, bytes);
}

long channel_list(struct plugin *plugin, liteshield_node directory, uint64_t position,
                  size_t most) {
    size_t capacity = LITESHIELD_DATA_SIZE / sizeof(struct liteshield_entry);
    struct liteshield_request request = {
        .operation = LITESHIELD_LIST,
        .node = directory,
        .offset = position,
        .size = most < capacity ? most : capacity,
    };
    return exchange(plugin, &request, NULL, request.size, NULL);
}

static bool is_plain_name(const char name[LITESHIELD_NAME_SIZE]) {
    return memchr(name, '\0', LITESHIELD_NAME_SIZE) && *name && !strchr(name, '/') &&
           strcmp(name, ".") != 0 && strcmp(name, "..") != 0;
}

struct liteshield_entry channel_take_entry(struct plugin *plugin, size_t index, uint64_t position) {
    struct liteshield_entry entry;
    copy_out(&entry, &plugin->link->channel->entries[index], sizeof entry);
    require(plugin, is_plain_name(entry.name),
            "it listed a name that is empty, too long, \".\" or \"..\", or holds a slash");
    require(plugin, entry.next > position && entry.next < position_limit,
            "a listing's positions do not rise, or are out of range");
    require(plugin, entry.node != 0, "it gave a file the node 0");
    entry.mode = is_served_type(entry.mode) ? entry.mode : 0;
    return entry;
}
