/*
 * What confines this sandbox beside its seccomp filters. The launcher finds out what the host
 * offers before it starts anything, and hands the answer to each service.
 */
#pragma once

#include <stdbool.h>

struct layers {
    /*
     * Without them nothing can be mounted, and the sandbox's processes have the host's IDs.
     * Landlock then has its scopes. launcher/isolation.c says what stands in for what.
     */
    bool has_namespaces;
    long landlock_abi; /* 0 if the host has no Landlock that is of use */
};

extern struct layers layers;
