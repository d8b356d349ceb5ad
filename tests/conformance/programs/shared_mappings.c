// MAP_SHARED on files, which `access: delegated` does not offer.
#include "harness.h"

#include <sys/auxv.h>

static char *mapping;

static void map_shared(int fd, size_t size) {
    mapping = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    REQUIRE(mapping != MAP_FAILED);
}

CASE(stores_and_writes_see_each_other) {
    int fd = open_new("file", "hello");
    map_shared(fd, PAGE);
    mapping[0] = 'J';
    show_file("file");
    MUST(pwrite(fd, "y", 1, 4));
    show_bytes("mapping", mapping, 6);
    SHOW(msync(mapping, PAGE, MS_SYNC));
    SHOW(msync(mapping, PAGE, MS_SYNC | MS_ASYNC));
    SHOW(msync(mapping + 1, PAGE, MS_SYNC));
    SHOW(msync(mapping, PAGE, MS_ASYNC | MS_INVALIDATE));
    SHOW(msync(mapping, PAGE, 8));
    SHOW(msync(mapping, -(size_t)PAGE, MS_SYNC));
    SHOW(msync(NULL, 0, MS_SYNC));
    char *holed = map_anonymous(3 * PAGE);
    MUST(munmap(holed + PAGE, PAGE));
    SHOW(msync(holed, PAGE, MS_ASYNC));
    SHOW(msync(holed, PAGE + 1, MS_ASYNC));
    SHOW(msync(holed, 3 * PAGE, MS_SYNC));
}

static void store_through_own_mapping(void) {
    map_shared(MUST(open("file", O_RDWR)), PAGE);
    mapping[1] = 'a';
}

CASE(processes_share_one_copy) {
    map_shared(open_new("file", "hello"), PAGE);
    run_in_child(store_through_own_mapping);
    show_bytes("mapping", mapping, 5);
}

CASE(a_mapping_outlives_its_descriptor_and_name) {
    int fd = open_new("file", "hello");
    map_shared(fd, PAGE);
    MUST(close(fd));
    MUST(unlink("file"));
    mapping[0] = 'c';
    show_bytes("mapping", mapping, 5);
}

CASE(a_mapping_grows_with_its_file) {
    int fd = open_new("file", "hello");
    map_shared(fd, PAGE);
    MUST(pwrite(fd, "more", 4, PAGE));
    mapping = mremap(mapping, PAGE, 2L * PAGE, MREMAP_MAYMOVE);
    REQUIRE(mapping != MAP_FAILED);
    show_bytes("second page", mapping + PAGE, 4);
}

CASE(a_read_only_descriptor_maps_read_only) {
    make_file("file", "hello");
    int fd = MUST(open("file", O_RDONLY));
    SHOW(mmap(NULL, PAGE, PROT_WRITE, MAP_SHARED, fd, 0));
    mapping = mmap(NULL, PAGE, PROT_READ, MAP_SHARED, fd, 0);
    REQUIRE(mapping != MAP_FAILED);
    SHOW(mprotect(mapping, PAGE, PROT_READ | PROT_WRITE));
    show_bytes("mapping", mapping, 5);
}

static void touch_second_page(void) {
    ((volatile char *)mapping)[PAGE] = 1;
}

CASE(pages_past_the_end_fault) {
    map_shared(open_new("file", "hello"), 2L * PAGE);
    run_in_child(touch_second_page);
    int ends[2];
    MUST(pipe(ends));
    SHOW(write(ends[1], mapping + PAGE, 1));
}

CASE(a_memfd_is_shared_with_a_child) {
    int fd = MUST(syscall(SYS_memfd_create, "name", MFD_CLOEXEC));
    SHOW(fcntl(fd, F_GETFD));
    MUST(ftruncate(fd, PAGE));
    char *bytes = mmap(NULL, PAGE, PROT_READ, MAP_SHARED, fd, 0);
    REQUIRE(bytes != MAP_FAILED);
    pid_t child = MUST(fork());
    if (child == 0) {
        _exit(write(fd, "shared", 6) != 6);
    }
    show_exit(child);
    say("%s, %d links", bytes, (int)stat_fd(fd).st_nlink);
    SHOW(syscall(SYS_memfd_create, "name", 0x100));
}

CASE(msync_finds_the_vdso_mapped) {
    SHOW(msync((void *)getauxval(AT_SYSINFO_EHDR), PAGE + 1, MS_ASYNC));
}

CASE(a_store_dates_the_file_and_mapping_it_does_not) {
    int fd = open_new("file", "content");
    MUST(futimens(fd, (struct timespec[]){{.tv_sec = 1000}, {.tv_sec = 1000}}));
    volatile char *bytes = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    REQUIRE(bytes != MAP_FAILED);
    SHOW(stat_path("file").st_mtime);
    bytes[0] = 'C';
    MUST(msync((void *)bytes, PAGE, MS_SYNC));
    CHECK(stat_path("file").st_mtime > 1000);
    MUST(futimens(fd, (struct timespec[]){{.tv_sec = 2000}, {.tv_sec = 2000}}));
    SHOW(stat_fd(fd).st_mtime);
}
