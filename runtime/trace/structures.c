/* The shapes of structures. One that cannot be read, or was not filled in, is given as an address.
 */
#include "trace/decoding.h"
#include "trace_shapes.h"

#include "thread.h"

#include <linux/openat2.h>
#include <linux/sched.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <sys/wait.h>

enum {
    SHOWN_ELEMENTS = 8
};

static bool fetch(struct text *line, struct argument argument, void *copy, size_t size) {
    bool is_readable = argument.value && copy_in(copy, argument.value, size) == 0;
    if (!is_readable) {
        shape_pointer(line, argument);
    }
    return is_readable;
}

static bool has_failed(struct text *line, struct argument argument) {
    if (argument.call->result < 0) {
        shape_pointer(line, argument);
    }
    return argument.call->result < 0;
}

static bool fetch_result(struct text *line, struct argument argument, void *copy, size_t size) {
    return !has_failed(line, argument) && fetch(line, argument, copy, size);
}

static uint64_t next_value(struct argument argument) {
    return argument.call->arguments[argument.index + 1];
}

static void add_field(struct text *line, const char *lead, int64_t number) {
    text_add(line, lead);
    add_decimal(line, number);
}

/* Starts the element of a list, or ends the list and returns false. */
static bool has_element(struct text *line, guest_ptr list, size_t index, size_t count, void *copy,
                        size_t size) {
    text_add(line, index == 0 ? "[" : "");
    text_add(line, index > 0 && index < count ? ", " : "");
    if (index < count && index < SHOWN_ELEMENTS && copy_in(copy, list + index * size, size) == 0) {
        return true;
    }
    text_add(line, index < count ? "...]" : "]");
    return false;
}

void shape_out_status(struct text *line, struct argument argument) {
    struct stat status;
    if (fetch_result(line, argument, &status, sizeof status)) {
        text_add(line, "{st_mode=");
        add_file_mode(line, status.st_mode);
        add_field(line, ", st_size=", status.st_size);
        text_add(line, ", ...}");
    }
}

void shape_out_statx(struct text *line, struct argument argument) {
    struct statx status;
    if (fetch_result(line, argument, &status, sizeof status)) {
        text_add(line, "{stx_mode=");
        add_file_mode(line, status.stx_mode);
        add_field(line, ", stx_size=", (int64_t)status.stx_size);
        text_add(line, ", ...}");
    }
}

void shape_time(struct text *line, struct argument argument) {
    struct timespec time;
    if (fetch(line, argument, &time, sizeof time)) {
        add_field(line, "{tv_sec=", time.tv_sec);
        add_field(line, ", tv_nsec=", time.tv_nsec);
        text_add(line, "}");
    }
}

void shape_out_time(struct text *line, struct argument argument) {
    if (!has_failed(line, argument)) {
        shape_time(line, argument);
    }
}

void shape_out_pair(struct text *line, struct argument argument) {
    int ends[2];
    if (fetch_result(line, argument, ends, sizeof ends)) {
        add_field(line, "[", ends[0]);
        add_field(line, ", ", ends[1]);
        text_add(line, "]");
    }
}

void shape_out_wait_status(struct text *line, struct argument argument) {
    int status;
    if (argument.call->result == 0) {
        shape_pointer(line, argument);
    } else if (fetch_result(line, argument, &status, sizeof status)) {
        if (WIFEXITED(status)) {
            add_field(line, "[exited with ", WEXITSTATUS(status));
        } else if (WIFCONTINUED(status)) {
            text_add(line, "[continued");
        } else {
            text_add(line, WIFSTOPPED(status) ? "[stopped by " : "[killed by ");
            add_signal(line, WIFSTOPPED(status) ? WSTOPSIG(status) : WTERMSIG(status));
        }
        text_add(line, "]");
    }
}

static void add_signal_set(struct text *line, uint64_t set) {
    int members = 0;
    for (uint64_t rest = set; rest; rest &= rest - 1) {
        members++;
    }
    bool inverts = members > SIGNAL_COUNT / 2;
    text_add(line, inverts ? "~[" : "[");
    for (set = inverts ? ~set : set; set; set &= set - 1) {
        add_signal(line, __builtin_ctzll(set) + 1);
        text_add(line, set & (set - 1) ? " " : "");
    }
    text_add(line, "]");
}

void shape_signals(struct text *line, struct argument argument) {
    uint64_t set;
    if (fetch(line, argument, &set, sizeof set)) {
        add_signal_set(line, set);
    }
}

void shape_out_signals(struct text *line, struct argument argument) {
    if (!has_failed(line, argument)) {
        shape_signals(line, argument);
    }
}

void shape_action(struct text *line, struct argument argument) {
    struct signal_action action;
    if (fetch(line, argument, &action, sizeof action)) {
        text_add(line, "{sa_handler=");
        if (action.handler > (guest_ptr)SIG_IGN) {
            add_hex(line, action.handler);
        } else {
            text_add(line, action.handler ? "SIG_IGN" : "SIG_DFL");
        }
        text_add(line, ", sa_mask=");
        add_signal_set(line, action.mask);
        text_add(line, ", sa_flags=");
        add_flags(line, action_flags, (uint32_t)action.flags);
        text_add(line, "}");
    }
}

void shape_open_how(struct text *line, struct argument argument) {
    struct open_how how;
    if (fetch(line, argument, &how, sizeof how)) {
        text_add(line, "{flags=");
        shape_open(line, (struct argument){.value = how.flags});
        text_add(line, ", mode=");
        add_octal(line, how.mode);
        text_add(line, ", resolve=");
        add_flags(line, resolve_flags, (uint32_t)how.resolve);
        text_add(line, "}");
    }
}

void shape_clone_arguments(struct text *line, struct argument argument) {
    struct clone_args given;
    if (fetch(line, argument, &given, CLONE_ARGS_SIZE_VER0)) {
        text_add(line, "{flags=");
        shape_clone_flags(line, (struct argument){.value = given.flags | given.exit_signal});
        text_add(line, ", ...}");
    }
}

union any_address {
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
    struct sockaddr_un local;
};

static void add_host(struct text *line, const uint8_t *bytes, bool is_v6, uint16_t port) {
    add_field(line, ", port=", __builtin_bswap16(port));
    text_add(line, ", address=\"");
    for (size_t i = 0; i < (is_v6 ? 8 : 4); i++) {
        text_add(line, i == 0 ? "" : is_v6 ? ":" : ".");
        text_add_number(line, is_v6 ? bytes[2 * i] << 8 | bytes[2 * i + 1] : bytes[i],
                        is_v6 ? 16 : 10);
    }
    text_add(line, "\"");
}

static void add_socket_name(struct text *line, const struct sockaddr_un *address, size_t size) {
    bool is_abstract = address->sun_path[0] == '\0';
    size_t length = is_abstract;
    while (length < size && (is_abstract || address->sun_path[length])) {
        length++;
    }
    text_add(line, is_abstract ? ", path=@" : ", path=");
    add_bytes(line, address->sun_path + is_abstract, length - is_abstract);
}

static void add_address(struct text *line, struct argument argument, size_t size) {
    union any_address address = {0};
    size = smaller(size, sizeof address.local);
    if (!fetch(line, argument, &address, size)) {
        return;
    }
    sa_family_t family = address.local.sun_family;
    text_add(line, "{sa_family=");
    add_choice(line, family_choices, family);
    if (family == AF_INET) {
        add_host(line, (const uint8_t *)&address.v4.sin_addr, false, address.v4.sin_port);
    } else if (family == AF_INET6) {
        add_host(line, address.v6.sin6_addr.s6_addr, true, address.v6.sin6_port);
    } else if (family == AF_UNIX && size > sizeof family) {
        add_socket_name(line, &address.local, size - sizeof family);
    }
    text_add(line, "}");
}

/* Its size follows it. */
void shape_address(struct text *line, struct argument argument) {
    add_address(line, argument, (socklen_t)next_value(argument));
}

/* A pointer to its size follows it. If the buffer was smaller, that counts what lies behind it. */
void shape_out_address(struct text *line, struct argument argument) {
    socklen_t size;
    if (argument.call->result < 0 || copy_in(&size, next_value(argument), sizeof size) < 0) {
        shape_pointer(line, argument);
    } else {
        add_address(line, argument, size);
    }
}

/* Shows `left` bytes of them in all. */
static void add_segments(struct text *line, guest_ptr list, size_t count, size_t left) {
    struct iovec part;
    for (size_t i = 0; has_element(line, list, i, count, &part, sizeof part); i++) {
        text_add(line, "{iov_base=");
        add_data(line, (guest_ptr)part.iov_base, smaller(part.iov_len, left));
        left -= smaller(part.iov_len, left);
        add_field(line, ", iov_len=", (int64_t)part.iov_len);
        text_add(line, "}");
    }
}

/* Their count follows them. */
void shape_segments(struct text *line, struct argument argument) {
    add_segments(line, argument.value, (uint32_t)next_value(argument), SIZE_MAX);
}

void shape_out_segments(struct text *line, struct argument argument) {
    if (!has_failed(line, argument)) {
        add_segments(line, argument.value, (uint32_t)next_value(argument),
                     (size_t)argument.call->result);
    }
}

static void add_message(struct text *line, struct argument argument, size_t size) {
    struct msghdr message;
    if (fetch(line, argument, &message, sizeof message)) {
        text_add(line, "{msg_name=");
        add_address(line, (struct argument){.value = (guest_ptr)message.msg_name},
                    message.msg_namelen);
        text_add(line, ", msg_iov=");
        add_segments(line, (guest_ptr)message.msg_iov, message.msg_iovlen, size);
        add_field(line, ", msg_controllen=", (int64_t)message.msg_controllen);
        text_add(line, "}");
    }
}

void shape_message(struct text *line, struct argument argument) {
    add_message(line, argument, SIZE_MAX);
}

void shape_out_message(struct text *line, struct argument argument) {
    if (!has_failed(line, argument)) {
        add_message(line, argument, (size_t)argument.call->result);
    }
}

/* Their count follows them. */
void shape_polled(struct text *line, struct argument argument) {
    struct pollfd polled;
    size_t count = (uint32_t)next_value(argument);
    for (size_t i = 0; has_element(line, argument.value, i, count, &polled, sizeof polled); i++) {
        add_field(line, "{fd=", polled.fd);
        text_add(line, ", events=");
        add_flags(line, poll_flags, (uint16_t)polled.events);
        if (argument.call->result > 0 && polled.revents) {
            text_add(line, ", revents=");
            add_flags(line, poll_flags, (uint16_t)polled.revents);
        }
        text_add(line, "}");
    }
}

static void add_event(struct text *line, const struct epoll_event *event) {
    text_add(line, "{events=");
    add_flags(line, epoll_flags, event->events);
    text_add(line, ", data=");
    add_hex(line, event->data.u64);
    text_add(line, "}");
}

void shape_event(struct text *line, struct argument argument) {
    struct epoll_event event;
    if (fetch(line, argument, &event, sizeof event)) {
        add_event(line, &event);
    }
}

void shape_out_events(struct text *line, struct argument argument) {
    struct epoll_event event;
    if (has_failed(line, argument)) {
        return;
    }
    size_t count = (size_t)argument.call->result;
    for (size_t i = 0; has_element(line, argument.value, i, count, &event, sizeof event); i++) {
        add_event(line, &event);
    }
}
