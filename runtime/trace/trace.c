/*
 * Each line is one write of less than PIPE_BUF bytes, so that those of different threads do not
 * mix. A call is printed when it returns, or in two halves if it waits.
 */
#include "trace/trace.h"

#include "trace/decoding.h"
#include "trace_shapes.h"

#include <linux/futex.h>
#include <linux/limits.h>
#include <time.h>
#include <unistd.h>

enum {
    ENDING_SIZE = 128, /* kept free for the result */
    NAP_NANOS = 1000 * 1000,
};

bool trace_is_on;

void trace_start(void) {
    trace_is_on = shared->boot.traced;
}

static struct text begin_line(char bytes[PIPE_BUF]) {
    const struct thread *thread = current_thread();
    struct text line = text_in(bytes, PIPE_BUF - ENDING_SIZE);
    text_add(&line, "[pid ");
    add_decimal(&line, thread->process->pid);
    if (thread->tid != thread->process->pid) {
        text_add(&line, " tid ");
        add_decimal(&line, thread->tid);
    }
    text_add(&line, "] ");
    return line;
}

static void make_room_for_ending(struct text *line) {
    bool is_cut = line->length + 1 == line->capacity;
    line->capacity = PIPE_BUF;
    text_add(line, is_cut ? "..." : "");
}

static void print(struct text *line) {
    conceal_in_line(line);
    line->bytes[line->length++] = '\n';
    for (size_t done = 0; done < line->length;) {
        long count = host(SYS_write, STDERR_FILENO, line->bytes + done, line->length - done);
        if (count == -EAGAIN) {
            uint32_t never = 0;
            struct timespec nap = {.tv_nsec = NAP_NANOS};
            host(SYS_futex, &never, FUTEX_WAIT_PRIVATE, 0, &nap);
        } else if (count <= 0 && count != -EINTR) {
            return;
        }
        done += count > 0 ? (size_t)count : 0;
    }
}

static const struct signature *signature_of(const struct traced_call *call) {
    static const struct signature unknown = {
        .result = SHAPE_LONG,
        .arguments = {SHAPE_HEX, SHAPE_HEX, SHAPE_HEX, SHAPE_HEX, SHAPE_HEX, SHAPE_HEX},
        .input_count = MAX_ARGUMENTS,
    };
    return call->number < SYSCALL_LIMIT && signatures[call->number].name[0]
               ? &signatures[call->number]
               : &unknown;
}

static void add_name(struct text *line, const struct traced_call *call) {
    if (signature_of(call)->name[0]) {
        text_add(line, signature_of(call)->name);
    } else {
        text_add(line, "syscall_");
        add_hex(line, call->number);
    }
}

/* A shape that adds nothing stands for an argument that this call does not use. */
static void add_arguments(struct text *line, const struct traced_call *call, size_t end) {
    const uint8_t *shapes = signature_of(call)->arguments;
    for (size_t i = call->shown; i < end && shapes[i]; i++) {
        size_t before = line->length;
        text_add(line, i > call->shown ? ", " : "");
        size_t start = line->length;
        add_in_shape(line, shapes[i], (struct argument){call, i, call->arguments[i]});
        line->length = line->length == start && start + 1 < line->capacity ? before : line->length;
    }
}

static void print_beginning(struct traced_call *call, const char *ending) {
    char bytes[PIPE_BUF];
    struct text line = begin_line(bytes);
    const struct signature *signature = signature_of(call);
    add_name(&line, call);
    text_add(&line, "(");
    add_arguments(&line, call, signature->input_count);
    call->shown = signature->input_count;
    call->is_split = true;
    make_room_for_ending(&line);
    bool has_more = call->shown < MAX_ARGUMENTS && signature->arguments[call->shown];
    text_add(&line, has_more && call->shown > 0 ? "," : "");
    text_add(&line, ending);
    print(&line);
}

static void print_result(const struct traced_call *call) {
    char bytes[PIPE_BUF];
    struct text line = begin_line(bytes);
    text_add(&line, call->is_split ? "<... " : "");
    add_name(&line, call);
    text_add(&line, call->is_split ? " resumed>" : "(");
    add_arguments(&line, call, MAX_ARGUMENTS);
    make_room_for_ending(&line);
    text_add(&line, ") = ");
    if (is_error(call->result)) {
        add_error(&line, call->result);
    } else {
        add_in_shape(&line, signature_of(call)->result,
                     (struct argument){call, 0, (uint64_t)call->result});
    }
    print(&line);
}

static bool is_refused(uint32_t number) {
    return shared->boot.verdicts[number] && !(shared->boot.verdicts[number] & VERDICT_AUDITED);
}

long trace_call(long (*serve)(const struct registers *saved, uint32_t number)) {
    struct thread *thread = current_thread();
    const struct registers *saved = &thread->registers;
    struct traced_call call = {
        .number = (uint32_t)saved->rax,
        .arguments = {saved->rdi, saved->rsi, saved->rdx, saved->r10, saved->r8, saved->r9},
    };
    if (call.number == SYS_exit || call.number == SYS_exit_group) {
        print_beginning(&call, is_refused(call.number) ? " <unfinished ...>" : ") = ?");
    }
    int caller = thread->tid;
    thread->traced_call = &call;
    call.result = serve(saved, call.number);
    thread->traced_call = NULL;
    if (thread->tid == caller) { /* A forked child has made no call yet. */
        print_result(&call);
    }
    return call.result;
}

void trace_note_waiting(void) {
    struct traced_call *call = current_thread()->traced_call;
    if (call && !call->is_split) {
        print_beginning(call, " <unfinished ...>");
    }
}

void trace_note_first_program(const char *const *arguments) {
    char bytes[PIPE_BUF];
    struct text line = begin_line(bytes);
    text_add(&line, "+++ started ");
    shape_words(&line, (struct argument){.value = (uintptr_t)arguments});
    make_room_for_ending(&line);
    text_add(&line, " +++");
    print(&line);
}

void trace_note_new_program(void) {
    print_result(
        &(struct traced_call){.number = SYS_execve, .shown = MAX_ARGUMENTS, .is_split = true});
}

void trace_note_signal(int number, const siginfo_t *info) {
    char bytes[PIPE_BUF];
    struct text line = begin_line(bytes);
    text_add(&line, "--- ");
    add_signal(&line, number);
    text_add(&line, " {si_code=");
    add_decimal(&line, info->si_code);
    if (number == SIGCHLD || info->si_code == SI_USER || info->si_code == SI_TKILL) {
        text_add(&line, ", si_pid=");
        add_decimal(&line, info->si_pid);
    }
    text_add(&line, "} ---");
    print(&line);
}
