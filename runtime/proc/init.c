/* Process 1. It stands for core, of which the guest learns nothing: it sleeps, and uses nothing. */
#include "proc/texts.h"

#define INIT_NAME "init"

enum {
    NANOS_PER_TICK = 10000000,
    FIELDS_AFTER_START_TIME = 30,
    DEFAULT_PRIORITY = 20,
};

static void describe_stat(struct text *text) {
    text_add(text, "1 (" INIT_NAME ") S 0 1 1 0 -1 0 0 0 0 0 0 0 0 0 ");
    proc_add_number(text, DEFAULT_PRIORITY + shared->boot.nice, " ");
    proc_add_number(text, shared->boot.nice, " 1 0 ");
    proc_add_number(text, shared->boot.start_nanos / NANOS_PER_TICK, "");
    for (int i = 0; i < FIELDS_AFTER_START_TIME; i++) {
        text_add(text, " 0");
    }
    text_add(text, "\n");
}

static void describe_status(struct text *text) {
    text_add(text, "Name:\t" INIT_NAME "\nState:\tS (sleeping)\nTgid:\t1\nPid:\t1\nPPid:\t0\n"
                   "TracerPid:\t0\nUid:\t0\t0\t0\t0\nGid:\t0\t0\t0\t0\nGroups:\t \n"
                   "VmSize:\t       0 kB\nVmRSS:\t       0 kB\nThreads:\t1\n"
                   "voluntary_ctxt_switches:\t0\nnonvoluntary_ctxt_switches:\t0\n");
}

long proc_describe_init(struct text *text, enum device file) {
    switch (file) {
    case DEVICE_INIT_COMMAND:
        text_add_bytes(text, INIT_NAME, sizeof INIT_NAME);
        break;
    case DEVICE_INIT_MEMORY:
        text_add(text, "0 0 0 0 0 0 0\n");
        break;
    case DEVICE_INIT_NAME:
        text_add(text, INIT_NAME "\n");
        break;
    case DEVICE_INIT_STAT:
        describe_stat(text);
        break;
    default:
        describe_status(text);
    }
    return 0;
}
