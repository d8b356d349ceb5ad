/* The input is one DNS message, read both as a guest's query and as a name server's reply. */
#include "../harness/harness.h"

#include "ipc/dns.h"

#include <stdlib.h>

enum {
    FLAGS_OFFSET = 2,
    REPLY_BIT = 0x80,
};

static struct address found[DNS_MAX_ADDRESSES];
static struct address read_back[DNS_MAX_ADDRESSES];

static void check_query(const struct dns_question *question) {
    uint8_t message[DNS_MESSAGE_SIZE];
    struct dns_question read;
    size_t size = dns_write_query(message, question);
    expect(dns_read_query(message, size, &read) && read.id == question->id &&
               read.type == question->type && strcmp(read.name, question->name) == 0,
           "a query that is passed on asks the same");
}

static void check_answer(const struct dns_question *question, const struct dns_answer *answer) {
    static uint8_t message[DNS_LARGEST_MESSAGE];
    struct dns_answer read = {.addresses = read_back};
    size_t size = dns_write_reply(message, question, answer);
    expect(dns_read_reply(message, size, question, &read) && read.status == answer->status &&
               read.count <= answer->count && (read.count > 0) == (answer->count > 0),
           "an answer that is passed on says the same");
    expect(read.is_truncated == (read.count < answer->count), "and whether it is whole");
    for (size_t i = 0; i < read.count; i++) {
        expect(address_same(&read.addresses[i], &answer->addresses[i]), "addresses are kept");
    }
}

static void check_adapted(const uint8_t *data, size_t size, const struct dns_question *question) {
    struct dns_question clients = *question;
    struct dns_answer read = {.addresses = read_back};
    clients.id++;
    uint8_t *message = memcpy(malloc(size), data, size);
    size_t adapted = dns_adapt_reply(message, size, &clients);
    expect(adapted <= size && (adapted <= DNS_MESSAGE_SIZE || adapted <= clients.reply_limit),
           "a reply that is passed on fits the client's limit");
    expect(dns_read_reply(message, adapted, &clients, &read), "and answers the client's question");
    free(message);
}

/* The question that the message would be the reply to. */
static bool read_echoed_question(const uint8_t *data, size_t size, struct dns_question *question) {
    if (size <= FLAGS_OFFSET) {
        return false;
    }
    uint8_t *query = memcpy(malloc(size), data, size);
    query[FLAGS_OFFSET] &= ~REPLY_BIT;
    bool is_read = dns_read_query(query, size, question);
    free(query);
    return is_read;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct dns_question question;
    struct dns_answer answer = {.addresses = found};
    bool is_query = dns_read_query(data, size, &question);
    if (is_query) {
        check_query(&question);
    }
    if (!read_echoed_question(data, size, &question)) {
        expect(!dns_read_reply(data, size, &(struct dns_question){.name = "a"}, &answer),
               "a reply without a question answers nothing");
    } else if (dns_read_reply(data, size, &question, &answer)) {
        expect(!is_query, "no message is both a query and a reply");
        check_answer(&question, &answer);
        check_adapted(data, size, &question);
        question.id++;
        expect(!dns_read_reply(data, size, &question, &answer), "another ID is not answered");
    }
    return 0;
}
