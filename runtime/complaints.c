#include "complaints.h"

#include "files/descriptions.h"
#include "requests.h"
#include "text.h"
#include "tree/host/unmounted.h"

#include <unistd.h>

enum {
    LONGEST_COMPLAINT = 4096,
};

/* Threads race on these, which at worst loses a note. */
static uint16_t refused_port;
static bool has_named_refusal;

static _Atomic uint16_t *clue_for_port(uint16_t port) {
    return &shared->reports.clues.refused_ports[port % REFUSED_PORT_SLOTS];
}

/* A command that a manager has started, such as a health check, is likely to mean the workload. */
void complaints_note_refused_port(uint16_t port) {
    if (!current_process()->record->command) {
        *clue_for_port(port) = port;
        refused_port = port;
    }
}

void complaints_note_reached_port(uint16_t port) {
    if (*clue_for_port(port) == port) {
        *clue_for_port(port) = 0;
    }
}

static bool contains(const char *text, size_t size, const char *part) {
    size_t length = strlen(part);
    for (size_t at = 0; at + length <= size; at++) {
        if (memcmp(text + at, part, length) == 0) {
            return true;
        }
    }
    return false;
}

static void check_for_refusal(const char *text, size_t size) {
    has_named_refusal |=
        contains(text, size, "onnection refused") || contains(text, size, "ECONNREFUSED");
    if (has_named_refusal && text[size - 1] == '\n') {
        if (*clue_for_port(refused_port) == refused_port) {
            report_detailed(REPORT_REFUSED_PORT, refused_port, "");
        }
        has_named_refusal = false;
        refused_port = 0;
    }
}

void complaints_check(guest_ptr bytes, size_t size) {
    char text[LONGEST_COMPLAINT];
    size = smaller(size, sizeof text);
    bool has_cause = refused_port || unmounted_has_misses();
    if (!has_cause || size == 0 || copy_in(text, bytes, size) < 0) {
        return;
    }
    AUTO_RELEASE struct description *errors = description_hold(STDERR_FILENO);
    if (!errors || errors->kind == KIND_DEVICE) {
        return; /* Whoever silenced the complaint does not want its explanation either. */
    }
    unmounted_check_complaint(text, size);
    if (refused_port) {
        check_for_refusal(text, size);
    }
}
