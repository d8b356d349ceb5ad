// memfd and its seals, locked memory, and flushing whole file systems.
#include "harness.h"

CASE(seals_forbid_changes) {
    int plain = MUST(memfd_create("plain", 0));
    SHOW(fcntl(plain, F_GET_SEALS) & F_SEAL_SEAL);
    SHOW(fcntl(plain, F_ADD_SEALS, F_SEAL_GROW));
    int fd = MUST(memfd_create("a name", MFD_ALLOW_SEALING));
    show_link(descriptor_path("/proc/self/fd", fd));
    SHOW(write(fd, "text", 4));
    SHOW(fcntl(fd, F_ADD_SEALS, F_SEAL_GROW | F_SEAL_SHRINK));
    SHOW(write(fd, "more", 4));
    SHOW(ftruncate(fd, 0));
    char *bytes = mmap(NULL, PAGE, PROT_WRITE, MAP_SHARED, fd, 0);
    bytes[0] = 'n';
    SHOW(fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE));
    MUST(munmap(bytes, PAGE));
    SHOW(fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE));
    SHOW(pwrite(fd, "x", 1, 0));
    show_file(descriptor_path("/proc/self/fd", fd));
    SHOW(stat_fd(fd).st_nlink);
    SHOW(linkat(AT_FDCWD, descriptor_path("/proc/self/fd", fd), AT_FDCWD, "name",
                AT_SYMLINK_FOLLOW));
}

CASE(memory_is_locked_and_unlocked) {
    char *bytes = map_anonymous(2L * PAGE);
    SHOW(mlock(bytes, PAGE));
    SHOW(mlock2(bytes + PAGE, PAGE, MLOCK_ONFAULT));
    SHOW(madvise(bytes, PAGE, MADV_DONTNEED));
    SHOW(munlock(bytes, 2L * PAGE));
    SHOW(madvise(bytes, PAGE, MADV_DONTNEED));
}

CASE(file_systems_are_flushed) {
    SHOW(syncfs(open_new("file", "text")));
    SHOW(syncfs(CLOSED_FD));
    SHOW(syscall(SYS_sync));
}

CASE(a_name_with_slashes_leads_nowhere) {
    const char *path = descriptor_path("/proc/self/fd", MUST(memfd_create("a/../../tmp", 0)));
    int pinned = MUST(open(path, O_PATH));
    show_link(path);
    SHOW(openat(pinned, "x", O_RDONLY));
    SHOW(mkdirat(pinned, "x", 0700));
    SHOW(openat(pinned, "x/..", O_RDONLY));
    char below[64];
    stpcpy(stpcpy(below, descriptor_path("/proc/self/fd", pinned)), "/x");
    SHOW(open(below, O_RDONLY));
}
