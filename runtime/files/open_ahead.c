#include "files/open_ahead.h"

#include "files/regular.h"
#include "process/credentials.h"
#include "requests.h"
#include "text.h"

#include "stubs.h"

#include <dirent.h>

_Static_assert(ANCHOR_COUNT - ANCHOR_OPENED_AHEAD == MAX_OPENED_AHEAD, "each needs an anchor");

enum {
    NAME_BYTES = sizeof(((struct name_ahead *)0)->text),
    LISTED_COUNT = 8192,
    /* Opens in the listing's order earn trust, and files that were opened for nothing lose it. */
    TRUST_FOR_A_BATCH = 2,
    TRUST_LOST_PER_WASTE = 4,
};

/* What the last request has opened. After a fork only the parent may take it. */
static struct {
    int pid;
    uint32_t base;
    uint32_t generation;
    uint32_t revision;
    struct credentials opener;
    uint64_t buffer_use;
    uint32_t count;
    struct ready {
        char name[NAME_BYTES];
        bool is_there; /* in its anchor */
        struct span bytes;
    } files[MAX_OPENED_AHEAD];
} batch;

/* The names of the latest listings, in their order. */
static struct listed {
    uint64_t directory; /* its inode */
    char name[NAME_BYTES];
    bool is_directory;
    bool was_opened;
} listed[LISTED_COUNT];
static uint16_t listed_by_hash[2 * LISTED_COUNT];

static struct {
    bool walks; /* the process opens names in fixed directories, so listings are worth noting */
    bool opened_after_looking;
    uint32_t last_look; /* a hash */
    uint32_t listed_count;
    int trust;
} habits;

static bool applies(const struct description *base) {
    return base && base->is_fixed && !current_process()->threaded &&
           !current_process()->borrows_memory;
}

static bool is_one_name(const struct path *path) {
    for (size_t i = 0; i < path->length; i++) {
        if (path->text[i] == '/') {
            return false;
        }
    }
    return path->length > 0 && path->length < NAME_BYTES && !path->restrictions;
}

static uint64_t inode_of(const struct description *directory) {
    return fixed_file_of(directory)->status.inode;
}

static uint32_t hash_of(const struct description *directory, const char *name) {
    uint32_t hash = (uint32_t)inode_of(directory);
    for (; *name; name++) {
        hash = (hash ^ (uint8_t)*name) * 16777619U; /* FNV-1a */
    }
    return hash;
}

/* ---- The batch ---- */

static bool has_openers_rights(void) {
    if (shared->boot.identities.count <= 1) {
        return true;
    }
    const struct credentials *then = &batch.opener;
    const struct credentials *now = current_credentials();
    return then->user.file == now->user.file && then->group.file == now->group.file &&
           then->group_count == now->group_count &&
           memcmp(then->groups, now->groups, sizeof now->groups) == 0;
}

static struct ready *find_ready(const struct path *path) {
    bool is_current = batch.pid == current_process()->pid && batch.base == index_of(path->base) &&
                      batch.generation == path->base->generation &&
                      batch.revision == atomic_load(&shared->revision) && has_openers_rights();
    for (struct ready *file = batch.files; is_current && file < batch.files + batch.count; file++) {
        if (file->is_there && memcmp(file->name, path->text, path->length + 1) == 0) {
            return file;
        }
    }
    return NULL;
}

static uint32_t anchor_of(const struct ready *file) {
    return ANCHOR_OPENED_AHEAD + (uint32_t)(file - batch.files);
}

static struct description *description_of(const struct ready *file) {
    return description_at(current_process()->table->entries[anchor_of(file)]);
}

static void begin_batch(const struct description *base) {
    for (struct ready *file = batch.files; file < batch.files + batch.count; file++) {
        if (file->is_there) {
            descriptor_replace(anchor_of(file), NULL, false);
            habits.trust -= habits.trust > -MAX_OPENED_AHEAD ? TRUST_LOST_PER_WASTE : 0;
        }
    }
    batch.pid = current_process()->pid;
    batch.base = index_of(base);
    batch.generation = base->generation;
    batch.revision = atomic_load(&shared->revision);
    batch.opener = *current_credentials();
    batch.count = 0;
}

static void add_to_batch(const char *name) {
    struct ready *file = &batch.files[batch.count];
    AUTO_RELEASE struct description *description = description_create(KIND_PATH, O_RDONLY);
    if (description) {
        descriptor_replace(anchor_of(file), description, false);
        memcpy(file->name, name, strlen(name) + 1);
        batch.count++;
    }
}

/* Returns the first name's reply, or NULL if there is no such name. */
static const struct open_reply *open_batch(const struct description *base) {
    struct name_ahead *names = (struct name_ahead *)request_buffer();
    for (uint32_t i = 0; i < batch.count; i++) {
        names[i].handle = index_of(description_of(&batch.files[i]));
        memcpy(names[i].text, batch.files[i].name, NAME_BYTES);
    }
    long count = fs_open_ahead(handle_of(base), batch.count);
    const struct open_reply *replies = (const struct open_reply *)request_buffer();
    char *bytes = request_buffer() + OPENED_AHEAD_BYTES_OFFSET;
    batch.buffer_use = current_thread()->buffer_uses;
    for (long i = 0; i < batch.count; i++) {
        struct ready *file = &batch.files[i];
        struct description *description = description_of(file);
        file->is_there = i < count && replies[i].is_fixed;
        if (!file->is_there) {
            descriptor_replace(anchor_of(file), NULL, false);
            continue;
        }
        *fixed_file_of(description) = (struct fixed_file){.status = replies[i].status};
        description->kind = replies[i].kind == OPENED_FILE ? KIND_FILE : KIND_DIRECTORY;
        description->direct = replies[i].direct;
        description->is_fixed = true;
        file->bytes = (struct span){bytes, replies[i].ahead_size};
        bytes += replies[i].ahead_size;
    }
    return count > 0 ? replies : NULL;
}

/* ---- Guessing ---- */

void open_ahead_note_listing(const struct description *directory, const char *records,
                             size_t size) {
    for (size_t offset = 0; habits.walks && applies(directory) && offset < size;) {
        const struct directory_record *record = (const void *)(records + offset);
        size_t length = strlen(record->name);
        offset += record->length;
        if (length < NAME_BYTES && record->name[0] != '.' &&
            (record->type == DT_REG || record->type == DT_DIR)) {
            uint32_t index = habits.listed_count++ % LISTED_COUNT;
            listed[index] = (struct listed){.directory = inode_of(directory),
                                            .is_directory = record->type == DT_DIR};
            memcpy(listed[index].name, record->name, length + 1);
            listed_by_hash[hash_of(directory, record->name) % (2 * LISTED_COUNT)] = (uint16_t)index;
        }
    }
}

/* Returns where the name is in its listing, or -1. */
static int note_opening(const struct path *path, uint32_t hash) {
    int index = listed_by_hash[hash % (2 * LISTED_COUNT)];
    struct listed *entry = &listed[index];
    if (entry->directory != inode_of(path->base) ||
        memcmp(entry->name, path->text, path->length + 1) != 0) {
        return -1;
    }
    const struct listed *before = &listed[(index + LISTED_COUNT - 1) % LISTED_COUNT];
    if (before->directory == entry->directory && !before->is_directory) {
        habits.trust += before->was_opened ? habits.trust < MAX_OPENED_AHEAD
                                           : -TRUST_LOST_PER_WASTE * (habits.trust > 0);
    }
    entry->was_opened = true;
    return index;
}

/* The walk will go into a directory before it takes what follows, so the batch ends with one. */
static void open_from(const struct description *base, int index) {
    begin_batch(base);
    for (int i = 0; i < habits.trust && index + i < LISTED_COUNT &&
                    listed[index + i].directory == inode_of(base);
         i++) {
        add_to_batch(listed[index + i].name);
        if (listed[index + i].is_directory) {
            break;
        }
    }
    if (batch.count > 0) {
        open_batch(base);
    }
}

bool open_ahead_status(const struct path *path, bool follows, struct file_status *status) {
    if (!applies(path->base) || !is_one_name(path)) {
        return false;
    }
    bool pays = habits.opened_after_looking;
    habits.opened_after_looking = false;
    habits.last_look = hash_of(path->base, path->text);
    const struct ready *file = find_ready(path);
    if (file) {
        *status = fixed_file_of(description_of(file))->status;
        return true;
    }
    if (!pays) {
        return false;
    }
    begin_batch(path->base);
    add_to_batch(path->text);
    const struct open_reply *reply = open_batch(path->base);
    if (reply) {
        *status = reply->status;
    }
    return reply && !(follows && S_ISLNK(status->mode));
}

struct description *open_ahead_take(const struct path *path, int flags) {
    int harmless = O_CLOEXEC | O_NONBLOCK | O_NOCTTY | O_NOFOLLOW | O_DIRECTORY | LARGE_FILE_FLAG;
    if (flags & ~harmless || !applies(path->base) || !is_one_name(path)) {
        return NULL;
    }
    uint32_t hash = hash_of(path->base, path->text);
    habits.walks = true;
    habits.opened_after_looking |= hash == habits.last_look;
    int index = note_opening(path, hash);
    if (!find_ready(path) && index >= 0 && habits.trust >= TRUST_FOR_A_BATCH) {
        open_from(path->base, index);
    }
    struct ready *file = find_ready(path);
    if (!file || (flags & O_DIRECTORY && description_of(file)->kind != KIND_DIRECTORY)) {
        return NULL;
    }
    struct description *description = description_hold_entry(anchor_of(file));
    descriptor_replace(anchor_of(file), NULL, false); /* The hold inherits its reference. */
    file->is_there = false;
    if (batch.buffer_use == current_thread()->buffer_uses) {
        regular_note_ahead(description, 0, file->bytes.bytes, file->bytes.size);
    }
    return description;
}
