#include "fs/file_access.h"

#include "ipc/pinned_fds.h"
#include "lib/confine/landlock.h"
#include "lib/service/service.h"

#include <pthread.h>
#include <sys/stat.h>

enum {
    ACCESS_WRITE = ACCESS_FILES & ~(LANDLOCK_ACCESS_FS_EXECUTE | LANDLOCK_ACCESS_FS_MAKE_BLOCK)
};

static struct ruleset ruleset;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t completion = PTHREAD_COND_INITIALIZER;
static bool is_complete;

static void grant_mount(const struct mount *mount) {
    if (mount && mount->backend && mount->fd >= 0) {
        landlock_grant(ruleset, mount->fd, mount->writable ? ACCESS_WRITE : ACCESS_READ);
    }
}

static void grant_streams_that_are_files(void) {
    for (int stream = 0; stream < plan_stream_count(plan); stream++) {
        int fd = plan_stream_descriptor(plan, stream);
        struct stat status;
        if (fstat(fd, &status) == 0 && S_ISREG(status.st_mode)) {
            landlock_grant_stream(ruleset, fd);
        }
    }
}

void file_access_allow(const struct mount *mounts) {
    ruleset =
        landlock_create((struct landlock_limits){.files = ACCESS_FILES | ACCESS_UNIX_SOCKETS,
                                                 .scopes = SCOPE_SIGNALS | SCOPE_ABSTRACT_SOCKETS});
    for (size_t i = 0; i < plan->mount_count; i++) {
        grant_mount(&mounts[i]);
        grant_mount(mounts[i].upper);
    }
    grant_streams_that_are_files();
    pthread_mutex_lock(&lock);
    is_complete = true;
    pthread_cond_broadcast(&completion);
    pthread_mutex_unlock(&lock);
}

void file_access_restrict(void) {
    pthread_mutex_lock(&lock);
    while (!is_complete) {
        pthread_cond_wait(&completion, &lock);
    }
    pthread_mutex_unlock(&lock);
    landlock_enforce(ruleset);
}
