/*
 * Searching the index that Linux and `e2fsck -D` give a large directory. It is a tree of one or two
 * levels, whose root is in the directory's first block. A node is a sorted list of branches, each
 * with the lowest hash of the names below it. The library can grow such a tree, but not search it.
 */
#include "optional/ext2/directory_parts.h"

enum {
    ROOT_INFO_OFFSET = 24, /* after "." and ".." */
    ROOT_BRANCHES_OFFSET = ROOT_INFO_OFFSET + sizeof(struct ext2_dx_root_info),
    NODE_BRANCHES_OFFSET = 8, /* after an unused entry that spans the block */
    BLOCK_BITS = 0x0fffffff,
    CONTINUES = 1, /* in a branch's hash: the branch before it has names with that hash too */
};

/* The first branch has no hash. The node's count and limit are in its place. */
struct node {
    const struct ext2_dx_entry *branches; /* in the cache, so valid until its next use */
    uint32_t count;
};

/* The branches of one node under which a hash may be. */
struct range {
    uint32_t node;
    uint32_t next;
    uint32_t end;
};

bool has_htree(const struct inode *directory) {
    return directory->disk.i_flags & EXT2_INDEX_FL &&
           ext2fs_has_feature_dir_index(directory->volume->fs->super);
}

static int index_damaged(const struct inode *directory) {
    volume_damaged(directory->volume, "a directory's index is malformed");
    return -EUCLEAN;
}

static int load_block(struct inode *directory, uint32_t index, const char **bytes) {
    struct entries entries = entries_of(directory, index);
    *bytes = entries.bytes;
    if (entries.error) {
        return entries.error;
    }
    return entries.bytes ? 0 : index_damaged(directory);
}

static int load_node(struct inode *directory, uint32_t index, struct node *node) {
    const char *bytes;
    int error = load_block(directory, index, &bytes);
    if (error) {
        return error;
    }
    uint32_t offset = index == 0 ? ROOT_BRANCHES_OFFSET : NODE_BRANCHES_OFFSET;
    uint32_t most = (directory->volume->image.block_size - offset) / sizeof *node->branches;
    const struct ext2_dx_countlimit *head = (const void *)(bytes + offset);
    if (head->count == 0 || head->count > head->limit || head->limit > most ||
        head->limit < most - 1) { /* A checksum takes the place of one branch. */
        return index_damaged(directory);
    }
    *node = (struct node){(const void *)head, head->count};
    return 0;
}

static int find_range(struct inode *directory, uint32_t index, uint32_t hash, struct range *range) {
    struct node node;
    int error = load_node(directory, index, &node);
    if (error) {
        return error;
    }
    uint32_t first = 0;
    uint32_t end = node.count;
    while (end - first > 1) {
        uint32_t middle = (first + end) / 2;
        if (node.branches[middle].hash <= hash) {
            first = middle;
        } else {
            end = middle;
        }
    }
    while (end < node.count && node.branches[end].hash == (hash | CONTINUES)) {
        end++;
    }
    *range = (struct range){.node = index, .next = first, .end = end};
    return 0;
}

static int take_branch(struct inode *directory, struct range *range, uint32_t *child) {
    struct node node;
    int error = load_node(directory, range->node, &node);
    if (error) {
        return error;
    }
    *child = node.branches[range->next++].block & BLOCK_BITS;
    return *child > 0 && *child < directory_block_count(directory) ? 0 : index_damaged(directory);
}

struct search {
    uint32_t hash;
    block_visitor *visit;
    void *context;
};

static int visit_children(struct inode *directory, uint32_t index, const struct search *search) {
    struct range range = {0};
    int error = find_range(directory, index, search->hash, &range);
    int result = error ? error : -ENOENT;
    while (result == -ENOENT && range.next < range.end) {
        uint32_t child = 0;
        error = take_branch(directory, &range, &child);
        result = error ? error : search->visit(directory, child, search->context);
    }
    return result;
}

static int visit_node(struct inode *directory, uint32_t index, void *search) {
    return visit_children(directory, index, search);
}

int htree_search(struct inode *directory, struct name name, block_visitor *visit, void *context) {
    const struct ext2_super_block *super = directory->volume->fs->super;
    const char *bytes;
    int error = load_block(directory, 0, &bytes);
    if (error) {
        return error;
    }
    struct ext2_dx_root_info root;
    memcpy(&root, bytes + ROOT_INFO_OFFSET, sizeof root);
    if (root.hash_version > EXT2_HASH_TEA || root.info_length != sizeof root ||
        root.indirect_levels > 1) {
        return index_damaged(directory);
    }
    int version = root.hash_version;
    if (super->s_flags & EXT2_FLAGS_UNSIGNED_HASH) {
        version += EXT2_HASH_LEGACY_UNSIGNED;
    }
    struct search leaves = {.visit = visit, .context = context};
    ext2fs_dirhash(version, name.text, (int)name.length, super->s_hash_seed, &leaves.hash, NULL);
    struct search nodes = {leaves.hash, visit_node, &leaves};
    return visit_children(directory, 0, root.indirect_levels ? &nodes : &leaves);
}
