/*
 * Moves a request to the thread of the plugin that it needs, so that a slow plugin delays only its
 * own callers.
 *
 * An attempt is left with longjmp. Handlers hold nothing that would need releasing while they call
 * a backend, and change only one mount, whose plugin they have by then. No thread waits for one
 * plugin while it has another, so two cannot deadlock.
 */
#include "optional/plugins/plugin.h"

#include "handlers.h"

#include <setjmp.h>

enum {
    MAX_USED_HANDLES = 64 /* Each link in a path can lead to one. */
};

enum outcome_of_attempt {
    ATTEMPT_BEGINS,
    ATTEMPT_NEEDS_PLUGIN,
    ATTEMPT_LOST_HANDLE,
};

/* One for each request slot. */
static struct detour {
    struct call call;
    uint64_t began; /* the count of vacatings when it left the main thread */
    bool is_waiting;
    struct detour *next;
} detours[MAX_THREADS];

static uint64_t vacatings;
static uint64_t vacated_at[MAX_DESCRIPTIONS];

static _Thread_local struct {
    bool is_running;
    bool is_detour;
    jmp_buf exit;
    struct plugin *wanted;
    uint64_t began;
    int64_t used[MAX_USED_HANDLES];
    size_t used_count;
} attempt;

static bool is_on_detour(void) {
    return attempt.is_running && attempt.is_detour;
}

void detours_check_handles(void) {
    for (size_t i = 0; is_on_detour() && i < attempt.used_count; i++) {
        if (vacated_at[attempt.used[i]] > attempt.began) {
            longjmp(attempt.exit, ATTEMPT_LOST_HANDLE);
        }
    }
}

void detours_note_use(int64_t handle_number) {
    if (!is_on_detour()) {
        return;
    }
    for (size_t i = 0; i < attempt.used_count; i++) {
        if (attempt.used[i] == handle_number) {
            return;
        }
    }
    if (attempt.used_count == MAX_USED_HANDLES) {
        longjmp(attempt.exit, ATTEMPT_LOST_HANDLE);
    }
    attempt.used[attempt.used_count++] = handle_number;
    detours_check_handles();
}

/* An open on a detour has vacated its number already, in its attempt on the main thread. */
void detours_note_vacating(int64_t handle_number) {
    if (is_on_detour()) {
        detours_note_use(handle_number);
    } else if (plugin_count > 0) {
        vacated_at[handle_number] = ++vacatings;
    }
}

void detours_claim(struct plugin *plugin) {
    if (!attempt.is_running || plugin->user == &attempt) {
        return; /* Set-up has every plugin to itself, and a plugin's thread has its own. */
    }
    if (!attempt.is_detour || plugin->user) {
        attempt.wanted = plugin;
        longjmp(attempt.exit, ATTEMPT_NEEDS_PLUGIN);
    }
    plugin->user = &attempt;
}

static long enqueue(struct plugin *plugin, const struct call *fresh, struct call *call) {
    struct detour *detour = &detours[fresh->slot];
    if (detour->is_waiting) {
        return -EBUSY; /* Only a hostile guest uses a slot again before it has been answered. */
    }
    *detour = (struct detour){*fresh, attempt.is_detour ? attempt.began : vacatings, true, NULL};
    detour->call.has_doorbell = false;
    *(plugin->first_detour ? &plugin->last_detour->next : &plugin->first_detour) = detour;
    plugin->last_detour = detour;
    sem_post(&plugin->work);
    call->deferred = true;
    return 0;
}

static long dispatch_or_leave(struct call *call) {
    const struct call fresh = *call;
    switch (setjmp(attempt.exit)) {
    case ATTEMPT_BEGINS:
        return dispatch_fs(call);
    case ATTEMPT_NEEDS_PLUGIN:
        *call = fresh;
        return enqueue(attempt.wanted, &fresh, call);
    default:
        *call = fresh;
        return -EBADF;
    }
}

static long run_attempt(struct call *call) {
    attempt.used_count = 0;
    attempt.is_running = true;
    long result = dispatch_or_leave(call);
    attempt.is_running = false;
    return result;
}

long detours_dispatch(struct call *call) {
    return plugin_count > 0 ? run_attempt(call) : dispatch_fs(call);
}

static void release_others(const struct plugin *own) {
    for (struct plugin *plugin = plugins; plugin < plugins + plugin_count; plugin++) {
        if (plugin != own && plugin->user == &attempt) {
            plugin->user = NULL;
            sem_post(&plugin->work);
        }
    }
}

static void run_first_detour(struct plugin *plugin) {
    struct detour *detour = plugin->first_detour;
    plugin->first_detour = detour->next;
    detour->is_waiting = false;
    struct call call = detour->call;
    attempt.is_detour = true;
    attempt.began = detour->began;
    long result = run_attempt(&call);
    release_others(plugin);
    if (!call.deferred) {
        call_finish_and_wake(&call, result);
    }
}

void detours_serve(struct plugin *plugin) {
    if (plugin->user) {
        return;
    }
    plugin->user = &attempt;
    for (files_tidy(plugin); plugin->first_detour; files_tidy(plugin)) {
        run_first_detour(plugin);
    }
    if (plugin->is_ending) {
        files_release_all(plugin);
        channel_ask_to_finish(plugin);
        return; /* It stays taken. */
    }
    plugin->user = NULL;
}
