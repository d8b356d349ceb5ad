// /proc, as a process uses it to look at itself.
#include "harness.h"

#include <dirent.h>
#include <limits.h>
#include <linux/random.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/utsname.h>
#include <sys/wait.h>

static bool links_to(const char *path, const char *expected) {
    char target[PATH_MAX] = "";
    MUST(readlink(path, target, sizeof target - 1));
    return strcmp(target, expected) == 0;
}

// The result is valid until the next call.
static const char *content_of(const char *path) {
    static char content[MEBIBYTE];
    int fd = MUST(open(path, O_RDONLY));
    size_t filled = 0;
    for (long size; (size = MUST(read(fd, content + filled, sizeof content - filled - 1))) > 0;) {
        filled += size;
    }
    content[filled] = '\0';
    MUST(close(fd));
    return content;
}

static long status_field(const char *path, const char *label) {
    const char *field = strstr(content_of(path), label);
    REQUIRE(field != NULL);
    return strtol(field + strlen(label), NULL, 10);
}

static void check_own_identity(void) {
    char pid[16];
    (void)snprintf(pid, sizeof pid, "%d", getpid());
    CHECK(links_to("/proc/self", pid));
    CHECK(status_field("/proc/self/status", "\nPid:") == getpid());
    SHOW(access(descriptor_path("/proc", getpid()), X_OK));
}

CASE(self_is_whichever_process_looks) {
    check_own_identity();
    run_in_child(check_own_identity);
}

CASE(exe_is_the_program) {
    CHECK(links_to("/proc/self/exe", program_path));
    CHECK(stat_fd(MUST(open("/proc/self/exe", O_RDONLY))).st_ino == stat_path(program_path).st_ino);
}

ROLE(print_command_line) {
    show_file("/proc/self/cmdline");
}

CASE(cmdline_holds_the_arguments_after_executing_exe) {
    MUST(execl("/proc/self/exe", "renamed", "print_command_line", "", "two words", NULL));
}

CASE(cwd_follows_chdir) {
    char path[PATH_MAX];
    MUST(mkdir("dir", 0755));
    MUST(chdir("dir"));
    make_file("file", "inside");
    REQUIRE(getcwd(path, sizeof path) != NULL);
    CHECK(links_to("/proc/self/cwd", path));
    show_file("/proc/self/cwd/file");
}

CASE(fd_lists_open_descriptors) {
    MUST(dup2(open_new("file", ""), 40));
    DIR *listing = opendir("/proc/self/fd");
    REQUIRE(listing != NULL);
    for (const struct dirent *entry; (entry = readdir(listing)) != NULL;) {
        say("%s has type %d", entry->d_name, entry->d_type);
    }
    MUST(closedir(listing));
}

CASE(fd_links_name_their_files) {
    char path[PATH_MAX];
    int fd = open_new("file", "content");
    MUST(rename("file", "moved"));
    REQUIRE(realpath("moved", path) != NULL);
    CHECK(links_to(descriptor_path("/proc/self/fd", fd), path));
    show_link(descriptor_path("/proc/self/fd", MUST(open("/dev/null", O_RDONLY))));
    show_link(descriptor_path("/proc/self/fd", CLOSED_FD));
    int ends[2];
    MUST(pipe(ends));
    (void)snprintf(path, sizeof path, "pipe:[%lu]", stat_fd(ends[0]).st_ino);
    CHECK(links_to(descriptor_path("/proc/self/fd", ends[0]), path));
    (void)snprintf(path, sizeof path, "/proc/self/fd/%d/moved", MUST(open(".", O_PATH)));
    show_read(MUST(open(path, O_RDONLY)));
}

CASE(maps_lists_mappings_and_the_stack) {
    char start[32];
    char *memory = map_anonymous(3L * PAGE);
    MUST(mprotect(memory + PAGE, PAGE, PROT_READ | PROT_EXEC));
    (void)snprintf(start, sizeof start, "%lx r-xp", (unsigned long)(memory + 2L * PAGE));
    CHECK(strstr(content_of("/proc/self/maps"), start) != NULL);
    CHECK(strstr(content_of("/proc/self/maps"), "libc.so") != NULL);
    pthread_attr_t attributes;
    void *stack = NULL;
    size_t size = 0;
    SHOW(pthread_getattr_np(pthread_self(), &attributes));
    SHOW(pthread_attr_getstack(&attributes, &stack, &size));
    CHECK((char *)stack < start && start < (char *)stack + size);
}

CASE(status_and_stat_describe_the_process) {
    show_file("/proc/self/comm");
    CHECK(strncmp(content_of("/proc/self/status"), "Name:\tproc\n", 11) == 0);
    CHECK(status_field("/proc/self/status", "\nUid:") == getuid());
    CHECK(status_field("/proc/self/status", "\nVmRSS:") > 0);
    SHOW(status_field("/proc/self/status", "\nThreads:"));
    CHECK(strtol(content_of("/proc/self/stat"), NULL, 10) == getpid());
}

CASE(machine_wide_files_are_readable) {
    CHECK(status_field("/proc/meminfo", "MemTotal:") > 0);
    CHECK(strstr(content_of("/proc/cpuinfo"), "processor") != NULL);
    show_file("/proc/no-such-file");
    show_file("/proc/2147483632/status");
}

CASE(a_failed_lookup_through_a_descriptor_is_not_remembered) {
    for (int round = 0; round < 4; round++) {
        char name[64];
        (void)snprintf(name, sizeof name, "directory%d", round);
        MUST(mkdir(name, 0755));
        int fd = MUST(open(name, O_RDONLY));
        (void)snprintf(name, sizeof name, "/proc/self/fd/%d/inner/.", fd);
        SHOW(access(name, F_OK));
        MUST(mkdirat(fd, "inner", 0755));
        SHOW(access(name, F_OK));
    }
}

CASE(maps_names_files_as_the_program_does) {
    REQUIRE(mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, open_new("mapped", "text"), 0) != MAP_FAILED);
    static char maps[MEBIBYTE];
    int fd = MUST(open("/proc/self/maps", O_RDONLY));
    for (long size = 0, step = 1; step > 0; size += step) {
        step = MUST(read(fd, maps + size, 100));
    }
    char line_end[PAGE + 2] = " ";
    REQUIRE(realpath("mapped", line_end + 1) != NULL);
    CHECK(strstr(maps, line_end) != NULL);
}

static size_t read_rest(int fd, char *text, size_t size) {
    size_t done = 0;
    for (int count; (count = MUST(read(fd, text + done, size - done))) > 0;) {
        done += (size_t)count;
    }
    return done;
}

CASE(readers_that_take_turns_each_see_one_version) {
    static char text[2][4 * PAGE];
    const char *names[2] = {"first", "a-longer-second"};
    int readers[2];
    for (int i = 0; i < 2; i++) {
        MUST(prctl(PR_SET_NAME, names[i]));
        readers[i] = MUST(open("/proc/self/status", O_RDONLY));
        MUST(read(readers[i], text[i], 8));
    }
    for (int i = 0; i < 2; i++) {
        read_rest(readers[i], text[i] + 8, sizeof text[i] - 8);
        show_bytes("name", text[i], (long)strcspn(text[i], "\n"));
        close(readers[i]);
    }
}

static long write_to(const char *path, const char *text) {
    int fd = MUST(open(path, O_WRONLY | O_TRUNC));
    return write(fd, text, strlen(text));
}

static pthread_barrier_t named;

static void *show_own_name(void *unused) {
    char name[16] = "";
    MUST(prctl(PR_GET_NAME, name));
    CHECK(strcmp(name, "a name too long") == 0);
    return unused;
}

static void *wait_for_a_name(void *tid) {
    *(pid_t *)tid = gettid();
    pthread_barrier_wait(&named);
    pthread_barrier_wait(&named);
    pthread_t heir;
    REQUIRE(pthread_create(&heir, NULL, show_own_name, NULL) == 0);
    pthread_join(heir, NULL);
    show_own_name(NULL);
    MUST(prctl(PR_SET_NAME, "own"));
    show_file("/proc/thread-self/comm");
    return NULL;
}

static const char *file_of_thread(pid_t tid, const char *name) {
    static char path[64];
    (void)snprintf(path, sizeof path, "/proc/%d/task/%d/%s", getpid(), tid, name);
    return path;
}

CASE(a_thread_is_named_by_another) {
    pthread_t thread;
    pid_t tid = 0;
    pthread_barrier_init(&named, NULL, 2);
    REQUIRE(pthread_create(&thread, NULL, wait_for_a_name, &tid) == 0);
    pthread_barrier_wait(&named);
    SHOW(write_to(file_of_thread(tid, "comm"), "a name too long to keep"));
    CHECK(strcmp(content_of(file_of_thread(tid, "comm")), "a name too long\n") == 0);
    CHECK(strstr(content_of(file_of_thread(tid, "stat")), " (a name too long) ") != NULL);
    CHECK(strstr(content_of(file_of_thread(tid, "status")), "Name:\ta name too long\n") != NULL);
    pthread_barrier_wait(&named);
    pthread_join(thread, NULL);
    SHOW(write_to("/proc/self/comm", "renamed"));
    show_file("/proc/self/comm");
}

CASE(another_process_cannot_be_named) {
    const char *path = file_of_thread(getpid(), "comm");
    pid_t child = MUST(fork());
    if (child == 0) {
        _exit(write_to(path, "other") < 0 ? errno : 0);
    }
    int status = 0;
    MUST(waitpid(child, &status, 0));
    SHOW(WEXITSTATUS(status));
}

CASE(the_oom_adjustment_is_checked_kept_and_inherited) {
    const char *path = "/proc/self/oom_score_adj";
    SHOW(access(path, W_OK));
    SHOW(write_to(path, "1001"));
    SHOW(write_to(path, "1x"));
    SHOW(write_to(path, " 999\n"));
    pid_t child = MUST(fork());
    if (child == 0) {
        _exit(strcmp(content_of(path), "999\n") == 0);
    }
    int status = 0;
    MUST(waitpid(child, &status, 0));
    SHOW(WEXITSTATUS(status));
}

static void *write_five_bytes(void *fd) {
    MUST(write(*(int *)fd, "12345", 5));
    return NULL;
}

CASE(io_counts_the_writes_of_all_threads) {
    int fd = open_new("counted", "");
    long before = status_field("/proc/self/io", "wchar:");
    long own_before = status_field("/proc/thread-self/io", "wchar:");
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, write_five_bytes, &fd) == 0);
    pthread_join(thread, NULL);
    write_five_bytes(&fd);
    long all = status_field("/proc/self/io", "wchar:") - before;
    long own = status_field("/proc/thread-self/io", "wchar:") - own_before;
    SHOW(all);
    SHOW(own);
    show_file("/proc/999999999/io");
}

CASE(fdinfo_has_the_offset_and_the_flags) {
    close(open_new("described", "some text"));
    int fd = MUST(open("described", O_RDWR | O_CLOEXEC));
    MUST(lseek(fd, 5, SEEK_SET));
    char path[64];
    (void)snprintf(path, sizeof path, "/proc/self/fdinfo/%d", fd);
    SHOW(status_field(path, "pos:"));
    SHOW(status_field(path, "flags:"));
    close(fd);
    SHOW(access(path, F_OK));
}

static void check_setting(const char *path, const char *expected) {
    char text[256] = "";
    long size = MUST(read(MUST(open(path, O_RDONLY)), text, sizeof text));
    CHECK(size == (long)strlen(expected) + 1 && strncmp(text, expected, size - 1) == 0);
}

CASE(settings_agree_with_the_calls) {
    struct utsname names;
    MUST(uname(&names));
    check_setting("/proc/sys/kernel/version", names.version);
    check_setting("/proc/sys/kernel/domainname", names.domainname);
    int bits = 0;
    SHOW(ioctl(MUST(open("/dev/urandom", O_RDONLY)), RNDGETENTCNT, &bits));
    SHOW(bits);
    show_file("/proc/sys/kernel/random/entropy_avail");
    char text[32] = "";
    int ends[2];
    MUST(read(MUST(open("/proc/sys/fs/pipe-max-size", O_RDONLY)), text, sizeof text - 1));
    MUST(pipe(ends));
    long largest = strtol(text, NULL, 10);
    CHECK(fcntl(ends[0], F_SETPIPE_SZ, largest) == largest);
}

CASE(types_and_devices_of_file_systems_are_found) {
    char name[64] = "";
    long room[4];
    if (syscall(SYS_sysfs, 3) < 0) {
        skip("the sysfs call");
    }
    SHOW(syscall(SYS_sysfs, 2, MUST(syscall(SYS_sysfs, 1, "tmpfs")), name));
    say("%s", name);
    SHOW(syscall(SYS_sysfs, 2, syscall(SYS_sysfs, 3), name));
    SHOW(syscall(SYS_sysfs, 1, "tmpf"));
    SHOW(syscall(SYS_sysfs, 1, bad_pointer()));
    SHOW(syscall(SYS_ustat, stat_path("/dev/shm/.").st_dev, room));
    CHECK((int)room[0] > 0 && room[1] > 0);
    SHOW(syscall(SYS_ustat, stat_path("/dev/shm/.").st_dev, bad_pointer()));
    SHOW(syscall(SYS_ustat, -1, room));
}
