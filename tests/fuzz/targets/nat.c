/*
 * The NAT service, from its `main` on, between harness/packet_peers.h in the place of net and the
 * real sockets of harness/outside.h. Streams must cross it unchanged, and end only where they did.
 *
 * The first step chooses the random numbers. Each further one is a packet from net or something
 * that a peer outside does. Steps have the same numbers as in stack.c, as far as both have them.
 */
#include "../harness/isolation.h"
#include "../harness/outside.h"
#include "../harness/packet_peers.h"
#include "../harness/stack_memory.h"
#include "../harness/turns.h"

#include "lib/network/listeners.h"
#include "lib/service/handover.h"

#include <errno.h>
#include <sys/socket.h>

enum {
    TICK_MILLIS = 25
};

int nat_main(int argc, char **argv);
// NOLINTNEXTLINE(bugprone-reserved-identifier): the linker's name
const struct handover *__wrap_handover_take(int argc, char **argv);

static struct handover handover;

/* How far each peer outside has come. */
static struct progress {
    uint64_t cookie;
    int fd;
    bool is_stream;
    bool has_failed;
    size_t read_count;
    size_t written_count;
} peers[MAX_STEPS];

const struct handover *__wrap_handover_take(int argc, char **argv) {
    (void)argc;
    (void)argv;
    return &handover;
}

static void start(uint8_t choice) {
    struct plan *chosen = turns_plan();
    child_report_on_standard_error();
    for (enum protocol protocol = 0; protocol < PROTOCOL_COUNT; protocol++) {
        struct address published = address_at_port(address_wildcard(true), PUBLISHED_PORT);
        chosen->ports[chosen->port_count++] =
            (struct plan_port){"", PUBLISHED_PORT, CIDR_PORT, "", protocol, published};
    }
    stack_memory_begin(choice);
    outside_listen();
    listeners_open(&handover.net);
    handover.net.nat_fd = wire_open(false);
    nat_main(0, NULL);
}

/* A descriptor's number is used again, and its cookie is not. NULL if the peer has closed. */
static struct progress *progress_of(int fd) {
    uint64_t cookie;
    int type;
    if (getsockopt(fd, SOL_SOCKET, SO_COOKIE, &cookie, &(socklen_t){sizeof cookie}) < 0) {
        return NULL;
    }
    struct progress *peer = peers;
    while (peer->cookie && peer->cookie != cookie) {
        peer++;
    }
    need(getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type}), "look at a socket");
    peer->cookie = cookie;
    peer->fd = fd;
    peer->is_stream = type == SOCK_STREAM;
    return peer;
}

/* Linux reports a reset once, and after that a read cannot tell it from an orderly end. */
static void note_result(struct progress *peer, long result) {
    peer->has_failed |= result < 0 && errno != EAGAIN;
}

static void receive(struct input *step) {
    struct progress *peer = progress_of(outside_peer(step_number(step)));
    struct span room = stream_room_for(UINT16_MAX);
    if (!peer) {
        return;
    }
    long size = recv(peer->fd, room.bytes, room.size, 0);
    note_result(peer, size);
    if (peer->is_stream && size >= 0 && !peer->has_failed) {
        stream_check_read(peer->read_count, (struct span){room.bytes, (size_t)size});
        peer->read_count += (size_t)size;
    }
}

static void send_bytes(struct input *step) {
    struct progress *peer = progress_of(outside_peer(step_number(step)));
    if (peer) {
        struct span data = stream_bytes(peer->written_count, (uint16_t)step_number(step));
        long size = send(peer->fd, data.bytes, data.size, 0);
        note_result(peer, size);
        peer->written_count += size > 0 ? (size_t)size : 0;
    }
}

static void end_socket(struct input *step) {
    struct input ahead = *step;
    const struct progress *peer = progress_of(outside_peer(step_number(&ahead)));
    if (peer) {
        stream_note_end(peer->written_count);
        outside_end(step);
    }
}

static void connect_client(struct input *step) {
    outside_connect(step, "");
}

static void pass_tick(struct input *step) {
    turns_pass_time((int64_t)(uint8_t)step_number(step) * TICK_MILLIS);
}

/* seeds/nat.py has the same order. */
static void (*const actions[])(struct input *step) = {
    peer_start, peer_send, peer_send_icmp, wire_damage_next, wire_send_raw,  stack_memory_run_short,
    pass_tick,  receive,   send_bytes,     end_socket,       connect_client, outside_answer,
};

static void take_step(struct input *step) {
    actions[input_number(step, 1) % (sizeof actions / sizeof *actions)](step);
}

static void check(void) {
    peers_listen();
    outside_accept(false);
}

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    (void)argc;
    (void)argv;
    isolate();
    outside_prepare();
    stack_memory_setup();
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const struct player player = {start, take_step, check, wire_close};
    expect(turns_play(&player, 0, data, size) == 0, "the NAT service ends without failing");
    return 0;
}
