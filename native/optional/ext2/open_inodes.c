/* The table of inodes that have a handle or a mapping. It costs memory only where it is used. */
#include "optional/ext2/ext2.h"

#include "lib/confine/descriptors.h"

enum {
    MAX_OPEN_INODES = MAX_DESCRIPTIONS,
    CHAIN_COUNT = 4096,
};

static struct open_inode entries[MAX_OPEN_INODES];
static struct open_inode *chains[CHAIN_COUNT];
static struct open_inode *first_free;
static size_t extent;

static struct open_inode **find_link(const struct volume *volume, ext2_ino_t number) {
    struct open_inode **link = &chains[number % CHAIN_COUNT];
    while (*link && ((*link)->volume != volume || (*link)->number != number)) {
        link = &(*link)->next;
    }
    return link;
}

struct open_inode *open_inode_find(const struct volume *volume, ext2_ino_t number) {
    return *find_link(volume, number);
}

struct open_inode *open_inode_add(const struct inode *inode) {
    struct open_inode **link = find_link(inode->volume, inode->number);
    if (!*link && (first_free || extent < MAX_OPEN_INODES)) {
        struct open_inode *open = first_free ? first_free : &entries[extent++];
        first_free = open->next;
        *open = (struct open_inode){
            .volume = inode->volume, .number = inode->number, .stand_in = NO_STAND_IN};
        *link = open;
    }
    return *link;
}

void open_inode_drop_if_unused(struct open_inode *open) {
    if (open->volume && open->handles == 0 && open->stand_in.memory_fd < 0) {
        *find_link(open->volume, open->number) = open->next;
        *open = (struct open_inode){.next = first_free};
        first_free = open;
    }
}

void open_inodes_abandon(const struct volume *volume) {
    for (struct open_inode *open = entries; open < entries + extent; open++) {
        struct inode inode;
        if (open->volume == volume && inode_load(open->volume, open->number, &inode) == 0) {
            open->handles = 0;
            inode_release(&inode);
        }
    }
}
