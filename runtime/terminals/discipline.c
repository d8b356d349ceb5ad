/* What Linux's line discipline does: editing a line, echoing it, and laying out what is printed. */
#include "terminals/terminals.h"

#include "files/ends.h"
#include "text.h"

#include <asm/ioctls.h>
#include <asm/termbits.h>
#include <signal.h>

enum {
    LONGEST_LINE = 4095,
    OUTPUT_CAPACITY = 16384, /* Echo, which cannot wait, may use the rest of the ring. */
    TAB_WIDTH = 8,
    DELETE = 0x7f,
    DISABLED = 0, /* a control character that is not in use; in the input, an end of file */
};

#define CONTROL(letter) ((letter)&0x1f)

static const struct terminal_modes usual_modes = {
    .input = ICRNL | IXON,
    .output = OPOST | ONLCR,
    .control = B38400 | CS8 | CREAD,
    .local = ISIG | ICANON | ECHO | ECHOE | ECHOK | ECHOCTL | ECHOKE | IEXTEN,
    .characters = {[VINTR] = CONTROL('C'),
                   [VQUIT] = CONTROL('\\'),
                   [VERASE] = DELETE,
                   [VKILL] = CONTROL('U'),
                   [VEOF] = CONTROL('D'),
                   [VMIN] = 1,
                   [VSTART] = CONTROL('Q'),
                   [VSTOP] = CONTROL('S'),
                   [VSUSP] = CONTROL('Z'),
                   [VREPRINT] = CONTROL('R'),
                   [VDISCARD] = CONTROL('O'),
                   [VWERASE] = CONTROL('W'),
                   [VLNEXT] = CONTROL('V')},
};

static bool has_mode(const struct terminal *terminal, uint32_t local) {
    return (terminal->modes.local & local) == local;
}

static bool is_key(const struct terminal *terminal, int key, uint8_t byte) {
    return byte != DISABLED && terminal->modes.characters[key] == byte;
}

static bool is_control(uint8_t byte) {
    return byte < ' ' || byte == DELETE;
}

static bool continues_character(const struct terminal *terminal, uint8_t byte) {
    return terminal->modes.input & IUTF8 && (byte & 0xc0) == 0x80;
}

/* ---- Output ---- */

struct printer {
    struct terminal *terminal;
    size_t used;
    uint8_t bytes[512];
};

static void flush(struct printer *printer) {
    struct transfer transfer =
        transfer_of((guest_ptr)printer->bytes, printer->used, AT_CURRENT_OFFSET);
    uint32_t endpoint = printer->terminal->endpoint;
    ring_publish(endpoint, (uint32_t)ring_fill(endpoint, RING_SIZE, 0, &transfer),
                 &current_thread()->wakeups);
    printer->used = 0;
}

static void put(struct printer *printer, uint8_t byte) {
    if (printer->used == sizeof printer->bytes) {
        flush(printer);
    }
    printer->bytes[printer->used++] = byte;
}

static void print_line_end(struct printer *printer, uint8_t byte) {
    struct terminal *terminal = printer->terminal;
    uint32_t modes = terminal->modes.output;
    if (byte == '\r' && modes & ONOCR && terminal->column == 0) {
        return;
    }
    if (byte == '\n' && modes & ONLCR) {
        put(printer, '\r');
        terminal->column = 0;
    }
    byte = byte == '\r' && modes & OCRNL ? '\n' : byte;
    terminal->column = byte == '\r' || modes & ONLRET ? 0 : terminal->column;
    terminal->line_column = terminal->column;
    put(printer, byte);
}

static void print(struct printer *printer, uint8_t byte) {
    struct terminal *terminal = printer->terminal;
    if (!(terminal->modes.output & OPOST)) {
        put(printer, byte);
    } else if (byte == '\n' || byte == '\r') {
        print_line_end(printer, byte);
    } else if (byte == '\t') {
        uint32_t width = TAB_WIDTH - terminal->column % TAB_WIDTH;
        bool expands = (terminal->modes.output & TABDLY) == XTABS;
        terminal->column += width;
        for (uint32_t i = 0; i < (expands ? width : 1); i++) {
            put(printer, expands ? ' ' : byte);
        }
    } else {
        terminal->column -= byte == '\b' && terminal->column > 0;
        terminal->column += !is_control(byte) && !continues_character(terminal, byte);
        put(printer, byte);
    }
}

void discipline_print(struct terminal *terminal, const uint8_t *bytes, size_t size) {
    struct printer printer = {.terminal = terminal};
    for (size_t i = 0; i < size; i++) {
        print(&printer, bytes[i]);
    }
    flush(&printer);
}

void discipline_announce(struct terminal *terminal, uint8_t events, uint8_t outdated) {
    if (terminal->sends_packets) {
        terminal->packet_events = (terminal->packet_events & ~outdated) | events;
    }
    endpoint_raise(terminal->endpoint, &current_thread()->wakeups);
}

void discipline_stop_output(struct terminal *terminal, bool stops) {
    if (terminal->output_is_stopped != stops) {
        terminal->output_is_stopped = stops;
        discipline_announce(terminal, stops ? TIOCPKT_STOP : TIOCPKT_START,
                            TIOCPKT_STOP | TIOCPKT_START);
    }
}

bool discipline_accepts_output(const struct terminal *terminal) {
    return !terminal->output_is_stopped && ring_used(terminal->endpoint) < OUTPUT_CAPACITY;
}

static void print_text(struct terminal *terminal, const char *text) {
    discipline_print(terminal, (const uint8_t *)text, strlen(text));
}

/* How many columns the echo of a byte other than a tab takes. */
static uint32_t echo_width(const struct terminal *terminal, uint8_t byte) {
    if (is_control(byte)) {
        return has_mode(terminal, ECHOCTL) ? 2 : 0;
    }
    return !continues_character(terminal, byte);
}

static void echo(struct terminal *terminal, uint8_t byte) {
    const uint8_t spelling[] = {'^', byte ^ 0x40};
    bool is_spelt = byte != '\t' && echo_width(terminal, byte) == sizeof spelling;
    if (has_mode(terminal, ECHO)) {
        discipline_print(terminal, is_spelt ? spelling : &byte, is_spelt ? sizeof spelling : 1);
    }
}

/* ---- Input ---- */

static uint8_t byte_at(const struct terminal *terminal, uint32_t count) {
    return terminal->input.bytes[count % TERMINAL_INPUT_SIZE];
}

static void store(struct terminal *terminal, uint8_t byte, bool ends_line) {
    struct terminal_input *input = &terminal->input;
    if (has_mode(terminal, ICANON) && !ends_line &&
        input->typed - input->line_start >= LONGEST_LINE) {
        return;
    }
    input->bytes[input->typed % TERMINAL_INPUT_SIZE] = byte;
    input->ends_line[input->typed % TERMINAL_INPUT_SIZE] = ends_line;
    input->typed++;
    if (ends_line || !has_mode(terminal, ICANON)) {
        input->line_start = input->typed;
        endpoint_raise(terminal->endpoint, &current_thread()->wakeups);
    }
}

static void echo_and_store(struct terminal *terminal, uint8_t byte, bool ends_line) {
    if (terminal->input.typed == terminal->input.line_start) {
        terminal->line_column = terminal->column;
    }
    echo(terminal, byte);
    store(terminal, byte, ends_line);
}

/* The width of a tab that followed what is typed now. */
static uint32_t tab_width(const struct terminal *terminal) {
    uint32_t column = terminal->line_column;
    for (uint32_t at = terminal->input.line_start; at != terminal->input.typed; at++) {
        uint8_t byte = byte_at(terminal, at);
        column += byte == '\t' ? TAB_WIDTH - column % TAB_WIDTH : echo_width(terminal, byte);
    }
    return TAB_WIDTH - column % TAB_WIDTH;
}

static bool has_unfinished_line(const struct terminal *terminal) {
    return terminal->input.typed != terminal->input.line_start;
}

static void erase_character(struct terminal *terminal, bool rubs_out) {
    uint8_t byte;
    do {
        byte = byte_at(terminal, --terminal->input.typed);
    } while (continues_character(terminal, byte) && has_unfinished_line(terminal));
    uint32_t width = byte == '\t' ? tab_width(terminal) : echo_width(terminal, byte);
    for (uint32_t i = 0; i < width && rubs_out && has_mode(terminal, ECHO); i++) {
        print_text(terminal, byte == '\t' ? "\b" : "\b \b");
    }
}

static bool ends_with_word(const struct terminal *terminal) {
    uint8_t byte = byte_at(terminal, terminal->input.typed - 1);
    return byte == '_' || byte >= 0x80 || (byte >= '0' && byte <= '9') ||
           ((byte | 0x20) >= 'a' && (byte | 0x20) <= 'z');
}

static void erase_word(struct terminal *terminal) {
    while (has_unfinished_line(terminal) && !ends_with_word(terminal)) {
        erase_character(terminal, true);
    }
    while (has_unfinished_line(terminal) && ends_with_word(terminal)) {
        erase_character(terminal, true);
    }
}

static void erase_line(struct terminal *terminal, uint8_t key) {
    bool rubs_out = has_mode(terminal, ECHOK | ECHOKE | ECHOE);
    if (has_unfinished_line(terminal) && !rubs_out) {
        echo(terminal, key);
        print_text(terminal, has_mode(terminal, ECHO | ECHOK) ? "\n" : "");
    }
    while (has_unfinished_line(terminal)) {
        erase_character(terminal, rubs_out);
    }
}

static void reprint(struct terminal *terminal, uint8_t key) {
    echo(terminal, key);
    print_text(terminal, "\n");
    for (uint32_t at = terminal->input.line_start; at != terminal->input.typed; at++) {
        echo(terminal, byte_at(terminal, at));
    }
}

static void edit(struct terminal *terminal, uint8_t byte) {
    bool extended = has_mode(terminal, IEXTEN);
    if (is_key(terminal, VERASE, byte)) {
        if (has_unfinished_line(terminal) && !has_mode(terminal, ECHOE)) {
            echo(terminal, byte);
        }
        if (has_unfinished_line(terminal)) {
            erase_character(terminal, has_mode(terminal, ECHOE));
        }
    } else if (extended && is_key(terminal, VWERASE, byte)) {
        erase_word(terminal);
    } else if (is_key(terminal, VKILL, byte)) {
        erase_line(terminal, byte);
    } else if (extended && is_key(terminal, VLNEXT, byte)) {
        terminal->next_is_literal = true;
        print_text(terminal, has_mode(terminal, ECHO | ECHOCTL) ? "^\b" : "");
    } else if (extended && has_mode(terminal, ECHO) && is_key(terminal, VREPRINT, byte)) {
        reprint(terminal, byte);
    } else if (byte == '\n') {
        print_text(terminal, terminal->modes.local & (ECHO | ECHONL) ? "\n" : "");
        store(terminal, byte, true);
    } else if (is_key(terminal, VEOF, byte)) {
        store(terminal, DISABLED, true);
    } else {
        echo_and_store(terminal, byte,
                       is_key(terminal, VEOL, byte) || (extended && is_key(terminal, VEOL2, byte)));
    }
}

static int signal_of(const struct terminal *terminal, uint8_t byte) {
    static const int signals[] = {[VINTR] = SIGINT, [VQUIT] = SIGQUIT, [VSUSP] = SIGTSTP};
    for (int key = 0; key <= VSUSP && has_mode(terminal, ISIG); key++) {
        if (signals[key] && is_key(terminal, key, byte)) {
            return signals[key];
        }
    }
    return 0;
}

/* Returns whether the byte was for flow control alone. */
static bool control_flow(struct terminal *terminal, uint8_t byte) {
    bool starts = is_key(terminal, VSTART, byte);
    bool stops = is_key(terminal, VSTOP, byte) && !starts;
    if (terminal->modes.input & IXON &&
        (starts || stops || terminal->modes.input & IXANY || signal_of(terminal, byte))) {
        discipline_stop_output(terminal, stops);
    }
    return terminal->modes.input & IXON && (starts || stops);
}

static void take_ordinary(struct terminal *terminal, uint8_t byte) {
    uint32_t modes = terminal->modes.input;
    bool becomes_newline = byte == '\r' && modes & ICRNL;
    if (byte == '\r' && modes & IGNCR) {
        return;
    }
    if (becomes_newline || (byte == '\n' && modes & INLCR)) {
        byte = becomes_newline ? '\n' : '\r';
    }
    if (has_mode(terminal, ICANON)) {
        edit(terminal, byte);
    } else if (becomes_newline) {
        print_text(terminal, has_mode(terminal, ECHO) ? "\n" : "");
        store(terminal, byte, false);
    } else {
        echo_and_store(terminal, byte, false);
    }
}

int discipline_type(struct terminal *terminal, uint8_t byte) {
    byte &= terminal->modes.input & ISTRIP ? 0x7f : 0xff;
    if (terminal->next_is_literal) {
        terminal->next_is_literal = false;
        echo_and_store(terminal, byte, false);
        return 0;
    }
    if (control_flow(terminal, byte)) {
        return 0;
    }
    int signal = signal_of(terminal, byte);
    if (!signal) {
        take_ordinary(terminal, byte);
        return 0;
    }
    if (!has_mode(terminal, NOFLSH)) {
        discipline_flush_input(terminal);
        discipline_announce(terminal, TIOCPKT_FLUSHWRITE, 0);
    }
    echo(terminal, byte);
    return signal;
}

bool discipline_accepts_input(const struct terminal *terminal) {
    return terminal->input.typed - terminal->input.taken < TERMINAL_INPUT_SIZE;
}

static bool is_end_of_file(const struct terminal *terminal, uint32_t count) {
    return has_mode(terminal, ICANON) && terminal->input.ends_line[count % TERMINAL_INPUT_SIZE] &&
           byte_at(terminal, count) == DISABLED;
}

uint32_t discipline_input_size(const struct terminal *terminal) {
    uint32_t size = 0;
    for (uint32_t at = terminal->input.taken; at != terminal->input.line_start; at++) {
        size += !is_end_of_file(terminal, at);
    }
    return size;
}

bool discipline_input_is_ready(const struct terminal *terminal) {
    return terminal->input.taken != terminal->input.line_start;
}

long discipline_read(struct terminal *terminal, struct transfer *transfer) {
    struct terminal_input *input = &terminal->input;
    for (bool ended = false; !ended && discipline_input_is_ready(terminal); input->taken++) {
        uint8_t byte = byte_at(terminal, input->taken);
        bool is_data = !is_end_of_file(terminal, input->taken);
        if (is_data && transfer->left == 0) {
            break;
        }
        if (is_data && transfer_store(transfer, &byte, 1) < 0) {
            return -EFAULT;
        }
        ended = has_mode(terminal, ICANON) && input->ends_line[input->taken % TERMINAL_INPUT_SIZE];
    }
    endpoint_raise(terminal->endpoint, &current_thread()->wakeups);
    return 0;
}

void discipline_flush_input(struct terminal *terminal) {
    terminal->input.taken = terminal->input.line_start = terminal->input.typed;
    discipline_announce(terminal, TIOCPKT_FLUSHREAD, 0);
}

static bool has_usual_flow_control(const struct terminal_modes *modes) {
    return modes->input & IXON && modes->characters[VSTOP] == CONTROL('S') &&
           modes->characters[VSTART] == CONTROL('Q');
}

/* On a change between lines and bytes, all that has been typed becomes one finished line. */
void discipline_change_modes(struct terminal *terminal, const struct terminal_modes *modes) {
    struct terminal_input *input = &terminal->input;
    if ((terminal->modes.local ^ modes->local) & ICANON) {
        for (uint32_t at = input->taken; at != input->typed; at++) {
            input->ends_line[at % TERMINAL_INPUT_SIZE] = at + 1 == input->typed;
        }
        input->line_start = input->typed;
        terminal->next_is_literal = false;
    }
    if (terminal->modes.input & ~modes->input & IXON) {
        discipline_stop_output(terminal, false);
    }
    if (has_usual_flow_control(modes) != has_usual_flow_control(&terminal->modes)) {
        discipline_announce(terminal,
                            has_usual_flow_control(modes) ? TIOCPKT_DOSTOP : TIOCPKT_NOSTOP,
                            TIOCPKT_DOSTOP | TIOCPKT_NOSTOP);
    }
    terminal->modes = *modes;
    terminal->modes.control = (modes->control & ~(uint32_t)(CSIZE | PARENB)) | CS8 | CREAD;
    endpoint_raise(terminal->endpoint, &current_thread()->wakeups);
}

void discipline_reset(struct terminal *terminal) {
    memset(terminal, 0, offsetof(struct terminal, input.bytes));
    terminal->modes = usual_modes;
}
