/* The ioctls of terminals. Core reads and sets the modes of the caller's. */
#include "terminals/terminals.h"

#include "files/stream.h"
#include "requests.h"
#include "text.h"

#include <asm/termios.h>
#include <signal.h>

static bool is_callers(const struct description *description) {
    return description->kind == KIND_STREAM;
}

static long store_number(guest_ptr address, int64_t number) {
    int value = (int)number;
    return copy_out(address, &value, sizeof value);
}

/* Only the slave is subject to job control. */
static long check_may_change(const struct description *description) {
    return is_master(description) ? 0
                                  : terminal_check_foreground(terminal_of(description), SIGTTOU);
}

static uint32_t speed_of(uint32_t control) {
    static const uint32_t slow[] = {0,   50,   75,   110,  134,  150,  200,   300,
                                    600, 1200, 1800, 2400, 4800, 9600, 19200, 38400};
    static const uint32_t fast[] = {38400,   57600,   115200,  230400,  460800,  500000,
                                    576000,  921600,  1000000, 1152000, 1500000, 2000000,
                                    2500000, 3000000, 3500000, 4000000};
    return (control & CBAUDEX ? fast : slow)[control & CBAUD & ~CBAUDEX];
}

static long fetch_modes(const struct description *description, struct terminal_modes *modes) {
    *modes = terminal_of(description)->modes;
    return is_callers(description) ? stream_ask_host(description, TCGETS, modes, sizeof *modes) : 0;
}

static long get_modes(const struct description *description, bool with_speeds, guest_ptr argument) {
    struct {
        struct terminal_modes modes;
        uint32_t speeds[2];
    } answer;
    long result = fetch_modes(description, &answer.modes);
    answer.speeds[0] = answer.speeds[1] = speed_of(answer.modes.control);
    return result < 0
               ? result
               : copy_out(argument, &answer, with_speeds ? sizeof answer : sizeof answer.modes);
}

/* Output never waits in a pseudo-terminal, so there is none to drain. */
static long apply_modes(const struct description *description, bool flushes,
                        struct terminal_modes *modes) {
    if (is_callers(description)) {
        stream_wait_for_foreground();
        return stream_ask_host(description, flushes ? TCSETSF : TCSETS, modes, sizeof *modes);
    }
    tables_lock();
    if (flushes) {
        discipline_flush_input(terminal_of(description));
    }
    discipline_change_modes(terminal_of(description), modes);
    tables_unlock();
    return 0;
}

static long set_modes(const struct description *description, bool flushes, guest_ptr argument) {
    struct terminal_modes modes;
    long result = check_may_change(description);
    result = result < 0 ? result : copy_in(&modes, argument, sizeof modes);
    return result < 0 ? result : apply_modes(description, flushes, &modes);
}

/* System V's struct termio has the low half of each set of flags, and the first characters. */
static long get_short_modes(const struct description *description, guest_ptr argument) {
    struct terminal_modes modes;
    long result = fetch_modes(description, &modes);
    struct termio answer;
    memset(&answer, 0, sizeof answer); /* It has padding. */
    answer.c_iflag = (uint16_t)modes.input;
    answer.c_oflag = (uint16_t)modes.output;
    answer.c_cflag = (uint16_t)modes.control;
    answer.c_lflag = (uint16_t)modes.local;
    answer.c_line = modes.discipline;
    memcpy(answer.c_cc, modes.characters, sizeof answer.c_cc);
    return result < 0 ? result : copy_out(argument, &answer, sizeof answer);
}

static uint32_t with_low_half(uint32_t flags, uint16_t low) {
    return (flags & ~(uint32_t)UINT16_MAX) | low;
}

static long set_short_modes(const struct description *description, bool flushes,
                            guest_ptr argument) {
    struct termio wanted;
    struct terminal_modes modes;
    long result = check_may_change(description);
    result = result < 0 ? result : copy_in(&wanted, argument, sizeof wanted);
    result = result < 0 ? result : fetch_modes(description, &modes);
    if (result < 0) {
        return result;
    }
    modes.input = with_low_half(modes.input, wanted.c_iflag);
    modes.output = with_low_half(modes.output, wanted.c_oflag);
    modes.control = with_low_half(modes.control, wanted.c_cflag);
    modes.local = with_low_half(modes.local, wanted.c_lflag);
    modes.discipline = wanted.c_line;
    memcpy(modes.characters, wanted.c_cc, sizeof wanted.c_cc);
    return apply_modes(description, flushes, &modes);
}

/* Locking takes a capability that nobody here has. The caller's terminal may have locks. */
static long get_locked_modes(const struct description *description, guest_ptr argument) {
    const struct terminal_modes none = {0};
    return is_callers(description) ? unsupported("TIOCGLCKTRMIOS on the caller's terminal", -ENOTTY)
                                   : copy_out(argument, &none, sizeof none);
}

static long flush(const struct description *description, uint64_t which) {
    struct terminal *terminal = terminal_of(description);
    long result = which > TCIOFLUSH ? -EINVAL : check_may_change(description);
    if (result < 0 || is_callers(description)) {
        return result < 0 || which == TCOFLUSH ? result
                                               : stream_ask_host(description, TCFLSH, NULL, 0);
    }
    tables_lock();
    if (which != TCIFLUSH && !is_master(description)) {
        discipline_announce(terminal, TIOCPKT_FLUSHWRITE, 0);
    }
    if (which != TCOFLUSH && is_master(description)) {
        ring_consume(terminal->endpoint, ring_used(terminal->endpoint), &current_thread()->wakeups);
        endpoint_raise(terminal->endpoint, &current_thread()->wakeups);
    } else if (which != TCOFLUSH) {
        discipline_flush_input(terminal);
    }
    tables_unlock();
    return 0;
}

static long control_flow(const struct description *description, uint64_t action) {
    struct terminal *terminal = terminal_of(description);
    if (action > TCION) {
        return -EINVAL;
    }
    if (is_callers(description) || is_master(description)) {
        return action == TCOON
                   ? 0
                   : unsupported("TCXONC on the caller's terminal or on a master", -EINVAL);
    }
    tables_lock();
    if (action == TCOOFF || action == TCOON) {
        discipline_stop_output(terminal, action == TCOOFF);
    } else {
        discipline_print(terminal, &terminal->modes.characters[action == TCIOFF ? VSTOP : VSTART],
                         1);
    }
    tables_unlock();
    return 0;
}

static long refresh_size(const struct description *description) {
    struct terminal *terminal = terminal_of(description);
    return is_callers(description)
               ? stream_ask_host(description, TIOCGWINSZ, terminal->size, sizeof terminal->size)
               : 0;
}

static long set_size(const struct description *description, guest_ptr argument) {
    struct terminal *terminal = terminal_of(description);
    uint16_t size[4];
    long result = copy_in(size, argument, sizeof size);
    result = result < 0 ? result : refresh_size(description);
    if (result < 0 || memcmp(size, terminal->size, sizeof size) == 0) {
        return result;
    }
    if (is_callers(description)) {
        return unsupported("TIOCSWINSZ on the caller's terminal", -EPERM);
    }
    memcpy(terminal->size, size, sizeof size);
    terminal_signal_foreground(terminal, SIGWINCH);
    return 0;
}

static long count_input(const struct description *description, guest_ptr argument) {
    if (is_callers(description)) {
        return stream_count_input(description, argument);
    }
    tables_lock();
    uint32_t count = is_master(description) ? ring_used(description->endpoint)
                                            : discipline_input_size(terminal_of(description));
    tables_unlock();
    return store_number(argument, count);
}

static long change_foreground(const struct description *description, guest_ptr argument) {
    int group;
    long result = terminal_check_foreground(terminal_of(description), SIGTTOU);
    result = result < 0 ? result : copy_in(&group, argument, sizeof group);
    if (result < 0) {
        return result == -EIO ? -ENOTTY : result;
    }
    tables_lock();
    result = terminal_set_foreground(description, group);
    tables_unlock();
    return result;
}

static long control_session(const struct description *description, uint32_t command,
                            guest_ptr argument) {
    struct terminal *terminal = terminal_of(description);
    bool may_ask = is_master(description) || terminal_is_controlling(terminal);
    if (command == TIOCGPGRP) {
        return may_ask ? store_number(argument, terminal->foreground) : -ENOTTY;
    }
    if (command == TIOCGSID) {
        return may_ask && terminal->session ? store_number(argument, terminal->session) : -ENOTTY;
    }
    tables_lock();
    long result = command == TIOCSCTTY ? terminal_take_control(terminal, argument == 1)
                                       : terminal_give_up_control(terminal);
    tables_unlock();
    return result;
}

static long open_peer(const struct description *master, int flags) {
    AUTO_RELEASE struct description *slave = NULL;
    long result =
        terminal_open(DEVICE_TERMINAL_SLAVE, master->object,
                      (uint32_t)flags & (O_ACCMODE | O_NONBLOCK), !(flags & O_NOCTTY), &slave);
    return result < 0 ? result : descriptor_install(slave, flags & O_CLOEXEC, 0);
}

static long set_packet_mode(struct terminal *terminal, guest_ptr argument) {
    int enabled;
    if (copy_in(&enabled, argument, sizeof enabled) < 0) {
        return -EFAULT;
    }
    tables_lock();
    terminal->sends_packets = enabled != 0;
    terminal->packet_events = enabled ? terminal->packet_events : 0;
    tables_unlock();
    return 0;
}

static long control_master(const struct description *master, uint32_t command, guest_ptr argument) {
    struct terminal *terminal = terminal_of(master);
    int enabled;
    switch (command) {
    case TIOCGPTN:
        return store_number(argument, master->object);
    case TIOCGPTPEER:
        return open_peer(master, (int)argument);
    case TIOCGPTLCK:
        return store_number(argument, terminal->is_locked);
    case TIOCSPTLCK:
        if (copy_in(&enabled, argument, sizeof enabled) < 0) {
            return -EFAULT;
        }
        terminal->is_locked = enabled != 0;
        return 0;
    case TIOCSIG:
        if (argument != SIGINT && argument != SIGQUIT && argument != SIGTSTP) {
            return -EINVAL;
        }
        terminal_signal_foreground(terminal, (int)argument);
        return 0;
    case TIOCPKT:
        return set_packet_mode(terminal, argument);
    case TIOCGPKT:
        return store_number(argument, terminal->sends_packets);
    default:
        return -ENOTTY;
    }
}

long terminal_control(struct description *description, uint32_t command, guest_ptr argument) {
    struct terminal *terminal = terminal_of(description);
    if (has_hung_up(terminal)) {
        return command == TIOCSPGRP ? -ENOTTY : -EIO;
    }
    switch (command) {
    case TCGETS:
    case TCGETS2:
        return get_modes(description, command == TCGETS2, argument);
    case TCSETS:
    case TCSETS2:
    case TCSETSW:
    case TCSETSW2:
    case TCSETSF:
    case TCSETSF2:
        return set_modes(description, command == TCSETSF || command == TCSETSF2, argument);
    case TCGETA:
        return get_short_modes(description, argument);
    case TCSETA:
    case TCSETAW:
    case TCSETAF:
        return set_short_modes(description, command == TCSETAF, argument);
    case TIOCGLCKTRMIOS:
        return get_locked_modes(description, argument);
    case TIOCSLCKTRMIOS:
        return -EPERM;
    case TCSBRK:
    case TCSBRKP:
        return check_may_change(description); /* A pseudo-terminal has no line to drain or break. */
    case TCFLSH:
        return flush(description, argument);
    case TCXONC:
        return control_flow(description, argument);
    case TIOCGWINSZ:
        return refresh_size(description) < 0
                   ? -EIO
                   : copy_out(argument, terminal->size, sizeof terminal->size);
    case TIOCSWINSZ:
        return set_size(description, argument);
    case FIONREAD:
        return count_input(description, argument);
    case TIOCOUTQ:
    case TIOCGETD:
        return store_number(argument, 0);
    case TIOCSPGRP:
        return change_foreground(description, argument);
    case TIOCGPGRP:
    case TIOCGSID:
    case TIOCSCTTY:
    case TIOCNOTTY:
        return control_session(description, command, argument);
    case TIOCSTI:
        return -EIO; /* as where Linux has it turned off */
    default:
        return is_master(description) ? control_master(description, command, argument) : -ENOTTY;
    }
}
