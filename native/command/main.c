/*
 * The `liteshield` command. Python takes longer to start than a whole sandbox does, so a `run`
 * whose plan is in the cache goes from here straight to the launcher, and an `exec` to its
 * sandbox's manager. Everything else is the work of `liteshield-python`, the script that pip
 * installs beside this program.
 */
#include "command/cache.h"
#include "command/exec.h"
#include "lib/confine/descriptors.h"
#include "lib/confine/fail.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

/* Inheritable, and never in the place of a standard stream that the caller left closed. */
static int store_plan(const struct buffer *plan) {
    AUTO_CLOSE int file = memfd_create("liteshield-plan", 0);
    return file >= 0 && buffer_write(plan, file) ? fcntl(file, F_DUPFD, STDERR_FILENO + 1) : -1;
}

/* Returns only on a miss. */
static void launch_from_cache(const char *own_path, char **arguments) {
    struct filled_template found;
    if (!cache_find(own_path, arguments, &found)) {
        return;
    }
    (void)signal(SIGXFSZ, SIG_IGN); /* A plan beyond `ulimit -f` is an error for Python to word. */
    AUTO_CLOSE int plan_fd = store_plan(&found.plan);
    if (plan_fd < 0) {
        return;
    }
    /* As after a miss, where Python has lost what the caller had chosen for these two. */
    (void)signal(SIGPIPE, SIG_DFL);
    (void)signal(SIGXFSZ, SIG_DFL);
    char number[16];
    (void)snprintf(number, sizeof number, "%d", plan_fd);
    execl(found.launcher, found.launcher, "--plan-fd", number, NULL);
}

static _Noreturn void start_python(const char *own_path, const char *started_as, int count,
                                   char **arguments) {
    char **words = must_allocate((size_t)count + 4, sizeof *words);
    int folder_length = (int)(basename(own_path) - own_path);
    must(asprintf(&words[0], "%.*sliteshield-python", folder_length, own_path), "start Python");
    words[1] = "--started-as";
    words[2] = must_copy(started_as);
    memcpy(words + 3, arguments, (size_t)count * sizeof *words);
    execv(words[0], words);
    fail("install LiteShield again, and link to its command where you would copy it",
         "cannot start %s: %s", words[0], strerror(errno));
}

int main(int argc, char **argv) {
    const char *started_as = (const char *)getauxval(AT_EXECFN);
    char own_path[PATH_MAX];
    must(realpath(started_as, own_path) ? 0 : -1, "find the liteshield command");
    const char *action = argc > 1 ? argv[1] : "";
    if (strcmp(action, "--sign-entry") == 0) {
        return cache_sign(own_path, argv + 2, STDIN_FILENO, STDOUT_FILENO) ? 0 : 1;
    }
    if (strcmp(action, "run") == 0) {
        launch_from_cache(own_path, argv + 2);
    }
    if (strcmp(action, "exec") == 0) {
        exec_in_named_sandbox(argv + 2);
    }
    start_python(own_path, started_as, argc > 0 ? argc - 1 : 0, argv + 1);
}
