/* Which paths /proc has, and what stands behind each. This looks at nothing but the path. */
#pragma once

#include "fs/file_finder.h"

enum entry_kind {
    ENTRY_ABSENT,

    /* The kernel's procfs has these. */
    ENTRY_REAL,
    ENTRY_GUARDED,  /* Linux opens it only for one who may trace the process. */
    ENTRY_MAPPINGS, /* So it does these. */
    ENTRY_STATUS,
    ENTRY_STAT,
    ENTRY_NAME,
    ENTRY_CPU_INFO,
    ENTRY_CPU_TIMES,
    ENTRY_MEMORY_INFO,
    ENTRY_FD_DIRECTORY,
    ENTRY_FD_INFO_DIRECTORY,

    /* These are made up, and never reach it. */
    ENTRY_MOUNTS,
    ENTRY_MOUNT_INFO,
    ENTRY_BY_RUNTIME, /* Fs opens it, and the runtime writes its text. */
    ENTRY_DIRECTORY,
    ENTRY_CLOSED_FILE, /* These three are there, and may not be read. */
    ENTRY_CLOSED_DIRECTORY,
    ENTRY_CLOSED_LINK,

    /* So are these, which need a caller. */
    ENTRY_SELF_LINK,
    ENTRY_THREAD_LINK,
    ENTRY_ROOT_LINK,
    ENTRY_FILE_LINK,
};

/* A list of these ends with a path of NULL. */
struct named_entry {
    const char *path; /* below the directory whose list it is in */
    enum entry_kind kind;
    enum device text;
};

struct entry {
    enum entry_kind kind;
    enum device text;       /* which the runtime writes or takes, or 0 */
    uint32_t pid;           /* 0 outside the directory of a process */
    uint32_t thread;        /* the same, unless the path leads through `task` */
    uint32_t table_index;   /* of a file link or its `fdinfo`, in the descriptor table */
    const char *beyond;     /* what follows a link in the path */
    enum process_file file; /* of a guarded file or mappings */
    const struct named_entry *children; /* of ENTRY_DIRECTORY */
};

/* The path starts at the root of /proc, and has a slash before each name. */
struct entry proc_classify(const char *path);

/* The number that starts the path, if it lies in the directory of a process. */
bool proc_names_process(const char *path, uint32_t *pid);
