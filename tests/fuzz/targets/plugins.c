/*
 * The fs service between a guest and a plugin, neither of which it trusts.
 *
 * The first step chooses a user, the mount's options and how the plugin starts. Each further one is
 * the guest's, as in harness/requests.h, or makes the plugin lie in an answer that is yet to come.
 * Otherwise the plugin is the example that keeps its files in memory, so that inputs get far.
 *
 * Until it lies, fs must keep every promise of liteshield/plugin.h, and never fail. Afterwards fs
 * may end the sandbox with a message. Either way the plugin gets only plain names and, on a
 * read-only mount, no change, and the guest gets only counts, errors, types and names that Linux
 * could give.
 */
#include "../harness/fs_child.h"
#include "../harness/isolation.h"
#include "../harness/racing.h"

#include "fs/plugins.h"
#include "include/liteshield/plugin.h"
#include "ipc/protocol.h"
#include "lib/confine/fail.h"
#include "lib/service/plugin_links.h"
#include "operations.h"

#include <dirent.h>
#include <linux/futex.h>
#include <pthread.h>

static void serve_with_lies(const struct liteshield_backend *backend);

#define liteshield_serve serve_with_lies
#define main run_memory_plugin
#pragma clang diagnostic ignored "-Wreturn-type"
#include "../../../examples/plugins/memory.c" // NOLINT(bugprone-suspicious-include)
#undef main

enum {
    CHOICE_START_SHIFT = CHOICE_BITS,
    START_WITH_OTHER_VERSION = 1,
    START_WITHOUT_ROOT = 2,
    LONGEST_LIE = 2 * sizeof(struct liteshield_entry),
};

/* Each kind of own step. The rest are like the last. */
enum lie_kind {
    LIE_INSTEAD, /* It gives a result, and does nothing. */
    LIE_IN_RESULT,
    LIE_IN_REPLY,
    LIE_IN_DATA,
};

static struct lie {
    enum lie_kind kind;
    uint32_t operation;
    int64_t answers_to_pass; /* of that operation; below 0 once it is told */
    int64_t number;
    size_t offset;
    size_t size;
    char text[LONGEST_LIE];
} lies[MAX_STEPS];
static size_t lie_count;
static pthread_mutex_t lies_lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool has_lied;

static struct plugin_link joint;
static unsigned manner_of_start;

/* ---- What fs promises a plugin ---- */

static bool is_plain(const char *name) {
    return *name && !strchr(name, '/') && strcmp(name, ".") != 0 && strcmp(name, "..") != 0;
}

static mode_t type_of(liteshield_node node) {
    return node < MOST_FILES ? files[node].status.mode & S_IFMT : 0;
}

static liteshield_node node_at(liteshield_node directory, const char *name) {
    const struct item *entry = find(&files[directory].entries, name);
    return entry ? entry->node : 0;
}

static bool is_visible(liteshield_node directory, const char *name) {
    return type_of(directory) == S_IFDIR &&
           (directory != LITESHIELD_ROOT || strcmp(name, "hidden") != 0);
}

static bool is_free(liteshield_node directory, const char *name) {
    return is_visible(directory, name) && files[directory].status.links > 0 &&
           !node_at(directory, name);
}

static bool is_taken(liteshield_node directory, const char *name) {
    return is_visible(directory, name) && node_at(directory, name);
}

static bool has_no_set_id(mode_t mode) {
    return S_ISDIR(mode) || !(mode & S_ISUID || (mode & S_ISGID && mode & S_IXGRP));
}

// NOLINTNEXTLINE(misc-no-recursion): a step deepens the tree by one level
static bool is_within(liteshield_node node, liteshield_node top) {
    const struct items *entries = &files[top].entries;
    bool is_found = node == top;
    for (size_t i = 0; i < entries->count && !is_found; i++) {
        is_found = entries->list[i]->name[0] && is_within(node, entries->list[i]->node);
    }
    return is_found;
}

static bool is_sound_rename(const struct liteshield_request *request) {
    if (!is_taken(request->node, request->name) || !is_visible(request->other, request->new_name)) {
        return false;
    }
    liteshield_node moved = node_at(request->node, request->name);
    liteshield_node replaced = node_at(request->other, request->new_name);
    if (is_within(request->other, moved) || !replaced) {
        return !is_within(request->other, moved) && !request->flags &&
               is_free(request->other, request->new_name);
    }
    return moved != replaced && !is_within(request->node, replaced) &&
           (request->flags || S_ISDIR(type_of(moved)) == S_ISDIR(type_of(replaced)));
}

static bool is_sound_creation(const struct liteshield_request *request, const char *target) {
    bool has_place =
        *request->name ? is_free(request->node, request->name) : type_of(request->node) == S_IFDIR;
    return has_place && has_no_set_id(request->status.mode) &&
           (!request->size || strnlen(target, request->size) == request->size - 1);
}

static bool is_sound_change(const struct liteshield_request *request) {
    mode_t type = type_of(request->node);
    mode_t mode = request->status.mode;
    if (request->flags & LITESHIELD_MODE) {
        return type && (mode & S_IFMT) == type && has_no_set_id(mode);
    }
    return request->flags & LITESHIELD_SIZE ? S_ISREG(type) : type != 0;
}

static bool is_as_promised(const struct liteshield_channel *channel) {
    const struct liteshield_request *request = &channel->request;
    mode_t type = type_of(request->node);
    switch (request->operation) {
    case LITESHIELD_LOOKUP:
        return is_visible(request->node, request->name);
    case LITESHIELD_LIST:
        return S_ISDIR(type);
    case LITESHIELD_READ:
        return S_ISREG(type) || S_ISLNK(type);
    case LITESHIELD_WRITE:
    case LITESHIELD_ALLOCATE:
        return S_ISREG(type);
    case LITESHIELD_CHANGE:
        return is_sound_change(request);
    case LITESHIELD_CREATE:
        return is_sound_creation(request, channel->data);
    case LITESHIELD_LINK:
        return is_free(request->node, request->name) && type_of(request->other) &&
               type_of(request->other) != S_IFDIR;
    case LITESHIELD_REMOVE:
        return is_taken(request->node, request->name);
    case LITESHIELD_RENAME:
        return is_sound_rename(request);
    case LITESHIELD_DISCARD:
        return type && files[request->node].status.links == 0;
    case LITESHIELD_MEASURE:
    case LITESHIELD_SYNC:
        return type || !request->node;
    default:
        return type != 0;
    }
}

/* These hold whatever the plugin has said. */
static void check_request(const struct liteshield_request *request) {
    uint32_t operation = request->operation;
    bool has_name = operation == LITESHIELD_LOOKUP ||
                    (operation >= LITESHIELD_LINK && operation <= LITESHIELD_RENAME) ||
                    (operation == LITESHIELD_CREATE && *request->name);
    expect(!has_name || is_plain(request->name), "a plugin gets only plain names");
    expect(operation != LITESHIELD_RENAME || is_plain(request->new_name),
           "a plugin gets only plain names");
    expect(operation < LITESHIELD_WRITE || joint.spec->writable,
           "the plugin of a read-only mount is asked for no change");
    expect(operation == LITESHIELD_ALLOCATE || request->size <= LITESHIELD_DATA_SIZE,
           "a request fits the channel");
}

/* ---- The plugin ---- */

static bool would_outgrow_memory(const struct liteshield_request *request) {
    bool has_range =
        request->operation == LITESHIELD_WRITE || request->operation == LITESHIELD_ALLOCATE;
    return request->status.size > LARGEST_FILE ||
           (has_range && request->offset + request->size > LARGEST_FILE);
}

static long answer_truly(const struct liteshield_backend *backend) {
    if (!is_as_promised(joint.channel)) {
        expect(has_lied, "fs keeps its promises to an honest plugin");
        return -EIO;
    }
    return would_outgrow_memory(&joint.channel->request)
               ? -EFBIG
               : liteshield_answer(backend, joint.channel);
}

/* Returns the lie that is due, or NULL. */
static const struct lie *take_lie(uint32_t operation) {
    const struct lie *due = NULL;
    pthread_mutex_lock(&lies_lock);
    for (struct lie *lie = lies; lie < lies + lie_count; lie++) {
        if (lie->operation == operation && lie->answers_to_pass-- == 0) {
            due = lie;
        }
    }
    pthread_mutex_unlock(&lies_lock);
    return due;
}

static void tell(const struct lie *lie, struct liteshield_channel *channel) {
    has_lied = true;
    if (lie->kind <= LIE_IN_RESULT) {
        channel->reply.result = lie->number;
    } else if (lie->kind == LIE_IN_REPLY) {
        size_t offset = lie->offset * sizeof(uint32_t) % sizeof channel->reply;
        bool is_wide = offset % sizeof lie->number == 0 && (uint64_t)lie->number > UINT32_MAX;
        memcpy((char *)&channel->reply + offset, &lie->number, is_wide ? 8 : 4);
    } else {
        memcpy(channel->data + lie->offset, lie->text, lie->size);
    }
}

static void answer(const struct liteshield_backend *backend, struct liteshield_channel *channel) {
    check_request(&channel->request);
    const struct lie *lie = take_lie(channel->request.operation);
    memset(&channel->reply, 0, sizeof channel->reply);
    if (!lie || lie->kind != LIE_INSTEAD) {
        channel->reply.result = answer_truly(backend);
    }
    if (lie) {
        tell(lie, channel);
    }
}

static void add_file(const char *name, mode_t mode, const char *contents) {
    liteshield_node node;
    memory_create(LITESHIELD_ROOT, name, &(struct liteshield_status){.mode = mode}, contents,
                  &node);
}

/* At the end it also plays the plugin's parent, which tells fs of the exit. */
static void serve_with_lies(const struct liteshield_backend *backend) {
    struct liteshield_channel *channel = joint.channel;
    add_file("file", S_IFREG | 0755, "some text\n");
    add_file("dir", S_IFDIR | 0755, NULL);
    add_file("hidden", S_IFDIR | 0755, NULL);
    add_file("link", S_IFLNK | 0777, "../outside");
    if (manner_of_start == START_WITHOUT_ROOT) {
        files[LITESHIELD_ROOT].status.mode = S_IFREG;
    }
    channel->plugin_version =
        manner_of_start == START_WITH_OTHER_VERSION ? 0 : LITESHIELD_PLUGIN_VERSION;
    for (liteshield_pass_turn(channel); channel->request.operation != LITESHIELD_FINISH;
         liteshield_pass_turn(channel)) {
        answer(backend, channel);
    }
    atomic_store(&joint.life->stage, PLUGIN_FINISHED);
    syscall(SYS_futex, &joint.life->stage, FUTEX_WAKE, 1);
}

static void *be_plugin(void *unused) {
    (void)unused;
    racing_ignore_thread();
    run_memory_plugin();
    return NULL;
}

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's names
void *__real_shared_file_map(int fd, size_t size);

/* The plugin uses fs's own mappings, so that the racing mode knows where fs reads its answers. */
void *__wrap_shared_file_map(int fd, size_t size) {
    void *memory = __real_shared_file_map(fd, size);
    if (size == sizeof *joint.channel) {
        joint.channel = memory;
    } else {
        joint.life = memory;
    }
    return memory;
}
// NOLINTEND(bugprone-reserved-identifier)

/* In the racing mode the second thread speaks for the plugin too, and so may lie at any time. */
static void start_plugin(void) {
    const struct plugin_files links[MAX_PLUGINS] = {
        {shared_file_create("channel", sizeof *joint.channel),
         shared_file_create("life", sizeof *joint.life)}};
    joint.spec = plan->mounts;
    plugins_attach(links);
    size_t start = offsetof(struct liteshield_channel, reply);
    bool races = racing_watch((char *)joint.channel + start, sizeof *joint.channel - start);
    has_lied = races || manner_of_start == START_WITH_OTHER_VERSION ||
               manner_of_start == START_WITHOUT_ROOT;
    start_thread(be_plugin);
}

/* ---- The guest ---- */

static void take_own_step(unsigned kind, struct input *step) {
    struct lie lie = {.kind = kind};
    lie.operation = (uint32_t)input_number(step, 1) % LITESHIELD_FINISH;
    lie.answers_to_pass = (uint8_t)step_number(step);
    lie.offset = (uint16_t)step_number(step);
    lie.number = step_number(step);
    lie.size = requests_take_text(step, lie.text, sizeof lie.text);
    pthread_mutex_lock(&lies_lock);
    lies[lie_count++] = lie;
    pthread_mutex_unlock(&lies_lock);
}

static void check_listing(const char *records, int64_t size) {
    const struct directory_record *record;
    for (int64_t offset = 0; offset < size; offset += record->length) {
        record = (const void *)(records + offset);
        expect(*record->name && !strchr(record->name, '/'), "a listing holds only names");
        expect(record->type != IFTODT(S_IFCHR) && record->type != IFTODT(S_IFBLK),
               "a listing holds no device");
    }
}

static void check_reply(const struct request_header *asked, const struct request *reply) {
    uint32_t operation = asked->operation;
    expect(reply->result >= -EHWPOISON || reply->result == -FS_LINK, "an error is one of Linux's");
    if (operation == OPERATION_FS_READ || operation == OPERATION_FS_WRITE) {
        expect(reply->result <= 0 || reply->result <= asked->arguments[1], "a count is possible");
    } else if (operation == OPERATION_FS_LIST) {
        check_listing(reply->buffer, reply->result);
    } else if (operation == OPERATION_FS_LOOK && reply->result == 0) {
        mode_t mode = ((const struct file_reply *)reply->buffer)->status.mode;
        expect(!S_ISCHR(mode) && !S_ISBLK(mode), "no file is a device");
    }
}

static void check_message(const char *text, size_t size) {
    (void)size;
    expect(has_lied || strstr(text, strerror(EFBIG)), text);
}

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    (void)argc;
    (void)argv;
    isolate();
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static struct plan_plugin program;
    const struct stored_mount mount = {
        .spec = {MOUNT_PLUGIN, .data = "", .plugin = &program},
        .guest = {.take_own_step = take_own_step, .check_reply = check_reply},
        .start_threads = start_plugin,
        .check_message = check_message,
    };
    manner_of_start = fs_child_choice(data, size) >> CHOICE_START_SHIFT;
    int status = fs_child_play(&mount, data, size);
    expect(status == 0 || status == EXIT_SANDBOX_FAILED, "fs ends, or says why it cannot go on");
    return 0;
}
