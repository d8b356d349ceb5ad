/*
 * A read-only plugin: shows the files of an uncompressed tar archive, without unpacking it.
 *
 *     cc -static -I"$(liteshield include-dir)" archive.c -o archive
 *     tar --format=ustar -cf site.tar -C FOLDER .
 *     liteshield run -p archive.yaml -- ls -l /site
 *
 * The archive is the mount's `source`, which a plugin finds at /source. Should a damaged one take
 * this program over, it has that one file and the two host calls that the policy declares.
 */
#include <liteshield/plugin.h>

#include <err.h>
#include <fcntl.h>
#include <sys/stat.h>

enum {
    BLOCK_SIZE = 512,
    MOST_MEMBERS = 1 << 18,
};

struct header {
    char name[100], mode[8], uid[8], gid[8], size[12], modified[12], checksum[8];
    char type, target[100], magic[8], user[32], group[32], device[16], prefix[155], padding[12];
};

/* A member's node is its index here. */
static struct member {
    liteshield_node parent;
    char name[LITESHIELD_NAME_SIZE];
    struct liteshield_status status;
    uint64_t offset; /* of its contents, or of a link's target */
    liteshield_node first_child;
    liteshield_node last_child;
    liteshield_node next_sibling; /* always a later node, or 0 */
    liteshield_node next_in_chain;
} members[MOST_MEMBERS];

/* A hash table of the members, by parent and name. */
static liteshield_node chains[MOST_MEMBERS];

static liteshield_node member_count = LITESHIELD_ROOT + 1;
static int archive;

static int archive_stat(liteshield_node node, struct liteshield_status *status) {
    *status = members[node].status;
    return 0;
}

/* The link that holds the member, or else the end of its chain. */
static liteshield_node *find_link(liteshield_node directory, const char *name) {
    uint64_t hash = directory << 8;
    for (const char *letter = name; *letter; letter++) {
        hash = (hash ^ (unsigned char)*letter) * 0x9e3779b97f4a7c15;
    }
    liteshield_node *link = &chains[(hash >> 32) % MOST_MEMBERS];
    while (*link &&
           (members[*link].parent != directory || strcmp(members[*link].name, name) != 0)) {
        link = &members[*link].next_in_chain;
    }
    return link;
}

static int archive_lookup(liteshield_node directory, const char *name, liteshield_node *found) {
    *found = *find_link(directory, name);
    return *found ? 0 : -ENOENT;
}

/* A position is a node: normally the one to list next, but a program may seek to any number. */
static int archive_list(liteshield_node directory, uint64_t position,
                        struct liteshield_entry *entry) {
    if (position >= member_count) {
        return 0;
    }
    liteshield_node node =
        members[position].parent == directory ? position : members[directory].first_child;
    while (node && node < position) {
        node = members[node].next_sibling;
    }
    if (!node) {
        return 0;
    }
    entry->node = node;
    entry->next = members[node].next_sibling ? members[node].next_sibling : member_count;
    entry->mode = members[node].status.mode;
    memcpy(entry->name, members[node].name, sizeof entry->name);
    return 1;
}

static long archive_read(liteshield_node node, void *bytes, size_t size, uint64_t offset) {
    const struct member *member = &members[node];
    if (offset >= member->status.size) {
        return 0;
    }
    size = size < member->status.size - offset ? size : member->status.size - offset;
    ssize_t count = pread(archive, bytes, size, (off_t)(member->offset + offset));
    return count < 0 ? -errno : count;
}

static const struct liteshield_status new_directory = {.mode = S_IFDIR | 0755, .links = 1};

static liteshield_node add_child(liteshield_node parent, const char *name) {
    liteshield_node node = member_count++;
    members[node] = (struct member){.parent = parent, .status = new_directory};
    (void)snprintf(members[node].name, sizeof members[node].name, "%s", name);
    *find_link(parent, name) = node;
    if (members[parent].last_child) {
        members[members[parent].last_child].next_sibling = node;
    } else {
        members[parent].first_child = node;
    }
    members[parent].last_child = node;
    return node;
}

/* Finds the member with that path, and adds it and the directories above it if they are new. */
static struct member *member_at(char *path) {
    liteshield_node node = LITESHIELD_ROOT;
    for (const char *name = strtok(path, "/"); name; name = strtok(NULL, "/")) {
        liteshield_node parent = node;
        if (strcmp(name, ".") == 0 || archive_lookup(parent, name, &node) == 0) {
            continue;
        }
        if (member_count == MOST_MEMBERS || strcmp(name, "..") == 0) {
            errx(1, "the archive has too many members, or one outside its root");
        }
        node = add_child(parent, name);
    }
    return &members[node];
}

static void add_member(const struct header *header, uint64_t offset, uint64_t size) {
    char path[sizeof header->prefix + sizeof header->name + 2];
    (void)snprintf(path, sizeof path, "%.155s/%.100s", header->prefix, header->name);
    struct member *member = member_at(path);
    member->status.mode = (uint32_t)strtoul(header->mode, NULL, 8) & 0777;
    member->status.modified.seconds = strtol(header->modified, NULL, 8);
    if (header->type == '0') {
        member->status.mode |= S_IFREG;
        member->status.size = size;
        member->offset = offset + BLOCK_SIZE;
    } else if (header->type == '2') {
        member->status.mode |= S_IFLNK;
        member->status.size = strnlen(header->target, sizeof header->target);
        member->offset = offset + offsetof(struct header, target);
    } else if (header->type == '5') {
        member->status.mode |= S_IFDIR;
    } else {
        errx(1, "%.100s is not a file, a directory or a symbolic link", header->name);
    }
}

int main(void) {
    archive = openat(AT_FDCWD, "/source", O_RDONLY);
    members[LITESHIELD_ROOT].status = new_directory;
    struct header header;
    for (uint64_t offset = 0, size;;
         offset += (1 + (size + BLOCK_SIZE - 1) / BLOCK_SIZE) * BLOCK_SIZE) {
        if (pread(archive, &header, sizeof header, (off_t)offset) != sizeof header ||
            (header.name[0] && strcmp(header.magic, "ustar") != 0)) {
            errx(1, "the source is not a whole archive in the ustar format");
        }
        if (!header.name[0]) {
            break;
        }
        size = strtoull(header.size, NULL, 8);
        add_member(&header, offset, size);
    }
    liteshield_serve(&(struct liteshield_backend){
        .stat = archive_stat,
        .lookup = archive_lookup,
        .list = archive_list,
        .read = archive_read,
    });
}
