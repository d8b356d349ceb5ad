#include "kvm/gdb/session.h"

#include "ipc/boot.h"
#include "ipc/gdb_numbers.h"
#include "kvm/gdb/breakpoints.h"
#include "kvm/gdb/registers.h"
#include "kvm/gdb/wire.h"
#include "kvm/signals.h"

#include <elf.h>
#include <linux/limits.h>

enum {
    MAX_AUXILIARY_ENTRIES = 64,
    LONGEST_TRANSFER = PACKET_SIZE / 2 - 1,
};

enum next_step {
    ANSWER,
    RESUME,
    LEAVE,
};

struct conversation {
    struct thread *reporter;
    struct thread *selected;
    struct stop *stop;
    struct request request;
};

static const char features[] = "PacketSize=4000;swbreak+;exec-events+;QCatchSyscalls+;"
                               "qXfer:features:read+;qXfer:auxv:read+;qXfer:exec-file:read+";
static const char target[] =
    "<target><architecture>i386:x86-64</architecture><osabi>GNU/Linux</osabi></target>";

static struct {
    bool is_first;
    char path[PATH_MAX];
    Elf64_auxv_t auxiliary[MAX_AUXILIARY_ENTRIES];
    size_t auxiliary_count;
} program;

static _Atomic bool caught[SYSCALL_LIMIT];
static struct reply reply;

void session_start(guest_ptr auxiliary, guest_ptr path, bool is_first_program) {
    program.is_first = is_first_program;
    for (size_t i = 0; i < sizeof program.path - 1; i++) {
        if (guest_read(&program.path[i], path + i, 1) < 0 || !program.path[i]) {
            break;
        }
    }
    for (size_t i = 0; i < MAX_AUXILIARY_ENTRIES; i++) {
        Elf64_auxv_t *entry = &program.auxiliary[i];
        program.auxiliary_count = i + 1;
        if (guest_read(entry, auxiliary + i * sizeof *entry, sizeof *entry) < 0 ||
            entry->a_type == AT_NULL) {
            break;
        }
    }
}

bool session_catches(uint64_t syscall) {
    return syscall < SYSCALL_LIMIT && caught[syscall];
}

static bool is_listed(const struct thread *thread) {
    return thread->in_use && thread->watched.has_run;
}

/* Thread 0 is any. */
static struct thread *find_thread(uint64_t tid) {
    struct thread *thread = all_threads;
    while (thread && !(is_listed(thread) && (tid == 0 || tid == (uint64_t)thread->tid))) {
        thread = thread->next;
    }
    return thread;
}

static void add_outcome(bool succeeded) {
    add_text(&reply, succeeded ? "OK" : "E01");
}

static void describe_stop(const struct conversation *talk) {
    const struct stop *stop = talk->stop;
    bool is_signal = stop->kind == STOP_SIGNAL || stop->kind == STOP_FAULT;
    uint8_t number = (uint8_t)gdb_signal_number(is_signal ? (int)stop->number : SIGTRAP);
    add_text(&reply, "T");
    add_hex(&reply, &number, 1);
    if (stop->kind == STOP_BREAKPOINT) {
        add_text(&reply, "swbreak:;");
    } else if (stop->kind == STOP_SYSCALL_ENTRY || stop->kind == STOP_SYSCALL_RETURN) {
        add_text(&reply, stop->kind == STOP_SYSCALL_ENTRY ? "syscall_entry:" : "syscall_return:");
        add_number(&reply, stop->number);
        add_text(&reply, ";");
    } else if (stop->kind == STOP_START && !program.is_first) {
        add_text(&reply, "exec:");
        add_hex(&reply, program.path, strlen(program.path));
        add_text(&reply, ";");
    }
    add_text(&reply, "thread:");
    add_number(&reply, (uint64_t)talk->reporter->tid);
    add_text(&reply, ";");
}

static bool take_range(struct request *request, uint64_t *start, uint64_t *size) {
    return take_number(request, start) && take_text(request, ",") && take_number(request, size);
}

static void read_memory(struct request *request) {
    uint64_t address = 0;
    uint64_t size = 0;
    size = take_range(request, &address, &size) ? lesser(size, LONGEST_TRANSFER) : 0;
    for (int byte; size > 0 && (byte = program_byte(address)) >= 0; address++, size--) {
        add_hex(&reply, &(uint8_t){(uint8_t)byte}, 1);
    }
    if (reply.size == 0) {
        add_outcome(false);
    }
}

static bool write_memory(struct request *request) {
    uint64_t address;
    uint64_t size;
    if (!take_range(request, &address, &size) || !take_text(request, ":")) {
        return false;
    }
    for (uint8_t byte; size > 0; size--) {
        if (!take_byte(request, &byte) || !program_set_byte(address++, byte)) {
            return false;
        }
    }
    return true;
}

/* The request is at the object's annex, which is skipped. */
static void transfer(struct request *request, const void *object, size_t object_size) {
    while (request->next < request->end && !take_text(request, ":")) {
        request->next++;
    }
    uint64_t offset;
    uint64_t size;
    if (!take_range(request, &offset, &size) || offset > object_size) {
        add_outcome(false);
        return;
    }
    size = lesser(lesser(size, LONGEST_TRANSFER), object_size - offset);
    add_text(&reply, offset + size < object_size ? "m" : "l");
    add_binary(&reply, (const char *)object + offset, size);
}

static void list_threads(void) {
    for (const struct thread *thread = all_threads; thread; thread = thread->next) {
        if (is_listed(thread)) {
            add_text(&reply, reply.size ? "," : "m");
            add_number(&reply, (uint64_t)thread->tid);
        }
    }
}

static void choose_syscalls(struct request *request) {
    bool catches_all = take_text(request, "1") && request->next == request->end;
    for (size_t number = 0; number < SYSCALL_LIMIT; number++) {
        caught[number] = catches_all;
    }
    for (uint64_t number; take_text(request, ";") && take_number(request, &number);) {
        if (number < SYSCALL_LIMIT) {
            caught[number] = true;
        }
    }
}

static void send_signal(struct conversation *talk, const struct thread *thread,
                        uint8_t gdb_number) {
    for (int number = 1; number <= SIGNAL_COUNT; number++) {
        if (gdb_signal_number(number) != gdb_number) {
            continue;
        }
        struct stop *stop = talk->stop;
        if (thread == talk->reporter && stop->kind == STOP_FAULT &&
            stop->number == (uint64_t)number) {
            stop->is_passed_on = true;
        } else {
            signals_send(thread, number);
        }
    }
}

/* A thread takes the first action that names it or names nobody. Without one it stays. */
static enum course find_course(struct conversation *talk, const struct thread *thread) {
    for (struct request actions = talk->request; take_text(&actions, ";");) {
        uint8_t signal = 0;
        bool steps =
            take_text(&actions, "s") || (take_text(&actions, "S") && take_byte(&actions, &signal));
        if (!steps && !take_text(&actions, "c") &&
            !(take_text(&actions, "C") && take_byte(&actions, &signal))) {
            break;
        }
        uint64_t tid = (uint64_t)thread->tid;
        if (take_text(&actions, ":") && !take_text(&actions, "-1")) {
            take_number(&actions, &tid);
        }
        if (tid == (uint64_t)thread->tid) {
            send_signal(talk, thread, signal);
            return steps ? COURSE_STEP : COURSE_RUN;
        }
    }
    return COURSE_STAY;
}

static void set_courses(struct conversation *talk) {
    for (struct thread *thread = all_threads; thread; thread = thread->next) {
        if (is_listed(thread)) {
            thread->watched.course = find_course(talk, thread);
        }
    }
}

static void answer_query(struct conversation *talk) {
    struct request *request = &talk->request;
    if (take_text(request, "Supported")) {
        add_text(&reply, features);
    } else if (take_text(request, "Xfer:features:read:")) {
        transfer(request, target, sizeof target - 1);
    } else if (take_text(request, "Xfer:auxv:read:")) {
        transfer(request, program.auxiliary, program.auxiliary_count * sizeof *program.auxiliary);
    } else if (take_text(request, "Xfer:exec-file:read:")) {
        transfer(request, program.path, strlen(program.path));
    } else if (take_text(request, "fThreadInfo")) {
        list_threads();
    } else if (take_text(request, "sThreadInfo")) {
        add_text(&reply, "l");
    } else if (take_text(request, "Attached")) {
        add_text(&reply, "0");
    }
}

static bool select_thread(struct conversation *talk) {
    uint64_t tid = 0;
    take_number(&talk->request, &tid);
    struct thread *thread = tid ? find_thread(tid) : talk->reporter;
    talk->selected = thread ? thread : talk->selected;
    return thread != NULL;
}

/* An empty reply says that a packet is not known. */
static enum next_step answer(struct conversation *talk) {
    struct request *request = &talk->request;
    uint64_t number;
    if (take_text(request, "?")) {
        describe_stop(talk);
    } else if (take_text(request, "q")) {
        answer_query(talk);
    } else if (take_text(request, "QCatchSyscalls:")) {
        choose_syscalls(request);
        add_outcome(true);
    } else if (take_text(request, "Hg")) {
        add_outcome(select_thread(talk));
    } else if (take_text(request, "Hc")) {
        add_outcome(true);
    } else if (take_text(request, "T")) {
        add_outcome(take_number(request, &number) && find_thread(number));
    } else if (take_text(request, "g")) {
        registers_describe(talk->selected, &reply);
    } else if (take_text(request, "G")) {
        add_outcome(registers_replace(talk->selected, request));
    } else if (take_text(request, "m")) {
        read_memory(request);
    } else if (take_text(request, "M")) {
        add_outcome(write_memory(request));
    } else if (take_text(request, "Z0,")) {
        add_outcome(take_number(request, &number) && breakpoint_insert(number));
    } else if (take_text(request, "z0,") && take_number(request, &number)) {
        breakpoint_remove(number);
        add_outcome(true);
    } else if (take_text(request, "vCont?")) {
        add_text(&reply, "vCont;c;C;s;S");
    } else if (take_text(request, "vCont")) {
        set_courses(talk);
        return RESUME;
    } else if (take_text(request, "D")) {
        add_outcome(true);
        wire_send(&reply);
        return LEAVE;
    } else if (take_text(request, "k")) {
        host(SYS_kill, talk->reporter->process->pid, SIGKILL);
    }
    return ANSWER;
}

bool session_serve(struct thread *thread, struct stop *stop) {
    struct thread *reporter = is_listed(thread) ? thread : find_thread(0);
    struct conversation talk = {.reporter = reporter ? reporter : thread, .stop = stop};
    talk.selected = talk.reporter;
    reply.size = 0;
    if (stop->kind != STOP_START || !program.is_first) { /* At the very start, GDB asks. */
        describe_stop(&talk);
        wire_send(&reply);
    }
    while (wire_receive(&talk.request)) {
        reply.size = 0;
        enum next_step step = answer(&talk);
        if (step != ANSWER) {
            return step == RESUME;
        }
        wire_send(&reply);
    }
    return false;
}
