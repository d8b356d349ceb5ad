/*
 * How a service, which is executed afresh, learns what the launcher knows.
 *
 * The launcher writes a memfd, and the service's only argument is its number. Descriptors keep
 * their numbers across the exec, and the service closes those that are not its own. It reads the
 * plan again, and the memfd has what the launcher added to that: users, pinned sources and mounts.
 * Only the process that builds the files gets the contents of views, and so of secrets. That is fs,
 * or the host engine's init, which gets the command and its variables too. No address crosses.
 */
#pragma once

#include "lib/service/host_init_setup.h"
#include "lib/service/service.h"

/* The launcher's descriptors that every service attaches to. */
struct sandbox_files {
    int plan_fd;
    int outcome_fd;
    int memory_fd; /* `struct shared`, or in the host engine only its `struct report_counts` */
    uint64_t area_limit; /* of that memory: see ipc/areas.h */
};

/* Only the parts that the role needs are filled in. */
struct handover {
    enum process_role role;
    struct sandbox_files files;
    struct core_setup core;
    struct fs_setup fs;
    struct net_setup net;
    struct broker_setup broker;
    struct host_init_setup host_init;
    char **command; /* Both are for that init, and end with NULL. */
    char **environment;
};

/* For the process that is about to start the service. Returns the memfd. */
int handover_give(const struct handover *handover);

/* The first step of a service: sets `plan`, `shared`, `outcome` and the route of its messages. */
const struct handover *handover_take(int argc, char **argv);

/* Wipes all that may hold a secret: views, variables, and the command but for its program. */
void handover_forget_secrets(const struct handover *handover);
void handover_forget_views(void);
