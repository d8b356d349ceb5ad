/* Seeded properties of native/ipc/dns.c. Built with sanitisers, which catch any stray access. */
#include "ipc/dns.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    ROUNDS = 50000,
    MOST_ADDRESSES = 64, /* enough to overflow any limit that is tried */
    HIGHEST_LIMIT = 1024,
};

static uint64_t state = 1;
static struct address read_back[DNS_MAX_ADDRESSES];

static size_t random_below(size_t limit) {
    state = state * 6364136223846793005 + 1442695040888963407;
    return (state >> 33) % limit;
}

static void require(bool holds, const char *property) {
    if (!holds) {
        printf("broken: %s\n", property);
        exit(1);
    }
}

static struct dns_question random_question(void) {
    struct dns_question question = {.id = (uint16_t)random_below(65536),
                                    .type = random_below(2) ? DNS_TYPE_A : DNS_TYPE_AAAA,
                                    .reply_limit = (uint16_t)random_below(HIGHEST_LIMIT + 1)};
    size_t length = 1 + random_below(253);
    for (size_t i = 0, label = 0; i < length; i++) {
        bool ends_label = label > 0 && i + 1 < length && (label >= 62 || random_below(20) == 0);
        question.name[i] = ends_label ? '.' : "abcXYZ019-_"[random_below(11)];
        label = ends_label ? 0 : label + 1;
    }
    return question;
}

static struct dns_answer random_answer(const struct dns_question *question) {
    static struct address addresses[MOST_ADDRESSES];
    struct dns_answer answer = {.count = random_below(MOST_ADDRESSES + 1), .addresses = addresses};
    for (size_t i = 0; i < answer.count; i++) {
        answer.addresses[i] = address_wildcard(question->type == DNS_TYPE_A);
        answer.addresses[i].bytes[15] = (uint8_t)random_below(256);
    }
    return answer;
}

/* The copy has exactly the message's size, so reading one byte too far is caught. */
static void read_damaged(const uint8_t *message, size_t size, const struct dns_question *question) {
    size = 1 + random_below(size);
    uint8_t *damaged = malloc(size);
    require(damaged != NULL, "there is memory");
    memcpy(damaged, message, size);
    for (size_t changes = random_below(4); changes > 0; changes--) {
        damaged[random_below(size)] = (uint8_t)random_below(256);
    }
    struct dns_question read;
    static uint8_t reply[DNS_LARGEST_MESSAGE];
    if (dns_read_query(damaged, size, &read)) {
        struct dns_answer found = random_answer(&read);
        size_t reply_size = dns_write_reply(reply, &read, &found);
        require(reply_size <= DNS_MESSAGE_SIZE || reply_size <= read.reply_limit,
                "any query can be answered within its limit");
    }
    struct dns_answer answer = {.addresses = read_back};
    if (dns_read_reply(damaged, size, question, &answer)) {
        require(answer.count <= DNS_MAX_ADDRESSES, "an answer is bounded");
    }
    free(damaged);
}

static void check_query(const struct dns_question *question) {
    uint8_t message[DNS_MESSAGE_SIZE];
    struct dns_question read;
    size_t size = dns_write_query(message, question);
    require(dns_read_query(message, size, &read) && strcmp(read.name, question->name) == 0 &&
                read.id == question->id && read.type == question->type,
            "a query reads back");
    read_damaged(message, size, question);
}

static void check_reply(const struct dns_question *question) {
    uint8_t message[HIGHEST_LIMIT];
    struct dns_answer answer = random_answer(question);
    struct dns_answer read = {.addresses = read_back};
    struct dns_question other = *question;
    size_t size = dns_write_reply(message, question, &answer);
    require(dns_read_reply(message, size, question, &read) &&
                (read.count > 0) == (answer.count > 0),
            "a reply reads back");
    require(read.is_truncated == (read.count < answer.count), "a reply says whether it is whole");
    for (size_t i = 0; i < read.count; i++) {
        require(address_same_host(&read.addresses[i], answer.addresses[i]), "addresses are kept");
    }
    other.id++;
    require(!dns_read_reply(message, size, &other, &read), "a reply under another ID is ignored");
    read_damaged(message, size, question);
}

int main(void) {
    for (int round = 0; round < ROUNDS; round++) {
        struct dns_question question = random_question();
        check_query(&question);
        check_reply(&question);
    }
    puts("all hold");
    return 0;
}
