/*
 * Faults in the confined fs service, to show that they are caught. It is linked with
 * `--wrap=mkdirat`, and the name of a new directory chooses the fault.
 */
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* NOLINTBEGIN(bugprone-reserved-identifier) */
int __real_mkdirat(int directory, const char *name, mode_t mode);
int __wrap_mkdirat(int directory, const char *name, mode_t mode);
/* NOLINTEND(bugprone-reserved-identifier) */

int __wrap_mkdirat(int directory, const char *name, mode_t mode) {
    char small[4];
    volatile int large = INT_MAX;
    if (strcmp(name, "overrun") == 0) {
        memcpy(small, name, strlen(name) + 1);
        return __real_mkdirat(directory, small, mode);
    }
    if (strcmp(name, "overflow") == 0) {
        large += (int)strlen(name);
    }
    if (strcmp(name, "forbidden") == 0) {
        syscall(SYS_getppid);
    }
    return __real_mkdirat(directory, name, mode);
}
