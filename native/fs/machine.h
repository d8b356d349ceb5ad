/*
 * The sandbox's share of the machine: the CPUs that it may use, and its memory under a limit. /proc
 * and /sys show these in place of the host's.
 */
#pragma once

#include "lib/service/service.h"

/* In bytes. */
struct memory_use {
    uint64_t charged;
    uint64_t anonymous;
    uint64_t files; /* the page cache, with tmpfs files */
    uint64_t shared;
    uint64_t active_files;
    uint64_t inactive_files;
};

/* For set-up, while fs still has the workload's CPUs. */
void machine_prepare(struct memory_counters own_counters);

/* Only a sandbox with a limit on its memory has counters. */
bool machine_counts_memory(void);
struct memory_use machine_measure_memory(void);

/*
 * Each turns the kernel's text of one file of /proc into the guest's. It may change `original`, and
 * returns the end of what it wrote, which is at most a page longer.
 */
char *machine_reword_cpuinfo(char *end, char *original);
char *machine_reword_stat(char *end, char *original);
char *machine_reword_meminfo(char *end, char *original);
