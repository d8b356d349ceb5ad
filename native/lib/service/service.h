/*
 * What the launcher gives each service, and the services' entry points. A service is a program of
 * its own, which gets these through handover.h. It finishes its set-up, confines itself, and serves
 * until the sandbox ends.
 */
#pragma once

#include "ipc/file_status.h"
#include "lib/network/host_names.h"
#include "lib/plan/plan.h"

#include <sys/types.h>

/* Both are set as a process begins. Only a live update changes the plan: see live.h. */
extern const struct plan *plan;
extern int report_fd; /* a pipe to the launcher */

struct core_setup {
    int wake_fd;   /* the eventfd that guests write */
    int signal_fd; /* a pipe of forwarded signals, one byte each */
    int alive_fd;  /* held and never written: net sees it close when the workload has ended */
    int error_fd;  /* the launcher's own description of standard error, or -1 */
    int parent_fd; /* without namespaces, a pipe that closes if the outer init is killed; or -1 */
    pid_t workload_pid;
};

enum {
    FORWARD_IN_FOREGROUND = 0, /* no signal, but the answer that the host engine's init asks for */
    FORWARD_TO_GROUP = 0x80,   /* in a forwarded signal's byte: it came from the terminal */
};

/* See plugin_links.h. */
struct plugin_files {
    int channel_fd;
    int life_fd;
};

/* Files of the sandbox's own cgroup, open for reading. Both are -1 without a limit on memory. */
struct memory_counters {
    int usage_fd;
    int statistics_fd;
};

struct fs_setup {
    int socket;    /* brings the guest's procfs, if it has one, and then the doorbell's listener */
    int offers_fd; /* see socket_offers.h; or -1 */
    int discards_fd;              /* see discards.h; or -1 */
    struct file_identity runtime; /* the program that every guest process runs */
    struct memory_counters memory;
    struct plugin_files plugins[MAX_PLUGINS]; /* in the order of their mounts */
};

struct net_setup {
    int wake_fd;
    int alive_fd;
    int listeners[MAX_PUBLISHED]; /* in the order of plan->ports */
    int peer_socket_fd;           /* or -1, like the next two */
    int offers_fd;                /* see socket_offers.h */
    int gateway_fd;               /* see gateway_link.h */
    int link_fd; /* under `mode: stack`, the tap or net's end of the NAT service's link; or -1 */
    int nat_fd;  /* the other end */
    uint16_t link_mtu;  /* of a tap */
    int queue_fd;       /* under `mode: switch`, net's end of the socket queue; or -1 */
    int guest_queue_fd; /* the other end */
    struct host_names names;
};

/* The host engine's broker also gets a `net_setup`. */
struct broker_setup {
    int socket;   /* to init */
    int alive_fd; /* init holds a pipe open, and the broker sees it close */
};

_Noreturn void fs_main(const struct fs_setup *setup);
_Noreturn void net_main(const struct net_setup *setup);
