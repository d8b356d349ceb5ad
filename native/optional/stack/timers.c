/* lwIP's timers. TCP's runs only while a connection waits for something, so idle ones cost nothing.
 */
#include "optional/stack/stack.h"

#include "lib/network/clock.h"

#include <lwip/etharp.h>
#include <lwip/ip4_frag.h>
#include <lwip/ip6_frag.h>
#include <lwip/nd6.h>
#include <lwip/priv/tcp_priv.h>

enum {
    NEIGHBOUR_MILLIS = 1000, /* what all four of the tap's timers expect */
    MAX_TIME_WAITS = 256,    /* lwIP searches their list for each new connection */
};

static bool is_armed;
static int64_t tcp_due; /* 0 until the clock has been read */
static int64_t neighbours_due;

void timers_arm(void) {
    is_armed = true;
}

static bool is_orphan(const struct tcp_pcb *pcb) {
    return pcb->state == FIN_WAIT_2 && tcp_is_flag_set(pcb, TF_RXCLOSED);
}

static bool needs_timer(const struct tcp_pcb *pcb) {
    return pcb->unsent || pcb->unacked || pcb->ooseq || is_orphan(pcb) ||
           tcp_is_flag_set(pcb, TF_ACK_DELAY | TF_ACK_NOW | TF_CLOSEPEND);
}

/* The newest come first. Nothing is delayed on the NAT service's link, so there none is needed. */
static void limit_time_waits(void) {
    size_t room = stack_link == &tap_link ? MAX_TIME_WAITS : 0;
    for (struct tcp_pcb *pcb = tcp_tw_pcbs, *next; pcb; pcb = next) {
        next = pcb->next;
        if (room > 0) {
            room--;
        } else {
            tcp_abort(pcb);
        }
    }
}

/* A peer may take the last byte with a probe of its window. lwIP would then go on, and assert. */
static void end_needless_probing(void) {
    for (struct tcp_pcb *pcb = tcp_active_pcbs; pcb; pcb = pcb->next) {
        if (!pcb->unsent) {
            pcb->persist_backoff = 0;
        }
    }
}

static void tick_tcp(void) {
    end_needless_probing();
    tcp_tmr();
    limit_time_waits();
    is_armed = false;
    for (struct tcp_pcb *pcb = tcp_active_pcbs, *next; pcb; pcb = next) {
        next = pcb->next;
        if (is_orphan(pcb) && stack_link == &nat_link) {
            tcp_abort(pcb); /* The NAT service has everything, and so learns that nobody reads. */
        } else {
            is_armed |= needs_timer(pcb);
        }
    }
}

static int serve_tcp(int64_t now) {
    if (tcp_due && now >= tcp_due) {
        tick_tcp();
        tcp_due = 0;
    }
    if (is_armed && !tcp_due) {
        tcp_due = now + TCP_TMR_INTERVAL;
    }
    return tcp_due ? (int)(tcp_due - now) : -1;
}

static int serve_neighbours(int64_t now) {
    if (now >= neighbours_due) {
        etharp_tmr();
        nd6_tmr();
        ip_reass_tmr();
        ip6_reass_tmr();
        neighbours_due = now + NEIGHBOUR_MILLIS;
    }
    return (int)(neighbours_due - now);
}

int timers_serve(void) {
    int64_t now = now_millis();
    return events_sooner(serve_tcp(now), stack_link == &tap_link ? serve_neighbours(now) : -1);
}
