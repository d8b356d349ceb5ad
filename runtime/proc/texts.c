#include "proc/texts.h"

#include "files/regular.h"
#include "net/listing.h"
#include "proc/thread_names.h"

enum {
    TEXT_SIZE = 2048,
    SETTING_SIZE = 32,
};

void proc_add_number(struct text *text, int64_t number, const char *after) {
    text_add(text, number < 0 ? "-" : "");
    text_add_number(text, number < 0 ? -(uint64_t)number : (uint64_t)number, 10);
    text_add(text, after);
}

void proc_add_hex(struct text *text, const uint8_t *bytes, size_t count, const char *after) {
    for (size_t i = 0; i < count; i++) {
        text_add_number(text, bytes[i] >> 4, 16);
        text_add_number(text, bytes[i] & 0xf, 16);
    }
    text_add(text, after);
}

static long describe(struct text *text, const struct description *file) {
    if (file->device >= DEVICE_INTERFACES) {
        return proc_describe_network(text, file->device);
    }
    if (file->device >= DEVICE_CGROUP) {
        return proc_describe_process(text, file->device, open_file_of(file)->subject);
    }
    if (file->device >= DEVICE_INIT_COMMAND) {
        return proc_describe_init(text, file->device);
    }
    if (file->device >= DEVICE_HOST_NAME) {
        return proc_describe_setting(text, file->device);
    }
    return proc_describe_system(text, file->device);
}

/* A counter may gain a digit. Whoever has read to the end must not find more after that. */
long proc_text_read(struct description *file, struct transfer *transfer, int64_t offset) {
    if (file->device >= DEVICE_SEGMENT_TABLE) {
        const struct rows *rows =
            file->device >= DEVICE_TCP_TABLE ? &socket_rows : &ipc_object_rows;
        return rows_read(rows, file, transfer, offset);
    }
    if (file->device == DEVICE_THREAD_NAME) {
        return regular_read_from(file, transfer, offset);
    }
    if (offset > 0 && (uint64_t)offset == open_file_of(file)->bookmark) {
        return 0;
    }
    char bytes[TEXT_SIZE];
    struct text text = text_in(bytes, sizeof bytes);
    long result = describe(&text, file);
    if (result < 0) {
        return result;
    }
    open_file_of(file)->bookmark = text.length;
    size_t start = smaller((size_t)offset, text.length);
    result = transfer_store(transfer, bytes + start, smaller(text.length - start, transfer->left));
    return transfer_result(transfer, result);
}

/* Fs opens only the two settings for writing. Each write holds a whole value. */
long proc_text_write(struct description *file, struct transfer *transfer) {
    char value[SETTING_SIZE] = "";
    long size = (long)transfer->left;
    long result = transfer_load(transfer, value, smaller(transfer->left, sizeof value - 1));
    if (result < 0) {
        return result;
    }
    struct proc_subject subject = open_file_of(file)->subject;
    if (file->device == DEVICE_THREAD_NAME) {
        result = thread_name_give((int)subject.thread, value);
    } else {
        result = proc_adjust_oom_score(subject, value);
    }
    return result < 0 ? result : size;
}
