/*
 * Small reads of a file that a process keeps rereading come from a mapping, with no host call.
 * A mapping shows the same pages as read does, so all that can be out of date is the file's size.
 * Each copy therefore proves afterwards that the file still reaches that far.
 */
#pragma once

#include "files/direct.h"

/* Returns whether it has served the whole read. The process holds the file's descriptor. */
bool hot_read(struct description *description, guest_ptr bytes, size_t size, int64_t offset);

void hot_reads_unmap(struct direct_entry *entry);
