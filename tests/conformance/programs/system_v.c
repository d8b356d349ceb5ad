// System V shared memory, semaphores and message queues.
#include "harness.h"

#include <stdio.h>
#include <sys/msg.h>
#include <sys/sem.h>
#include <sys/shm.h>

// Natively the keys are the host's, which other runs of this program share.
static key_t own_key(void) {
    return 0x4c000000 + getpid();
}

static struct shmid_ds segment_status(int id) {
    struct shmid_ds status;
    MUST(shmctl(id, IPC_STAT, &status));
    return status;
}

CASE(keys_find_objects) {
    SHOW(shmget(own_key(), PAGE, 0600));
    SHOW(shmget(own_key(), 0, IPC_CREAT | 0600));
    int id = MUST(shmget(own_key(), 100, IPC_CREAT | 0640));
    CHECK(shmget(own_key(), 0, 0) == id);
    SHOW(shmget(own_key(), 101, 0));
    SHOW(shmget(own_key(), 100, IPC_CREAT | IPC_EXCL));
    struct shmid_ds status = segment_status(id);
    say("%zu %o", status.shm_segsz, status.shm_perm.mode);
    CHECK(status.shm_cpid == getpid() && status.shm_perm.uid == getuid());
    status.shm_perm.mode = 0400;
    MUST(shmctl(id, IPC_SET, &status));
    say("%o", segment_status(id).shm_perm.mode);
    CHECK((shmget(own_key(), 0, 0200) < 0) == (getuid() != 0));
    MUST(shmctl(id, IPC_RMID, NULL));
    SHOW(shmget(own_key(), 0, 0));
    SHOW(shmctl(id, IPC_STAT, &status));
}

ROLE(count_attachments) {
    const char *id = getenv("SEGMENT");
    REQUIRE(id);
    SHOW(segment_status((int)strtol(id, NULL, 10)).shm_nattch);
}

CASE(a_segment_is_shared_and_lasts_while_attached) {
    int id = MUST(shmget(IPC_PRIVATE, 3L * PAGE, 0600));
    char *first = shmat(id, NULL, 0);
    const char *second = shmat(id, NULL, SHM_RDONLY);
    MUST(shmctl(id, IPC_RMID, NULL));
    pid_t child = MUST(fork());
    if (child == 0) {
        first[2L * PAGE] = 'x';
        SHOW(segment_status(id).shm_nattch);
        char number[16];
        (void)snprintf(number, sizeof number, "%d", id);
        setenv("SEGMENT", number, 1);
        execl(program_path, program_path, "count_attachments", NULL);
    }
    show_exit(child);
    say("%c %o", second[2L * PAGE], segment_status(id).shm_perm.mode);
    SHOW(shmat(id, first, 0));
    SHOW(shmdt(first + PAGE));
    SHOW(shmdt(first));
    SHOW(segment_status(id).shm_nattch);
    SHOW(shmdt(second));
    SHOW(shmat(id, NULL, 0));
}

static int change(int id, int number, int amount, int flags) {
    return semop(id, &(struct sembuf){(unsigned short)number, (short)amount, (short)flags}, 1);
}

static void wait_for_waiter(int id, int number, int command) {
    while (MUST(semctl(id, number, command)) == 0) {
        pause_milliseconds(1);
    }
}

CASE(semaphore_operations_are_all_or_nothing) {
    int id = MUST(semget(IPC_PRIVATE, 2, 0600));
    unsigned short values[2] = {1, 0};
    MUST(semctl(id, 0, SETALL, values));
    SHOW(syscall(SYS_semop, id, (struct sembuf[]){{0, -1, 0}, {1, -1, IPC_NOWAIT}}, 2));
    SHOW(semop(id, (struct sembuf[]){{1, 2, 0}, {1, -1, 0}, {0, -1, 0}, {0, 0, 0}}, 4));
    MUST(semctl(id, 0, GETALL, values));
    say("%u %u", values[0], values[1]);
    CHECK(semctl(id, 1, GETPID) == getpid());
    SHOW(change(id, 2, 1, 0));
    SHOW(change(id, 1, 32767, 0));
    SHOW(semctl(id, 0, SETVAL, -1));
    SHOW(semtimedop(id, &(struct sembuf){0, -1, 0}, 1, &(struct timespec){.tv_nsec = 1000000}));
    handle(SIGALRM, count_signal, SA_RESTART);
    tick_every(5000);
    SHOW(change(id, 0, -1, 0));
    tick_every(0);
    MUST(semctl(id, 0, IPC_RMID));
}

CASE(waiters_wake_and_the_killed_are_undone) {
    int id = MUST(semget(IPC_PRIVATE, 2, 0600));
    pid_t holder = MUST(fork());
    if (holder == 0) {
        MUST(change(id, 0, 3, SEM_UNDO));
        MUST(change(id, 1, -1, 0));
    }
    wait_for_waiter(id, 1, GETNCNT);
    pid_t waiter = MUST(fork());
    if (waiter == 0) {
        SHOW(change(id, 0, 0, 0));
        SHOW(change(id, 0, -1, 0));
        _exit(0);
    }
    wait_for_waiter(id, 0, GETZCNT);
    kill_and_reap(holder);
    wait_for_waiter(id, 0, GETNCNT);
    MUST(semctl(id, 0, IPC_RMID));
    show_exit(waiter);
}

struct note {
    long type;
    char text[8192];
};

static void show_next(int id, size_t size, long type, int flags) {
    static struct note note;
    long got = msgrcv(id, &note, size, type, flags | IPC_NOWAIT);
    show_bytes("received", note.text, got);
}

CASE(messages_are_chosen_by_type) {
    int id = MUST(msgget(IPC_PRIVATE, 0600));
    static const struct note notes[] = {{3, "c1"}, {1, "a1"}, {2, "b1"},
                                        {3, "c2"}, {1, "a2"}, {0, ""}};
    for (int i = 0; i < 6; i++) {
        SHOW(msgsnd(id, &notes[i], 2, 0));
    }
    struct msqid_ds status;
    MUST(msgctl(id, IPC_STAT, &status));
    say("%lu %lu", status.msg_qnum, status.msg_cbytes);
    show_next(id, 8, 2, 0);
    show_next(id, 8, -3, 0);
    show_next(id, 8, 3, MSG_EXCEPT);
    show_next(id, 8, -2, 0);
    show_next(id, 1, 0, 0);
    show_next(id, 1, 0, MSG_NOERROR);
    MUST(msgctl(id, IPC_RMID, NULL));
    show_next(id, 8, 0, 0);
}

CASE(a_full_queue_makes_its_sender_wait) {
    static struct note note = {.type = 1};
    int id = MUST(msgget(IPC_PRIVATE, 0600));
    for (int i = 0; i < 3; i++) {
        SHOW(msgsnd(id, &note, sizeof note.text, IPC_NOWAIT));
    }
    pid_t child = MUST(fork());
    for (int i = 0; i < 100; i++) {
        MUST(child == 0 ? msgsnd(id, &note, sizeof note.text, 0)
                        : msgrcv(id, &note, sizeof note.text, 0, 0));
    }
    if (child == 0) {
        _exit(0);
    }
    show_exit(child);
    MUST(msgctl(id, IPC_RMID, NULL));
}

static int control_segment(int id, int command, void *buffer) {
    return shmctl(id, command, buffer);
}

static int control_set(int id, int command, void *buffer) {
    return semctl(id, 0, command, buffer);
}

static int control_queue(int id, int command, void *buffer) {
    return msgctl(id, command, buffer);
}

// Natively the list also has the objects of whatever else runs on the host.
static int times_listed(int (*control)(int, int, void *), int summarise, int describe, int id) {
    long buffer[32];
    int count = 0;
    for (int index = MUST(control(0, summarise, buffer)); index >= 0; index--) {
        count += control(index, describe, buffer) == id;
    }
    return count;
}

static void show_listing(int (*control)(int, int, void *), int summarise, int describe,
                         int describe_any, int id) {
    SHOW(times_listed(control, summarise, describe, id));
    SHOW(times_listed(control, IPC_INFO, describe_any, id));
    SHOW(control(0, summarise, bad_pointer()));
    MUST(control(id, IPC_RMID, NULL));
    SHOW(times_listed(control, summarise, describe_any, id));
}

CASE(objects_can_be_listed) {
    for (int mode = 0200; mode <= 0600; mode += 0400) {
        show_listing(control_segment, SHM_INFO, SHM_STAT, SHM_STAT_ANY,
                     MUST(shmget(IPC_PRIVATE, PAGE, mode)));
        show_listing(control_set, SEM_INFO, SEM_STAT, SEM_STAT_ANY,
                     MUST(semget(IPC_PRIVATE, 2, mode)));
        show_listing(control_queue, MSG_INFO, MSG_STAT, MSG_STAT_ANY,
                     MUST(msgget(IPC_PRIVATE, mode)));
    }
    struct seminfo limits;
    MUST(semctl(0, 0, IPC_INFO, &limits));
    SHOW(limits.semvmx);
}

static _Noreturn void churn_segments(void) {
    for (;;) {
        int id = MUST(shmget(0x4c000000 + getppid(), PAGE, IPC_CREAT | 0600));
        const void *start = shmat(id, NULL, 0);
        MUST(shmctl(id, IPC_RMID, NULL));
        MUST(shmdt(start));
    }
}

CASE(a_killed_process_leaves_no_removed_segment) {
    for (int round = 0; round < 30; round++) {
        pid_t child = MUST(fork());
        if (child == 0) {
            churn_segments();
        }
        pause_milliseconds(2);
        MUST(kill(child, SIGKILL));
        MUST(waitpid(child, NULL, 0));
        shmctl(shmget(own_key(), 0, 0), IPC_RMID, NULL);
        struct shmid_ds status;
        for (int index = MUST(shmctl(0, SHM_INFO, &status)); index >= 0; index--) {
            REQUIRE(shmctl(index, SHM_STAT, &status) < 0 || status.shm_cpid != child);
        }
    }
    say("none was left");
}

static unsigned long long setting(const char *path, int field) {
    char text[256] = "";
    int fd = MUST(open(path, O_RDONLY));
    MUST(read(fd, text, sizeof text - 1));
    char *rest = text;
    unsigned long long value = 0;
    for (int i = 0; i <= field; i++) {
        value = strtoull(rest, &rest, 10);
    }
    return value;
}

CASE(proc_gives_the_limits_that_the_calls_do) {
    struct shminfo segments;
    struct seminfo sets;
    struct msginfo queues;
    MUST(shmctl(0, IPC_INFO, (struct shmid_ds *)&segments));
    MUST(semctl(0, 0, IPC_INFO, &sets));
    MUST(msgctl(0, IPC_INFO, (struct msqid_ds *)&queues));
    CHECK(setting("/proc/sys/kernel/shmmax", 0) == segments.shmmax);
    CHECK(setting("/proc/sys/kernel/shmall", 0) == segments.shmall);
    CHECK(setting("/proc/sys/kernel/shmmni", 0) == segments.shmmni);
    CHECK((int)setting("/proc/sys/kernel/sem", 0) == sets.semmsl);
    CHECK((int)setting("/proc/sys/kernel/sem", 3) == sets.semmni);
    CHECK((int)setting("/proc/sys/kernel/msgmax", 0) == queues.msgmax);
    CHECK((int)setting("/proc/sys/kernel/msgmnb", 0) == queues.msgmnb);
}

static bool varies(const char *column) {
    return strstr(column, "time") || strstr(column, "pid") || !strcmp(column, "rss");
}

// The key and the ID come first.
static void show_row(const char *path, int id) {
    FILE *table = fopen(path, "r");
    char heading[512];
    char line[512];
    REQUIRE(table && fgets(heading, sizeof heading, table));
    while (fgets(line, sizeof line, table)) {
        char *values = line;
        if (strtol(line, &values, 10) != own_key() || strtol(values, &values, 10) != id) {
            continue;
        }
        char *names;
        strtok_r(heading, " \n", &names);
        strtok_r(NULL, " \n", &names);
        for (const char *name; (name = strtok_r(NULL, " \n", &names));) {
            const char *value = strtok_r(NULL, " \n", &values);
            REQUIRE(value != NULL);
            say("%s %s", name, varies(name) ? "" : value);
        }
    }
    MUST(fclose(table));
}

CASE(proc_lists_each_object) {
    int segment = MUST(shmget(own_key(), 5000, IPC_CREAT | IPC_EXCL | 0640));
    int set = MUST(semget(own_key(), 3, IPC_CREAT | IPC_EXCL | 0600));
    int queue = MUST(msgget(own_key(), IPC_CREAT | IPC_EXCL | 0660));
    REQUIRE((long)shmat(segment, NULL, 0) != -1);
    MUST(msgsnd(queue, (long[]){1, 0}, 7, 0));
    show_row("/proc/sysvipc/shm", segment);
    show_row("/proc/sysvipc/sem", set);
    show_row("/proc/sysvipc/msg", queue);
    MUST(shmctl(segment, IPC_RMID, NULL));
    MUST(semctl(set, 0, IPC_RMID));
    MUST(msgctl(queue, IPC_RMID, NULL));
    show_row("/proc/sysvipc/msg", queue);
}
