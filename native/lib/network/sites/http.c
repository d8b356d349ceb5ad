/*
 * Follows one HTTP/1 request to its end, as RFC 9112 describes it, and finds each site that it
 * names: in a target that is meant for a proxy, and in every Host header. It recognises a request
 * at least as leniently as servers do. From then on it is strict, because servers differ in what
 * they make of a folded line, a bare carriage return or two lengths.
 */
#include "lib/network/sites/scanning.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum part {
    REQUEST_LINE,
    HEADER,
    BODY,
    CHUNK_SIZE,
    CHUNK,
    CHUNK_END,
    TRAILER,
};

enum {
    FTP_PORT = 21,
    HTTP_PORT = 80,
    HTTPS_PORT = 443,
};

static const char version_prefix[] = " http/";

/* ---- Lines ---- */

static bool is_blank(uint8_t byte) {
    return byte == ' ' || byte == '\t' || byte == '\v' || byte == '\f' || byte == '\r';
}

static bool is_token_character(uint8_t byte) {
    return isalnum(byte) || (byte && strchr("!#$%&'*+-.^_`|~", byte));
}

static bool has_version(const struct http_line *line) {
    return line->version_matched == strlen(version_prefix);
}

static void look_for_version(struct http_line *line, char character) {
    if (has_version(line)) {
        return;
    }
    if (tolower((uint8_t)character) == version_prefix[line->version_matched]) {
        line->version_matched++;
    } else {
        line->version_matched = character == ' ' ? 1 : 0;
    }
}

static void keep_character(struct http_line *line, char character) {
    look_for_version(line, character);
    if (line->size + 1 < HTTP_LINE_SIZE) {
        line->start[line->size++] = character;
    } else {
        line->is_cut_short = true;
    }
}

/* Blanks are kept only once something follows them. A NUL is kept as another control character. */
static void add_to_line(struct http_line *line, uint8_t byte) {
    line->has_bare_return |= line->ends_with_return;
    line->ends_with_return = byte == '\r';
    if (is_blank(byte)) {
        line->is_folded |= line->size == 0 && byte != '\r';
        line->has_blank = line->size > 0;
        return;
    }
    if (line->has_blank) {
        line->has_blank = false;
        keep_character(line, ' ');
    }
    keep_character(line, byte ? (char)byte : '\1');
}

/* ---- Values ---- */

/* Returns where the digits end, or NULL if there are none or they overflow. */
static const char *read_number(const char *text, int base, uint64_t *number) {
    size_t digits = strspn(text, base == 16 ? "0123456789abcdefABCDEF" : "0123456789");
    char *end;
    errno = 0;
    *number = strtoull(text, &end, base);
    return digits > 0 && end == text + digits && errno == 0 ? end : NULL;
}

/* Reads HOST[:PORT], whose host may be an address in brackets. Returns false if it is not that. */
static bool read_authority(const char *text, size_t size, uint16_t *port, struct site *site) {
    const char *end = text + size;
    const char *bracket = memchr(text, ']', size);
    const char *after_host = bracket ? bracket : text;
    const char *colon = memchr(after_host, ':', (size_t)(end - after_host));
    size_t host_size = colon ? (size_t)(colon - text) : size;
    if (host_size >= sizeof site->name) {
        return false;
    }
    memcpy(site->name, text, host_size);
    site->name[host_size] = '\0';
    if (!colon || colon + 1 == end) {
        return true;
    }
    uint64_t number;
    bool is_port = read_number(colon + 1, 10, &number) == end && number > 0 && number <= UINT16_MAX;
    *port = (uint16_t)number;
    return is_port;
}

/* ---- The request line ---- */

static uint16_t usual_port(const char *url) {
    if (strncasecmp(url, "https:", strlen("https:")) == 0) {
        return HTTPS_PORT;
    }
    return strncasecmp(url, "ftp:", strlen("ftp:")) == 0 ? FTP_PORT : HTTP_PORT;
}

/* Passes over USER:PASSWORD@, unless it has a character at which a server might end the host. */
static const char *skip_credentials(const char *authority) {
    const char *next = authority;
    while (isalnum((uint8_t)*next) || (*next && strchr("-._~%!$&'()*+,=:", *next))) {
        next++;
    }
    return *next == '@' ? next + 1 : authority;
}

/* Returns where the host starts in a target such as http://example.org/, or NULL for any other. */
static const char *find_authority(const char *target, uint16_t *port) {
    size_t scheme_size = strcspn(target, ":/?# ");
    if (strncmp(target + scheme_size, "://", strlen("://")) != 0) {
        return NULL;
    }
    *port = usual_port(target);
    return skip_credentials(target + scheme_size + strlen("://"));
}

static enum scan_result take_target(struct http_scanner *scanner, const char *target,
                                    struct site *site) {
    bool is_cut_short = scanner->line.is_cut_short;
    if (target[0] == '/' || strncmp(target, "* ", strlen("* ")) == 0) {
        return SCAN_GOES_ON;
    }
    uint16_t port = HTTPS_PORT;
    const char *authority = scanner->opens_tunnel ? target : find_authority(target, &port);
    if (!authority) {
        return is_cut_short ? SCAN_IS_AMBIGUOUS : SCAN_GOES_ON;
    }
    size_t size = strcspn(authority, "/?# ");
    if ((is_cut_short && !authority[size]) || !read_authority(authority, size, &port, site)) {
        return SCAN_IS_AMBIGUOUS;
    }
    site->port = scanner->proxied_port = port;
    return SCAN_FOUND_SITE;
}

static bool has_method(const struct http_line *line, const char *method_and_space) {
    return strncmp(line->start, method_and_space, strlen(method_and_space)) == 0;
}

/* Of a line that is cut short, it is enough that what has been kept could lead to one. */
static bool is_url(const struct http_line *line, const char *target) {
    const char *rest = target;
    while (isalnum((uint8_t)*rest) || (*rest && strchr("+-.", *rest))) {
        rest++;
    }
    size_t compared = line->is_cut_short ? strnlen(rest, strlen("://")) : strlen("://");
    return strncmp(rest, "://", compared) == 0;
}

/*
 * The first version of HTTP has no version in its line. Some servers take any method in that form,
 * or with the version of a related protocol, and then read headers. ICAP's methods are left out,
 * since no such server knows them and their bodies are requests for other sites.
 */
static bool is_request_line(const struct http_line *line) {
    if (has_version(line)) {
        return true;
    }
    size_t method_size = strspn(line->start, "ABCDEFGHIJKLMNOPQRSTUVWXYZ-_");
    if (line->start[method_size] != ' ' || has_method(line, "REQMOD ") ||
        has_method(line, "RESPMOD ")) {
        return false;
    }
    const char *target = line->start + method_size + 1;
    bool starts_host = isalnum((uint8_t)target[0]) || target[0] == '[';
    return target[0] == '/' || target[0] == '*' || is_url(line, target) ||
           (starts_host && has_method(line, "CONNECT "));
}

/* A related protocol's URL, such as one of RTSP, does not ask a proxy for anything. */
static bool has_target_of_http(const struct http_line *line, const char *target) {
    return has_version(line) || has_method(line, "GET ") || has_method(line, "CONNECT ") ||
           strncasecmp(target, "http", strlen("http")) == 0;
}

static enum scan_result take_request_line(struct http_scanner *scanner, struct site *site) {
    const struct http_line *line = &scanner->line;
    if (line->size == 0) {
        return SCAN_GOES_ON; /* Servers pass over empty lines before a request. */
    }
    if (!is_request_line(line)) {
        return SCAN_IS_OVER;
    }
    const char *space = strchr(line->start, ' ');
    if (!space) {
        return SCAN_IS_AMBIGUOUS;
    }
    scanner->part = HEADER;
    scanner->opens_tunnel = has_method(line, "CONNECT ");
    return has_target_of_http(line, space + 1) ? take_target(scanner, space + 1, site)
                                               : SCAN_GOES_ON;
}

/* ---- Headers ---- */

/* Returns the header's value if it has this name, or else NULL. */
static const char *header_value(const struct http_line *line, const char *name) {
    if (strncasecmp(line->start, name, strlen(name)) != 0) {
        return NULL;
    }
    const char *rest = line->start + strlen(name);
    rest += strspn(rest, " ");
    return rest[0] == ':' ? rest + 1 + strspn(rest + 1, " ") : NULL;
}

static enum scan_result take_host(const struct http_scanner *scanner, const char *value,
                                  struct site *site) {
    uint16_t unused_port; /* A server picks the site by the name alone. */
    if (!read_authority(value, strlen(value), &unused_port, site)) {
        return SCAN_IS_AMBIGUOUS;
    }
    site->port = scanner->proxied_port;
    site->may_be_the_proxy = scanner->proxied_port != 0;
    return site->name[0] ? SCAN_FOUND_SITE : SCAN_GOES_ON;
}

static bool take_length(struct http_scanner *scanner, const char *value) {
    uint64_t length;
    const char *end = read_number(value, 10, &length);
    bool agrees = !scanner->has_length || length == scanner->body_left;
    scanner->has_length = true;
    scanner->body_left = length;
    return end && !*end && agrees;
}

/* Only `chunked` says where a request ends, and it must come last. */
static bool take_encoding(struct http_scanner *scanner, const char *value) {
    const char *comma = strrchr(value, ',');
    const char *last = comma ? comma + 1 + strspn(comma + 1, " ") : value;
    scanner->is_chunked = true;
    return strcasecmp(last, "chunked") == 0;
}

static enum scan_result take_header(struct http_scanner *scanner, struct site *site) {
    const char *host = header_value(&scanner->line, "Host");
    const char *length = header_value(&scanner->line, "Content-Length");
    const char *encoding = header_value(&scanner->line, "Transfer-Encoding");
    if ((host || length || encoding) && scanner->line.is_cut_short) {
        return SCAN_IS_AMBIGUOUS;
    }
    if (host) {
        return take_host(scanner, host, site);
    }
    if ((length && !take_length(scanner, length)) ||
        (encoding && !take_encoding(scanner, encoding))) {
        return SCAN_IS_AMBIGUOUS;
    }
    return SCAN_GOES_ON;
}

static enum scan_result end_headers(struct http_scanner *scanner) {
    if (scanner->part == TRAILER) {
        return SCAN_ENDED_MESSAGE;
    }
    if (scanner->is_chunked && scanner->has_length) {
        return SCAN_IS_AMBIGUOUS;
    }
    scanner->part = scanner->is_chunked ? CHUNK_SIZE : BODY;
    return scanner->is_chunked || scanner->body_left > 0 ? SCAN_GOES_ON : SCAN_ENDED_MESSAGE;
}

/* ---- The body ---- */

static enum scan_result take_chunk_size(struct http_scanner *scanner) {
    const char *end = read_number(scanner->line.start, 16, &scanner->body_left);
    if (!end) {
        return SCAN_IS_AMBIGUOUS;
    }
    bool has_extension = end[strspn(end, " ")] == ';';
    if (!has_extension && (*end || scanner->line.is_cut_short)) {
        return SCAN_IS_AMBIGUOUS;
    }
    scanner->part = scanner->body_left > 0 ? CHUNK : TRAILER;
    return SCAN_GOES_ON;
}

static bool is_in_body(const struct http_scanner *scanner) {
    return scanner->part == BODY || scanner->part == CHUNK;
}

/* The last byte is left to http_scan, which says what it ends. */
size_t http_skip_body(struct http_scanner *scanner, size_t size) {
    if (!is_in_body(scanner)) {
        return 0;
    }
    size_t skipped = size < scanner->body_left ? size : scanner->body_left - 1;
    scanner->body_left -= skipped;
    return skipped;
}

static enum scan_result take_body_byte(struct http_scanner *scanner) {
    if (--scanner->body_left > 0) {
        return SCAN_GOES_ON;
    }
    if (scanner->part == BODY) {
        return SCAN_ENDED_MESSAGE;
    }
    scanner->part = CHUNK_END;
    return SCAN_GOES_ON;
}

/* ---- The whole request ---- */

static enum scan_result take_line(struct http_scanner *scanner, struct site *site) {
    const struct http_line *line = &scanner->line;
    if (scanner->part == REQUEST_LINE) {
        return take_request_line(scanner, site);
    }
    /* Some servers take a line feed alone for part of a chunk's extension. */
    bool frames_chunk = scanner->part == CHUNK_SIZE || scanner->part == CHUNK_END;
    if (line->is_folded || (frames_chunk && !line->ends_with_return)) {
        return SCAN_IS_AMBIGUOUS;
    }
    switch (scanner->part) {
    case CHUNK_SIZE:
        return take_chunk_size(scanner);
    case CHUNK_END:
        scanner->part = CHUNK_SIZE;
        return line->size == 0 ? SCAN_GOES_ON : SCAN_IS_AMBIGUOUS;
    default:
        return line->size == 0 ? end_headers(scanner) : take_header(scanner, site);
    }
}

static bool is_in_method(const struct http_scanner *scanner) {
    const struct http_line *line = &scanner->line;
    return scanner->part == REQUEST_LINE && !line->has_blank && !line->is_cut_short &&
           !memchr(line->start, ' ', line->size);
}

enum scan_result http_scan(struct http_scanner *scanner, uint8_t byte, struct site *site) {
    if (is_in_body(scanner)) {
        return take_body_byte(scanner);
    }
    if (byte == '\n') {
        scanner->line.start[scanner->line.size] = '\0';
        enum scan_result result = take_line(scanner, site);
        scanner->line = (struct http_line){0};
        return result;
    }
    if (is_in_method(scanner) && !is_blank(byte) && !is_token_character(byte)) {
        return SCAN_IS_OVER;
    }
    add_to_line(&scanner->line, byte);
    /* A server that ends a line at a carriage return would act before any line feed has come. */
    bool is_ambiguous = scanner->line.has_bare_return &&
                        (scanner->part != REQUEST_LINE || is_request_line(&scanner->line));
    return is_ambiguous ? SCAN_IS_AMBIGUOUS : SCAN_GOES_ON;
}
