/* Requests to the services. The generated stubs.h has one function for each. */
#pragma once

#include "ipc/protocol.h"
#include "operations.h"
#include "thread.h"

/* Where the thread puts a request's paths or data, and finds the reply. */
static inline char *request_buffer(void) {
    current_thread()->buffer_uses++;
    return current_thread()->request->buffer;
}

/* The last reply's detail. */
static inline uint32_t reply_detail(void) {
    return current_thread()->request->detail;
}

void request_begin(enum operation operation);
void request_name_caller(struct request_header *header);

/* Only a request that rings the doorbell can bring a descriptor. This is for the next one. */
static inline void request_use_doorbell(void) {
    current_thread()->uses_doorbell = true;
}

/* Has fs hand a file in. Returns the host's descriptor. */
long request_descriptor(uint32_t handle, bool survives_exec);

/* Each waits for the result. Signals wait too, so a request is never half done. */
long request_send_to_fs(void);
long request_send_to_core(void);

/*
 * Withdraws what a dead thread has asked of fs, or waits until fs has done it, so that it cannot
 * overtake the recovery. The caller has inherited the tables' lock, so the slot is not reused.
 */
void request_outwait_dead(uint32_t ticket);

void wake_core(void);

void report(enum report_kind kind, const char *text);
void report_detailed(enum report_kind kind, int detail, const char *text);

/* Lets the launcher print what the services have reported, before the program says anything.
 * Returns false if it gave up. */
bool wait_for_reports(void);

/*
 * Each tells the user that the current call is not served in this form, and returns `error`. `what`
 * names the option or flag, and must last. The first two are for what the host engine would serve.
 */
long unsupported(const char *what, long error);
long unsupported_number(const char *what, unsigned number, long error);
long unsupported_until(enum remedy remedy, const char *what, long error);
/* The same for what servers try and then do without. The user is told only if the command fails. */
long unsupported_but_optional(enum remedy remedy, const char *what, long error);

/* Ends the process with 125, when the runtime cannot set it up. */
_Noreturn void runtime_fail(const char *cause);
