/* Which session a terminal controls, which group is in its foreground, and the signals that follow.
 */
#include "terminals/terminals.h"

#include "process/credentials.h"
#include "process/slots.h"
#include "process/stopping.h"
#include "signals/signals.h"

static bool is_session_leader(void) {
    return current_process()->record->session == current_process()->pid;
}

bool terminal_is_controlling(const struct terminal *terminal) {
    const struct process *own = current_process();
    return terminal->session == own->record->session && !shared->left_terminal[own->slot];
}

static void set_foreground(struct terminal *terminal, int group) {
    terminal->foreground = group;
    entry_of(terminal)->session = terminal->session;
    entry_of(terminal)->foreground = group;
    if (terminal == terminal_at(CALLERS_TERMINAL)) {
        atomic_store(&shared->foreground_group, group);
    }
}

long terminal_take_control(struct terminal *terminal, bool steals) {
    if (!is_session_leader()) {
        return -EPERM;
    }
    for (uint32_t number = 0; number < MAX_TERMINALS; number++) {
        if (terminal_exists(number) && terminal_is_controlling(terminal_at(number))) {
            return terminal_at(number) == terminal ? 0 : -EPERM;
        }
    }
    if (terminal->session && !(steals && is_superuser())) {
        return -EPERM;
    }
    terminal->session = current_process()->pid;
    shared->left_terminal[current_process()->slot] = false;
    set_foreground(terminal, current_process()->record->group);
    return 0;
}

/* Neither signal stops anyone, so they can be sent under the lock. */
static void send_hang_up(int pid, bool continues) {
    send_signal(pid, 0, SIGHUP);
    if (continues) {
        send_signal(pid, 0, SIGCONT);
    }
}

static void end_session(struct terminal *terminal, bool continues) {
    int group = terminal->foreground;
    terminal->session = 0;
    set_foreground(terminal, 0);
    if (group > 0) {
        send_hang_up(-group, continues);
    }
}

long terminal_give_up_control(struct terminal *terminal) {
    if (!terminal_is_controlling(terminal)) {
        return -ENOTTY;
    }
    shared->left_terminal[current_process()->slot] = true;
    if (is_session_leader()) {
        end_session(terminal, true);
    }
    return 0;
}

/* The leader hears of it now, and the foreground group when the leader ends. */
void terminal_hang_up(struct terminal *terminal) {
    int leader = terminal->session ? process_find((uint32_t)terminal->session) : -1;
    if (leader >= 0) {
        process_record_at(leader)->hung_up_group = terminal->foreground;
        send_hang_up(terminal->session, true);
    }
    terminal->session = 0;
    set_foreground(terminal, 0);
}

void terminals_note_exit(int pid, const struct process_record *record) {
    if (record->session != pid) {
        return;
    }
    if (record->hung_up_group > 0) {
        send_hang_up(-record->hung_up_group, true);
    }
    for (uint32_t number = 0; number < MAX_TERMINALS; number++) {
        if (terminal_exists(number) && terminal_at(number)->session == pid) {
            end_session(terminal_at(number), false);
        }
    }
}

void terminal_signal_foreground(const struct terminal *terminal, int signal) {
    int group = terminal->foreground;
    if (group > 0) {
        send_signal(-group, 0, signal);
    }
}

/* Nobody in the session could continue such a group, so the kernel would not stop it. */
static bool is_orphaned(const struct process_record *own) {
    for (uint32_t slot = 1; slot < atomic_load(&shared->process_extent); slot++) {
        if (process_status(slot).state != PROCESS_ALIVE ||
            process_record_at(slot)->group != own->group) {
            continue;
        }
        int parent = process_parent(slot);
        int32_t group = parent < 0 ? INIT_PID : atomic_load(&process_record_at(parent)->group);
        int32_t session = parent < 0 ? INIT_PID : process_record_at(parent)->session;
        if (group != own->group && session == own->session) {
            return false;
        }
    }
    return true;
}

long terminal_check_foreground(const struct terminal *terminal, int signal) {
    const struct process_record *own = current_process()->record;
    if (!terminal_is_controlling(terminal) || !terminal->foreground ||
        terminal->foreground == own->group) {
        return 0;
    }
    if (current_thread()->mask & SIGNAL_BIT(signal) ||
        current_process()->actions[signal].handler == HANDLER_IGNORE) {
        return signal == SIGTTIN ? -EIO : 0;
    }
    if (is_orphaned(own)) {
        return -EIO;
    }
    if (!current_thread()->pending) {
        send_signal(0, 0, signal);
    }
    return -ERESTARTSYS;
}

/* A group whose only members have ended has no running record, and is taken on trust. */
static long check_group(int group) {
    for (uint32_t slot = 1; slot < atomic_load(&shared->process_extent); slot++) {
        const struct process_record *record = process_record_at(slot);
        union process_status status = process_status(slot);
        if (status.state == PROCESS_ALIVE && slot != HOUSEKEEPER_SLOT &&
            (record->group == group || status.pid == (uint32_t)group)) {
            return record->session == current_process()->record->session ? 0 : -EPERM;
        }
    }
    return group > INIT_PID ? process_signal(-group, 0) : -ESRCH;
}

long terminal_set_foreground(const struct description *description, int group) {
    struct terminal *terminal = terminal_of(description);
    if (group < 0 || !terminal_is_controlling(terminal)) {
        return group < 0 ? -EINVAL : -ENOTTY;
    }
    long result = check_group(group);
    if (result == 0) {
        terminal->has_job_control = true;
        set_foreground(terminal, group);
        /* A reader that is now in the background has to notice. Any stream may be the terminal. */
        for (uint32_t stream = 0; stream < STREAM_COUNT && description->kind == KIND_STREAM;
             stream++) {
            endpoint_raise(FIRST_STREAM_ENDPOINT + 2 * stream, &current_thread()->wakeups);
        }
        endpoint_raise(description->endpoint, &current_thread()->wakeups);
    }
    return result;
}
