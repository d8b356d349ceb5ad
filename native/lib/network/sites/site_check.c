#include "lib/network/sites/site_check.h"

#include "lib/network/backend.h"
#include "lib/network/egress.h"
#include "lib/network/sites/scanning.h"
#include "lib/service/report.h"
#include "lib/service/service.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <sys/param.h>

enum {
    COPY_SIZE = 64 * 1024
};

enum stage {
    BETWEEN_MESSAGES,
    IN_TLS,
    IN_HTTP,
    OVER,
};

static struct site_check {
    struct request_header caller;
    union {
        struct tls_scanner tls;
        struct http_scanner http;
    };
    enum stage stage;
    uint16_t port; /* that of `asked`, until a proxy is asked to open a tunnel to another */
    struct address asked;
    struct site found;   /* The scanners write it. */
    struct site allowed; /* the latest that has passed; its port is 0 if there is none */
} checks[MAX_SITE_CHECKS];

struct site_check *site_check_start(uint32_t slot, const struct address *asked,
                                    const struct request_header *caller) {
    struct site_check *check = &checks[slot % MAX_SITE_CHECKS];
    *check = (struct site_check){.caller = *caller, .asked = *asked, .port = asked->port};
    return check;
}

bool site_check_is_over(const struct site_check *check) {
    return check->stage == OVER;
}

/* Returns false unless the name is an IP address, which for IPv6 may be in brackets. */
static bool read_address(const struct site *site, struct address *address) {
    char bare[sizeof site->name];
    size_t size = strlen(site->name);
    bool has_brackets = site->name[0] == '[' && site->name[size - 1] == ']';
    (void)snprintf(bare, sizeof bare, "%.*s", (int)size - (has_brackets ? 2 : 0),
                   site->name + (has_brackets ? 1 : 0));
    *address = address_at_port(address_wildcard(true), site->port);
    return inet_pton(AF_INET, bare, address->bytes + V4_OFFSET) == 1 ||
           inet_pton(AF_INET6, bare, address->bytes) == 1;
}

/* Spells the name as rules do. Returns false if it could hide another, as "a.org/.b.org" does. */
static bool normalise(struct site *site) {
    struct address address;
    if (read_address(site, &address)) {
        return true;
    }
    size_t size = strlen(site->name);
    if (size > 0 && site->name[size - 1] == '.') {
        site->name[--size] = '\0';
    }
    for (char *next = site->name; *next; next++) {
        *next = (char)tolower((uint8_t)*next);
    }
    return size > 0 && strspn(site->name, "abcdefghijklmnopqrstuvwxyz0123456789-_.") == size;
}

static bool is_allowed(const struct site *site) {
    struct address address;
    return read_address(site, &address) ? egress_allows(&address, PROTOCOL_TCP)
                                        : egress_allows_site(site->name, site->port);
}

/* Returns whether the connection goes on all the same. */
static bool refuse(const struct site_check *check, enum report_kind kind, const char *text) {
    report_send(&(struct report_details){
        .kind = kind, .guest = &check->caller, .audited = plan->audit, .text = text});
    return plan->audit;
}

static bool refuse_ambiguous(struct site_check *check) {
    char destination[DESTINATION_TEXT_SIZE];
    egress_spell(&check->asked, PROTOCOL_TCP, destination);
    check->stage = OVER;
    return refuse(check, REPORT_UNCLEAR_SITE, destination);
}

static bool is_allowed_as_the_proxy(const struct site_check *check, struct site site) {
    site.port = check->asked.port;
    return site.may_be_the_proxy && is_allowed(&site);
}

static bool judge_site(struct site_check *check) {
    struct site site = check->found;
    site.port = site.port ? site.port : check->port;
    if (!normalise(&site)) {
        return refuse_ambiguous(check);
    }
    if (is_allowed(&site)) {
        check->allowed = site;
        return true;
    }
    if (is_allowed_as_the_proxy(check, site)) {
        return true;
    }
    char destination[DESTINATION_TEXT_SIZE];
    (void)snprintf(destination, sizeof destination, "%s:%u", site.name, site.port);
    return refuse(check, REPORT_NO_SITE, destination);
}

static void start_message(struct site_check *check, uint8_t first_byte) {
    check->found = (struct site){0};
    if (tls_starts_with(first_byte)) {
        check->stage = IN_TLS;
        check->tls = (struct tls_scanner){0};
    } else {
        check->stage = IN_HTTP;
        check->http = (struct http_scanner){0};
    }
}

static enum scan_result scan_byte(struct site_check *check, uint8_t byte) {
    if (check->stage == BETWEEN_MESSAGES) {
        start_message(check, byte);
    }
    return check->stage == IN_TLS ? tls_scan(&check->tls, byte, &check->found)
                                  : http_scan(&check->http, byte, &check->found);
}

/* Each of the next two returns whether the bytes may be sent. */

static bool admit_byte(struct site_check *check, uint8_t byte) {
    switch (scan_byte(check, byte)) {
    case SCAN_FOUND_SITE:
        return judge_site(check);
    case SCAN_IS_AMBIGUOUS:
        return refuse_ambiguous(check);
    case SCAN_IS_OVER:
        check->stage = OVER;
        return true;
    case SCAN_ENDED_MESSAGE:
        if (check->http.opens_tunnel && check->http.proxied_port) {
            check->port = check->http.proxied_port;
        }
        check->stage = BETWEEN_MESSAGES;
        return true;
    default:
        return true;
    }
}

static bool admit(struct site_check *check, const char *bytes, size_t size) {
    for (size_t done = 0; done < size && check->stage != OVER;) {
        if (check->stage == IN_HTTP) {
            done += http_skip_body(&check->http, size - done);
        }
        if (done < size && !admit_byte(check, (uint8_t)bytes[done++])) {
            return false;
        }
    }
    return true;
}

long site_check_send(struct site_check *check, int socket, struct span data) {
    /* The guest can rewrite its ring at any moment, so the copy is both checked and sent. */
    static char copy[COPY_SIZE];
    size_t size = MIN(data.size, sizeof copy);
    memcpy(copy, data.bytes, size);
    struct site_check after = *check;
    if (!admit(&after, copy, size)) {
        return -EACCES;
    }
    long sent = backend_send(socket, (struct span){copy, size});
    if (sent == (long)size) {
        *check = after;
    } else if (sent > 0) {
        admit(check, copy, (size_t)sent);
    }
    return sent;
}

bool site_check_end(struct site_check *check) {
    return check->stage != IN_HTTP || check->http.line.size == 0 || admit_byte(check, '\n');
}

bool site_check_still_holds(const struct site_check *check) {
    return !check->allowed.port || plan->audit || is_allowed(&check->allowed);
}
