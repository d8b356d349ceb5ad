/*
 * A workload's TCP connections, as the inner ends of relays. This takes the place of a program's
 * connections.c and of its event loop, for the targets that run lib/network/ on mock_sockets.h.
 */
#pragma once

#include "mock_sockets.h"

#include "lib/network/relay.h"

enum {
    MAX_MOCK_CLIENTS = 4
};

struct mock_client {
    struct relay relay;
    bool is_established;
    bool is_due;           /* The relay has asked to be served later. */
    bool has_received_all; /* The relay has said that the server's stream is whole. */
    int error;             /* the outer socket's, as the relay was closed */
    size_t room;           /* how much more it reads */
    size_t piece;          /* how much of what it has written the relay sees at once */
    struct address asked;
    struct address peer;
    struct mock_socket *socket; /* once it is established, unless it leads to the resolver */
    struct transcript *written;
    struct transcript *received;
};

extern struct mock_client mock_clients[MAX_MOCK_CLIENTS];
extern size_t mock_client_count;

/* Sets up the relays, their backend and what reports need. */
void mock_clients_setup(void);

/* Returns a client whose relay is open and has no outer end yet, or NULL if there are too many. */
struct mock_client *mock_client_open(void);

/* Takes what came of opening the outer end: 0 or -errno. */
void mock_client_start(struct mock_client *client, int error);
void mock_client_close(struct mock_client *client, bool in_order);

/* Takes a number from the step, which counts back from the newest client. NULL unless it is open.
 */
struct mock_client *mock_client_take(struct input *step);
void mock_client_write(struct mock_client *client, struct span data);

/* Steps of a client. */
void mock_client_make_room(struct input *step);
void mock_client_end(struct input *step);

/* Serves all that is due, and returns the milliseconds until more is, or -1. */
int mock_clients_settle(void);

/* Lets every timeout pass and aborts the clients. A socket that is still open then is a finding. */
void mock_clients_finish(void);
