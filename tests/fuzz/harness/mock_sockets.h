/*
 * A backend whose sockets are only memory, so that nothing leaves the process and the input decides
 * how every stream is cut. A socket is never used twice, and keeps all that it has carried.
 */
#pragma once

#include "steps.h"
#include "transcript.h"

#include "lib/service/events.h"

enum {
    MAX_MOCK_SOCKETS = 192,
    MAX_CUTS = 64, /* of an input's streams into pieces, since each costs a pass over the rest */
};

struct mock_socket {
    bool is_open;
    bool is_stream;
    bool has_sent_all; /* The product has ended its stream in order. */
    bool has_ending;   /* The server has ended its own, with `ending`: 0 or -errno. */
    struct address peer;
    int ending;
    int connect_result;
    size_t room;  /* how much more it takes before it is full */
    size_t piece; /* how much one call takes at most */
    struct event_tag tag;
    struct transcript *sent;
    struct transcript *arrived; /* for datagrams, only the one that waits */
};

extern struct mock_socket mock_sockets[MAX_MOCK_SOCKETS];
extern size_t mock_socket_count;

/* Makes them the product's backend. */
void mock_sockets_use(void);

/* The socket with the backend's identifier, or NULL if that is another backend's. */
struct mock_socket *mock_socket_of(int id);

/* Takes a number from the step, which counts back from the newest socket. NULL unless it is open.
 */
struct mock_socket *mock_socket_take(struct input *step);

/* The server sends this, and the product hears of it. */
void mock_socket_deliver(struct mock_socket *socket, struct span data);

/* Steps of a server. The last makes the next sockets fail to open, or be full from the start. */
void mock_socket_accept(struct input *step);
void mock_socket_make_room(struct input *step);
void mock_socket_end(struct input *step);
void mock_sockets_run_short(struct input *step);
