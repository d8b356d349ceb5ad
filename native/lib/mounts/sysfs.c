#include "lib/mounts/sysfs.h"

#include "lib/confine/fail.h"
#include "lib/service/service.h"

#include <inttypes.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#define CPU_FOLDER "/devices/system/cpu"

enum {
    CPU_PERIOD_MICROS = 100000,
    CPUS_PER_WORD = 32,
};

__attribute__((format(printf, 1, 2))) static char *spell(const char *format, ...) {
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    must(length, "describe /sys");
    return text;
}

static cpu_set_t usable_cpus(void) {
    cpu_set_t cpus;
    must(sched_getaffinity(0, sizeof cpus, &cpus), "list the CPUs");
    return cpus;
}

static char *spell_ranges(const cpu_set_t *cpus) {
    char text[CPU_SETSIZE * sizeof "1023,"] = "";
    char *end = text;
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (!CPU_ISSET(cpu, cpus)) {
            continue;
        }
        int first = cpu;
        while (cpu + 1 < CPU_SETSIZE && CPU_ISSET(cpu + 1, cpus)) {
            cpu++;
        }
        end += sprintf(end, "%s%d", end > text ? "," : "", first);
        if (cpu > first) {
            end += sprintf(end, "-%d", cpu);
        }
    }
    return spell("%s\n", text);
}

char *sysfs_spell_usable_cpus(void) {
    cpu_set_t cpus = usable_cpus();
    return spell_ranges(&cpus);
}

static char *spell_mask(const cpu_set_t *cpus, int last_cpu) {
    char text[CPU_SETSIZE / CPUS_PER_WORD * sizeof "ffffffff,"] = "";
    char *end = text;
    for (int word = last_cpu / CPUS_PER_WORD; word >= 0; word--) {
        uint32_t bits = 0;
        for (int bit = 0; bit < CPUS_PER_WORD; bit++) {
            bits |= CPU_ISSET(word * CPUS_PER_WORD + bit, cpus) ? 1U << bit : 0;
        }
        end += sprintf(end, end > text ? ",%08x" : "%x", bits);
    }
    return spell("%s\n", text);
}

static void add_entry(struct sysfs *tree, const char *path, const char *text) {
    tree->entries = must_grow(tree->entries, tree->count, sizeof *tree->entries);
    tree->entries[tree->count++] = (struct sysfs_entry){path, text};
}

static const char *add_folder(struct sysfs *tree, const char *path) {
    add_entry(tree, path, NULL);
    return path;
}

static void add_file(struct sysfs *tree, const char *folder, const char *name, const char *text) {
    add_entry(tree, spell("%s/%s", folder, name), text);
}

/* The CPUs that the sandbox may use, in both of the kernel's spellings. */
struct package {
    int last_cpu;
    const char *list;
    const char *mask;
};

/* Each CPU is a core of its own, and all are in one package. */
static void add_topology(struct sysfs *tree, const char *cpu_folder, int cpu,
                         const struct package *package) {
    cpu_set_t itself;
    CPU_ZERO(&itself);
    CPU_SET(cpu, &itself);
    const char *number = spell("%d\n", cpu);
    const char *mask = spell_mask(&itself, package->last_cpu);
    const char *folder = add_folder(tree, spell("%s/topology", cpu_folder));
    add_file(tree, folder, "core_id", number);
    add_file(tree, folder, "core_cpus", mask);
    add_file(tree, folder, "core_cpus_list", number);
    add_file(tree, folder, "thread_siblings", mask);
    add_file(tree, folder, "thread_siblings_list", number);
    add_file(tree, folder, "physical_package_id", "0\n");
    add_file(tree, folder, "core_siblings", package->mask);
    add_file(tree, folder, "core_siblings_list", package->list);
    add_file(tree, folder, "package_cpus", package->mask);
    add_file(tree, folder, "package_cpus_list", package->list);
}

static int last_of(const cpu_set_t *cpus) {
    int cpu = CPU_SETSIZE - 1;
    while (cpu > 0 && !CPU_ISSET(cpu, cpus)) {
        cpu--;
    }
    return cpu;
}

/*
 * A CPU keeps the host's number, which the processor itself tells a program. Programs index arrays
 * with it, and size them by the possible CPUs. So every lower number is possible too, and offline.
 */
static void add_cpus(struct sysfs *tree, const cpu_set_t *usable) {
    int last = last_of(usable);
    struct package package = {last, spell_ranges(usable), spell_mask(usable, last)};
    cpu_set_t possible;
    CPU_ZERO(&possible);
    add_folder(tree, "/devices");
    add_folder(tree, "/devices/system");
    add_folder(tree, CPU_FOLDER);
    for (int cpu = 0; cpu <= last; cpu++) {
        CPU_SET(cpu, &possible);
        const char *folder = add_folder(tree, spell(CPU_FOLDER "/cpu%d", cpu));
        add_file(tree, folder, "online", CPU_ISSET(cpu, usable) ? "1\n" : "0\n");
        if (CPU_ISSET(cpu, usable)) {
            add_topology(tree, folder, cpu, &package);
        }
    }
    cpu_set_t offline;
    CPU_XOR(&offline, &possible, usable);
    add_file(tree, CPU_FOLDER, "kernel_max", spell("%d\n", CPU_SETSIZE - 1));
    add_file(tree, CPU_FOLDER, "possible", spell_ranges(&possible));
    add_file(tree, CPU_FOLDER, "present", spell_ranges(&possible));
    add_file(tree, CPU_FOLDER, "online", package.list);
    add_file(tree, CPU_FOLDER, "offline", spell_ranges(&offline));
}

static char *spell_limit(uint64_t amount, const char *after) {
    return amount ? spell("%" PRIu64 "%s\n", amount, after) : spell("max%s\n", after);
}

static void add_cgroup(struct sysfs *tree, const cpu_set_t *usable) {
    uint64_t memory = plan->limits[LIMIT_MEMORY].amount;
    uint64_t quota = plan->limits[LIMIT_CPUS].amount * (CPU_PERIOD_MICROS / 1000);
    char period[sizeof " 1000000"];
    (void)snprintf(period, sizeof period, " %d", CPU_PERIOD_MICROS);
    add_folder(tree, "/fs");
    const char *folder = add_folder(tree, SYSFS_CGROUP);
    add_file(tree, folder, "cgroup.controllers", "cpuset cpu memory pids\n");
    add_file(tree, folder, "cgroup.type", "domain\n");
    add_file(tree, folder, "cpu.max", spell_limit(quota, period));
    add_file(tree, folder, "cpu.weight", "100\n");
    add_file(tree, folder, "cpuset.cpus", spell_ranges(usable));
    add_file(tree, folder, "cpuset.cpus.effective", spell_ranges(usable));
    add_file(tree, folder, "memory.max", spell_limit(memory, ""));
    add_file(tree, folder, "memory.high", "max\n");
    add_file(tree, folder, "memory.low", "0\n");
    add_file(tree, folder, "memory.swap.max", memory ? "0\n" : "max\n");
    add_file(tree, folder, "pids.max", spell_limit(plan->limits[LIMIT_PIDS].amount, ""));
    if (memory) {
        add_file(tree, folder, "memory.swap.current", "0\n");
    }
}

struct sysfs sysfs_describe(void) {
    struct sysfs tree = {0};
    cpu_set_t usable = usable_cpus();
    add_folder(&tree, "");
    add_folder(&tree, "/block");
    add_folder(&tree, "/class");
    add_folder(&tree, "/class/power_supply");
    add_cpus(&tree, &usable);
    add_cgroup(&tree, &usable);
    return tree;
}
