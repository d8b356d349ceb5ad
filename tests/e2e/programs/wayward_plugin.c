/*
 * A plugin whose root holds a file of every name. It misbehaves in the way that its argument names,
 * or else the name that was last looked up.
 */
#include <liteshield/plugin.h>

#include <fcntl.h>
#include <stdbool.h>
#include <sys/stat.h>

enum {
    FILE_NODE = 2
};

static const char *fault;

static bool is(const char *name) {
    return strcmp(fault, name) == 0;
}

static int wayward_stat(liteshield_node node, struct liteshield_status *status) {
    status->links = 1;
    status->mode = node == LITESHIELD_ROOT ? S_IFDIR | 0755 : S_IFREG | 0644;
    if (node != LITESHIELD_ROOT) {
        status->mode = is("device") ? S_IFCHR | 0666 : is("link") ? S_IFLNK | 0777 : status->mode;
        status->size = is("size") ? UINT64_MAX : 3;
    }
    return 0;
}

static int wayward_lookup(liteshield_node directory, const char *name, liteshield_node *found) {
    (void)directory;
    static char last[LITESHIELD_NAME_SIZE];
    (void)snprintf(last, sizeof last, "%s", name);
    fault = *fault && fault != last ? fault : last;
    *found = FILE_NODE;
    return 0;
}

static int wayward_list(liteshield_node directory, uint64_t position,
                        struct liteshield_entry *entry) {
    (void)directory;
    *entry = (struct liteshield_entry){.node = FILE_NODE, .next = 1, .name = "file"};
    if (is("slash")) {
        (void)snprintf(entry->name, sizeof entry->name, "../etc");
    } else if (is("unended")) {
        memset(entry->name, 'x', sizeof entry->name);
    }
    return position == 0 || is("circle");
}

static long wayward_read(liteshield_node node, void *bytes, size_t size, uint64_t offset) {
    (void)node;
    if (is("exit")) {
        (void)fputs("last \033[2Jwords", stderr);
        exit(0);
    }
    if (is("abort")) {
        abort();
    }
    if (is("call")) {
        syscall(SYS_getppid);
    }
    if (is("hang")) {
        (void)fputs("hanging\n", stderr);
        for (uint32_t never = 0;;) {
            syscall(SYS_futex, &never, LITESHIELD_FUTEX_WAIT, 0, NULL);
        }
    }
    if (is("count") || is("errno")) {
        return is("count") ? (long)size + 1 : -1000;
    }
    if (is("link")) {
        return snprintf(bytes, size, "../../../../etc/shadow");
    }
    return offset ? 0 : snprintf(bytes, size, "ok\n");
}

static void try_to_open(const char *path, int flags) {
    (void)fprintf(stderr, "%s: %s\n", path, open(path, flags) < 0 ? strerror(errno) : "opened");
}

int main(int argc, char **argv) {
    fault = argc > 1 ? argv[1] : "";
    if (is("version")) {
        liteshield_own_channel->plugin_version = LITESHIELD_PLUGIN_VERSION + 1;
        liteshield_pass_turn(liteshield_own_channel);
    }
    if (is("survey")) {
        try_to_open("/source/given", O_RDONLY);
        try_to_open("/source/given", O_WRONLY);
        try_to_open("/source/../etc/passwd", O_RDONLY);
    }
    liteshield_serve(&(struct liteshield_backend){.stat = wayward_stat,
                                                  .lookup = wayward_lookup,
                                                  .list = wayward_list,
                                                  .read = wayward_read});
    (void)fputs("finishing\n", stderr);
    return is("unfinished") ? 3 : 0;
}
