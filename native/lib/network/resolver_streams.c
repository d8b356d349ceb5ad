/*
 * A stream has one buffer, and uses it in turn for a query and for its reply. Queries that the
 * guest sends ahead wait in the relay's inner end, so a guest that reads nothing holds up only
 * itself.
 */
#include "lib/network/resolver_streams.h"

#include "lib/network/backend.h"
#include "lib/network/clock.h"
#include "lib/network/dns_frame.h"
#include "lib/service/shared_files.h"

#include <errno.h>
#include <sys/param.h>

enum {
    MAX_STREAMS = 256,
    GUEST_TIMEOUT_MILLIS = 10000, /* to send a whole query, or to take a whole reply */
};

enum stage {
    STAGE_CLOSED,
    STAGE_TAKING_QUERY,
    STAGE_AWAITING_REPLY, /* The lookup has deadlines of its own. */
    STAGE_GIVING_REPLY,
    STAGE_RESET,
};

static struct stream {
    enum stage stage;
    bool has_news; /* which its relay has not heard */
    bool guest_has_finished;
    uint64_t serial;
    int64_t deadline;
    struct relay *relay;
    struct request_header guest;
} streams[MAX_STREAMS];

static struct dns_frame *frames; /* for each stream */
static size_t extent;
static stream_query_taker *take_query;

static uint32_t slot_of(const struct stream *stream) {
    return (uint32_t)(stream - streams);
}

static struct stream *stream_at(int id) {
    return &streams[(size_t)(id - FIRST_RESOLVER_ID) % MAX_STREAMS];
}

static void enter(struct stream *stream, enum stage stage) {
    stream->stage = stage;
    stream->has_news = true;
    stream->deadline = now_millis() + GUEST_TIMEOUT_MILLIS;
    frames[slot_of(stream)].done = 0;
}

int resolver_stream_open(struct relay *relay, const struct request_header *guest) {
    for (struct stream *stream = streams; frames && stream < streams + MAX_STREAMS; stream++) {
        if (stream->stage == STAGE_CLOSED) {
            *stream =
                (struct stream){.serial = stream->serial + 1, .relay = relay, .guest = *guest};
            enter(stream, STAGE_TAKING_QUERY);
            extent = MAX(extent, slot_of(stream) + 1);
            return FIRST_RESOLVER_ID + (int)slot_of(stream);
        }
    }
    return -ECONNREFUSED;
}

void resolver_stream_reply(struct stream_ticket ticket, const uint8_t *message, size_t size) {
    struct stream *stream = &streams[ticket.slot];
    if (stream->serial == ticket.serial && stream->stage == STAGE_AWAITING_REPLY) {
        dns_frame_fill(&frames[ticket.slot], message, size);
        enter(stream, STAGE_GIVING_REPLY);
    }
}

static void pass_query_on(struct stream *stream) {
    struct stream_ticket ticket = {slot_of(stream), stream->serial};
    stream->stage = STAGE_AWAITING_REPLY;
    if (!take_query(ticket, &stream->guest, dns_frame_message(&frames[ticket.slot]))) {
        enter(stream, STAGE_RESET);
    }
}

/* ---- A stream as a relay's outer end ---- */

static size_t copy_what_fits(struct span space, struct span data) {
    size_t size = MIN(space.size, data.size);
    memcpy(space.bytes, data.bytes, size);
    return size;
}

static int stream_connect(int id, const struct address *peer) {
    (void)id;
    (void)peer;
    return 0;
}

/* The query is copied before it is read, so the guest cannot change what has been checked. */
static long stream_send(int id, struct span guest_data) {
    struct stream *stream = stream_at(id);
    if (stream->stage != STAGE_TAKING_QUERY) {
        return stream->stage == STAGE_RESET ? -ECONNRESET : -EAGAIN;
    }
    struct dns_frame *frame = &frames[slot_of(stream)];
    size_t size = copy_what_fits(dns_frame_missing(frame), guest_data);
    frame->done += size;
    if (dns_frame_missing(frame).size == 0) {
        pass_query_on(stream);
    }
    return (long)size;
}

static long stream_receive(int id, struct span space) {
    struct stream *stream = stream_at(id);
    if (stream->stage == STAGE_TAKING_QUERY && stream->guest_has_finished) {
        return 0;
    }
    if (stream->stage != STAGE_GIVING_REPLY) {
        return stream->stage == STAGE_RESET ? -ECONNRESET : -EAGAIN;
    }
    struct dns_frame *frame = &frames[slot_of(stream)];
    size_t size = copy_what_fits(space, dns_frame_unsent(frame));
    frame->done += size;
    if (dns_frame_unsent(frame).size == 0) {
        enter(stream, STAGE_TAKING_QUERY);
    }
    return (long)size;
}

static void stream_finish_sending(int id) {
    stream_at(id)->guest_has_finished = true;
    stream_at(id)->has_news = true;
}

static void stream_close(int id) {
    stream_at(id)->stage = STAGE_CLOSED;
    stream_at(id)->has_news = false;
    while (extent > 0 && streams[extent - 1].stage == STAGE_CLOSED) {
        extent--;
    }
}

void resolver_streams_setup(stream_query_taker *take) {
    static const struct net_backend backend = {
        .connect = stream_connect,
        .receive = stream_receive,
        .send = stream_send,
        .finish_sending = stream_finish_sending,
        .close = stream_close,
        .close_in_order = stream_close,
    };
    take_query = take;
    frames = sparse_memory_map(MAX_STREAMS * sizeof *frames);
    backend_use_for_resolver(&backend);
}

/* ---- Events ---- */

static bool waits_for_guest(const struct stream *stream) {
    return stream->stage == STAGE_GIVING_REPLY ||
           (stream->stage == STAGE_TAKING_QUERY && !stream->guest_has_finished);
}

static int serve(struct stream *stream) {
    if (waits_for_guest(stream) && stream->deadline <= now_millis()) {
        enter(stream, STAGE_RESET);
    }
    if (stream->has_news) {
        stream->has_news = false;
        if (stream->stage == STAGE_RESET) {
            relay_socket_fail(&stream->relay->outer, -ECONNRESET);
        }
        relay_handle_events(stream->relay, EPOLLIN | EPOLLOUT);
    }
    if (stream->has_news) {
        return 0;
    }
    return waits_for_guest(stream) ? millis_until(stream->deadline) : -1;
}

int resolver_streams_serve(void) {
    int soonest = -1;
    for (size_t slot = 0; slot < extent; slot++) {
        soonest = events_sooner(soonest, serve(&streams[slot]));
    }
    return soonest;
}

void resolver_streams_reset(void) {
    for (struct stream *stream = streams; stream < streams + extent; stream++) {
        if (stream->stage != STAGE_CLOSED) {
            enter(stream, STAGE_RESET);
        }
    }
}
