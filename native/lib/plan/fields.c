#include "lib/plan/fields.h"

#include <arpa/inet.h>
#include <errno.h>
#include <limits.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

static void require_of(struct field field, bool condition, const char *fault) {
    if (!condition) {
        fail("compile the bundle again", "the plan is damaged: its field %s %s", field.name, fault);
    }
}

char *text_in(struct field field, size_t most) {
    require_of(field, field.size <= most, "is too long");
    return field.bytes;
}

const char *path_in(struct field field) {
    require_of(field, field.bytes[0] == '/', "is a relative path");
    return text_in(field, PATH_MAX - 1);
}

const char *workload_in(struct field field) {
    require_of(field, field.size > 0 && !strpbrk(field.bytes, "/."), "is no workload's name");
    return text_in(field, WORKLOAD_NAME_SIZE - 1);
}

uint64_t number_in(struct field field, uint64_t most) {
    char *end;
    errno = 0;
    uint64_t number = strtoull(field.bytes, &end, 10);
    require_of(field, field.size > 0 && *end == '\0', "is no number");
    require_of(field, errno == 0 && number <= most, "is out of range");
    return number;
}

int integer_in(struct field field) {
    char *end;
    long number = strtol(field.bytes, &end, 10);
    require_of(field, field.size > 0 && *end == '\0', "is no number");
    require_of(field, number >= INT_MIN && number <= INT_MAX, "is out of range");
    return (int)number;
}

bool address_parse(const char *text, struct address *address) {
    *address = address_wildcard(true);
    return inet_pton(AF_INET, text, address->bytes + V4_OFFSET) == 1 ||
           inet_pton(AF_INET6, text, address->bytes) == 1;
}

struct address address_in(struct field field) {
    struct address address;
    require_of(field, address_parse(field.bytes, &address), "is no address");
    return address;
}

int choice_in(struct field field, const char *const *names, int count) {
    int choice = 0;
    while (choice < count && strcmp(field.bytes, names[choice]) != 0) {
        choice++;
    }
    require_of(field, choice < count, "holds an unknown name");
    return choice;
}

bool boolean_in(struct field field, const char *when_false, const char *when_true) {
    const char *const names[] = {when_false, when_true};
    return choice_in(field, names, 2) == 1;
}

void check_letters(struct field field, const char *letters) {
    require_of(field, strspn(field.bytes, letters) == field.size, "holds an unknown letter");
}

const uint8_t *bitmap_in(struct field field, size_t bits) {
    require_of(field, field.size == bits / CHAR_BIT, "has the wrong size");
    return (const uint8_t *)field.bytes;
}

const uint8_t *cpus_in(struct field field) {
    return (const uint8_t *)text_in(field, sizeof(cpu_set_t));
}

uint64_t operations_in(struct field field, size_t bits) {
    uint64_t operations;
    _Static_assert(OPERATION_BITS == sizeof operations * CHAR_BIT, "the bitmap is one number");
    memcpy(&operations, bitmap_in(field, bits), sizeof operations);
    return operations;
}

static void *copy_items(struct field field, size_t item_size) {
    require_of(field, field.size % item_size == 0, "has the wrong size");
    return memcpy(must_allocate(field.size / item_size, item_size), field.bytes, field.size);
}

const uint32_t *groups_in(struct field field) {
    return copy_items(field, sizeof(uint32_t));
}

const struct comparison *comparisons_in(struct field field) {
    const struct comparison *comparisons = copy_items(field, sizeof *comparisons);
    for (size_t i = 0; i < field.size / sizeof *comparisons; i++) {
        require_of(field, comparisons[i].index < MAX_COMPARISONS, "names an unknown argument");
        require_of(field, comparisons[i].test < TEST_COUNT, "holds an unknown operator");
    }
    return comparisons;
}

struct sock_fprog filter_in(struct field field) {
    size_t length = field.size / sizeof(struct sock_filter);
    require_of(field, length <= BPF_MAXINSNS, "is too long");
    struct sock_filter *program = copy_items(field, sizeof *program);
    return (struct sock_fprog){(unsigned short)length, program};
}
