/*
 * The little of DNS that the sandbox speaks: one question, answered with addresses, with a name
 * server's own records, or with nothing.
 *
 * Messages come from the guest and from the network, so every read is checked against their size.
 */
#pragma once

#include "ipc/address.h"

#include <stddef.h>

enum {
    DNS_PORT = 53,
    DNS_MESSAGE_SIZE = 512,           /* what every client accepts over UDP */
    DNS_LARGEST_MESSAGE = UINT16_MAX, /* over TCP */
    DNS_NAME_SIZE = 256,
    DNS_MAX_ADDRESSES = 4096, /* more than the largest reply can hold */
    DNS_TYPE_A = 1,
    DNS_TYPE_AAAA = 28,
    DNS_TYPE_SRV = 33,
    DNS_TYPE_SVCB = 64,
    DNS_TYPE_HTTPS = 65,
    DNS_FIRST_META_TYPE = 128, /* These ask for a whole zone, or for any record. */
    DNS_LAST_META_TYPE = 255,
};

enum dns_status {
    DNS_FOUND = 0,
    DNS_SERVER_FAILURE = 2,
    DNS_NO_SUCH_NAME = 3,
    DNS_NOT_IMPLEMENTED = 4,
};

struct dns_question {
    uint16_t id;
    uint16_t type;
    uint16_t reply_limit;     /* what the client says that it accepts, or 0 */
    char name[DNS_NAME_SIZE]; /* as it was spelt, without a final dot */
};

struct dns_answer {
    enum dns_status status;
    bool is_truncated;
    uint32_t seconds_to_live;
    size_t count;
    struct address *addresses; /* the caller's memory */
};

/* What a sandbox's resolv.conf names. */
static inline struct address address_of_resolver(void) {
    return address_at_port(address_v4(127, 0, 0, 53), DNS_PORT);
}

static inline bool dns_is_address_type(uint16_t type) {
    return type == DNS_TYPE_A || type == DNS_TYPE_AAAA;
}

static inline bool dns_asks_for_addresses(const struct dns_question *question) {
    return dns_is_address_type(question->type);
}

/* Whether the text could be the name of a question that was read. */
bool dns_is_name(const char *text);

/* False unless it is a query for one name, made of letters, digits, hyphens and underscores. */
bool dns_read_query(const uint8_t *message, size_t size, struct dns_question *question);

/* False unless it is the reply to exactly this question. It needs room for DNS_MAX_ADDRESSES. */
bool dns_read_reply(const uint8_t *message, size_t size, const struct dns_question *question,
                    struct dns_answer *answer);

/* Fills up to DNS_MESSAGE_SIZE bytes and returns how many. The question is one that was read. */
size_t dns_write_query(uint8_t *message, const struct dns_question *question);

/*
 * The same, but addresses may fill the message up to the question's `reply_limit`. If some are left
 * out, the reply says that it is truncated.
 */
size_t dns_write_reply(uint8_t *message, const struct dns_question *question,
                       const struct dns_answer *answer);

/*
 * Makes a reply that `dns_read_reply` has taken into the reply to the client's own question, which
 * has the same name and type. The additional records are dropped. Returns the new size.
 */
size_t dns_adapt_reply(uint8_t *message, size_t size, const struct dns_question *question);
