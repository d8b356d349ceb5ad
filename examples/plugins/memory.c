/*
 * A writable plugin that uses the whole interface: a file system in memory. It declares no host
 * call.
 *
 *     cc -static -I"$(liteshield include-dir)" memory.c -o memory
 *     filesystem: [{path: /scratch, type: plugin, program: ./memory, mode: rw}]
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include <liteshield/plugin.h>

#include <fcntl.h>
#include <stdbool.h>
#include <sys/stat.h>
#include <time.h>

enum {
    MOST_FILES = 1 << 18,
    PAGE_BYTES = 4096,
};

/* A directory's entry or an extended attribute. A free one has no name, so positions stay put. */
struct item {
    char name[LITESHIELD_NAME_SIZE];
    liteshield_node node;
    char *value;
    size_t size;
    struct items *owner;
    struct item *next; /* in its chain, or among its owner's free ones */
};

struct items {
    struct item **list;
    size_t count;
    size_t capacity;
    size_t used;
    struct item *first_free;
};

/* A hash table of all items, by owner and name. */
static struct item *chains[MOST_FILES];

/* A file's node is its index here. A free one has no mode. */
static struct file {
    struct liteshield_status status;
    char *bytes; /* mapped, so that holes cost nothing; zeros beyond the size */
    size_t capacity;
    struct items entries;
    struct items attributes;
    liteshield_node next_free;
} files[MOST_FILES];

static liteshield_node first_free_node;
static liteshield_node first_new_node = LITESHIELD_ROOT + 1;
static uint64_t used_nodes = 1;
static uint64_t used_bytes;

static const uint64_t largest_file = 1ULL << 40;

static void note_change(struct file *file) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    file->status.changed = (struct liteshield_time){now.tv_sec, now.tv_nsec};
}

static void note_write(struct file *file) {
    note_change(file);
    file->status.modified = file->status.changed;
}

/* The link that holds the item, or else the end of its chain. */
static struct item **find_link(const struct items *items, const char *name) {
    uint64_t hash = (uintptr_t)items;
    for (const char *letter = name; *letter; letter++) {
        hash = (hash ^ (unsigned char)*letter) * 0x9e3779b97f4a7c15;
    }
    struct item **link = &chains[(hash >> 32) % MOST_FILES];
    while (*link && ((*link)->owner != items || strcmp((*link)->name, name) != 0)) {
        link = &(*link)->next;
    }
    return link;
}

static struct item *find(const struct items *items, const char *name) {
    return *find_link(items, name);
}

static bool add_free_item(struct items *items) {
    if (items->count == items->capacity) {
        size_t capacity = 2 * items->capacity + 1;
        struct item **list = realloc(items->list, capacity * sizeof(struct item *));
        if (!list) {
            return false;
        }
        items->list = list;
        items->capacity = capacity;
    }
    items->first_free = calloc(1, sizeof(struct item));
    if (!items->first_free) {
        return false;
    }
    items->list[items->count++] = items->first_free;
    return true;
}

static struct item *add(struct items *items, const char *name) {
    if (!items->first_free && !add_free_item(items)) {
        return NULL;
    }
    struct item *item = items->first_free;
    items->first_free = item->next;
    items->used++;
    *item = (struct item){.owner = items};
    (void)snprintf(item->name, sizeof item->name, "%s", name);
    *find_link(items, name) = item;
    return item;
}

static void drop(struct items *items, struct item *item) {
    *find_link(items, item->name) = item->next;
    free(item->value);
    *item = (struct item){.next = items->first_free};
    items->first_free = item;
    items->used--;
}

static void free_items(struct items *items) {
    for (size_t i = 0; i < items->count; i++) {
        if (items->list[i]->name[0]) {
            drop(items, items->list[i]);
        }
        free(items->list[i]);
    }
    free(items->list);
}

static int resize(struct file *file, uint64_t size) {
    if (size > largest_file) {
        return -EFBIG;
    }
    size_t capacity = (size / PAGE_BYTES + 1) * PAGE_BYTES;
    char *bytes = file->bytes ? mremap(file->bytes, file->capacity, capacity, MREMAP_MAYMOVE)
                              : mmap(NULL, capacity, PROT_READ | PROT_WRITE,
                                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (bytes == MAP_FAILED) {
        return -ENOSPC;
    }
    if (size < file->status.size) {
        memset(bytes + size, 0, capacity - size);
    }
    file->bytes = bytes;
    used_bytes += capacity - file->capacity;
    file->capacity = capacity;
    file->status.size = size;
    file->status.blocks = (size + 511) / 512;
    note_write(file);
    return 0;
}

static int memory_stat(liteshield_node node, struct liteshield_status *status) {
    *status = files[node].status;
    return 0;
}

static int memory_lookup(liteshield_node directory, const char *name, liteshield_node *found) {
    const struct item *entry = find(&files[directory].entries, name);
    *found = entry ? entry->node : 0;
    return entry ? 0 : -ENOENT;
}

static int memory_list(liteshield_node directory, uint64_t position,
                       struct liteshield_entry *entry) {
    const struct items *entries = &files[directory].entries;
    for (; position < entries->count; position++) {
        const struct item *item = entries->list[position];
        if (item->name[0]) {
            entry->node = item->node;
            entry->next = position + 1;
            entry->mode = files[item->node].status.mode;
            memcpy(entry->name, item->name, sizeof entry->name);
            return 1;
        }
    }
    return 0;
}

static long memory_read(liteshield_node node, void *bytes, size_t size, uint64_t offset) {
    const struct file *file = &files[node];
    if (offset >= file->status.size) {
        return 0;
    }
    size = size < file->status.size - offset ? size : file->status.size - offset;
    memcpy(bytes, file->bytes + offset, size);
    return (long)size;
}

static long memory_write(liteshield_node node, const void *bytes, size_t size, uint64_t offset) {
    struct file *file = &files[node];
    int error = offset + size > file->status.size ? resize(file, offset + size) : 0;
    if (error) {
        return error;
    }
    memcpy(file->bytes + offset, bytes, size);
    note_write(file);
    return (long)size;
}

static int memory_change(liteshield_node node, unsigned fields,
                         const struct liteshield_status *wanted) {
    struct liteshield_status *status = &files[node].status;
    if (fields & LITESHIELD_MODE) {
        status->mode = wanted->mode;
    }
    if (fields & LITESHIELD_OWNER) {
        status->uid = wanted->uid;
        status->gid = wanted->gid;
    }
    if (fields & LITESHIELD_ACCESSED) {
        status->accessed = wanted->accessed;
    }
    if (fields & LITESHIELD_MODIFIED) {
        status->modified = wanted->modified;
    }
    note_change(&files[node]);
    return fields & LITESHIELD_SIZE ? resize(&files[node], wanted->size) : 0;
}

static int memory_allocate(liteshield_node node, int mode, uint64_t offset, uint64_t size) {
    struct file *file = &files[node];
    if (mode & FALLOC_FL_PUNCH_HOLE && offset < file->status.size) {
        uint64_t left = file->status.size - offset;
        memset(file->bytes + offset, 0, size < left ? size : left);
        note_write(file);
    }
    bool grows = !(mode & FALLOC_FL_KEEP_SIZE) && offset + size > file->status.size;
    return grows ? resize(file, offset + size) : 0;
}

/* As on a tmpfs, there is nowhere more durable. */
static int memory_sync(liteshield_node node) {
    (void)node;
    return 0;
}

/* A directory's name counts twice for it, with its ".", and once for its parent, with its "..". */
static void count_name(liteshield_node directory, liteshield_node node, int change) {
    int is_directory = S_ISDIR(files[node].status.mode);
    files[node].status.links += (uint32_t)(change * (1 + is_directory));
    files[directory].status.links += (uint32_t)(change * is_directory);
    note_change(&files[node]);
    note_write(&files[directory]);
}

static int memory_link(liteshield_node directory, const char *name, liteshield_node node) {
    struct item *entry = add(&files[directory].entries, name);
    if (!entry) {
        return -ENOSPC;
    }
    entry->node = node;
    count_name(directory, node, +1);
    return 0;
}

static void memory_discard(liteshield_node node) {
    struct file *file = &files[node];
    free_items(&file->attributes);
    free_items(&file->entries);
    if (file->bytes) {
        munmap(file->bytes, file->capacity);
    }
    used_bytes -= file->capacity;
    used_nodes--;
    *file = (struct file){.next_free = first_free_node};
    first_free_node = node;
}

static int memory_create(liteshield_node directory, const char *name,
                         const struct liteshield_status *status, const char *target,
                         liteshield_node *created) {
    if (!first_free_node && first_new_node == MOST_FILES) {
        return -ENOSPC;
    }
    liteshield_node node = first_free_node ? first_free_node : first_new_node++;
    first_free_node = files[node].next_free;
    used_nodes++;
    files[node].status = *status;
    note_write(&files[node]);
    files[node].status.accessed = files[node].status.modified;
    long result = target ? memory_write(node, target, strlen(target), 0) : 0;
    if (result >= 0 && name) {
        result = memory_link(directory, name, node);
    }
    if (result < 0) {
        memory_discard(node);
        return (int)result;
    }
    *created = node;
    return 0;
}

static void drop_name(liteshield_node directory, const char *name) {
    struct item *entry = find(&files[directory].entries, name);
    count_name(directory, entry->node, -1);
    drop(&files[directory].entries, entry);
}

static bool has_entries(liteshield_node node) {
    return files[node].entries.used > 0;
}

static int memory_remove(liteshield_node directory, const char *name) {
    if (has_entries(find(&files[directory].entries, name)->node)) {
        return -ENOTEMPTY;
    }
    drop_name(directory, name);
    return 0;
}

static void give_name(liteshield_node directory, struct item *entry, liteshield_node node) {
    count_name(directory, entry->node, -1);
    entry->node = node;
    count_name(directory, node, +1);
}

static int memory_rename(liteshield_node directory, const char *name, liteshield_node new_directory,
                         const char *new_name, int exchange) {
    struct item *from = find(&files[directory].entries, name);
    struct item *to = find(&files[new_directory].entries, new_name);
    liteshield_node node = from->node;
    if (exchange) {
        give_name(directory, from, to->node);
        give_name(new_directory, to, node);
        return 0;
    }
    int error = 0;
    if (!to) {
        error = memory_link(new_directory, new_name, node);
    } else if (has_entries(to->node)) {
        error = -ENOTEMPTY;
    } else {
        give_name(new_directory, to, node);
    }
    if (!error) {
        drop_name(directory, name);
    }
    return error;
}

static long memory_get_attribute(liteshield_node node, const char *name, void *value, size_t size) {
    (void)size; /* Any value that can be set fits. */
    const struct item *attribute = find(&files[node].attributes, name);
    if (!attribute) {
        return -ENODATA;
    }
    memcpy(value, attribute->value, attribute->size);
    return (long)attribute->size;
}

static long memory_list_attributes(liteshield_node node, char *names, size_t size) {
    const struct items *attributes = &files[node].attributes;
    size_t used = 0;
    for (size_t i = 0; i < attributes->count; i++) {
        const char *name = attributes->list[i]->name;
        size_t name_size = *name ? strlen(name) + 1 : 0;
        if (name_size > size - used) {
            return -E2BIG;
        }
        memcpy(names + used, name, name_size);
        used += name_size;
    }
    return (long)used;
}

static int memory_set_attribute(liteshield_node node, const char *name, const void *value,
                                size_t size) {
    char *copy = malloc(size + 1);
    struct item *attribute = find(&files[node].attributes, name);
    attribute = attribute || !copy ? attribute : add(&files[node].attributes, name);
    if (!copy || !attribute) {
        free(copy);
        return -ENOSPC;
    }
    free(attribute->value);
    attribute->value = memcpy(copy, value, size);
    attribute->size = size;
    note_change(&files[node]);
    return 0;
}

static int memory_remove_attribute(liteshield_node node, const char *name) {
    struct item *attribute = find(&files[node].attributes, name);
    if (!attribute) {
        return -ENODATA;
    }
    drop(&files[node].attributes, attribute);
    note_change(&files[node]);
    return 0;
}

static int memory_measure(struct liteshield_space *space) {
    *space = (struct liteshield_space){
        .bytes = largest_file,
        .free_bytes = used_bytes < largest_file ? largest_file - used_bytes : 0,
        .nodes = MOST_FILES,
        .free_nodes = MOST_FILES - used_nodes,
    };
    return 0;
}

int main(void) {
    files[LITESHIELD_ROOT].status = (struct liteshield_status){.mode = S_IFDIR | 01777, .links = 2};
    note_write(&files[LITESHIELD_ROOT]);
    liteshield_serve(&(struct liteshield_backend){
        .stat = memory_stat,
        .lookup = memory_lookup,
        .list = memory_list,
        .read = memory_read,
        .measure = memory_measure,
        .get_attribute = memory_get_attribute,
        .list_attributes = memory_list_attributes,
        .write = memory_write,
        .change = memory_change,
        .allocate = memory_allocate,
        .sync = memory_sync,
        .create = memory_create,
        .link = memory_link,
        .remove = memory_remove,
        .rename = memory_rename,
        .discard = memory_discard,
        .set_attribute = memory_set_attribute,
        .remove_attribute = memory_remove_attribute,
    });
}
