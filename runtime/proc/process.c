/* What only the runtime knows of a process: its descriptors, its transfers and its adjustment. */
#include "proc/texts.h"
#include "proc/traffic.h"
#include "process/slots.h"

enum {
    MOST_OOM_ADJUSTMENT = 1000
};

static long describe_descriptor(struct text *text, uint32_t slot, uint32_t table_index) {
    uint32_t entry = descriptor_table_of(slot)->entries[table_index];
    AUTO_RELEASE struct description *file =
        entry ? description_hold_index(entry & ENTRY_DESCRIPTION) : NULL;
    if (!file) {
        return -ENOENT;
    }
    bool has_offset = file->kind == KIND_FILE || file->kind == KIND_DIRECTORY;
    text_add(text, "pos:\t");
    proc_add_number(text, has_offset ? file_seek(file, 0, SEEK_CUR) : 0, "\nflags:\t0");
    text_add_number(text, file->flags | (entry & ENTRY_CLOSE_ON_EXEC ? O_CLOEXEC : 0), 8);
    text_add(text, "\n");
    return 0;
}

/* Which of the bytes reached a disk is known to the host alone. */
static void describe_traffic(struct text *text, struct traffic traffic) {
    text_add(text, "rchar: ");
    proc_add_number(text, (int64_t)traffic.read.bytes, "\nwchar: ");
    proc_add_number(text, (int64_t)traffic.written.bytes, "\nsyscr: ");
    proc_add_number(text, (int64_t)traffic.read.calls, "\nsyscw: ");
    proc_add_number(text, (int64_t)traffic.written.calls, "\n");
    text_add(text, "read_bytes: 0\nwrite_bytes: 0\ncancelled_write_bytes: 0\n");
}

static struct traffic traffic_of_process(uint32_t process) {
    tables_lock();
    struct traffic sum = process_record_at(process)->ended_traffic;
    for (uint32_t slot = 1; slot < tables()->thread_pool.extent; slot++) {
        const struct thread_record *thread = thread_record_at(slot);
        if (thread->ticket && thread->process == process) {
            traffic_add(&sum, &thread->traffic);
        }
    }
    tables_unlock();
    return sum;
}

static long describe_thread_traffic(struct text *text, int tid) {
    const struct thread_record *thread = thread_find(tid);
    if (!thread) {
        return -ESRCH;
    }
    describe_traffic(text, thread->traffic);
    return 0;
}

/* /proc has a directory for each thread too, though it lists only processes. */
static int find_process(struct proc_subject subject) {
    int slot = process_find_even_dead((int)subject.pid);
    if (slot >= 0) {
        return slot;
    }
    const struct thread_record *thread = thread_find((int)subject.pid);
    return thread ? (int)thread->process : -ESRCH;
}

long proc_describe_process(struct text *text, enum device file, struct proc_subject subject) {
    if (file == DEVICE_CGROUP) {
        text_add(text, "0::/\n");
        return 0;
    }
    int slot = find_process(subject);
    if (slot < 0) {
        return slot;
    }
    switch (file) {
    case DEVICE_DESCRIPTOR_INFO:
        return describe_descriptor(text, (uint32_t)slot, subject.table_index);
    case DEVICE_THREAD_IO:
        return describe_thread_traffic(text, (int)subject.thread);
    case DEVICE_PROCESS_IO:
        describe_traffic(text, traffic_of_process((uint32_t)slot));
        return 0;
    default:
        proc_add_number(text, process_record_at(slot)->oom_adjustment, "\n");
        return 0;
    }
}

static const char *skip_spaces(const char *text) {
    while (*text == ' ' || *text == '\t' || *text == '\n') {
        text++;
    }
    return text;
}

static bool parse_adjustment(const char *text, int32_t *adjustment) {
    text = skip_spaces(text);
    int32_t sign = *text == '-' ? -1 : 1;
    if (*text == '-' || *text == '+') {
        text++;
    }
    const char *digits = text;
    int32_t size = 0;
    for (; *text >= '0' && *text <= '9' && size <= MOST_OOM_ADJUSTMENT; text++) {
        size = size * 10 + (*text - '0');
    }
    *adjustment = sign * size;
    return text > digits && size <= MOST_OOM_ADJUSTMENT && !*skip_spaces(text);
}

/* Going below what the sandbox started with, and below 0, would take a capability on Linux. */
long proc_adjust_oom_score(struct proc_subject subject, const char *written) {
    int32_t adjustment;
    if (!parse_adjustment(written, &adjustment)) {
        return -EINVAL;
    }
    int slot = find_process(subject);
    if (slot < 0) {
        return slot;
    }
    if (adjustment < 0 && adjustment < shared->boot.oom_adjustment) {
        return -EACCES;
    }
    process_record_at(slot)->oom_adjustment = adjustment;
    return 0;
}
