#include "launcher/boot.h"

#include "ipc/cpu.h"
#include "launcher/secrets.h"
#include "lib/confine/descriptors.h"
#include "lib/confine/fail.h"
#include "lib/service/service.h"

#include <cpuid.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static struct boot_stream streams[MAX_CALLER_STREAMS];

static bool capture_stream(int stream, int fd) {
    struct statx host;
    if (statx(fd, "", AT_EMPTY_PATH, STATX_BASIC_STATS, &host) < 0) {
        return false;
    }
    streams[stream] = (struct boot_stream){
        .open = true,
        .terminal = stream < STREAM_COUNT && isatty(fd) == 1,
        .number = fd,
        .flags = fcntl(fd, F_GETFL),
        .pipe_size = fcntl(fd, F_GETPIPE_SZ),
        .status = file_status_from_statx(&host),
    };
    return true;
}

void boot_capture_streams(void) {
    for (int fd = 0; fd < STREAM_COUNT; fd++) {
        if (!capture_stream(fd, fd)) {
            /* Otherwise the next file that we open would become the guest's stream. */
            must(open("/dev/null", O_RDWR), "open /dev/null");
        }
    }
}

void boot_capture_passed_descriptors(void) {
    for (int stream = STREAM_COUNT; stream < plan_stream_count(plan); stream++) {
        int fd = plan_stream_descriptor(plan, stream);
        if (fd < STREAM_COUNT || !capture_stream(stream, fd) || streams[stream].flags & O_PATH ||
            S_ISDIR(streams[stream].status.mode)) {
            fail(NULL, "cannot pass descriptor %d: it is no open file, pipe or socket", fd);
        }
    }
}

static char terminal_variable[64];

static void note_terminal_type(void) {
    const char *type = getenv("TERM");
    for (int fd = 0; fd < STREAM_COUNT && type; fd++) {
        if (streams[fd].terminal && strlen(type) < sizeof terminal_variable - strlen("TERM=")) {
            stpcpy(stpcpy(terminal_variable, "TERM="), type);
        }
    }
}

char **boot_environment(void) {
    char **variables = must_allocate(plan->environment_count + 2, sizeof *variables);
    bool wants_type = terminal_variable[0];
    for (size_t i = 0; i < plan->environment_count; i++) {
        variables[i] = plan->environment[i];
        if (strncmp(variables[i], "TERM=", strlen("TERM=")) == 0) {
            wants_type = false;
        }
    }
    variables[plan->environment_count] = wants_type ? terminal_variable : NULL;
    return variables;
}

/* Root chooses its groups as it switches. Any other user can only start with them. */
static void join_listed_groups(struct boot *boot) {
    for (uint32_t i = 1; i < plan->identities.count && boot->group_count < MAX_GROUPS; i++) {
        struct identity listed = plan->identities.list[i];
        if (boot->uid != 0 && listed.uid == boot->uid && listed.gid != boot->gid) {
            boot->groups[boot->group_count++] = listed.gid;
        }
    }
}

static void describe_identity(struct boot *boot) {
    boot->uid = geteuid();
    boot->gid = getegid();
    mode_t callers_umask = umask(0);
    boot->umask = plan->has_umask ? plan->umask : callers_umask;
    int count = getgroups(MAX_GROUPS, boot->groups);
    boot->group_count = count > 0 ? (uint32_t)count : 0;
    boot->identities = plan->identities;
    if (plan->identities.count > 0 && plan->users[0].text[0]) {
        boot->uid = plan->identities.list[0].uid;
        boot->gid = plan->identities.list[0].gid;
        boot->groups[0] = boot->gid;
        boot->group_count = 1;
        for (size_t i = 0; i < plan->user_group_count && boot->group_count < MAX_GROUPS; i++) {
            boot->groups[boot->group_count++] = plan->user_groups[i];
        }
        join_listed_groups(boot);
    }
}

static void describe_process(struct boot *boot) {
    for (int resource = 0; resource < RLIM_NLIMITS; resource++) {
        must(getrlimit(resource, &boot->limits[resource]), "read a resource limit");
    }
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action;
        if (sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN) {
            boot->ignored_signals |= 1ULL << (number - 1);
        }
    }
    boot->nice = getpriority(PRIO_PROCESS, 0);
    boot->scheduling_policy = sched_getscheduler(0) & ~SCHED_RESET_ON_FORK;
    boot->affinity_size = (uint32_t)must(
        syscall(SYS_sched_getaffinity, 0, sizeof boot->affinity, boot->affinity), "list the CPUs");
    boot->cpu_count = (uint32_t)CPU_COUNT_S(boot->affinity_size, (const cpu_set_t *)boot->affinity);
}

static uint32_t choose_spin_ticks(void) {
    uint64_t ticks = MOST_SPIN_TICKS;
    for (int i = 0; i < 8; i++) {
        uint64_t start = cpu_ticks();
        syscall(SYS_getppid);
        uint64_t spin = (cpu_ticks() - start) * SYSCALLS_PER_SPIN;
        ticks = spin < ticks ? spin : ticks;
    }
    return ticks > FEWEST_SPIN_TICKS ? (uint32_t)ticks : FEWEST_SPIN_TICKS;
}

static bool has_xsave(void) {
    unsigned ignored;
    unsigned features;
    __cpuid(1, ignored, ignored, features, ignored);
    return features & bit_OSXSAVE;
}

static void describe_condition(struct condition *test, const struct plan_condition *condition) {
    test->syscall = condition->syscall;
    test->blocks = condition->blocks;
    test->count = (uint8_t)condition->comparison_count;
    memcpy(test->comparisons, condition->comparisons, test->count * sizeof *test->comparisons);
}

static void describe_policy(struct boot *boot) {
    for (uint32_t number = 0; number < SYSCALL_LIMIT; number++) {
        boot->verdicts[number] = plan_verdict_of(plan, number);
    }
    for (size_t i = 0; i < plan->condition_count; i++) {
        describe_condition(&boot->conditions[boot->condition_count++], &plan->conditions[i]);
    }
    boot->takes_commands = plan->commands.is_set;
    boot->is_idle = plan->commands.is_set && !plan->command[0];
    boot->has_egress = plan_has_egress(plan);
    boot->futex_slots = plan->scheduling.futex_slots;
    if (boot->futex_slots && prctl(PRCTL_FUTEX_HASH, FUTEX_HASH_GET_SLOTS, 0, 0, 0) < 0) {
        fail("leave it out, or use Linux 6.17 or later",
             "this kernel has no private futex hash for scheduling.futex_slots (%s)",
             plan->scheduling.origin);
    }
    boot->kill_on_violation = plan->kill_on_violation;
    const struct sock_fprog *filter = &plan->filters[ROLE_GUEST];
    boot->filter_length = filter->len;
    memcpy(boot->filter, filter->filter, filter->len * sizeof *filter->filter);
    (void)snprintf(boot->workdir, sizeof boot->workdir, "%s", plan->workdir);

    const char *patching = getenv("LITESHIELD_PATCHING");
    boot->patching = !patching || strcmp(patching, "on") == 0;
    if (!boot->patching && strcmp(patching, "off") != 0) {
        fail("use on or off", "LITESHIELD_PATCHING is \"%s\"", patching);
    }
    boot->debugged = plan->debugger_fd >= 0;
    boot->patching = boot->patching && !boot->debugged;
}

/* The runtime keeps each process to the limit, and the services must be able to hold that many. */
static void limit_open_files(struct boot *boot) {
    const struct plan_limit *limit = &plan->limits[LIMIT_NOFILE];
    struct rlimit wanted = {limit->amount, limit->amount};
    if (limit->amount > boot->limits[RLIMIT_NOFILE].rlim_max &&
        setrlimit(RLIMIT_NOFILE, &wanted) < 0) {
        fail("lower it, or raise the caller's, as with LimitNOFILE= in a unit",
             "cannot enforce %s: the caller's hard limit on open files is %ju", limit->text,
             (uintmax_t)boot->limits[RLIMIT_NOFILE].rlim_max);
    }
    if (limit->amount) {
        boot->limits[RLIMIT_NOFILE] = wanted;
    }
}

static void set_host_limits(struct boot *boot) {
    /* The services hold a descriptor for each file and connection of the whole sandbox. */
    struct rlimit files;
    must(getrlimit(RLIMIT_NOFILE, &files), "read the limit on open files");
    files.rlim_cur = files.rlim_max;
    must(setrlimit(RLIMIT_NOFILE, &files), "raise the limit on open files");

    /* A real-time guest could starve the host, and no cgroup's quota would hold it. */
    boot->limits[RLIMIT_RTPRIO] = (struct rlimit){0, 0};
    must(setrlimit(RLIMIT_RTPRIO, &(struct rlimit){0, 0}), "give up real-time priorities");

    /*
     * A limit of one byte is the kernel's sign to start no crash handler. Where the hard limit is
     * already 0, the filter at least keeps the sparse gigabytes out of the dump.
     */
    if (setrlimit(RLIMIT_CORE, &(struct rlimit){1, 1}) < 0) {
        AUTO_CLOSE int fd = (int)must(open("/proc/self/coredump_filter", O_WRONLY), "limit dumps");
        must(write(fd, "0", 1), "limit dumps");
    }
}

/* A sandbox with a limit gets no swap. */
static void describe_memory(struct boot *boot) {
    struct sysinfo *info = &boot->sysinfo;
    must(sysinfo(info), "read the memory size");
    boot->host_memory = (uint64_t)info->totalram * info->mem_unit;
    uint64_t limit = plan->limits[LIMIT_MEMORY].amount / info->mem_unit;
    if (limit) {
        info->totalram = MIN(info->totalram, limit);
        info->freeram = MIN(info->freeram, limit);
        info->sharedram = info->bufferram = info->totalswap = info->freeswap = 0;
    }
    char text[16] = "";
    AUTO_CLOSE int fd = open("/proc/self/oom_score_adj", O_RDONLY);
    if (fd >= 0 && read(fd, text, sizeof text - 1) > 0) {
        boot->oom_adjustment = (int32_t)strtol(text, NULL, 10);
    }
}

/* To its programs, the start of a sandbox is a boot. The host's ID would name the host. */
static void describe_start(struct boot *boot) {
    must(getrandom(boot->boot_id, sizeof boot->boot_id, GRND_INSECURE), "draw a boot ID");
    struct timespec now;
    must(clock_gettime(CLOCK_BOOTTIME, &now), "read the clock");
    boot->start_nanos = now.tv_sec * 1000000000 + now.tv_nsec;
}

void boot_describe_host(struct boot *boot) {
    memcpy(boot->streams, streams, sizeof streams);
    boot->passed_count = (uint32_t)plan->passed_fd_count;
    describe_identity(boot);
    note_terminal_type();
    describe_process(boot);
    describe_policy(boot);
    if (plan->traces) {
        boot->traced = true;
        secrets_tell_trace(&boot->trace);
    }
    boot->has_xsave = has_xsave();
    boot->spin_ticks = choose_spin_ticks();
    struct timespec tick;
    must(clock_getres(CLOCK_MONOTONIC_COARSE, &tick), "read the clock's resolution");
    boot->coarse_clock_nanos = tick.tv_nsec;
    describe_memory(boot);
    describe_start(boot);
    must(uname(&boot->uname), "read the kernel's version");
    (void)strncpy(boot->uname.nodename, plan->hostname, sizeof boot->uname.nodename - 1);
    (void)strncpy(boot->uname.domainname, "(none)", sizeof boot->uname.domainname - 1);
    limit_open_files(boot);
    set_host_limits(boot);
}
