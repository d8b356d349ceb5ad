/*
 * The --events file: one JSON object a line. An event is written at once, again whenever its total
 * has doubled, and when the sandbox ends. Each line counts the occurrences since the last.
 */
#pragma once

#include "lib/service/report.h"

/* It takes a report whose texts have been given an end. */
void event_log_record(const struct report *report);
void event_log_finish(void);

/* Writes each event with its total, as the elements of a JSON list. */
bool event_log_write_totals(int fd);

/* As its event would say. The kind is NULL for a report that makes none. */
const char *event_kind_of(const struct report *report);
const char *event_target_of(const struct report *report);
