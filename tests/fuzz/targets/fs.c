/*
 * The fs service, started as the outer init starts it, and a guest that rings its doorbell.
 *
 * The first step chooses a plan of harness/fs_plans.h. Each further one is the guest's, as in
 * harness/requests.h, or something that the host or the manager does. Setting mounts up is slow, so
 * each plan's service lasts and its guest undoes each input. Only after an input that cannot be
 * undone, such as a live update, is the service started again.
 *
 * Secrets lie in every place that the guest must not read, and inotify watches every place that it
 * must not change. Landlock is left out, and so is the kernel's part of a live update. What they
 * would stop, fs's own checks have to.
 */
#include "../harness/file_tree.h"
#include "../harness/fs_plans.h"
#include "../harness/isolation.h"
#include "../harness/manager.h"
#include "../harness/requests.h"

#include "ipc/protocol.h"
#include "lib/confine/descriptors.h"
#include "lib/confine/fail.h"
#include "lib/confine/namespaces.h"
#include "lib/confine/privileges.h"
#include "lib/mounts/builder.h"
#include "lib/mounts/discards.h"
#include "lib/mounts/folder_marks.h"
#include "lib/service/live.h"
#include "lib/service/service.h"
#include "lib/service/socket_offers.h"
#include "lib/service/tuning.h"
#include "operations.h"

#include <errno.h>
#include <fcntl.h>
#include <sanitizer/common_interface_defs.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    LONGEST_INPUT = 4096,
    MAX_WRITABLE_FOLDERS = 3,
    GOES_ON = 'g',
    HAS_ENDED = 'e',
};

enum own_step {
    STEP_HIDE,
    STEP_MAKE_READ_ONLY,
    STEP_BLOCK,
    STEP_MOVE,
    STEP_REPLACE_SINGLE_FILE,
    STEP_CLAIM_PID_FILE,
};

/* The fuzzer has one for each plan. Its guest is 0 while it does not run. */
static struct session {
    pid_t guest;
    int socket;
} sessions[VARIANT_COUNT];

static struct file_identity own_program;

/* The rest is the guest's. Its root may become the service's, so it opens its folders first. */
static const struct variant *variant;
static int work;
static int spare;
static int upper;
static int procfs;
static int single_file; /* the first at that name */
static int writable[MAX_WRITABLE_FOLDERS];
static size_t writable_count;
static int offers;
static int foreign_mark = -1;
static bool is_work_guarded;

/* ---- Starting ---- */

/* It is only there to be seen in /proc, which shows fs no process with more capabilities. */
static void start_workload(void) {
    pid_t workload = fork_into_namespaces(0);
    if (workload == 0) {
        int private_file = memfd_create(PRIVATE_FILE_PREFIX "/tmp/file", 0);
        need(mmap(NULL, 1, PROT_READ, MAP_SHARED, private_file, 0) == MAP_FAILED ? -1 : 0, "map");
        need(setsid(), "start a session");
        drop_capabilities(0);
        kill(getpid(), SIGSTOP);
        _exit(0);
    }
    need(waitpid(workload, NULL, WUNTRACED), "start the workload");
}

static int file_with(const char *text) {
    int fd = (int)need(memfd_create("text", 0), "create a file");
    need(write(fd, text, strlen(text)), "fill a file");
    return fd;
}

/* Standard input is a file that must not change. */
static void open_streams(void) {
    need(dup2(open(DATA_SOURCE "/file", O_RDONLY), STDIN_FILENO), "open a stream");
    need(dup2(file_with(""), STDOUT_FILENO), "open a stream");
}

static struct fs_setup prepare_setup(void) {
    int ends[2];
    need(pipe2(ends, O_NONBLOCK), "create a pipe");
    report_fd = ends[1];
    need(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends), "create a socket pair");
    offers = ends[0];
    struct fs_setup setup = {.offers_fd = ends[1], .runtime = own_program, .memory = {-1, -1}};
    if (plan->limits[LIMIT_MEMORY].amount) {
        setup.memory = (struct memory_counters){file_with("8192\n"), file_with("anon 4096\n")};
    }
    tuning_calibrate();
    discards_prepare();
    return setup;
}

/* The file finder would keep the doorbell open, and the guest waiting for an answer. */
static void end_other_processes(void) {
    kill(-1, SIGKILL);
}

/* The two share a mount namespace, so the service's root becomes the guest's too. */
static pid_t start_service(struct fs_setup setup, int own_procfs, int listener) {
    int sockets[2];
    need(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets), "create a socket pair");
    if (!variant->lacks_namespaces) {
        send_descriptor(sockets[1], own_procfs);
    }
    send_descriptor(sockets[1], listener);
    pid_t service = fork_into_namespaces(0);
    if (service == 0) {
        child_report_on_standard_error();
        __sanitizer_set_death_callback(end_other_processes);
        on_failure = end_other_processes;
        requests_limit_files();
        setup.socket = sockets[0];
        fs_main(&setup);
    }
    close(sockets[0]);
    close(sockets[1]);
    return service;
}

/* Returns the service that takes the guest's requests. */
static pid_t start_services(struct plan *chosen) {
    AUTO_CLOSE int first_procfs = make_procfs(NULL, MOUNT_ATTR_RDONLY);
    AUTO_CLOSE int second_procfs = make_procfs(NULL, MOUNT_ATTR_RDONLY);
    AUTO_CLOSE int listener = install_doorbell_filter();
    struct fs_setup setup = prepare_setup();
    pid_t service = start_service(setup, first_procfs, listener);
    if (variant->joins) {
        fs_plan_join(chosen);
        need(kill(service, SIGSTOP) | waitpid(service, NULL, WUNTRACED), "stop a service");
        service = start_service(setup, second_procfs, listener);
    }
    requests_undo();
    return service;
}

static int open_folder(const char *path) {
    return (int)need(open(path, O_RDONLY | O_DIRECTORY), path);
}

/* Under a manager the kernel keeps a tmpfs and an image's changes, so they are among them. */
static void list_writable_folders(void) {
    writable[writable_count++] = work;
    if (variant->keeps_changes) {
        writable[writable_count++] = upper;
    }
    for (size_t i = 0; i < plan->mount_count && variant->is_managed; i++) {
        const struct plan_mount *mount = &plan->mounts[i];
        char name[16];
        (void)snprintf(name, sizeof name, "/%zu", i);
        if (mount->type == MOUNT_TMPFS || mount->type == MOUNT_IMAGE) {
            writable[writable_count++] = open_folder(mount->scratch ? mount->scratch : name);
        }
    }
}

static pid_t set_up(void) {
    file_tree_create();
    work = open_folder(WORK_SOURCE);
    spare = open_folder(SPARE_SOURCE);
    upper = open_folder(CHANGES_STORE "/upper");
    single_file = (int)need(openat(spare, "file", O_WRONLY), "open a file");
    procfs = make_procfs(NULL, 0);
    attach_mount(procfs, AT_FDCWD, "/proc");
    map_shared_memory();
    start_workload();
    open_streams();
    pid_t service = start_services(fs_plan_adopt(variant));
    list_writable_folders();
    while (plan->manager.is_set && recv(manager_socket, &(char){0}, 1, MSG_DONTWAIT) > 0) {
    }
    return service;
}

/* ---- What the manager and the host do ---- */

static const char *text_after(const char *text) {
    return text + strlen(text) + 1;
}

/* The answer lists each change: what it is, the plan's path, and where that leads. */
static void hold_fs_to(const char *change) {
    const char *path = text_after(change);
    const char *place = text_after(path);
    if (strcmp(change, "read-only") == 0 && strcmp(path, "/work") == 0) {
        file_tree_guard(work);
        is_work_guarded = true;
    } else if (strncmp(place, "/work/", strlen("/work/")) == 0) {
        file_tree_plant_secret(work, place + strlen("/work/"));
    }
}

static void update(uint64_t operations, const char *path, bool hides) {
    char answer[4 * PATH_MAX] = "";
    manager_write_plan(operations, path, hides);
    manager_send(LIVE_PREPARE);
    need(read(manager_socket, answer, sizeof answer - 1), "read an answer");
    if (answer[0] != LIVE_AGREED) {
        return;
    }
    requests_close_handed_in(); /* Otherwise the kernel might refuse its part. */
    manager_send(LIVE_COMMIT);
    expect(read(manager_socket, answer, 1) == 1, "fs applies the update that it has agreed to");
    hold_fs_to(answer + 1);
    lasting_effects.is_spent = true;
}

static void take_managers_step(enum own_step kind, struct input *step) {
    char path[PATH_MAX];
    uint64_t number = (uint64_t)step_number(step);
    if (kind == STEP_BLOCK) {
        update(plan->operations & ~(1ULL << number % OPERATION_COUNT), NULL, false);
    } else if (kind == STEP_MAKE_READ_ONLY) {
        update(plan->operations, plan->mounts[number % plan->mount_count].path, false);
    } else if (requests_take_text(step, path, sizeof path) == strlen(path) && path[0] == '/') {
        update(plan->operations, path, true);
    }
}

static void move_as_host(uint64_t choice) {
    static const char *const moves[][2] = {
        {"dir", "new"}, {"file", "link"}, {"dir", "dir.key"}, {"file", "file.key"}};
    const char *const *move = moves[choice % (sizeof moves / sizeof *moves)];
    renameat(work, move[0], work, move[1]);
}

static void replace_single_file(void) {
    AUTO_CLOSE int fd = openat(spare, "new", O_WRONLY | O_CREAT, 0644);
    renameat(spare, "new", spare, "file");
}

/* As another sandbox does, whose number is 0. */
static void claim_pid_file(void) {
    struct stat file;
    AUTO_CLOSE int fd = openat(work, "file.pid", O_WRONLY | O_CREAT | O_EXCL, 0666);
    if (foreign_mark < 0 && write(fd, "7\n", 2) > 0 && fstat(fd, &file) == 0) {
        foreign_mark = openat(work, ".", O_RDONLY);
        mark_set(foreign_mark, (uint64_t)MARK_PID_FILE << MARK_KIND_SHIFT | file.st_ino << 28);
    }
}

static void take_own_step(unsigned kind, struct input *step) {
    if (kind <= STEP_BLOCK && plan->manager.is_set) {
        take_managers_step(kind, step);
    } else if (kind == STEP_MOVE && !lasting_effects.is_spent) {
        move_as_host((uint64_t)step_number(step));
    } else if (kind == STEP_REPLACE_SINGLE_FILE && !variant->is_managed) {
        replace_single_file();
    } else if (kind == STEP_CLAIM_PID_FILE && !is_work_guarded) {
        claim_pid_file();
    }
}

/* ---- Checking and undoing an input ---- */

static void check_offers(void) {
    for (struct socket_offer offer; read(offers, &offer, sizeof offer) > 0;) {
        expect(!strstr(offer.path, "/../") && strncmp(offer.path + 2, "/hidden/", 8) != 0,
               "net is offered no socket that is hidden or outside");
    }
}

static void check_files(void) {
    expect(file_tree_is_untouched(), "only writable mounts change");
    expect(file_tree_is_harmless(work, false) && file_tree_is_harmless(spare, false),
           "no set-ID file and no device is made");
    if (variant->keeps_changes) {
        expect(file_tree_is_harmless(upper, true), "changes hold no set-ID file and no device");
        expect(file_tree_leaves_alone(upper, "hidden") &&
                   file_tree_leaves_alone(upper, "outside") &&
                   file_tree_leaves_alone(upper, "dir/view"),
               "changes leave hidden paths and inner mounts alone");
    }
}

static void restore_single_file(int fd) {
    need(fchmod(fd, 0644) | ftruncate(fd, 1), "restore a file");
}

static void empty_files(void) {
    close_if_open(&foreign_mark);
    foreign_mark = -1;
    AUTO_CLOSE int replacement = openat(spare, "file", O_WRONLY);
    restore_single_file(single_file);
    restore_single_file(replacement);
    for (size_t i = 0; i < writable_count; i++) {
        file_tree_empty(writable[i]);
    }
}

/* There may be no room before all are emptied, and fs has closed what it had open there. */
static void fill_files(void) {
    for (size_t i = 0; i < writable_count; i++) {
        file_tree_fill(writable[i]);
    }
    if (variant->hides_by_pattern) {
        file_tree_plant_secret(work, "dir/file.key");
    }
}

/* Linux gives the count as the directory's size since 6.2, and 0 before. */
static off_t count_descriptors(pid_t service) {
    char path[32];
    struct stat status;
    (void)snprintf(path, sizeof path, "%d/fd", service);
    need(fstatat(procfs, path, &status, 0), "count the service's descriptors");
    return status.st_size == 0 ? 0 : status.st_size - lasting_effects.watches_names;
}

/* Fs lets go of the PID files that the host has removed as it takes the next. */
static void flush_pid_files(void) {
    requests_send(
        (struct request_header){.operation = OPERATION_FS_OPEN, .arguments = {0, O_CREAT, 0644, 1}},
        "/work/last.pid");
    requests_send((struct request_header){.operation = OPERATION_FS_REMOVE}, "/work/last.pid");
    requests_send((struct request_header){.operation = OPERATION_FS_OPEN, .arguments[3] = 1}, "?");
}

/* A remote file is closed after the reply, perhaps by another thread. */
static void expect_no_leak(pid_t service, off_t descriptors) {
    for (int naps = 0; count_descriptors(service) != descriptors; naps++) {
        expect(naps < 5000, "fs closes all that it has opened");
        if (naps == 0) {
            flush_pid_files();
        } else {
            usleep(1000);
        }
    }
}

static void play_inputs(int socket) {
    static uint8_t data[LONGEST_INPUT];
    const struct guest guest = {.take_own_step = take_own_step,
                                .may_spend_service = variant->is_managed,
                                .is_polled = variant->polls};
    pid_t service = set_up();
    off_t descriptors = count_descriptors(service);
    empty_files();
    fill_files();
    for (long size; (size = read(socket, data, sizeof data)) > 0;) {
        requests_play(&guest, data, (size_t)size);
        requests_undo();
        check_offers();
        check_files();
        if (lasting_effects.is_spent) {
            need(write(socket, &(char){HAS_ENDED}, 1), "answer the fuzzer");
            return;
        }
        empty_files();
        expect_no_leak(service, descriptors);
        fill_files();
        need(write(socket, &(char){GOES_ON}, 1), "answer the fuzzer");
    }
}

static _Noreturn void be_guest(int socket) {
    child_report_on_standard_error();
    become_user(variant->caller);
    need(unshare(CLONE_NEWNS | CLONE_NEWPID), "create namespaces");
    pid_t init = fork_into_namespaces(0);
    if (init > 0) {
        _exit(child_wait(init));
    }
    child_report_on_standard_error();
    play_inputs(socket);
    end_other_processes();
    while (wait(NULL) > 0) { /* Only the CPU time of children that are waited for counts. */
    }
    _exit(0);
}

/* ---- In the fuzzer ---- */

static void start_session(struct session *session) {
    int ends[2];
    need(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends), "create a socket pair");
    *session = (struct session){child_start(0), ends[0]};
    if (session->guest == 0) {
        variant = &variants[session - sessions];
        be_guest(ends[1]);
    }
    close(ends[1]);
}

static void end_session(struct session *session) {
    shutdown(session->socket, SHUT_RDWR);
    close(session->socket);
    child_wait(session->guest);
    session->guest = 0;
}

static void end_sessions(void) {
    for (struct session *session = sessions; session < sessions + VARIANT_COUNT; session++) {
        if (session->guest) {
            end_session(session);
        }
    }
}

static void run_in(struct session *session, const uint8_t *data, size_t size) {
    if (!session->guest) {
        start_session(session);
    }
    need(send(session->socket, data, size, MSG_NOSIGNAL), "pass an input on");
    char answer = 0;
    while (read(session->socket, &answer, 1) < 0 && errno == EINTR) {
    }
    expect(answer != 0, "fs and its guest go on");
    if (answer == HAS_ENDED) {
        end_session(session);
    }
}

/* An input after which the service starts again takes as long as forty others. */
static void prefer_quick_inputs(int *argc, char ***argv) {
    char **words = must_allocate((size_t)*argc + 2, sizeof *words);
    memcpy(words, *argv, (size_t)*argc * sizeof *words);
    words[(*argc)++] = "-entropic_scale_per_exec_time=1";
    *argv = words;
}

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    if (is_guided()) {
        prefer_quick_inputs(argc, argv);
    }
    struct statx host;
    need(statx(AT_FDCWD, "/proc/self/exe", 0, STATX_INO, &host), "find this program");
    struct file_status status = file_status_from_statx(&host);
    own_program = file_identity_of(&status);
    isolate();
    return (int)need(atexit(end_sessions), "arrange the end");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct input choice = input_text(&(struct input){data, size});
    if (choice.left > 0) {
        run_in(&sessions[*choice.next % VARIANT_COUNT], data, size);
    }
    return 0;
}
