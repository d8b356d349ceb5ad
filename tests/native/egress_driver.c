/*
 * Puts questions to net's egress rules and its site check, with no socket behind them. The rules
 * are good.example:443, *.fine.example:443, mail.example:25, and every address on ports 9 to 53.
 *
 * A line "? ADDRESS PORT" resolves good.example to it, and asks whether a connection may go there.
 * Any other line is a stream to good.example:443: the most that one send takes, and then its writes
 * in hexadecimal. The answer is how many bytes went out, and what was reported.
 */
#include "lib/network/backend.h"
#include "lib/network/egress.h"
#include "lib/network/sites/site_check.h"
#include "lib/service/report.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    HTTPS = 443,
    ANY_V4_PREFIX = 96,
};

const struct plan *plan;

static size_t most_per_send;
static size_t delivered;

long backend_send(int connection, struct span data) {
    (void)connection;
    size_t size = data.size < most_per_send ? data.size : most_per_send;
    delivered += size;
    return (long)size;
}

void report_send(const struct report_details *details) {
    printf("%s ", details->kind == REPORT_NO_SITE ? details->text : "unclear");
}

static struct address read_address(const char *text, uint16_t port) {
    struct address address = address_at_port(address_wildcard(true), port);
    if (inet_pton(AF_INET, text, address.bytes + V4_OFFSET) != 1) {
        inet_pton(AF_INET6, text, address.bytes);
    }
    return address;
}

/* Decodes it in place. */
static struct span from_hexadecimal(char *text) {
    struct span bytes = {text, strlen(text) / 2};
    for (size_t i = 0; i < bytes.size; i++) {
        text[i] = (char)strtol((char[]){text[2 * i], text[2 * i + 1], '\0'}, NULL, 16);
    }
    return bytes;
}

static bool send_all(struct site_check *check, struct span data) {
    while (data.size > 0) {
        long sent =
            site_check_is_over(check) ? backend_send(0, data) : site_check_send(check, 0, data);
        if (sent < 0) {
            return false;
        }
        data = (struct span){data.bytes + sent, data.size - (size_t)sent};
    }
    return true;
}

static void follow_stream(const struct address *server, char **rest) {
    struct site_check *check = site_check_start(0, server, &(struct request_header){0});
    bool goes_on = true;
    delivered = 0;
    for (char *word; goes_on && (word = strtok_r(NULL, " \n", rest));) {
        goes_on = send_all(check, from_hexadecimal(word));
    }
    printf("%s %zu\n", goes_on && site_check_end(check) ? "passed" : "refused", delivered);
}

int main(void) {
    static struct plan_rule rules[5];
    rules[0] =
        (struct plan_rule){RULE_NAME, "good.example", 0, HTTPS, HTTPS, .protocol = PROTOCOL_TCP};
    rules[1] =
        (struct plan_rule){RULE_NAME, "*.fine.example", 0, HTTPS, HTTPS, .protocol = PROTOCOL_TCP};
    rules[2] = (struct plan_rule){RULE_NAME, "mail.example", 0, 25, 25, .protocol = PROTOCOL_TCP};
    rules[3] = (struct plan_rule){RULE_CIDR,
                                  "",
                                  ANY_V4_PREFIX,
                                  9,
                                  53,
                                  .protocol = PROTOCOL_TCP,
                                  .network = address_wildcard(true)};
    rules[4] = (struct plan_rule){
        RULE_CIDR, "", 0, 9, 53, .protocol = PROTOCOL_TCP, .network = address_wildcard(false)};
    static struct plan own = {.rules = rules, .rule_count = sizeof rules / sizeof *rules};
    plan = &own;
    struct address server = read_address("192.0.2.1", HTTPS);
    egress_admit("good.example", &server);

    char *line = NULL;
    for (size_t room = 0; getline(&line, &room, stdin) > 0;) {
        char *rest;
        const char *first = strtok_r(line, " \n", &rest);
        if (strcmp(first, "?") == 0) {
            const char *text = strtok_r(NULL, " ", &rest);
            struct address address = read_address(text, (uint16_t)strtol(rest, NULL, 10));
            egress_admit("good.example", &address);
            puts(egress_permits(&address, PROTOCOL_TCP) ? "permitted" : "denied");
        } else {
            most_per_send = strtoul(first, NULL, 10);
            follow_stream(&server, &rest);
        }
    }
    free(line);
    return 0;
}
