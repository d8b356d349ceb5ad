// What a process can learn about itself and the machine.
#include "harness.h"

#include <asm/prctl.h>
#include <grp.h>
#include <linux/capability.h>
#include <sched.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>
#include <sys/utsname.h>

CASE(ids_are_the_callers) {
    uid_t users[3];
    gid_t groups[3];
    SHOW(getuid());
    SHOW(geteuid());
    SHOW(getgid());
    SHOW(getegid());
    SHOW(getresuid(users, users + 1, users + 2));
    SHOW(getresgid(groups, groups + 1, groups + 2));
    say("%u %u %u, %u %u %u", users[0], users[1], users[2], groups[0], groups[1], groups[2]);
    SHOW(getresuid(users, bad_pointer(), users));
    CHECK(getgroups(0, NULL) >= 0);
    SHOW(syscall(SYS_getgroups, -1, groups));
}

CASE(switching_to_the_present_identity_succeeds) {
    SHOW(setuid(getuid()));
    SHOW(setgid(getgid()));
    SHOW(setreuid(-1, getuid()));
    SHOW(setregid(getgid(), -1));
    SHOW(setresuid(-1, getuid(), -1));
    SHOW(setresgid(getgid(), getgid(), getgid()));
    SHOW(setfsuid(getuid()));
    SHOW(setfsgid(-1));
    SHOW(setuid(-1));
}

CASE(capget_negotiates_its_version) {
    struct __user_cap_header_struct header = {0, 0};
    struct __user_cap_data_struct data[2];
    SHOW(syscall(SYS_capget, &header, NULL));
    CHECK(header.version == _LINUX_CAPABILITY_VERSION_3);
    SHOW(syscall(SYS_capget, &header, data));
    CHECK(getuid() == 0 || data[0].effective == 0);
    SHOW(syscall(SYS_capget, bad_pointer(), data));
}

CASE(uname_names_the_system) {
    struct utsname name;
    SHOW(uname(&name));
    say("%s on %s", name.sysname, name.machine);
    CHECK(strtol(name.release, NULL, 10) >= 6);
    SHOW(uname(bad_pointer()));
}

static void show_limit(int resource) {
    struct rlimit limit;
    MUST(syscall(SYS_getrlimit, resource, &limit));
    say("limit %d is %ld, at most %ld", resource, (long)limit.rlim_cur, (long)limit.rlim_max);
}

static void show_changed_limits(void) {
    show_limit(RLIMIT_NOFILE);
    show_limit(RLIMIT_CPU);
}

CASE(limits_are_set_read_and_inherited) {
    struct rlimit limit = {100, 200};
    struct rlimit inverted = {200, 100};
    struct rlimit old;
    show_limit(RLIMIT_STACK);
    SHOW(syscall(SYS_setrlimit, RLIMIT_NOFILE, &limit));
    SHOW(prlimit(0, RLIMIT_CPU, &limit, NULL));
    limit.rlim_cur = 50;
    SHOW(prlimit(getpid(), RLIMIT_NOFILE, &limit, &old));
    SHOW(old.rlim_cur);
    SHOW(sysconf(_SC_OPEN_MAX));
    run_in_child(show_changed_limits);
    SHOW(setrlimit(RLIMIT_NOFILE, &inverted));
    SHOW(syscall(SYS_prlimit64, 0, 77, NULL, &old));
    SHOW(getrlimit(RLIMIT_NOFILE, bad_pointer()));
    SHOW(setrlimit(RLIMIT_NOFILE, bad_pointer()));
}

CASE(sysinfo_reports_memory) {
    struct sysinfo info;
    SHOW(sysinfo(&info));
    CHECK(info.totalram >= info.freeram && info.freeram > 0 && info.uptime > 0);
    SHOW(info.mem_unit);
    SHOW(sysinfo(bad_pointer()));
}

CASE(scheduling_can_be_queried) {
    struct sched_param parameters;
    SHOW(syscall(SYS_getpriority, PRIO_PROCESS, 0));
    SHOW(syscall(SYS_getpriority, 77, 0));
    SHOW(sched_getscheduler(0));
    SHOW(sched_getparam(0, &parameters));
    SHOW(parameters.sched_priority);
    SHOW(sched_get_priority_max(SCHED_FIFO));
    SHOW(sched_get_priority_min(SCHED_RR));
    SHOW(sched_get_priority_max(SCHED_OTHER));
    SHOW(sched_get_priority_min(77));
    SHOW(sched_yield());
}

CASE(the_current_cpu_is_in_the_affinity_mask) {
    cpu_set_t allowed;
    unsigned cpu = CPU_SETSIZE;
    SHOW(sched_getaffinity(0, sizeof allowed, &allowed));
    SHOW(CPU_COUNT(&allowed));
    SHOW(syscall(SYS_getcpu, &cpu, NULL, NULL));
    CHECK(CPU_ISSET(cpu, &allowed));
    SHOW(syscall(SYS_sched_getaffinity, 0, 1, &allowed));
    SHOW(syscall(SYS_sched_getaffinity, 0, sizeof allowed, bad_pointer()));
    SHOW(syscall(SYS_getcpu, bad_pointer(), NULL, NULL));
}

CASE(prctl_and_arch_prctl_answer_queries) {
    void *base = NULL;
    SHOW(syscall(SYS_arch_prctl, ARCH_GET_FS, &base));
    CHECK(base == __builtin_thread_pointer());
    SHOW(syscall(SYS_arch_prctl, ARCH_SET_FS, base));
    SHOW(syscall(SYS_arch_prctl, ARCH_GET_FS, bad_pointer()));
    SHOW(syscall(SYS_arch_prctl, ARCH_SET_FS, 1UL << 62));
    SHOW(syscall(SYS_arch_prctl, 0x7777, 0));
    SHOW(prctl(PR_GET_DUMPABLE, 0, 0, 0, 0));
    SHOW(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    SHOW(prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0));
    SHOW(prctl(0x7777, 0, 0, 0, 0));
}

CASE(getrandom_fills_the_buffer) {
    char first[32];
    char second[32];
    SHOW(getrandom(first, sizeof first, 0));
    SHOW(getrandom(second, sizeof second, GRND_NONBLOCK));
    CHECK(memcmp(first, second, sizeof first) != 0);
    SHOW(getrandom(first, sizeof first, 0x100));
    SHOW(syscall(SYS_getrandom, bad_pointer(), 8, 0));
    SHOW(syscall(SYS_getrandom, bad_pointer(), 0, 0));
    SHOW(syscall(SYS_getrandom, first, sizeof first, GRND_RANDOM));
    SHOW(syscall(SYS_getrandom, first, sizeof first, GRND_INSECURE));
    SHOW(syscall(SYS_getrandom, first, sizeof first, GRND_INSECURE | GRND_RANDOM));
    char *pages = map_anonymous(2 * PAGE);
    MUST(mprotect(pages + PAGE, PAGE, PROT_NONE));
    SHOW(syscall(SYS_getrandom, pages, 2 * PAGE, 0));
}

CASE(unassigned_numbers_give_enosys) {
    SHOW(syscall(400));
    SHOW(syscall(100000));
    SHOW(syscall(-1));
}

CASE(a_lowered_priority_is_inherited) {
    SHOW(setpriority(PRIO_PROCESS, 0, 100));
    pid_t child = MUST(fork());
    if (child == 0) {
        _exit(getpriority(PRIO_PROCESS, 0));
    }
    show_exit(child);
}

CASE(capabilities_can_be_given_up) {
    uint32_t header[2] = {0x20080522, 0};
    uint32_t sets[6] = {0};
    SHOW(syscall(SYS_capset, header, sets));
    sets[0] = sets[1] = 1;
    SHOW(syscall(SYS_capset, header, sets));
    header[0] = 0;
    SHOW(syscall(SYS_capset, header, sets));
}

CASE(a_childs_limits_are_read_and_its_descriptors_limited) {
    int gate[2];
    struct rlimit limit = {50, 60};
    MUST(setrlimit(RLIMIT_CPU, &limit));
    MUST(pipe(gate));
    pid_t child = MUST(fork());
    if (child == 0) {
        MUST(read(gate[0], &(char){0}, 1));
        show_limit(RLIMIT_NOFILE);
        SHOW(dup2(gate[0], 20));
        _exit(0);
    }
    limit = (struct rlimit){20, 30};
    SHOW(prlimit(child, RLIMIT_NOFILE, &limit, NULL));
    SHOW(prlimit(child, RLIMIT_CPU, NULL, &limit));
    say("%ld %ld", (long)limit.rlim_cur, (long)limit.rlim_max);
    MUST(write(gate[1], "x", 1));
    show_exit(child);
    SHOW(prlimit(child, RLIMIT_CPU, NULL, &limit));
}
