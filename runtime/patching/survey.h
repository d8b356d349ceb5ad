/*
 * Patches die at exec, and a short process ends before any site has earned one. So the sandbox
 * surveys each program and library: a few of the processes that map it report where it traps, and
 * the others patch those sites as they map it.
 *
 * A patch copies the page that it is on, so sites are chosen by the page. Processes race on a
 * survey without a lock, which can lose counts but never makes up a site.
 */
#pragma once

#include "ipc/file_status.h"
#include "patching/records.h"
#include "patching/rewriting.h"

/* The survey of the code that starts at this offset of the file, or NULL if there is no room. */
struct code_survey *survey_find(const struct file_status *file, int64_t offset);

/* Counts a new mapping, and says whether its traps are to be reported. */
bool survey_wants_sample(struct code_survey *survey);

void survey_note_trap(struct code_survey *survey, uintptr_t offset, uint32_t number);

/* Returns how many it has stored, for code that is mapped at `start`. */
size_t survey_list_busy_sites(const struct code_survey *survey, uintptr_t start,
                              struct site sites[MAX_SITES_AT_ONCE]);
