/*
 * The table of open files. The guest chooses each one's number: see ipc/protocol.h.
 *
 * A number and its handle are separate, because the guest may close or reuse a number while another
 * thread still works on the file. A request pins each handle that it finds. The handle, with its
 * descriptor, lasts until it has neither a number nor a pin. Within one request a number always
 * means the same handle, and one that has changed since the request came means none.
 *
 * Everything here needs the lock.
 */
#pragma once

#include "fs/backend.h"

/* For set-up. */
void handles_prepare(void);

/* The clock counts changes to the numbers. A request begins with the time at which it came. */
uint64_t handles_clock(void);
void handles_begin_request(uint64_t clock);

/* Before the reply: gives the request's new handle its number. No other request has seen it. */
void handles_publish(void);
void handles_unpin(void);

/* NULL if the guest's number is not an open handle. */
struct handle *handle_find(int64_t guest_handle);

/*
 * Closes what the number held and returns a blank handle for it, or NULL. Calling it a second time
 * gives that handle up.
 */
struct handle *handle_vacate(int64_t guest_handle);
void handle_attach(struct handle *handle, const struct place *place);

/* Other requests change a handle's path, so it holds only until the lock is given up. */
const char *handle_path(const struct handle *handle);
void handle_move(struct handle *handle, const char *path);
void handles_follow_rename(const struct place *from, const struct place *to, bool exchange);

void handles_close_released(void);
void handles_close_beneath(const char *path);

/*
 * Closing a remote file waits for its server, so the handle lingers until a thread can afford that.
 * The first gives the mount of one that `suits`, or of any if that is NULL.
 */
const struct mount *handles_find_lingering(bool (*suits)(const struct mount *mount));
void handles_close_lingering(const struct mount *mount);
