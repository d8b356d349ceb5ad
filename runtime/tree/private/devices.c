#include "tree/private/devices.h"

#include "terminals/terminals.h"
#include "tree/private/directories.h"
#include "tree/private/roots.h"
#include "tree/private/transaction.h"

static const struct {
    char name[8];
    enum device device;
    uint8_t major;
    uint8_t minor;
} devices[] = {
    {"null", DEVICE_NULL, 1, 3},
    {"zero", DEVICE_ZERO, 1, 5},
    {"full", DEVICE_FULL, 1, 7},
    {"random", DEVICE_RANDOM, 1, 8},
    {"urandom", DEVICE_RANDOM, 1, 9},
    {"tty", DEVICE_TERMINAL, 5, 0},
    {"ptmx", DEVICE_TERMINAL_MASTER, 5, 2},
};

static const struct {
    char name[8];
    char target[16];
} links[] = {
    {"fd", "/proc/self/fd"},
    {"stdin", "/proc/self/fd/0"},
    {"stdout", "/proc/self/fd/1"},
    {"stderr", "/proc/self/fd/2"},
};

static void add_device(struct node *directory, const char *name, enum device device, uint32_t major,
                       uint32_t minor) {
    struct node *node = root_add(directory, name, strlen(name), S_IFCHR | 0666);
    if (node) {
        node->device = device;
        node->status.special_major = major;
        node->status.special_minor = minor;
    }
}

static void add_link(struct node *root, const char *name, const char *target) {
    struct node *node = root_add(root, name, strlen(name), S_IFLNK | 0777);
    if (node) {
        node->status.size = strlen(target);
        node->data = heap_take_text(target, strlen(target));
        journal_commit();
    }
}

void devices_add(struct node *root) {
    for (size_t i = 0; i < sizeof devices / sizeof *devices; i++) {
        add_device(root, devices[i].name, devices[i].device, devices[i].major, devices[i].minor);
    }
    for (size_t i = 0; i < sizeof links / sizeof *links; i++) {
        add_link(root, links[i].name, links[i].target);
    }
    struct node *terminals = root_add(root, "pts", strlen("pts"), S_IFDIR | 0755);
    if (terminals) {
        terminals->status.device_minor = DEVPTS_MINOR;
    }
}

long devices_refresh(struct node *directory) {
    if (directory->status.device_minor != DEVPTS_MINOR) {
        return 0;
    }
    for (uint32_t number = 0; number < MAX_TERMINALS; number++) {
        char bytes[8];
        struct text name = text_in(bytes, sizeof bytes);
        text_add_number(&name, number, 10);
        struct entry *entry = directory_find(directory, name.bytes, name.length);
        if (entry && !terminal_exists(number)) {
            directory_remove(directory, entry);
            transaction_finish(0);
        } else if (!entry && terminal_exists(number)) {
            add_device(directory, name.bytes, DEVICE_TERMINAL_SLAVE, TERMINAL_SLAVE_MAJOR, number);
        }
    }
    return 0;
}
