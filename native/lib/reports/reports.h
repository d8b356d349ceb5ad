/*
 * Turns reports into messages for people and into events for programs. The launcher does this for
 * a sandbox, and the broker of `liteshield switch` for its container.
 */
#pragma once

#include "lib/service/report.h"

/* Both take reports whose texts have been given an end. */
void print_report(const struct report *report);
void events_record(const struct report *report);
void events_finish(void);

/* Writes each event with its total, as the elements of a JSON list. */
bool events_write_totals(int fd);

const char *syscall_name(uint32_t number);
uint64_t hash_texts(const char *first, const char *second);
