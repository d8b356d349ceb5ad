#include "lib/plan/fields.h"

#include <arpa/inet.h>
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

uint64_t number_in(struct field field, uint64_t most) {
    char *end;
    errno = 0;
    uint64_t number = strtoull(field.bytes, &end, 10);
    require(errno == 0 && field.size > 0 && *end == '\0' && number <= most, "a number is wrong");
    return number;
}

int choice_in(struct field field, const char *const *names, int count) {
    int choice = 0;
    while (choice < count && strcmp(field.bytes, names[choice]) != 0) {
        choice++;
    }
    require(choice < count, "it holds an unknown name");
    return choice;
}

const char *path_in(struct field field) {
    require(field.bytes[0] == '/' && field.size < PATH_MAX, "a path is relative or too long");
    return field.bytes;
}

bool address_parse(const char *text, struct address *address) {
    *address = address_wildcard(true);
    return inet_pton(AF_INET, text, address->bytes + V4_OFFSET) == 1 ||
           inet_pton(AF_INET6, text, address->bytes) == 1;
}

struct address address_in(struct field field) {
    struct address address;
    require(address_parse(field.bytes, &address), "an address is wrong");
    return address;
}

uint16_t port_in(struct field field) {
    return (uint16_t)number_in(field, UINT16_MAX);
}

enum protocol protocol_in(struct field field) {
    static const char *const names[PROTOCOL_COUNT] = {"tcp", "udp"};
    return choice_in(field, names, PROTOCOL_COUNT);
}
