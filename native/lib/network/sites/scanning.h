/*
 * Scanners find the site that a client asks for in the bytes that it sends. They take one byte at
 * a time and keep a fixed amount of state, so it does not matter how the bytes are split, and none
 * has to be held back. Every byte is hostile.
 */
#pragma once

#include "ipc/dns.h"

#include <stddef.h>

enum scan_result {
    SCAN_GOES_ON,
    SCAN_FOUND_SITE,    /* The scan goes on after this too. */
    SCAN_ENDED_MESSAGE, /* Another may follow, and only HTTP gives this. */
    SCAN_IS_OVER,       /* No later byte names a site, or this is another protocol. */
    SCAN_IS_AMBIGUOUS,  /* A server might find a site in it that the scanner would not. */
};

struct site {
    char name[DNS_NAME_SIZE]; /* as it was sent, which need not be a valid name; never has a NUL */
    uint16_t port;            /* what a proxy is asked to connect to, or else 0 */
    bool may_be_the_proxy;    /* Some clients put the proxy's own name in the Host header. */
};

/* ---- A TLS ClientHello, with its server_name extension ---- */

enum {
    TLS_RECORD_HEADER_SIZE = 5
};

/* It starts as zeros. */
struct tls_scanner {
    uint8_t record_header[TLS_RECORD_HEADER_SIZE];
    uint8_t record_header_size;
    uint32_t record_left;
    uint8_t field;
    uint8_t field_size; /* how many of the field's bytes have come */
    uint32_t value;     /* those bytes, as a number */
    uint32_t skip_left; /* bytes before the field that do not matter */
    uint32_t message_left;
    uint32_t extension_type;
    uint32_t name_left;
    uint32_t name_size;
    bool has_known_version;
    bool has_name_list;
};

/* Whether a stream that starts with this byte is for this scanner, and not for HTTP's. */
bool tls_starts_with(uint8_t byte);

/* `site` must be the same for every byte, as the name is collected in it. */
enum scan_result tls_scan(struct tls_scanner *scanner, uint8_t byte, struct site *site);

/* ---- One HTTP/1 request, with its target and its Host header ---- */

enum {
    HTTP_LINE_SIZE = DNS_NAME_SIZE + 64
};

/* It starts as zeros. */
struct http_scanner {
    uint8_t part;
    bool is_chunked;
    bool has_length;
    bool opens_tunnel;
    uint16_t proxied_port;
    uint64_t body_left;
    struct http_line {
        char start[HTTP_LINE_SIZE]; /* with each run of blanks as one space */
        uint16_t size;
        bool is_cut_short;
        bool is_folded;
        bool has_blank;
        bool ends_with_return;
        bool has_bare_return;
        uint8_t version_matched; /* how much of " HTTP/" has been seen */
    } line;
};

enum scan_result http_scan(struct http_scanner *scanner, uint8_t byte, struct site *site);

/* Passes over up to `size` bytes if they are those of a body, and returns how many. */
size_t http_skip_body(struct http_scanner *scanner, size_t size);
