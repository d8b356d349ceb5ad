/*
 * The kernel's half of the bcc tracer. bcc_tracer.py defines the constants and fills `rules`.
 *
 * Calls are seen only as they return: their result is known, their paths are paged in, and a second
 * tracepoint would cost more than all of this program. A number is marked once, and after that a
 * call without a rule costs one array lookup.
 * No kernel structure is read: a task is known by its address, and registers by the ptrace ABI.
 */

enum {
    R10 = 7,
    R8 = 9,
    DX = 12,
    SI = 13,
    DI = 14,
    ORIG_AX = 15,
    SP = 19,
};

enum {
    AF_INET = 2,
    AF_INET6 = 10,
    SOCK_DGRAM = 2,
    SOCK_TYPE_MASK = 0xf,
    IPV4_ADDRESS_SIZE = 16,
    IPV6_ADDRESS_SIZE = 28,
    MSG_IOV_OFFSET = 16,
    AT_EXECFN = 31,
    MOST_STACK_WORDS = 4096,
};

enum watch {
    WATCH_FIRST_SEND,
    WATCH_ANSWERS,
};

struct rule {
    u8 seen;
    u8 kind;
    u8 first;
    u8 second;
    u32 telling_error;
};

struct header {
    u64 task;
    u64 arguments[5];
    s64 result;
    u16 type;
    u16 number;
    u32 first_size;
};

struct message {
    struct header header;
    char data[2 * PATH_SIZE];
};

struct seed {
    u32 pid;
    u32 awaits_exec;
};

BPF_ARRAY(rules, struct rule, SYSCALL_LIMIT);
BPF_ARRAY(losses, u64, 1);
BPF_ARRAY(has_watched, u8, 1);
BPF_HASH(seeds, u32, struct seed, MOST_TASKS);
BPF_HASH(tasks, u64, u8, MOST_TASKS);
BPF_TABLE("lru_hash", u64, u8, sockets, MOST_TASKS);
BPF_PERCPU_ARRAY(scratch, struct message, 1);
BPF_RINGBUF_OUTPUT(events, RING_PAGES);

static __always_inline void count_loss(void) {
    int zero = 0;
    u64 *count = losses.lookup(&zero);
    if (count) {
        __sync_fetch_and_add(count, 1);
    }
}

/* The reader polls, which spares the workload a wake-up for each event. */
static __always_inline void emit(void *message, u64 size) {
    if (events.ringbuf_output(message, size, BPF_RB_NO_WAKEUP) != 0) {
        count_loss();
    }
}

static __always_inline void announce(u16 type, u64 task, u64 first, u64 second) {
    struct header header = {.task = task, .type = type, .arguments = {first, second}};
    emit(&header, sizeof header);
}

static __always_inline u64 kernel_word(u64 address, int index) {
    u64 word = 0;
    bpf_probe_read_kernel(&word, sizeof word, (void *)(address + index * sizeof word));
    return word;
}

static __always_inline u64 user_word(u64 address) {
    u64 word = 0;
    bpf_probe_read_user(&word, sizeof word, (void *)address);
    return word;
}

static __always_inline void add_task(u64 task) {
    u8 present = 1;
    if (tasks.update(&task, &present) != 0) {
        count_loss();
    }
}

static __always_inline bool find_ids(struct bpf_pidns_info *ids) {
    return bpf_get_ns_current_pid_tgid(NAMESPACE_DEVICE, NAMESPACE_INODE, ids, sizeof *ids) == 0;
}

/* A thread of a seeded process joins at its first call. */
static __always_inline bool is_traced(bool has_executed) {
    u64 task = bpf_get_current_task();
    if (tasks.lookup(&task)) {
        return true;
    }
    struct bpf_pidns_info ids = {};
    if (!find_ids(&ids)) {
        return false;
    }
    u32 process = ids.tgid;
    struct seed *seed = seeds.lookup(&process);
    if (!seed || (seed->awaits_exec && !has_executed)) {
        return false;
    }
    add_task(task);
    announce(EVENT_JOINED, task, seed->pid, 0);
    return true;
}

static __always_inline u64 socket_key(u64 fd) {
    return (bpf_get_current_pid_tgid() & ~0xffffffffULL) | (u32)fd;
}

static __always_inline void watch_socket(u64 fd, u8 watch) {
    u64 key = socket_key(fd);
    sockets.update(&key, &watch);
    int zero = 0;
    u8 *ever = has_watched.lookup(&zero);
    if (ever) {
        *ever = 1;
    }
}

static __always_inline u64 argument(struct header *header, u8 position) {
    return position < 5 ? header->arguments[position] : 0;
}

/* Each copy function returns the size of the data, or a negative number if there is no event. */
static __always_inline long copy_path(char *target, u64 address) {
    if (!address) {
        return 0;
    }
    long size = bpf_probe_read_user_str(target, PATH_SIZE, (void *)address);
    if (size <= 0) {
        count_loss();
        return -1;
    }
    return (size - 1) & (PATH_SIZE - 1);
}

static __always_inline long copy_paths(struct message *message, struct rule *rule) {
    u64 address = argument(&message->header, rule->first);
    long first = copy_path(message->data, address);
    /* An empty path is fstat by another name. */
    if (first < 0 || (first == 0 && address && rule->second == NO_ARGUMENT)) {
        return -1;
    }
    message->header.first_size = first;
    long second = copy_path(message->data + first, argument(&message->header, rule->second));
    return second < 0 ? -1 : first + second;
}

/* The old memory is gone, but the new stack has the path, after the arguments and variables. */
static __always_inline long copy_program(struct message *message, u64 stack) {
    u64 variables = stack + (user_word(stack) + 2) * sizeof(u64);
    for (int i = 0; i < MOST_STACK_WORDS; i++) {
        u64 entry[2] = {};
        bpf_probe_read_user(entry, sizeof entry, (void *)(variables + i * sizeof(u64)));
        if (entry[0] == AT_EXECFN && entry[1] > stack) {
            return copy_path(message->data, entry[1]);
        }
    }
    count_loss();
    return -1;
}

static __always_inline long copy_bytes(struct message *message, u64 address, u64 size, u64 most) {
    size = size < most ? size : most;
    asm volatile("" : "+r"(size)); /* Keeps the mask, which the verifier needs. */
    size &= PATH_SIZE - 1;
    if (bpf_probe_read_user(message->data, size, (void *)address) != 0) {
        count_loss();
        return -1;
    }
    return size;
}

static __always_inline long copy_internet_address(struct message *message, u64 address) {
    u16 family = 0;
    bpf_probe_read_user(&family, sizeof family, (void *)address);
    if (family != AF_INET && family != AF_INET6) {
        return 0;
    }
    u64 size = family == AF_INET ? IPV4_ADDRESS_SIZE : IPV6_ADDRESS_SIZE;
    return copy_bytes(message, address, size, ADDRESS_SIZE);
}

static __always_inline bool watch_if_name_server(struct message *message, long size) {
    u16 *address = (u16 *)message->data;
    bool found = size >= IPV4_ADDRESS_SIZE && (address[0] == AF_INET || address[0] == AF_INET6) &&
                 address[1] == __builtin_bswap16(NAME_SERVER_PORT);
    if (found) {
        watch_socket(message->header.arguments[0], WATCH_ANSWERS);
    }
    return found;
}

static __always_inline long copy_data(struct message *message, struct rule *rule, u64 registers) {
    struct header *header = &message->header;
    u64 *arguments = header->arguments;
    u64 address = argument(header, rule->first);
    u64 key = socket_key(arguments[0]);
    long size = 0;
    switch (rule->kind) {
    case KIND_OPEN_HOW:
        arguments[2] = user_word(arguments[2]);
        return copy_paths(message, rule);
    case KIND_PATHS:
        return copy_paths(message, rule);
    case KIND_FCNTL:
        return (u32)arguments[1] == F_DUPFD || (u32)arguments[1] == F_DUPFD_CLOEXEC ? 0 : -1;
    case KIND_EXEC:
        size = copy_program(message, kernel_word(registers, SP));
        break;
    case KIND_SOCKET:
        if (((u32)arguments[0] == AF_INET || (u32)arguments[0] == AF_INET6) &&
            (arguments[1] & SOCK_TYPE_MASK) == SOCK_DGRAM) {
            watch_socket(header->result, WATCH_FIRST_SEND);
        }
        break;
    case KIND_ADDRESS:
        size = copy_bytes(message, arguments[1], (u32)arguments[2], ADDRESS_SIZE);
        watch_if_name_server(message, size);
        break;
    case KIND_OWN_ADDRESS:
        size = copy_internet_address(message, arguments[1]);
        break;
    case KIND_SEND:
        size = copy_internet_address(message, rule->second == 1 ? user_word(address) : address);
        if (!watch_if_name_server(message, size)) {
            sockets.delete(&key);
        }
        break;
    case KIND_RECEIVE:
        if (rule->second == 1) {
            address = user_word(user_word(address + MSG_IOV_OFFSET));
        }
        size = copy_bytes(message, address, header->result, PATH_SIZE - 1);
        break;
    }
    header->first_size = size;
    return size;
}

/* Reads and writes are the hot calls, and all but a few end here. */
static __always_inline bool is_watched(u8 kind, u64 registers) {
    int zero = 0;
    u8 *ever = has_watched.lookup(&zero);
    if (!ever || !*ever) {
        return false;
    }
    u64 key = socket_key(kernel_word(registers, DI));
    u8 *watch = sockets.lookup(&key);
    if (!watch) {
        return false;
    }
    if (kind == KIND_CLOSE) {
        sockets.delete(&key);
        return false;
    }
    return *watch == (kind == KIND_SEND ? WATCH_FIRST_SEND : WATCH_ANSWERS);
}

RAW_TRACEPOINT_PROBE(sys_exit) {
    u64 registers = ctx->args[0];
    s64 result = ctx->args[1];
    int number = kernel_word(registers, ORIG_AX);
    struct rule *rule = rules.lookup(&number);
    if (!rule) {
        return 0;
    }
    /* The first program's own execve comes before its task joins, and so is not marked. */
    if (!rule->seen && is_traced(false)) {
        rule->seen = 1;
    }
    if (!rule->kind || (result < 0 && -result != rule->telling_error)) {
        return 0;
    }
    if (rule->kind >= KIND_SEND && !is_watched(rule->kind, registers)) {
        return 0;
    }
    int zero = 0;
    struct message *message = scratch.lookup(&zero);
    if (!message || !is_traced(rule->kind == KIND_EXEC)) {
        return 0;
    }
    struct header *header = &message->header;
    header->task = bpf_get_current_task();
    header->type = EVENT_CALL;
    header->number = number;
    header->result = result;
    header->arguments[0] = kernel_word(registers, DI);
    header->arguments[1] = kernel_word(registers, SI);
    header->arguments[2] = kernel_word(registers, DX);
    header->arguments[3] = kernel_word(registers, R10);
    header->arguments[4] = kernel_word(registers, R8);
    long size = copy_data(message, rule, registers);
    if (size >= 0) {
        emit(message, sizeof *header + (size & (sizeof message->data - 1)));
    }
    return 0;
}

/* Runs in the parent, before the child can. */
RAW_TRACEPOINT_PROBE(task_newtask) {
    if (is_traced(false)) {
        add_task(ctx->args[0]);
        announce(EVENT_SPAWNED, bpf_get_current_task(), ctx->args[0], ctx->args[1]);
    }
    return 0;
}

RAW_TRACEPOINT_PROBE(sched_process_exit) {
    u64 task = bpf_get_current_task();
    if (tasks.delete(&task) == 0) {
        announce(EVENT_ENDED, task, 0, 0);
    }
    /* The PID may soon be a stranger's. */
    struct bpf_pidns_info ids = {};
    if (find_ids(&ids) && ids.pid == ids.tgid) {
        u32 process = ids.tgid;
        seeds.delete(&process);
    }
    return 0;
}
