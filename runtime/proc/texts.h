/*
 * The files of /proc that the runtime writes. Fs knows their names and opens them, and says which
 * one it is in place of a device. None of them tells anything about the host.
 */
#pragma once

#include "proc/rows.h"

static inline bool is_proc_text(const struct description *file) {
    return file->device >= DEVICE_EMPTY_TEXT;
}

long proc_text_read(struct description *file, struct transfer *transfer, int64_t offset);
long proc_text_write(struct description *file, struct transfer *transfer);

/* Each of these writes one whole file. Those about a process fail once it is gone. */
long proc_describe_system(struct text *text, enum device file);
long proc_describe_setting(struct text *text, enum device file);
long proc_describe_network(struct text *text, enum device file);
long proc_describe_init(struct text *text, enum device file);
long proc_describe_process(struct text *text, enum device file, struct proc_subject subject);

extern const struct rows ipc_object_rows;

/* Takes what a program has written to `oom_score_adj`. */
long proc_adjust_oom_score(struct proc_subject subject, const char *written);

/* A number in decimal, and what follows it. */
void proc_add_number(struct text *text, int64_t number, const char *after);
void proc_add_hex(struct text *text, const uint8_t *bytes, size_t count, const char *after);
