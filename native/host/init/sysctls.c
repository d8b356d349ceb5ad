#include "host/init/sysctls.h"

#include "lib/confine/descriptors.h"
#include "lib/confine/fail.h"
#include "lib/service/service.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static int set(int procfs, const char *name, const char *value) {
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "sys/%s", name);
    for (char *dot; (dot = strchr(path, '.'));) {
        *dot = '/';
    }
    AUTO_CLOSE int fd = openat(procfs, path, O_WRONLY);
    ssize_t written = fd < 0 ? -1 : write(fd, value, strlen(value));
    if (written >= 0 && (size_t)written < strlen(value)) {
        errno = EINVAL; /* It takes fewer numbers than were given. */
        return -1;
    }
    return written < 0 ? -1 : 0;
}

static bool is_about_network(const struct plan_sysctl *sysctl) {
    return strncmp(sysctl->name, "net.", strlen("net.")) == 0;
}

static const char *hint_for(const struct plan_sysctl *sysctl, int error) {
    if (error == EINVAL) {
        return "give it a value that the kernel takes";
    }
    if (error != ENOENT && !is_about_network(sysctl)) {
        return "the kernel lets only the sandbox's root set it: add `user: root`";
    }
    return "check its name: this kernel keeps no such setting for each namespace";
}

void sysctls_apply(int procfs) {
    /* A joined sandbox is in its workload's user and network namespaces. */
    if (!plan->join.is_set) {
        /* A user namespace inside would bring every capability back. clone3 evades the filter. */
        must(set(procfs, "user.max_user_namespaces", "0"), "forbid further user namespaces");
        must(set(procfs, "net.ipv4.ip_unprivileged_port_start", "0"), "open the low ports");
    }
    for (size_t i = 0; i < plan->host.sysctl_count; i++) {
        const struct plan_sysctl *sysctl = &plan->host.sysctls[i];
        if (!(plan->join.is_set && is_about_network(sysctl)) &&
            set(procfs, sysctl->name, sysctl->value) < 0) {
            fail(hint_for(sysctl, errno), "cannot set %s to \"%s\": %s (%s)", sysctl->name,
                 sysctl->value, strerror(errno), sysctl->origin);
        }
    }
}
