/*
 * Words the services' reports. Each is printed once, however often it happens. The launcher does
 * this for a sandbox, and the broker of `liteshield switch` for its container.
 */
#pragma once

#include "lib/service/report.h"

/* It takes a report whose texts have been given an end. */
void print_report(const struct report *report);
/* The same for another reader, whether or not it has been printed. */
void print_report_again(const struct report *report);

const char *syscall_name(uint32_t number);
uint64_t hash_texts(const char *first, const char *second);

/* A preset's mount, or a whole folder of the system. Whoever writes there decides what the host
 * runs. */
bool is_of_hosts_system(const struct plan_mount *mount);
