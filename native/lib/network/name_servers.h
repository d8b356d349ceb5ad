/*
 * Puts one question to one of the host's name servers: over UDP, and again over TCP if the reply is
 * truncated. An exchange has an index, which the caller chooses. Its socket's events come as
 * NET_EVENT_NAME_SERVER with that index. No call blocks.
 */
#pragma once

#include "ipc/channel.h"
#include "ipc/dns.h"

enum {
    MAX_EXCHANGES = 128
};

void name_servers_setup(void);

/* Returns 0 or -errno. The question is asked under an ID that the guest does not know. */
int name_server_ask(uint32_t index, const struct address *server,
                    const struct dns_question *question);

/*
 * Returns -EAGAIN while the exchange goes on. Otherwise it is over: with -errno, or with 0, the
 * answer, and the whole reply, which the caller may change and which lasts until the next question.
 */
int name_server_take_reply(uint32_t index, struct dns_answer *answer, struct span *reply);

/* When the caller should give up, by `now_millis`. */
int64_t name_server_deadline(uint32_t index);
void name_server_give_up(uint32_t index);
