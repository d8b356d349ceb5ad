#include "launcher/cgroups.h"

#include "launcher/hierarchies.h"
#include "lib/confine/descriptors.h"
#include "lib/confine/fail.h"
#include "lib/confine/pinned.h"
#include "lib/service/service.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <linux/futex.h>
#include <string.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    CPU_PERIOD_MICROS = 100000,
    CREATION_ATTEMPTS = 8,
    REMOVAL_ATTEMPTS = 400,
    REMOVAL_PAUSE_NANOS = 5000000,
    NAME_SIZE = 32,
};

enum controller {
    CONTROLLER_MEMORY,
    CONTROLLER_CPU,
    CONTROLLER_PIDS,
    CONTROLLER_CPU_TIME,
    CONTROLLER_COUNT,
};

static const char *const controller_names[CONTROLLER_COUNT] = {"memory", "cpu", "pids", "cpuacct"};
static const char *const leaf_names[CGROUP_SIDE_COUNT] = {"services", "guest"};

static struct group {
    struct hierarchy hierarchy;
    char name[NAME_SIZE];
    int parent;
    int directory; /* locked, which tells other launchers that it is not stale */
    bool has_leaves;
    const struct pinned_call *removals[CGROUP_SIDE_COUNT + 1];
    size_t removal_count;
} groups[CONTROLLER_COUNT];
static size_t group_count;
static struct group *group_of[CONTROLLER_COUNT];

static struct cgroup_entry entries[CGROUP_SIDE_COUNT];

enum counter {
    COUNTER_CPU_TIME,
    COUNTER_PEAK_MEMORY,
    COUNTER_OOM_KILLS,
    COUNTER_THROTTLED,
    COUNTER_REFUSED_FORKS,
    COUNTER_COUNT,
};

/* The file and the key, in version 1 and in version 2. */
static const struct counter_source {
    enum controller controller;
    const char *files[2];
    const char *keys[2];
} counter_sources[COUNTER_COUNT] = {
    {CONTROLLER_CPU_TIME, {"cpuacct.usage", "cpu.stat"}, {NULL, "usage_usec"}},
    {CONTROLLER_MEMORY, {"memory.max_usage_in_bytes", "memory.peak"}, {NULL, NULL}},
    {CONTROLLER_MEMORY, {"memory.oom_control", "memory.events"}, {"oom_kill", "oom_kill"}},
    {CONTROLLER_CPU, {"cpu.stat", "cpu.stat"}, {"nr_throttled", "nr_throttled"}},
    {CONTROLLER_PIDS, {"guest/pids.events", "guest/pids.events"}, {"max", "max"}},
};
static int counters[COUNTER_COUNT] = {-1, -1, -1, -1, -1};

/* The limit that needs the controller, or NULL if it would only count. */
static const struct plan_limit *limit_of(enum controller controller) {
    static const enum limit_kind kinds[] = {LIMIT_MEMORY, LIMIT_CPUS, LIMIT_PIDS};
    bool is_set = controller != CONTROLLER_CPU_TIME && plan->limits[kinds[controller]].amount;
    return is_set ? &plan->limits[kinds[controller]] : NULL;
}

static _Noreturn void refuse(enum controller controller, const struct hierarchy *hierarchy,
                             int error) {
    const char *name = controller_names[controller];
    const char *limit = limit_of(controller)->text;
    const char *scope =
        geteuid() == 0
            ? "start it with `systemd-run --scope -p Delegate=yes`, or in a unit with "
              "Delegate=yes, "
              "or remove the limit"
            : "start it with `systemd-run --user --scope -p Delegate=yes`, in a unit with "
              "Delegate=yes, or as root, or remove the limit";
    if (!hierarchy) {
        fail("mount the cgroup file systems at /sys/fs/cgroup, or remove the limit",
             "cannot enforce %s: no cgroup with the %s controller is mounted", limit, name);
    }
    if (error == -EOPNOTSUPP) {
        fail("have it delegated, as with `Delegate=cpu memory pids` in the unit above, or remove "
             "the limit",
             "cannot enforce %s: the cgroup %s lacks the %s controller", limit,
             hierarchy->directory, name);
    }
    const char *hint = hierarchy->is_v2
                           ? scope
                           : "run it as root, or in a cgroup of that controller that "
                             "root has given to this user with chown, or remove the limit";
    fail(error == -EROFS ? "mount /sys/fs/cgroup writable, or remove the limit" : hint,
         "cannot enforce %s: cannot make a cgroup in %s: %s", limit, hierarchy->directory,
         error == -EBUSY ? "it is shared with other processes and not delegated"
                         : strerror(-error));
}

/* A launcher that is killed along with its cgroup cleaner leaves its cgroups behind, unlocked. */
static void remove_stale(int parent) {
    DIR *list = fdopendir(openat(parent, ".", O_RDONLY | O_DIRECTORY));
    for (const struct dirent *entry; list && (entry = readdir(list));) {
        const char *name = entry->d_name;
        bool is_ours = strncmp(name, CGROUP_PREFIX, strlen(CGROUP_PREFIX)) == 0 &&
                       strlen(name) == strlen(CGROUP_PREFIX) + 16 &&
                       strspn(name + strlen(CGROUP_PREFIX), "0123456789abcdef") == 16;
        AUTO_CLOSE int directory = is_ours ? openat(parent, name, O_RDONLY | O_DIRECTORY) : -1;
        if (directory >= 0 && flock(directory, LOCK_EX | LOCK_NB) == 0) {
            unlinkat(directory, leaf_names[CGROUP_SERVICES], AT_REMOVEDIR);
            unlinkat(directory, leaf_names[CGROUP_GUEST], AT_REMOVEDIR);
            unlinkat(parent, name, AT_REMOVEDIR);
        }
    }
    if (list) {
        closedir(list);
    }
}

static void plan_removal(struct group *group, const char *leaf) {
    char path[2 * NAME_SIZE];
    (void)snprintf(path, sizeof path, "%s/%s", group->name, leaf);
    group->removals[group->removal_count++] =
        pin_call((struct pinned_call){SYS_unlinkat, {group->parent, pin_text(path), AT_REMOVEDIR}});
}

static int plan_directory(struct group *group) {
    group->directory = -1;
    group->parent = open(group->hierarchy.directory, O_PATH | O_DIRECTORY);
    if (group->parent < 0 || faccessat(group->parent, ".", W_OK, AT_EACCESS) < 0) {
        return -errno;
    }
    uint64_t number;
    must(getrandom(&number, sizeof number, GRND_INSECURE), "name a cgroup");
    (void)snprintf(group->name, sizeof group->name, CGROUP_PREFIX "%016" PRIx64, number);
    plan_removal(group, "");
    group->has_leaves = group == group_of[CONTROLLER_PIDS];
    for (int side = 0; side < CGROUP_SIDE_COUNT && group->has_leaves; side++) {
        plan_removal(group, leaf_names[side]);
    }
    return 0;
}

/* Another launcher may take the directory for stale before it is locked. It is then made anew. */
static int make_directory(struct group *group) {
    remove_stale(group->parent);
    for (int attempt = 0; attempt < CREATION_ATTEMPTS; attempt++) {
        /* With this mode, other users cannot lock it. */
        if (mkdirat(group->parent, group->name, 0711) < 0 && errno != EEXIST) {
            return -errno;
        }
        group->directory = openat(group->parent, group->name, O_RDONLY | O_DIRECTORY);
        if (group->directory < 0 && errno != ENOENT) {
            int error = -errno;
            unlinkat(group->parent, group->name, AT_REMOVEDIR);
            return error;
        }
        if (group->directory >= 0 && flock(group->directory, LOCK_EX) == 0 &&
            faccessat(group->parent, group->name, F_OK, 0) == 0) {
            return 0;
        }
        close_if_open(&group->directory);
    }
    return -EAGAIN;
}

/* Controllers that share a hierarchy share a cgroup. */
static void find_group(enum controller controller) {
    struct group *group = &groups[group_count];
    if (!hierarchy_find(controller_names[controller], &group->hierarchy)) {
        if (limit_of(controller)) {
            refuse(controller, NULL, 0);
        }
        return;
    }
    struct group *same = groups;
    while (strcmp(same->hierarchy.directory, group->hierarchy.directory) != 0) {
        same++;
    }
    group_of[controller] = same;
    if (same == group) {
        group_count++;
    }
}

/* Only those that limits need. Counting makes do with what is there. */
static int enable_controllers(struct group *group) {
    char needed[NAME_SIZE] = "";
    char *end = needed;
    for (int controller = 0; controller < CONTROLLER_COUNT; controller++) {
        if (group_of[controller] == group && limit_of(controller)) {
            end += sprintf(end, "%s+%s", end > needed ? " " : "", controller_names[controller]);
        }
    }
    return hierarchy_enable(&group->hierarchy, needed, end > needed);
}

/* Fails the sandbox if a limit needs the cgroup that cannot be made. */
static void do_without(struct group *group, int error) {
    group->removal_count = 0;
    for (int controller = 0; controller < CONTROLLER_COUNT; controller++) {
        bool is_missing = error != -EOPNOTSUPP ||
                          !hierarchy_offers(&group->hierarchy, controller_names[controller]);
        if (group_of[controller] == group && limit_of(controller) && is_missing) {
            refuse(controller, &group->hierarchy, error);
        }
        if (group_of[controller] == group && !limit_of(controller)) {
            group_of[controller] = NULL;
        }
    }
}

static void set(enum controller controller, const char *file, const char *text,
                bool may_be_absent) {
    const struct group *group = group_of[controller];
    int error = cgroup_file_write(group->directory, file, text);
    if (error && !(may_be_absent && error == -ENOENT)) {
        fail("a cgroup above it may allow less: lower the limit",
             "cannot enforce %s: cannot set %s in %s: %s", limit_of(controller)->text, file,
             group->hierarchy.directory, strerror(-error));
    }
}

/* Swap would let the workload go past its limit, so it gets none. */
static void limit_memory(uint64_t bytes) {
    char text[NAME_SIZE];
    (void)snprintf(text, sizeof text, "%" PRIu64, bytes);
    if (group_of[CONTROLLER_MEMORY]->hierarchy.is_v2) {
        set(CONTROLLER_MEMORY, "memory.max", text, false);
        set(CONTROLLER_MEMORY, "memory.swap.max", "0", true);
    } else {
        set(CONTROLLER_MEMORY, "memory.limit_in_bytes", text, false);
        set(CONTROLLER_MEMORY, "memory.memsw.limit_in_bytes", text, true);
        set(CONTROLLER_MEMORY, "memory.swappiness", "0", true);
        /* Without the killer it would hang. */
        set(CONTROLLER_MEMORY, "memory.oom_control", "0", true);
    }
}

/* A new cgroup has the period that this assumes, in both versions. */
static void limit_cpus(uint64_t thousandths) {
    char text[NAME_SIZE];
    (void)snprintf(text, sizeof text, "%" PRIu64, thousandths * (CPU_PERIOD_MICROS / 1000));
    set(CONTROLLER_CPU, group_of[CONTROLLER_CPU]->hierarchy.is_v2 ? "cpu.max" : "cpu.cfs_quota_us",
        text, false);
}

static void limit_pids(uint64_t tasks) {
    const struct group *group = group_of[CONTROLLER_PIDS];
    if (group->hierarchy.is_v2) {
        set(CONTROLLER_PIDS, "cgroup.subtree_control", "+pids", false);
    }
    for (int side = 0; side < CGROUP_SIDE_COUNT; side++) {
        must(mkdirat(group->directory, leaf_names[side], 0711), "make a cgroup");
    }
    char text[NAME_SIZE];
    /* The housekeeper is not the workload's. */
    (void)snprintf(text, sizeof text, "%" PRIu64, tasks + 1);
    set(CONTROLLER_PIDS, "guest/pids.max", text, false);
}

/* Empty for a side that stays where it was forked. Moving by `tasks` spares a global lock. */
static void spell_entrance(const struct group *group, enum cgroup_side side,
                           char path[2 * PATH_MAX]) {
    path[0] = '\0';
    if (group->has_leaves || side == CGROUP_SERVICES) {
        (void)sprintf(path, "%s/%s/%s/%s", group->hierarchy.directory, group->name,
                      group->has_leaves ? leaf_names[side] : ".",
                      group->hierarchy.is_v2 ? "cgroup.procs" : "tasks");
    }
}

/* The kernel judges a move by whoever opened the file, so this comes before any change of user. */
static void open_entrance(enum cgroup_side side, const char *path) {
    struct cgroup_entry *entry = &entries[side];
    if (*path || side == CGROUP_SERVICES) {
        entry->fds[entry->count++] = (int)must(open(path, O_WRONLY), "open the sandbox's cgroup");
    }
}

static struct memory_counters memory_counters = {-1, -1};

static int open_in(const char *directory, const char *name) {
    char path[3 * PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/%s", directory, name);
    return open(path, O_RDONLY);
}

/* The services' entrance is two names below the sandbox's cgroup, which may count no memory. */
static void open_memory_counters(const char *entrance) {
    if (!limit_of(CONTROLLER_MEMORY) || plan->engine == ENGINE_HOST ||
        memory_counters.usage_fd >= 0) {
        return;
    }
    char path[2 * PATH_MAX];
    (void)snprintf(path, sizeof path, "%s", entrance);
    const char *directory = dirname(dirname(path));
    memory_counters.usage_fd = open_in(directory, "memory.current");
    if (memory_counters.usage_fd < 0) {
        memory_counters.usage_fd = open_in(directory, "memory.usage_in_bytes");
    }
    if (memory_counters.usage_fd >= 0) {
        memory_counters.statistics_fd = open_in(directory, "memory.stat");
    }
}

struct memory_counters cgroups_memory_counters(void) {
    return memory_counters;
}

static void open_files(void) {
    for (const struct group *group = groups; group < groups + group_count; group++) {
        for (int side = 0; side < CGROUP_SIDE_COUNT && group->removal_count; side++) {
            char path[2 * PATH_MAX];
            spell_entrance(group, side, path);
            open_entrance(side, path);
            if (side == CGROUP_SERVICES) {
                open_memory_counters(path);
            }
        }
    }
    for (int counter = 0; counter < COUNTER_COUNT; counter++) {
        const struct counter_source *source = &counter_sources[counter];
        const struct group *group = group_of[source->controller];
        if (group) {
            counters[counter] =
                openat(group->directory, source->files[group->hierarchy.is_v2], O_RDONLY);
        }
    }
}

bool cgroups_plan(void) {
    bool is_limited =
        limit_of(CONTROLLER_MEMORY) || limit_of(CONTROLLER_CPU) || limit_of(CONTROLLER_PIDS);
    entries[CGROUP_SERVICES].is_optional = !is_limited;
    entries[CGROUP_GUEST].is_optional = !is_limited;
    bool is_counted = plan->report_path || (plan->manager.is_set && is_limited);
    for (int controller = 0; controller < CONTROLLER_COUNT; controller++) {
        bool counts = controller == CONTROLLER_MEMORY || controller == CONTROLLER_CPU_TIME;
        if (limit_of(controller) || (is_counted && counts)) {
            find_group(controller);
        }
    }
    bool has_any = false;
    for (struct group *group = groups; group < groups + group_count; group++) {
        int error = group->hierarchy.is_v2 ? enable_controllers(group) : 0;
        error = error ? error : plan_directory(group);
        if (error) {
            do_without(group, error);
        } else {
            has_any = true;
        }
    }
    return has_any;
}

void cgroups_join(void) {
    for (size_t i = 0; i < plan->join.cgroup_count; i++) {
        open_entrance(CGROUP_SERVICES, plan->join.cgroups[i].services);
        open_entrance(CGROUP_GUEST, plan->join.cgroups[i].guest);
        open_memory_counters(plan->join.cgroups[i].services);
    }
}

void cgroups_create(void) {
    for (struct group *group = groups; group < groups + group_count; group++) {
        int error = group->removal_count ? make_directory(group) : 0;
        if (error) {
            do_without(group, error);
        }
    }
    static void (*const apply[])(uint64_t amount) = {limit_memory, limit_cpus, limit_pids};
    for (int controller = 0; controller < CONTROLLER_CPU_TIME; controller++) {
        if (limit_of(controller)) {
            apply[controller](limit_of(controller)->amount);
        }
    }
    open_files();
}

const struct cgroup_entry *cgroups_entry(enum cgroup_side side) {
    return &entries[side];
}

void cgroups_describe_entrances(FILE *stream) {
    for (const struct group *group = groups; group < groups + group_count; group++) {
        for (int side = 0; side < CGROUP_SIDE_COUNT && group->removal_count; side++) {
            char path[2 * PATH_MAX];
            spell_entrance(group, side, path);
            (void)fprintf(stream, "%s%c%s%c", leaf_names[side], 0, path, 0);
        }
    }
}

void cgroups_describe_directories(FILE *stream) {
    for (const struct group *group = groups; group < groups + group_count; group++) {
        if (group->removal_count) {
            (void)fprintf(stream, "directory%c%s/%s%c", 0, group->hierarchy.directory, group->name,
                          0);
        }
    }
}

bool cgroups_exist(void) {
    return group_count > 0;
}

int *cgroups_list_descriptors(int *list) {
    for (const struct group *group = groups; group < groups + group_count; group++) {
        if (group->removal_count) {
            *list++ = group->parent;
            *list++ = group->directory;
        }
    }
    return hierarchy_list_descriptors(mempcpy(list, counters, sizeof counters));
}

static uint64_t count(enum counter counter) {
    const struct counter_source *source = &counter_sources[counter];
    if (counters[counter] < 0) {
        return 0;
    }
    bool is_v2 = group_of[source->controller]->hierarchy.is_v2;
    uint64_t value = cgroup_counter_read(counters[counter], source->keys[is_v2]);
    return counter == COUNTER_CPU_TIME && !is_v2 ? value / 1000 : value;
}

struct cgroup_usage cgroups_measure(void) {
    return (struct cgroup_usage){
        .cpu_micros = count(COUNTER_CPU_TIME),
        .peak_memory = count(COUNTER_PEAK_MEMORY),
        .oom_kills = count(COUNTER_OOM_KILLS),
        .throttled_periods = count(COUNTER_THROTTLED),
        .refused_forks = count(COUNTER_REFUSED_FORKS),
    };
}

/* A joined sandbox ends just after its workload, so a cgroup may be busy for a moment longer. */
void cgroups_remove(void) {
    int attempts = 0;
    for (struct group *group = groups; group < groups + group_count; group++) {
        while (group->removal_count > 0) {
            if (pinned_make(group->removals[group->removal_count - 1]) < 0 && errno == EBUSY &&
                attempts++ < REMOVAL_ATTEMPTS) {
                syscall(SYS_futex, &(uint32_t){0}, FUTEX_WAIT_PRIVATE, 0,
                        &(struct timespec){0, REMOVAL_PAUSE_NANOS});
            } else {
                group->removal_count--;
            }
        }
    }
}
