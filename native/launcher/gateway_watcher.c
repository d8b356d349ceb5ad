#include "launcher/gateway_watcher.h"

#include "launcher/confinement.h"
#include "launcher/secrets.h"
#include "lib/confine/descriptors.h"
#include "lib/confine/fail.h"
#include "lib/confine/privileges.h"
#include "lib/service/report.h"
#include "lib/service/service.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    LINE_SIZE = 2048,
    LARGEST_FILE = 16 << 20,
    START_PATIENCE_MILLIS = 120000,
};

static const struct report_form {
    const char *word;
    enum report_kind kind;
    bool audited;
} forms[] = {
    {"denied ", REPORT_NO_REQUEST, false},
    {"audited ", REPORT_NO_REQUEST, true},
    {"unclear ", REPORT_UNCLEAR_REQUEST, false},
    {"failed ", REPORT_GATEWAY_FAILED, false},
};

static int output_fd = -1;
static int answer_fd = -1;
static bool is_serving;

void gateway_watcher_setup(int from_gateway, int to_gateway) {
    output_fd = from_gateway;
    answer_fd = to_gateway;
}

static void await_output(void) {
    if (poll(&(struct pollfd){.fd = output_fd, .events = POLLIN}, 1, START_PATIENCE_MILLIS) == 0) {
        fail(NULL, "the gateway has not started within %d s (%s)", START_PATIENCE_MILLIS / 1000,
             plan->gateway.origin);
    }
}

static _Noreturn void fail_with_gateway(void) {
    bool has_limit = plan->limits[LIMIT_MEMORY].amount > 0;
    fail(has_limit ? "if nothing above says why: it takes 40 MiB or more of `resources.memory`"
                   : NULL,
         "the gateway %s (%s)",
         is_serving ? "has ended, so the sandbox ends too" : "could not start",
         plan->gateway.origin);
}

static char take_byte(void) {
    static char buffer[PIPE_BUF];
    static ssize_t size;
    static ssize_t taken;
    if (taken == size) {
        if (!is_serving) {
            await_output();
        }
        size = read(output_fd, buffer, sizeof buffer);
        taken = 0;
    }
    if (size <= 0) {
        fail_with_gateway();
    }
    return buffer[taken++];
}

/* A line that is too long is cut short. */
static void take_line(char line[LINE_SIZE]) {
    size_t size = 0;
    for (char byte; (byte = take_byte()) != '\n';) {
        if (size < LINE_SIZE - 1) {
            line[size++] = byte;
        }
    }
    line[size] = '\0';
}

static const char *after(const char *line, const char *word) {
    return strncmp(line, word, strlen(word)) == 0 ? line + strlen(word) : NULL;
}

static void pass_on(char *line) {
    for (char *next = line; *next;) {
        size_t length = printable_length((const unsigned char *)next);
        if (length == 0) {
            *next = '?';
        }
        next += length ? length : 1;
    }
    char text[LINE_SIZE + sizeof "\r\n"];
    print_text(text, (size_t)snprintf(text, sizeof text, "%s%s", line, message_line_end));
}

struct gateway_file gateway_watcher_take_file(void) {
    char line[LINE_SIZE];
    for (take_line(line); !after(line, "file "); take_line(line)) {
        pass_on(line);
    }
    struct gateway_file file = {.size = strtoul(after(line, "file "), NULL, 10)};
    if (file.size > LARGEST_FILE) {
        fail(NULL, "the host's certificate authorities take over %d MiB", LARGEST_FILE >> 20);
    }
    file.bytes = must_allocate(file.size + 1, 1);
    for (size_t i = 0; i < file.size; i++) {
        file.bytes[i] = take_byte();
    }
    return file;
}

static void acknowledge(void) {
    if (write(answer_fd, "", 1) < 0) {
        return; /* It has ended, which the next read finds. */
    }
}

static void take_report(char *line) {
    for (const struct report_form *form = forms; form < forms + sizeof forms / sizeof *forms;
         form++) {
        const char *text = after(line, form->word);
        if (text) {
            report_send(&(struct report_details){
                .kind = form->kind, .audited = form->audited, .text = text});
            acknowledge();
            return;
        }
    }
    pass_on(line);
}

static _Noreturn void watch(pid_t outer_init) {
    secrets_forget();
    follow_parent(outer_init, SIGKILL);
    const int kept[] = {report_fd, output_fd, answer_fd};
    keep_only_descriptors(kept, sizeof kept / sizeof *kept);
    confine_insider("liteshield-gate");
    is_serving = true;
    for (;;) {
        char line[LINE_SIZE];
        take_line(line);
        take_report(line);
    }
}

void gateway_watcher_start(void) {
    if (output_fd < 0) {
        return;
    }
    pid_t outer_init = getpid();
    if (must(fork(), "start the gateway's watcher") == 0) {
        watch(outer_init);
    }
    close(output_fd);
    close(answer_fd);
}
