/* The files of /proc/sys that give the sandbox's own names and limits. */
#include "proc/texts.h"
#include "random.h"

static const int64_t numbers[] = {
    [DEVICE_ENTROPY] = ENTROPY_BITS,
    [DEVICE_LARGEST_PIPE] = RING_SIZE,
    [DEVICE_MOST_EVENTS] = MAX_INOTIFY_EVENTS,
    [DEVICE_MOST_WATCHERS] = MAX_INOTIFY_INSTANCES,
    [DEVICE_MOST_OBJECTS] = MAX_OBJECTS,
    [DEVICE_LARGEST_SEGMENT] = LARGEST_SEGMENT,
    [DEVICE_MOST_SEGMENT_PAGES] = LARGEST_SEGMENT / PAGE_BYTES,
    [DEVICE_LARGEST_MESSAGE] = MAX_MESSAGE_SIZE,
    [DEVICE_QUEUE_CAPACITY] = USUAL_QUEUE_CAPACITY,
};

static void add_line(struct text *text, const char *line) {
    text_add(text, line);
    text_add(text, "\n");
}

long proc_describe_setting(struct text *text, enum device file) {
    switch (file) {
    case DEVICE_HOST_NAME:
        add_line(text, shared->boot.uname.nodename);
        break;
    case DEVICE_DOMAIN_NAME:
        add_line(text, shared->boot.uname.domainname);
        break;
    case DEVICE_KERNEL_VERSION:
        add_line(text, shared->boot.uname.version);
        break;
    case DEVICE_SEMAPHORE_LIMITS:
        proc_add_number(text, MAX_SET_SIZE, "\t");
        proc_add_number(text, (int64_t)MAX_OBJECTS * MAX_SET_SIZE, "\t");
        proc_add_number(text, MAX_SEMAPHORE_OPERATIONS, "\t");
        proc_add_number(text, MAX_OBJECTS, "\n");
        break;
    default:
        proc_add_number(text, numbers[file], "\n");
        break;
    }
    return 0;
}
