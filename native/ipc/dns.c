#include "ipc/dns.h"

enum {
    HEADER_SIZE = 12,
    FLAG_REPLY = 0x8000,
    FLAG_OPCODE = 0x7800,
    FLAG_TRUNCATED = 0x0200,
    FLAG_RECURSION_DESIRED = 0x0100,
    FLAG_RECURSION_AVAILABLE = 0x0080,
    FLAG_STATUS = 0x000f,
    CLASS_INTERNET = 1,
    TYPE_OPTIONS = 41,
    LONGEST_LABEL = 63,
    LONGEST_NAME = 253,
    POINTER = 0xc0,
    LARGEST_REPLY = 1232, /* what servers agree fits in one packet */
    LONGEST_LIFE_SECONDS = INT32_MAX,
};

struct cursor {
    const uint8_t *next;
    size_t left;
    bool failed;
};

/* Gives zeros once the message has run out, so that callers check once, at the end. */
static const uint8_t *take(struct cursor *cursor, size_t size) {
    static const uint8_t zeros[LONGEST_LABEL];
    const uint8_t *bytes = cursor->next;
    cursor->failed |= size > cursor->left;
    if (cursor->failed) {
        return zeros;
    }
    cursor->next += size;
    cursor->left -= size;
    return bytes;
}

static uint16_t take_number(struct cursor *cursor) {
    const uint8_t *bytes = take(cursor, 2);
    return (uint16_t)(bytes[0] << 8 | bytes[1]);
}

static bool is_name_byte(uint8_t byte) {
    return (byte >= 'a' && byte <= 'z') || (byte >= 'A' && byte <= 'Z') ||
           (byte >= '0' && byte <= '9') || byte == '-' || byte == '_';
}

bool dns_is_name(const char *text) {
    size_t label_length = 0;
    for (const char *byte = text; *byte; byte++) {
        bool ends_label = *byte == '.' && label_length > 0;
        label_length = ends_label ? 0 : label_length + 1;
        if ((!ends_label && !is_name_byte((uint8_t)*byte)) || label_length > LONGEST_LABEL) {
            return false;
        }
    }
    return label_length > 0 && strlen(text) <= LONGEST_NAME;
}

static bool take_name(struct cursor *cursor, char name[DNS_NAME_SIZE]) {
    size_t used = 0;
    for (size_t length; (length = *take(cursor, 1)) != 0;) {
        size_t start = used > 0 ? used + 1 : 0; /* after a dot */
        if (length > LONGEST_LABEL || start + length > LONGEST_NAME) {
            return false;
        }
        if (used > 0) {
            name[used++] = '.';
        }
        for (const uint8_t *label = take(cursor, length); length > 0; length--) {
            if (!is_name_byte(*label)) {
                return false;
            }
            name[used++] = (char)*label++;
        }
    }
    name[used] = '\0';
    return used > 0;
}

static void skip_name(struct cursor *cursor) {
    for (size_t length; (length = *take(cursor, 1)) != 0; take(cursor, length)) {
        if (length >= POINTER) {
            take(cursor, 1);
            return;
        }
    }
}

struct header {
    uint16_t flags;
    uint16_t answer_count;
    uint16_t authority_count;
};

static bool take_question(struct cursor *cursor, struct header *header,
                          struct dns_question *question) {
    question->id = take_number(cursor);
    header->flags = take_number(cursor);
    uint16_t question_count = take_number(cursor);
    header->answer_count = take_number(cursor);
    header->authority_count = take_number(cursor);
    take(cursor, 2);
    if (question_count != 1 || header->flags & FLAG_OPCODE || !take_name(cursor, question->name)) {
        return false;
    }
    question->type = take_number(cursor);
    return take_number(cursor) == CLASS_INTERNET;
}

/* A client gives its limit in the place of the class of an options record, which has no name. */
static uint16_t take_reply_limit(struct cursor *cursor) {
    bool has_options = *take(cursor, 1) == 0 && take_number(cursor) == TYPE_OPTIONS;
    return has_options ? take_number(cursor) : 0;
}

bool dns_read_query(const uint8_t *message, size_t size, struct dns_question *question) {
    struct cursor cursor = {.next = message, .left = size};
    struct header header;
    bool is_query = take_question(&cursor, &header, question) && !(header.flags & FLAG_REPLY);
    question->reply_limit = take_reply_limit(&cursor);
    return is_query;
}

static size_t address_size(uint16_t type) {
    return type == DNS_TYPE_A ? 4 : 16;
}

/* Aliases need no following: a recursive server puts the addresses that they lead to after them. */
static void take_record(struct cursor *cursor, uint16_t wanted, struct dns_answer *answer) {
    skip_name(cursor);
    uint16_t type = take_number(cursor);
    take(cursor, 2); /* its class */
    uint32_t seconds = (uint32_t)take_number(cursor) << 16;
    seconds |= take_number(cursor);
    if (seconds < answer->seconds_to_live) {
        answer->seconds_to_live = seconds;
    }
    size_t size = take_number(cursor);
    const uint8_t *data = take(cursor, size);
    if (!cursor->failed && type == wanted && dns_is_address_type(type) &&
        size == address_size(type) && answer->count < DNS_MAX_ADDRESSES) {
        struct address *address = &answer->addresses[answer->count++];
        *address = address_wildcard(true);
        memcpy(address->bytes + sizeof address->bytes - size, data, size);
    }
}

bool dns_read_reply(const uint8_t *message, size_t size, const struct dns_question *question,
                    struct dns_answer *answer) {
    struct cursor cursor = {.next = message, .left = size};
    struct header header;
    struct dns_question echoed = {0};
    if (!take_question(&cursor, &header, &echoed) || !(header.flags & FLAG_REPLY) ||
        echoed.id != question->id || echoed.type != question->type ||
        memcmp(echoed.name, question->name, strlen(question->name) + 1) != 0) {
        return false;
    }
    unsigned status = header.flags & FLAG_STATUS;
    answer->status =
        status == DNS_FOUND || status == DNS_NO_SUCH_NAME ? status : DNS_SERVER_FAILURE;
    answer->is_truncated = header.flags & FLAG_TRUNCATED;
    answer->count = 0;
    answer->seconds_to_live = LONGEST_LIFE_SECONDS;
    for (unsigned i = 0; i < header.answer_count && !cursor.failed; i++) {
        take_record(&cursor, question->type, answer);
    }
    return true;
}

static uint8_t *put_number(uint8_t *next, size_t number) {
    next[0] = (uint8_t)(number >> 8);
    next[1] = (uint8_t)number;
    return next + 2;
}

static uint8_t *put_question(uint8_t *next, const struct dns_question *question, unsigned flags,
                             size_t answer_count, size_t option_count) {
    const size_t header[] = {question->id, flags, 1, answer_count, 0, option_count};
    for (size_t i = 0; i < sizeof header / sizeof *header; i++) {
        next = put_number(next, header[i]);
    }
    uint8_t *length = next++;
    *length = 0;
    for (const char *byte = question->name; *byte; byte++, next++) {
        if (*byte == '.') {
            length = next;
            *length = 0;
        } else {
            *next = (uint8_t)*byte;
            ++*length;
        }
    }
    *next++ = 0;
    return put_number(put_number(next, question->type), CLASS_INTERNET);
}

size_t dns_write_query(uint8_t *message, const struct dns_question *question) {
    uint8_t *next = put_question(message, question, FLAG_RECURSION_DESIRED, 0, 1);
    /* Without this record a server cuts its reply at 512 bytes, which costs a retry over TCP. */
    *next++ = 0;
    next = put_number(put_number(next, TYPE_OPTIONS), LARGEST_REPLY);
    memset(next, 0, 6);
    return (size_t)(next + 6 - message);
}

static size_t reply_limit_of(const struct dns_question *question) {
    return question->reply_limit > DNS_MESSAGE_SIZE ? question->reply_limit : DNS_MESSAGE_SIZE;
}

/* A truncated reply keeps the addresses that fit, for clients that never turn to TCP. */
size_t dns_write_reply(uint8_t *message, const struct dns_question *question,
                       const struct dns_answer *answer) {
    size_t size = address_size(question->type);
    size_t room = reply_limit_of(question) - HEADER_SIZE - (strlen(question->name) + 2) - 4;
    size_t count = answer->count < room / (12 + size) ? answer->count : room / (12 + size);
    unsigned flags =
        FLAG_REPLY | FLAG_RECURSION_DESIRED | FLAG_RECURSION_AVAILABLE | answer->status;
    if (count < answer->count) {
        flags |= FLAG_TRUNCATED;
    }
    uint8_t *next = put_question(message, question, flags, count, 0);
    for (size_t i = 0; i < count; i++) {
        const size_t record[] = {POINTER << 8 | HEADER_SIZE,
                                 question->type,
                                 CLASS_INTERNET,
                                 answer->seconds_to_live >> 16,
                                 answer->seconds_to_live & UINT16_MAX,
                                 size};
        for (size_t j = 0; j < sizeof record / sizeof *record; j++) {
            next = put_number(next, record[j]);
        }
        memcpy(next, answer->addresses[i].bytes + sizeof answer->addresses[i].bytes - size, size);
        next += size;
    }
    return (size_t)(next - message);
}

static void skip_records(struct cursor *cursor, size_t count) {
    for (size_t i = 0; i < count && !cursor->failed; i++) {
        skip_name(cursor);
        take(cursor, 8); /* its type, class and time to live */
        take(cursor, take_number(cursor));
    }
}

/* A name in a record can point only to an earlier one, so none points into what is cut off. */
size_t dns_adapt_reply(uint8_t *message, size_t size, const struct dns_question *question) {
    struct cursor cursor = {.next = message, .left = size};
    struct header header = {0};
    struct dns_question echoed;
    take_question(&cursor, &header, &echoed);
    size_t question_end = size - cursor.left;
    skip_records(&cursor, (size_t)header.answer_count + header.authority_count);
    size -= cursor.left;
    if (cursor.failed || size > reply_limit_of(question)) {
        header = (struct header){.flags = header.flags | FLAG_TRUNCATED};
        size = question_end;
    }
    const size_t numbers[] = {question->id,        header.flags,           1,
                              header.answer_count, header.authority_count, 0};
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) {
        message = put_number(message, numbers[i]);
    }
    return size;
}
