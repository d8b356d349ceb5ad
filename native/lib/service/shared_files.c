#include "lib/service/shared_files.h"

#include "lib/confine/fail.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static _Noreturn void refuse(size_t size) {
    bool is_huge = size >> 30 > 0;
    fail("it is sparse and costs little memory: lift `ulimit -v` and `ulimit -f`",
         "cannot reserve %zu %s of addresses for shared memory: %s", is_huge ? size >> 30 : size,
         is_huge ? "GiB" : "bytes", strerror(errno));
}

int shared_file_create(const char *name, size_t size) {
    int fd = (int)must(memfd_create(name, MFD_ALLOW_SEALING), "create shared memory");
    if (ftruncate(fd, (off_t)size) < 0) {
        refuse(size);
    }
    /* A guest or a plugin that could shrink it would crash the services. */
    must(fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL), "seal shared memory");
    return fd;
}

void *shared_file_map(int fd, size_t size) {
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (memory == MAP_FAILED) {
        refuse(size);
    }
    return memory;
}
