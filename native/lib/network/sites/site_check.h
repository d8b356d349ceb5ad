/*
 * Many sites can share an address, so a rule that allows one of them by name must not admit the
 * others. On a connection that only such a rule allows, the site that the client asks for in a TLS
 * ClientHello, or in each HTTP/1 request, must be allowed too. Other protocols pass unread.
 *
 * Bytes go out as they come, except for those that would complete the name of a refused site.
 */
#pragma once

#include "ipc/channel.h"

enum {
    MAX_SITE_CHECKS = 16384
};

struct site_check;

/* Starts the check in this slot afresh, for a connection to `asked` that `caller` has made. */
struct site_check *site_check_start(uint32_t slot, const struct address *asked,
                                    const struct request_header *caller);

/* Whether nothing that follows needs looking at. */
bool site_check_is_over(const struct site_check *check);

/* As backend_send, but a refusal is reported and gives -EACCES. `data` may change meanwhile. */
long site_check_send(struct site_check *check, int socket, struct span data);

/* Whether the stream may end here. Some servers act on a line that has no line break. */
bool site_check_end(struct site_check *check);

/* After the rules have changed: whether the site that was last asked for is still allowed. */
bool site_check_still_holds(const struct site_check *check);
