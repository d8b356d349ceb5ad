#include "lib/service/leftovers.h"

#include "lib/confine/children.h"
#include "lib/service/events.h"
#include "lib/service/outcome.h"

#include <signal.h>
#include <stddef.h>
#include <sys/wait.h>

enum {
    GRACE_MILLIS = 300
};

static bool has_ended;
static int command_status;
static int64_t grace_ends;

static bool was_killed_by(int status, int number) {
    return WIFSIGNALED(status) && WTERMSIG(status) == number;
}

void leftovers_note_command_end(int status) {
    /* A timeout, a violation or the user has ordered the end, and nothing may go on. */
    bool is_urgent = was_killed_by(status, SIGKILL) || was_killed_by(status, SIGSYS);
    has_ended = true;
    command_status = status;
    outcome->awaits_leftovers = true;
    grace_ends = events_now_millis() + (is_urgent ? 0 : GRACE_MILLIS);
}

bool leftovers_command_has_ended(void) {
    return has_ended;
}

int leftovers_command_status(void) {
    return command_status;
}

int leftovers_millis_to_wait(void) {
    if (!has_ended) {
        return -1;
    }
    int64_t left = grace_ends - events_now_millis();
    return left > 0 ? (int)left : 0;
}

/*
 * The kernel would kill them too, but it counts the CPU time only of those that are waited for. A
 * process that has begun to exit keeps its own status, and so is not counted.
 */
void leftovers_kill(pid_t own_helper) {
    outcome->awaits_leftovers = false;
    kill(-1, SIGKILL);
    int status;
    for (pid_t pid; (pid = wait_for_child(-1, &status, __WALL, NULL)) > 0;) {
        if (pid != own_helper && was_killed_by(status, SIGKILL)) {
            outcome->killed_processes++;
        }
    }
}
