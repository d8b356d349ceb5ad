/* Writes the smallest plan that a service accepts as an update, in the format of lib/plan/. */
#include "manager.h"

#include "harness.h"

#include "lib/service/live.h"

#include <limits.h>
#include <linux/seccomp.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

int manager_socket = -1;

static int control_block;
static off_t next_slot = 1;

static struct {
    uint32_t size;
    char bytes[2 * PATH_MAX];
} slot;

void manager_start(struct plan *managed, int *fd) {
    int ends[2];
    int beacon[2];
    need(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends), "create a socket pair");
    need(pipe(beacon), "create a pipe");
    control_block = (int)need(memfd_create("control block", 0), "create the control block");
    managed->manager = (struct plan_manager){true, control_block, -1, -1, -1, beacon[1]};
    *fd = ends[0];
    manager_socket = ends[1];
    live_setup();
}

static void add_bytes(const void *bytes, size_t size) {
    memcpy(slot.bytes + slot.size, bytes, size);
    slot.size += size;
}

static void add_field(const void *bytes, uint32_t size) {
    add_bytes(&size, sizeof size);
    add_bytes(bytes, size);
    add_bytes("", 1);
}

/* The texts end with NULL. `more` fields are to follow them. */
static void add_record(const char *const *texts, uint32_t more) {
    uint32_t count = 0;
    while (texts[count]) {
        count++;
    }
    add_bytes(&(uint32_t){count + more}, sizeof count);
    for (; *texts; texts++) {
        add_field(*texts, strlen(*texts));
    }
}

#define TEXTS(...) ((const char *const[]){__VA_ARGS__, NULL})

void manager_write_plan(uint64_t operations, const char *path, bool hides) {
    static const struct sock_filter allow_all = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    static const char *const roles[] = {"guest", "core", "fs", "supervisor"};
    slot.size = 0;
    add_bytes("LSPLAN1\n", strlen("LSPLAN1\n"));
    add_record(TEXTS("workdir", "/"), 0);
    add_record(TEXTS("hostname", "host"), 0);
    add_record(TEXTS("network", "proxy", "an update"), 0);
    add_record(TEXTS("identity", "workload", "digest"), 0);
    add_record(TEXTS("operations"), 1);
    add_field(&operations, sizeof operations);
    for (size_t i = 0; i < sizeof roles / sizeof *roles; i++) {
        add_record(TEXTS("filter", roles[i]), 1);
        add_field(&allow_all, sizeof allow_all);
    }
    if (path) {
        add_record(TEXTS("mount", hides ? "hidden" : "tmpfs", path, "", "", "0", "an update"), 0);
    }
    need(pwrite(control_block, &slot, sizeof slot, next_slot * CONTROL_BLOCK_SLOT_SIZE),
         "write a plan");
}

void manager_send(char word) {
    need(send(manager_socket, &word, 1, MSG_NOSIGNAL), "reach a service");
    if (word == LIVE_COMMIT) {
        next_slot++;
    }
}
