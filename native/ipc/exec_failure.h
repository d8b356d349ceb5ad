/* Why the workload's command did not start, in the same words for every engine. */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>

/* The detail of a REPORT_CANNOT_RUN. */
enum missing_part {
    MISSING_NOTHING,
    MISSING_PROGRAM,
    MISSING_FROM_PATH,
    MISSING_INTERPRETER,
};

static inline enum missing_part missing_part_of(int error, bool exists, bool searched) {
    if (error != ENOENT && error != ENOTDIR) {
        return MISSING_NOTHING;
    }
    if (exists) {
        return MISSING_INTERPRETER;
    }
    return searched ? MISSING_FROM_PATH : MISSING_PROGRAM;
}

/* `exists` is about the command itself. Gives NULL for an error that has no usual cause. */
static inline const char *explain_exec_failure(int error, bool exists, bool searched) {
    switch (error) {
    case ENOENT:
    case ENOTDIR:
        if (exists) {
            return "its interpreter is not found in the sandbox's mounts";
        }
        return searched ? "not found in the sandbox's PATH" : "not found in the sandbox's mounts";
    case EACCES:
        return "permission denied: it is not an executable file";
    case ENOEXEC:
        return "it is neither an x86-64 program nor a script that starts with #!";
    case ELOOP:
        return "too many links or interpreters";
    default:
        return NULL;
    }
}
