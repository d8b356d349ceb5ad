/* Reads the list of the mounts that the calling process sees. It needs the host's /proc. */
#pragma once

#include <stdbool.h>
#include <stdio.h>
#include <sys/types.h>

/* Its texts last until the next one is read. */
struct host_mount {
    dev_t device;
    const char *root; /* the directory of the file system that it shows */
    const char *point;
    const char *type;
    const char *options; /* the file system's */
};

/* The first fails the sandbox on error. The caller closes the list with fclose. */
FILE *host_mounts_open(void);
bool host_mounts_next(FILE *list, struct host_mount *mount);
