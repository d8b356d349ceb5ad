/*
 * Landlock's rulesets, for set-up. A right that the kernel's version lacks is left out, and without
 * Landlock these do nothing. A process that cannot do without has checked the version before.
 */
#pragma once

#include <linux/landlock.h>
#include <stdint.h>

/* Spelled out, because the headers may be older than the kernel. */
enum {
    ABI_NEEDED = 2, /* The first version forbids every move between folders. */
    ABI_WITH_TRUNCATE = 3,
    ABI_WITH_TCP = 4,
    ABI_WITH_SCOPES = 6,
    ABI_WITH_UNIX_SOCKETS = 9,

    ACCESS_TRUNCATE = 1 << 14,
    ACCESS_UNIX_SOCKETS = 1 << 16,
    ACCESS_EXECUTE = LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_EXECUTE,
    ACCESS_READ = LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR,
    ACCESS_WRITE_FILE = LANDLOCK_ACCESS_FS_WRITE_FILE | ACCESS_TRUNCATE,
    ACCESS_FILES = (ACCESS_TRUNCATE << 1) - 1, /* all but connecting to sockets */

    ACCESS_TCP = 3, /* to bind and to connect */

    SCOPE_ABSTRACT_SOCKETS = 1 << 0,
    SCOPE_SIGNALS = 1 << 1,
};

/* What a ruleset forbids, unless a rule grants it. It has the layout of the kernel's struct. */
struct landlock_limits {
    uint64_t files;
    uint64_t network;
    uint64_t scopes; /* These may reach only the process's own domain, and those inside it. */
};

struct ruleset {
    int fd; /* -1 if there is nothing that this kernel can enforce */
    uint64_t files;
};

/* The kernel's version, or 0 if it is too old or missing. */
long landlock_find_abi(void);

struct ruleset landlock_create(struct landlock_limits limits);

/* Grants access to an open file, or to all that lies beneath an open folder. */
void landlock_grant(struct ruleset ruleset, int fd, uint64_t access);

/* Lets a standard stream be opened again, with no more rights than it has. */
void landlock_grant_stream(struct ruleset ruleset, int fd);

/* Confines the calling thread, and all that it starts from now on. The caller closes `fd`. */
void landlock_enforce(struct ruleset ruleset);

/*
 * Starts a domain from which no signal leaves. kill(-1) then reaches only the caller's descendants,
 * as it does in a PID namespace. It fails the sandbox unless the kernel is seen to uphold that.
 */
void landlock_enclose_descendants(void);
