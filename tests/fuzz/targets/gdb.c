/*
 * The kvm monitor's GDB stub, for a stopped program with three threads and a few pages of memory.
 *
 * The first step chooses why it has stopped. Each further one is a packet, which the harness frames
 * unless the step says that it is raw bytes.
 */
#include "../harness/monitor.h"
#include "../harness/steps.h"

#include "kvm/gdb/breakpoints.h"
#include "kvm/gdb/packets.h"
#include "kvm/gdb/session.h"
#include "kvm/gdb/wire.h"
#include "kvm/memory.h"

#include <stdio.h>
#include <sys/mman.h>

enum {
    STEP_PACKET,
    STEP_RAW,
    FRAME_SIZE = sizeof "$#00",
    STOP_KINDS = STOP_SYSCALL_RETURN + 1,
};

#define TIMES_8(text) text text text text text text text text
#define CODE WINDOW_START
#define DATA (WINDOW_START + PAGE_BYTES)

/* seeds/gdb.py reads this list. The addresses lack their last three digits. */
static const char *const words[] = {
    "qSupported",
    "qXfer:features:read:",
    "qXfer:auxv:read:",
    "qXfer:exec-file:read:",
    "qfThreadInfo",
    "qsThreadInfo",
    "qAttached",
    "QCatchSyscalls:",
    "vCont",
    "1fffffff0",
    "1fffffff1",
    "1fffffff2",
    "ffffffffffffffff",
    TIMES_8(TIMES_8("00112233")),
    TIMES_8(TIMES_8(TIMES_8("00112233"))),
    NULL,
};

static struct steps steps;
static struct input unread;
static bool may_have_written;

static void frame_step(struct input *step) {
    static char packet[2 * PACKET_SIZE];
    bool is_raw = input_number(step, 1) == STEP_RAW;
    char *text = packet + 1;
    size_t size = step_text(step, words, text, sizeof packet - FRAME_SIZE);
    uint8_t sum = 0;
    for (size_t i = 0; i < size; i++) {
        sum += (uint8_t)text[i];
        may_have_written |= text[i] == 'M';
    }
    packet[0] = '$';
    (void)snprintf(text + size, FRAME_SIZE - 1, "#%02x", sum);
    unread =
        (struct input){(uint8_t *)(is_raw ? text : packet), is_raw ? size : size + FRAME_SIZE - 1};
}

/* The stub would remember an end of the file for good, so the input ends with EAGAIN. */
static long send_steps(char *bytes, size_t size) {
    for (struct input step; unread.left == 0; frame_step(&step)) {
        if (!steps_next(&steps, &step)) {
            return -EAGAIN;
        }
    }
    struct input part = input_part(&unread, size);
    memcpy(bytes, part.next, part.left);
    return (long)part.left;
}

static long check_replies(const char *bytes, size_t size) {
    static enum {
        BETWEEN,
        IN_TEXT,
        AT_HIGH_DIGIT,
        AT_LOW_DIGIT
    } place;
    static uint8_t sum;
    for (const char *byte = bytes; byte < bytes + size; byte++) {
        if (place == BETWEEN) {
            expect(*byte == '+' || *byte == '-' || *byte == '$',
                   "only packets and receipts are sent");
            place = *byte == '$' ? IN_TEXT : BETWEEN;
            sum = 0;
        } else if (place == IN_TEXT) {
            expect(*byte != '$' && *byte != '*', "a reply's special characters are escaped");
            place = *byte == '#' ? AT_HIGH_DIGIT : IN_TEXT;
            sum += *byte == '#' ? 0 : (uint8_t)*byte;
        } else {
            expect(*byte == hex_digit(place == AT_HIGH_DIGIT ? sum >> 4 : sum),
                   "a reply's sum is right");
            place = place == AT_HIGH_DIGIT ? AT_LOW_DIGIT : BETWEEN;
        }
    }
    return (long)size;
}

static void map_page(guest_ptr address, uint64_t protection) {
    struct guest_call call = {
        SYS_mmap, {address, PAGE_BYTES, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED}};
    expect(memory_map(&call) == (long)address, "a page can be mapped");
}

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    static const char path[] = "/a $path# with *special} characters";
    (void)argc;
    (void)argv;
    monitor_prepare();
    debugger_reads = send_steps;
    debugger_writes = check_replies;
    map_page(DATA, PROT_READ | PROT_WRITE);
    guest_write(DATA, path, sizeof path);
    session_start(DATA, DATA, false);
    return 0;
}

static void stop_threads(void) {
    for (struct thread *thread = all_threads; thread; thread = thread->next) {
        thread->watched =
            (struct watched){.has_run = true, .place = thread->next ? PARKED : IN_RUNTIME};
    }
}

static bool is_zero(guest_ptr page) {
    static const char zeros[PAGE_BYTES];
    return memcmp((const void *)page, zeros, sizeof zeros) == 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct input first = {data, 0};
    steps = (struct steps){.rest = {data, size}};
    steps_next(&steps, &first);
    struct stop stop = {.kind = input_number(&first, 1) % STOP_KINDS};
    stop.number = 1 + (uint64_t)step_number(&first) % SIGNAL_COUNT;
    may_have_written = false;
    map_page(CODE, PROT_READ | PROT_EXEC);
    map_page(DATA, PROT_READ | PROT_WRITE);
    stop_threads();

    while (session_serve(all_threads, &stop)) {
    }
    while (wire_was_interrupted()) {
    }
    breakpoints_clear();
    expect(may_have_written || (is_zero(CODE) && is_zero(DATA)), "breakpoints leave no trace");
    expect(!guest_can_touch(CODE, 1, true), "code stays read-only");
    return 0;
}
