#include "web_server.h"

#include "transcript.h"

#include <ctype.h>
#include <strings.h>

enum {
    CHANGE_CIPHER_RECORD = 20,
    HANDSHAKE_RECORD = 22,
    FIRST_UNKNOWN_VERSION = 0x1000,
    CLIENT_HELLO = 1,
    VERSION_AND_RANDOM_SIZE = 34,
};

static const char blanks[] = " \t\v\f\r";

static struct span take(struct span *rest, size_t size) {
    struct span part = {rest->bytes, MIN(size, rest->size)};
    *rest = span_after(*rest, size);
    return part;
}

/* ---- TLS ---- */

static size_t take_number(struct span *rest, size_t size) {
    struct span digits = take(rest, size);
    size_t number = 0;
    for (size_t i = 0; i < digits.size; i++) {
        number = number << 8 | (uint8_t)digits.bytes[i];
    }
    return number;
}

/* A vector that is cut short is empty, and nothing follows it. */
static struct span take_vector(struct span *rest, size_t length_size) {
    bool has_length = rest->size >= length_size;
    size_t length = take_number(rest, length_size);
    struct span vector = take(rest, length);
    vector.size = has_length && vector.size == length ? length : 0;
    return vector;
}

static struct span join_handshake_records(struct span stream) {
    static struct transcript joined;
    joined.size = 0;
    while (stream.size > 0) {
        size_t type = take_number(&stream, 1);
        if (type < CHANGE_CIPHER_RECORD || type > HANDSHAKE_RECORD ||
            take_number(&stream, 2) >= FIRST_UNKNOWN_VERSION) {
            break;
        }
        struct span record = take(&stream, take_number(&stream, 2));
        if (type == HANDSHAKE_RECORD) {
            transcript_add(&joined, record);
        }
    }
    return transcript_whole(&joined);
}

/* Returns false if the extension is malformed, which ends the handshake. */
static bool read_server_names(const struct web_server *server, struct span extension) {
    struct span names = take_vector(&extension, 2);
    if (names.size == 0 || extension.size > 0) {
        return false;
    }
    while (names.size > 0) {
        size_t type = take_number(&names, 1);
        struct span name = take_vector(&names, 2);
        if (type == 0 && name.size > 0) {
            server->serve(name, 0);
        }
    }
    return true;
}

/* The hello's own version does not matter, since an extension can take its place. */
static void read_hello(const struct web_server *server, struct span stream) {
    struct span messages = join_handshake_records(stream);
    if (take_number(&messages, 1) != CLIENT_HELLO) {
        return;
    }
    struct span hello = take_vector(&messages, 3);
    take(&hello, VERSION_AND_RANDOM_SIZE);
    take_vector(&hello, 1); /* the session */
    take_vector(&hello, 2); /* the ciphers */
    take_vector(&hello, 1); /* the compressions */
    for (struct span extensions = take_vector(&hello, 2); extensions.size > 0;) {
        size_t type = take_number(&extensions, 2);
        struct span extension = take_vector(&extensions, 2);
        if (type == 0 && !read_server_names(server, extension)) {
            return;
        }
    }
}

/* ---- The text of HTTP ---- */

static bool is_among(char character, const char *set) {
    return character && strchr(set, character);
}

static struct span take_until(struct span *rest, const char *stops) {
    size_t size = 0;
    while (size < rest->size && !is_among(rest->bytes[size], stops)) {
        size++;
    }
    return take(rest, size);
}

static struct span trimmed(struct span text) {
    while (text.size > 0 && is_among(text.bytes[0], blanks)) {
        take(&text, 1);
    }
    while (text.size > 0 && is_among(text.bytes[text.size - 1], blanks)) {
        text.size--;
    }
    return text;
}

static struct span take_word(struct span *line) {
    *line = trimmed(*line);
    return take_until(line, blanks);
}

static bool take_prefix(struct span *text, const char *prefix) {
    bool has_it = text->size >= strlen(prefix) && !strncasecmp(text->bytes, prefix, strlen(prefix));
    take(text, has_it ? strlen(prefix) : 0);
    return has_it;
}

static bool is_word(struct span text, const char *word) {
    return take_prefix(&text, word) && text.size == 0;
}

static bool is_exactly(struct span text, const char *word) {
    return text.size == strlen(word) && memcmp(text.bytes, word, text.size) == 0;
}

static bool is_made_of(struct span text, const char *punctuation) {
    for (size_t i = 0; i < text.size; i++) {
        if (!isalnum((uint8_t)text.bytes[i]) && !is_among(text.bytes[i], punctuation)) {
            return false;
        }
    }
    return text.size > 0;
}

/* It reads as many digits as there are, and wraps around. */
static uint64_t number_in(struct span text, unsigned base) {
    uint64_t number = 0;
    for (size_t i = 0; i < text.size && isxdigit((uint8_t)text.bytes[i]); i++) {
        int character = tolower((uint8_t)text.bytes[i]);
        unsigned digit = (unsigned)(isdigit(character) ? character - '0' : character - 'a' + 10);
        if (digit >= base) {
            break;
        }
        number = number * base + digit;
    }
    return number;
}

/* After a carriage return, even a server for which that is enough waits to see what follows. */
static bool take_line(const struct web_server *server, struct span *stream, struct span *line) {
    *line = take_until(stream, server->dialect & ENDS_LINES_AT_RETURN ? "\r\n" : "\n");
    if (stream->size == 0 || is_exactly(*stream, "\r")) {
        take(stream, 1);
        return server->has_seen_end && trimmed(*line).size > 0;
    }
    if (!take_prefix(stream, "\r\n")) {
        take(stream, 1);
    }
    return true;
}

/* ---- A request ---- */

struct body {
    bool is_chunked;
    bool has_length;
    uint64_t length;
};

static void serve_authority(const struct web_server *server, struct span authority, uint16_t port) {
    struct span name;
    if (take_prefix(&authority, "[")) {
        name = take_until(&authority, "]");
        take(&authority, 1);
    } else {
        name = take_until(&authority, ":");
    }
    if (port && take_prefix(&authority, ":") && authority.size > 0) {
        port = (uint16_t)number_in(authority, 10);
    }
    if (name.size > 0) {
        server->serve(name, port);
    }
}

static void read_url(const struct web_server *server, struct span target) {
    struct span scheme = take_until(&target, ":");
    if (!is_made_of(scheme, "+-.") || !take_prefix(&target, "://")) {
        return;
    }
    struct span authority = take_until(&target, "/?#");
    const char *at = memrchr(authority.bytes, '@', authority.size);
    take(&authority, at ? (size_t)(at + 1 - authority.bytes) : 0);
    uint16_t usual_port = is_word(scheme, "ftp") ? 21 : 80;
    serve_authority(server, authority, is_word(scheme, "https") ? 443 : usual_port);
}

/* As Node.js takes it: with any method that it knows, and a path or a URL. */
static bool is_request_without_version(struct span method, struct span target) {
    for (size_t i = 0; i < method.size; i++) {
        if (!isupper((uint8_t)method.bytes[i]) && !is_among(method.bytes[i], "-_")) {
            return false;
        }
    }
    bool has_path = take_prefix(&target, "/") || take_prefix(&target, "*");
    bool has_url = is_made_of(take_until(&target, ":"), "+-.") && take_prefix(&target, "://");
    return (has_path || has_url) && !is_exactly(method, "REQMOD") && !is_exactly(method, "RESPMOD");
}

/* Returns whether headers follow. */
static bool read_request_line(const struct web_server *server, struct span line) {
    struct span method = take_word(&line);
    struct span target = take_word(&line);
    struct span version = take_word(&line);
    bool has_version = take_prefix(&version, "HTTP/");
    if (!is_made_of(method, "!#$%&'*+-.^_`|~") ||
        (!has_version && !is_request_without_version(method, target))) {
        return false;
    }
    if (is_exactly(method, "CONNECT") && !is_exactly(target, "*")) {
        serve_authority(server, take_until(&target, "/?#"), 443);
    } else if (has_version || is_exactly(method, "GET") ||
               span_starts_with(target, (struct span){"http", 4})) {
        read_url(server, target);
    }
    return true;
}

static void read_header(const struct web_server *server, struct span name, struct span value,
                        struct body *body) {
    if (is_word(name, "Host")) {
        serve_authority(server, value, 0);
    } else if (is_word(name, "Transfer-Encoding")) {
        body->is_chunked = true;
    } else if (is_word(name, "Content-Length") &&
               !(body->has_length && server->dialect & PREFERS_FIRST_LENGTH)) {
        body->has_length = true;
        body->length = number_in(value, 10);
    }
}

/* Returns whether they are complete. A folded line is a further value of the header before it. */
static bool read_headers(const struct web_server *server, struct span *stream, struct body *body) {
    struct span name = {stream->bytes, 0};
    for (struct span line; take_line(server, stream, &line);) {
        if (line.size == 0 || is_exactly(line, "\r")) {
            return true;
        }
        if (!is_among(line.bytes[0], blanks)) {
            name = trimmed(take_until(&line, ":"));
            take(&line, 1);
        }
        read_header(server, name, trimmed(line), body);
    }
    return false;
}

static bool take_chunk_line(const struct web_server *server, struct span *stream,
                            struct span *line) {
    if (!(server->dialect & ENDS_CHUNK_LINES_AT_BOTH)) {
        return take_line(server, stream, line);
    }
    const char *end = memmem(stream->bytes, stream->size, "\r\n", 2);
    *line = take(stream, end ? (size_t)(end - stream->bytes) : stream->size);
    return take_prefix(stream, "\r\n");
}

static bool read_chunks(const struct web_server *server, struct span *stream) {
    for (struct span line; take_chunk_line(server, stream, &line);) {
        uint64_t size = number_in(line, 16);
        if (size == 0) {
            return read_headers(server, stream, &(struct body){0});
        }
        take(stream, size);
        take_chunk_line(server, stream, &line);
    }
    return false;
}

/* Returns whether another message may follow. */
static bool read_request(const struct web_server *server, struct span *stream) {
    struct span line;
    do {
        if (!take_line(server, stream, &line)) {
            return false;
        }
    } while (trimmed(line).size == 0);
    struct body body = {0};
    if (!read_request_line(server, line) || !read_headers(server, stream, &body)) {
        return false;
    }
    if (body.is_chunked && !(body.has_length && server->dialect & PREFERS_LENGTH_TO_CHUNKS)) {
        return read_chunks(server, stream);
    }
    take(stream, body.length);
    return true;
}

/* A hello may follow any request, as it does one that opens a tunnel. */
void web_server_read(const struct web_server *server, struct span stream) {
    do {
        read_hello(server, stream);
    } while (read_request(server, &stream));
}
