/*
 * Follows TLS records, and the ClientHello inside them, to its server_name extension. RFC 8446,
 * sections 4.1.2 and 5.1, and RFC 6066, section 3, give the layout. It is at least as lenient as
 * servers are about what counts as a ClientHello, so that none passes for another protocol.
 */
#include "lib/network/sites/scanning.h"

enum {
    FIRST_RECORD_TYPE = 20,
    HANDSHAKE_RECORD = 22,
    LAST_RECORD_TYPE = 23,
    HIGHEST_RECORD_VERSION = 15, /* of its first byte. Some servers take any up to this. */
    CLIENT_HELLO = 1,
    LOWEST_HELLO_VERSION = 0x0300,
    RANDOM_SIZE = 32,
    SERVER_NAME_EXTENSION = 0,
    HOST_NAME_TYPE = 0,
};

enum field {
    MESSAGE_TYPE,
    MESSAGE_LENGTH,
    HELLO_VERSION,
    SESSION_LENGTH,
    CIPHERS_LENGTH,
    COMPRESSIONS_LENGTH,
    EXTENSIONS_LENGTH,
    EXTENSION_TYPE,
    EXTENSION_LENGTH,
    NAME_LIST_LENGTH,
    NAME_TYPE,
    NAME_LENGTH,
    NAME_BYTE,
};

static const uint8_t field_sizes[] = {
    [MESSAGE_TYPE] = 1,      [MESSAGE_LENGTH] = 3, [HELLO_VERSION] = 2,
    [SESSION_LENGTH] = 1,    [CIPHERS_LENGTH] = 2, [COMPRESSIONS_LENGTH] = 1,
    [EXTENSIONS_LENGTH] = 2, [EXTENSION_TYPE] = 2, [EXTENSION_LENGTH] = 2,
    [NAME_LIST_LENGTH] = 2,  [NAME_TYPE] = 1,      [NAME_LENGTH] = 2,
    [NAME_BYTE] = 1,
};

bool tls_starts_with(uint8_t byte) {
    return byte >= FIRST_RECORD_TYPE && byte <= LAST_RECORD_TYPE;
}

/*
 * Until a known version has been seen, the bytes may be another protocol's by chance. Some servers
 * ignore the version, so without one they count as a hello once a list of names has begun.
 */
static enum scan_result give_up(const struct tls_scanner *scanner) {
    bool is_hello = scanner->has_known_version || scanner->has_name_list;
    return is_hello ? SCAN_IS_AMBIGUOUS : SCAN_IS_OVER;
}

/* The extension must hold one host name and nothing else, so each length follows from the last. */
static bool take_name_length(struct tls_scanner *scanner, uint32_t length, uint32_t bytes_before) {
    bool fits = length + bytes_before == scanner->name_left;
    scanner->name_left = length;
    return fits;
}

/* Takes a whole field, and moves on to the next. Returns false if a ClientHello cannot have it. */
static bool take_field(struct tls_scanner *scanner, uint32_t value) {
    enum field next = scanner->field + 1;
    bool is_valid = true;
    switch (scanner->field) {
    case MESSAGE_TYPE:
        is_valid = value == CLIENT_HELLO;
        break;
    case MESSAGE_LENGTH:
        scanner->message_left = value;
        is_valid = value > RANDOM_SIZE;
        break;
    case HELLO_VERSION:
        scanner->skip_left = RANDOM_SIZE;
        scanner->has_known_version = value >= LOWEST_HELLO_VERSION;
        break;
    case SESSION_LENGTH:
    case CIPHERS_LENGTH:
    case COMPRESSIONS_LENGTH:
        scanner->skip_left = value;
        break;
    case EXTENSION_TYPE:
        scanner->extension_type = value;
        break;
    case EXTENSION_LENGTH:
        if (scanner->extension_type == SERVER_NAME_EXTENSION) {
            scanner->name_left = value;
        } else {
            scanner->skip_left = value;
            next = EXTENSION_TYPE;
        }
        break;
    case NAME_LIST_LENGTH:
        is_valid = take_name_length(scanner, value, field_sizes[NAME_LIST_LENGTH]);
        scanner->has_name_list |= is_valid;
        break;
    case NAME_TYPE:
        is_valid = value == HOST_NAME_TYPE;
        break;
    case NAME_LENGTH:
        scanner->name_size = 0;
        is_valid =
            value > 0 && value < DNS_NAME_SIZE &&
            take_name_length(scanner, value, field_sizes[NAME_TYPE] + field_sizes[NAME_LENGTH]);
        break;
    default:
        break; /* Extensions are followed to the message's end, whatever their stated length. */
    }
    if (is_valid) {
        scanner->field = next;
    }
    return is_valid;
}

static enum scan_result take_name_byte(struct tls_scanner *scanner, uint8_t byte,
                                       struct site *site) {
    if (byte == '\0') {
        return SCAN_IS_AMBIGUOUS;
    }
    site->name[scanner->name_size++] = (char)byte;
    site->name[scanner->name_size] = '\0';
    if (--scanner->name_left > 0) {
        return SCAN_GOES_ON;
    }
    site->port = 0;
    scanner->field = EXTENSION_TYPE; /* There may be a second one, which some servers prefer. */
    return SCAN_FOUND_SITE;
}

static enum scan_result take_hello_byte(struct tls_scanner *scanner, uint8_t byte,
                                        struct site *site) {
    if (scanner->field > MESSAGE_LENGTH) {
        scanner->message_left--;
    }
    if (scanner->skip_left > 0) {
        scanner->skip_left--;
        return SCAN_GOES_ON;
    }
    if (scanner->field == NAME_BYTE) {
        return take_name_byte(scanner, byte, site);
    }
    scanner->value = scanner->value << 8 | byte;
    if (++scanner->field_size < field_sizes[scanner->field]) {
        return SCAN_GOES_ON;
    }
    uint32_t value = scanner->value;
    scanner->value = 0;
    scanner->field_size = 0;
    return take_field(scanner, value) ? SCAN_GOES_ON : give_up(scanner);
}

static enum scan_result take_header_byte(struct tls_scanner *scanner, uint8_t byte) {
    uint8_t *header = scanner->record_header;
    header[scanner->record_header_size++] = byte;
    if (scanner->record_header_size < TLS_RECORD_HEADER_SIZE) {
        return SCAN_GOES_ON;
    }
    scanner->record_header_size = 0;
    scanner->record_left = (uint32_t)header[3] << 8 | header[4];
    bool is_record = tls_starts_with(header[0]) && header[1] <= HIGHEST_RECORD_VERSION;
    return is_record ? SCAN_GOES_ON : give_up(scanner);
}

static bool has_whole_hello(const struct tls_scanner *scanner) {
    return scanner->field > MESSAGE_LENGTH && scanner->message_left == 0;
}

enum scan_result tls_scan(struct tls_scanner *scanner, uint8_t byte, struct site *site) {
    if (has_whole_hello(scanner)) {
        return SCAN_IS_OVER;
    }
    if (scanner->record_left == 0) {
        return take_header_byte(scanner, byte);
    }
    scanner->record_left--;
    if (scanner->record_header[0] != HANDSHAKE_RECORD) {
        return SCAN_GOES_ON; /* Servers pass over a few alerts, even in the middle of a message. */
    }
    enum scan_result result = take_hello_byte(scanner, byte, site);
    bool ends_inside_name = has_whole_hello(scanner) && scanner->field > EXTENSION_LENGTH;
    return ends_inside_name ? give_up(scanner) : result;
}
