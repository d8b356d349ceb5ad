#include "commands/frames.h"

#include "files/ends.h"
#include "requests.h"

static bool has_changed;

bool frame_fits(size_t size) {
    return end_has_space(COMMANDS_GUEST_ENDPOINT, RING_SIZE, sizeof(struct frame) + size);
}

void frame_send(struct frame frame, const void *payload) {
    struct wakeups nobody = {0};
    ring_copy_in(COMMANDS_CORE_ENDPOINT, 0, &frame, sizeof frame);
    ring_copy_in(COMMANDS_CORE_ENDPOINT, sizeof frame, payload, frame.size);
    ring_publish(COMMANDS_CORE_ENDPOINT, sizeof frame + frame.size, &nobody);
    has_changed = true;
}

bool frame_receive(struct frame *frame, char **payload) {
    static _Alignas(8) char bytes[LARGEST_FRAME] RARELY_USED;
    struct wakeups nobody = {0};
    if (!ring_copy_out(COMMANDS_GUEST_ENDPOINT, 0, frame, sizeof *frame) ||
        frame->size > sizeof bytes ||
        ring_used(COMMANDS_GUEST_ENDPOINT) < sizeof *frame + frame->size) {
        return false;
    }
    ring_copy_out(COMMANDS_GUEST_ENDPOINT, sizeof *frame, bytes, frame->size);
    ring_consume(COMMANDS_GUEST_ENDPOINT, sizeof *frame + frame->size, &nobody);
    *payload = bytes;
    has_changed = true;
    return true;
}

void frames_flush(void) {
    if (has_changed) {
        has_changed = false;
        wake_core();
    }
}
