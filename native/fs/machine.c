#include "fs/machine.h"

#include "lib/confine/fail.h"

#include <ctype.h>
#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

enum {
    COUNTERS_SIZE = 8192,
    CPU_TIME_COUNT = 10,
};

static cpu_set_t cpus;
static struct memory_counters counters = {-1, -1};

void machine_prepare(struct memory_counters own_counters) {
    counters = own_counters;
    must(sched_getaffinity(0, sizeof cpus, &cpus), "list the CPUs");
}

static bool starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static const char *line_after(const char *line) {
    const char *end = strchrnul(line, '\n');
    return *end ? end + 1 : end;
}

/* The number after the key that starts a line, or 0. */
static uint64_t number_after(const char *text, const char *key) {
    for (const char *line = text; *line; line = line_after(line)) {
        if (starts_with(line, key)) {
            return strtoull(line + strlen(key), NULL, 10);
        }
    }
    return 0;
}

/* ---- CPUs ---- */

static bool is_usable(const char *number) {
    unsigned long cpu = strtoul(number, NULL, 10);
    return cpu < CPU_SETSIZE && CPU_ISSET(cpu, &cpus);
}

char *machine_reword_cpuinfo(char *end, char *original) {
    bool is_shown = true;
    for (char *line; (line = strsep(&original, "\n")) && original;) {
        if (starts_with(line, "processor\t:")) {
            is_shown = is_usable(line + strlen("processor\t:"));
        }
        if (is_shown) {
            end = stpcpy(stpcpy(end, line), "\n");
        }
    }
    return end;
}

static bool is_of_usable_cpu(const char *line) {
    const char *number = line + strlen("cpu");
    return starts_with(line, "cpu") && isdigit((unsigned char)*number) && is_usable(number);
}

static char *write_total_times(char *end, const char *original) {
    uint64_t totals[CPU_TIME_COUNT] = {0};
    for (const char *line = original; *line; line = line_after(line)) {
        char *field = is_of_usable_cpu(line) ? strchr(line, ' ') : NULL;
        for (int i = 0; field && i < CPU_TIME_COUNT; i++) {
            totals[i] += strtoull(field, &field, 10);
        }
    }
    end = stpcpy(end, "cpu ");
    for (int i = 0; i < CPU_TIME_COUNT; i++) {
        end += sprintf(end, " %" PRIu64, totals[i]);
    }
    return stpcpy(end, "\n");
}

char *machine_reword_stat(char *end, char *original) {
    end = write_total_times(end, original);
    for (char *line; (line = strsep(&original, "\n")) && original;) {
        if (!starts_with(line, "cpu") || is_of_usable_cpu(line)) {
            end = stpcpy(stpcpy(end, line), "\n");
        }
    }
    return end;
}

/* ---- Memory ---- */

bool machine_counts_memory(void) {
    return counters.usage_fd >= 0;
}

static void read_counters(int fd, char text[COUNTERS_SIZE]) {
    ssize_t size = pread(fd, text, COUNTERS_SIZE - 1, 0);
    text[size < 0 ? 0 : size] = '\0';
}

/* The two versions of cgroups have different names for some, and neither has the other's. */
struct memory_use machine_measure_memory(void) {
    char text[COUNTERS_SIZE];
    read_counters(counters.usage_fd, text);
    uint64_t charged = strtoull(text, NULL, 10);
    read_counters(counters.statistics_fd, text);
    return (struct memory_use){
        .charged = charged,
        .anonymous = number_after(text, "anon ") + number_after(text, "rss "),
        .files = number_after(text, "file ") + number_after(text, "cache "),
        .shared = number_after(text, "shmem "),
        .active_files = number_after(text, "active_file "),
        .inactive_files = number_after(text, "inactive_file "),
    };
}

/* Programs expect every line that Linux has. Those that the cgroup does not count become 0. */
char *machine_reword_meminfo(char *end, char *original) {
    uint64_t limit = plan->limits[LIMIT_MEMORY].amount;
    if (!limit) {
        return stpcpy(end, original);
    }
    struct memory_use use = machine_measure_memory();
    uint64_t total = MIN(limit, number_after(original, "MemTotal:") * 1024);
    uint64_t unused = total - MIN(use.charged, total);
    const struct amount {
        const char *name;
        uint64_t bytes;
    } amounts[] = {
        {"MemTotal:", total},
        {"MemFree:", unused},
        {"MemAvailable:", MIN(total, unused + use.active_files + use.inactive_files)},
        {"Cached:", use.files},
        {"Active:", use.anonymous + use.active_files},
        {"Inactive:", use.inactive_files},
        {"Active(anon):", use.anonymous},
        {"Active(file):", use.active_files},
        {"Inactive(file):", use.inactive_files},
        {"AnonPages:", use.anonymous},
        {"Shmem:", use.shared},
        {"CommitLimit:", total},
        {"Committed_AS:", use.anonymous + use.shared},
        {"Hugepagesize:", number_after(original, "Hugepagesize:") * 1024},
    };
    for (char *line; (line = strsep(&original, "\n")) && original;) {
        uint64_t bytes = 0;
        for (size_t i = 0; i < sizeof amounts / sizeof *amounts; i++) {
            bytes = starts_with(line, amounts[i].name) ? amounts[i].bytes : bytes;
        }
        end += sprintf(end, "%-15.*s %8" PRIu64 "%s\n", (int)strcspn(line, ":") + 1, line,
                       bytes / 1024, strstr(line, " kB") ? " kB" : "");
    }
    return end;
}
