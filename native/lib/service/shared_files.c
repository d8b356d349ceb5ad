#include "lib/service/shared_files.h"

#include "lib/confine/descriptors.h"
#include "lib/confine/fail.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

enum {
    SHARE_OF_ADDRESSES = 3 /* A third, which leaves most to the program. */
};

static _Noreturn void refuse(size_t size) {
    bool is_large = size >> 20 > 0;
    fail("it is sparse and costs little memory: raise `ulimit -v` and `ulimit -f`",
         "cannot reserve %zu %s of addresses for shared memory: %s", is_large ? size >> 20 : size,
         is_large ? "MiB" : "bytes", strerror(errno));
}

static struct rlimit limit_on(int resource) {
    struct rlimit limit;
    must(getrlimit(resource, &limit), "read a resource limit");
    return limit;
}

/* Raises the soft limit as far as the hard one allows, and returns both as they were. */
static struct rlimit raise_limit(int resource, size_t amount) {
    struct rlimit limit = limit_on(resource);
    rlim_t added = MIN(amount, limit.rlim_max - limit.rlim_cur);
    if (added > 0) {
        struct rlimit raised = {limit.rlim_cur + added, limit.rlim_max};
        must(setrlimit(resource, &raised), "raise a resource limit");
    }
    return limit;
}

size_t shared_room_in_addresses(void) {
    return limit_on(RLIMIT_AS).rlim_max / SHARE_OF_ADDRESSES;
}

size_t shared_room_in_file(void) {
    return limit_on(RLIMIT_FSIZE).rlim_max;
}

struct rlimit shared_make_room(size_t size) {
    return raise_limit(RLIMIT_AS, size);
}

static void set_size(int fd, size_t size) {
    struct rlimit limit = raise_limit(RLIMIT_FSIZE, size);
    if (ftruncate(fd, (off_t)size) < 0) {
        refuse(size);
    }
    if (limit.rlim_cur < limit.rlim_max) {
        must(setrlimit(RLIMIT_FSIZE, &limit), "restore a resource limit");
    }
}

int shared_file_create(const char *name, size_t size) {
    int fd = (int)must(memfd_create(name, MFD_ALLOW_SEALING), "create shared memory");
    set_size(fd, size);
    /* A guest or a plugin that could shrink it would crash the services. */
    must(fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL), "seal shared memory");
    return fd;
}

static void *map(int fd, size_t size, int flags) {
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | flags, fd, 0);
    if (memory == MAP_FAILED) {
        refuse(size);
    }
    return memory;
}

void *shared_file_map(int fd, size_t size) {
    return map(fd, size, 0);
}

/* A memfd counts only where it is touched, even on a host that does not overcommit. */
void *sparse_memory_map(size_t size) {
    shared_make_room(size);
    if (size > shared_room_in_file()) {
        return map(-1, size, MAP_ANONYMOUS | MAP_NORESERVE);
    }
    AUTO_CLOSE int fd = shared_file_create("liteshield", size);
    return shared_file_map(fd, size);
}
