/*
 * The TCP relay, which copies one stream across the sandbox's boundary and decides how it ends.
 *
 * A relay's outer end is a socket towards the peer. Its inner end leads to the workload, and each
 * program has its own kind: rings in shared memory in net, a socket in the workload's network
 * namespace in the host engine's broker, and a connection of lwIP's in the NAT service. The
 * program owns the relays' memory, and connects both ends before it calls `relay_transfer`.
 */
#pragma once

#include "lib/network/relay_socket.h"

enum {
    MAX_RELAYS = 32768
};

/* What the workload has done with its socket. Bytes that it wrote before may still be pending. */
enum inner_state {
    INNER_OPEN,
    INNER_HALF_CLOSED, /* It sends no more. */
    INNER_CLOSED,      /* It reads no more either. */
    INNER_ABORTED,
};

struct relay {
    bool is_open;
    bool has_sent_all;         /* The peer has been told that its stream is whole. */
    bool has_received_all;     /* The inner end has been told how the peer's stream ended. */
    bool flushes_before_reset; /* All that the workload wrote arrives, as on a Unix socket. */
    bool goes_through_upstream;
    bool is_client; /* It counts among the open ones in the outcome's `clients`. */
    uint32_t index;
    enum inner_state inner_state; /* The program keeps it up to date. */
    struct relay_socket outer;
};

/* The program's inner ends. Each call takes the relay's index, and none blocks. */
struct inner_end {
    /* Room for the peer's bytes. If there is none, the program serves the relay once there is. */
    struct span (*space)(uint32_t index);
    void (*publish)(uint32_t index, size_t size);
    /* The peer's stream has ended: in order with 0, or else with this -errno. */
    void (*finish)(uint32_t index, int error);

    /* The workload's oldest bytes. `consume` follows, with how many the peer has taken. */
    struct span (*pending)(uint32_t index);
    void (*consume)(uint32_t index, size_t size);

    /* Takes the relay a step further, whatever its stage: now, or in the event loop's next turn. */
    void (*serve)(uint32_t index);
    void (*serve_later)(uint32_t index);
};

enum relay_outcome {
    RELAY_GOES_ON,
    RELAY_ENDED, /* Both ends are to be closed in order. */
    RELAY_ABORTED,
};

/* `relay_free_index` chooses among the indices from `first` up to, but without, `limit`. */
void relays_setup(const struct inner_end *inner, uint32_t first, uint32_t limit);

/* Returns an index that no open relay has, or -EMFILE. */
int relay_free_index(void);

/* Says whether the relays that are opened from now on are those of the workload's clients. */
void relays_count_new_as_clients(bool are_clients);

/* The relay starts with no outer socket. */
void relay_open(struct relay *relay, uint32_t index);

/* Takes the outer socket's identifier and returns 0, or passes -errno on. */
int relay_adopt(struct relay *relay, int id);

/* Unless it is `in_order`, the peer sees a reset. The program closes the inner end. */
void relay_close(struct relay *relay, bool in_order);

/* Copies what both ends allow without waiting. */
enum relay_outcome relay_transfer(struct relay *relay);

/* Takes the outer socket's epoll events, and serves the relay. */
void relay_handle_events(struct relay *relay, uint32_t events);

/* The open relay that follows `previous`, or with NULL the first. NULL after the last. */
struct relay *relay_next(const struct relay *previous);

/* Serves every relay, and tries to send also where the peer's socket was full. */
void relays_retry(void);

uint32_t relays_count(void);
uint64_t relays_bytes_sent(void);
