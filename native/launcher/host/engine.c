#include "launcher/host/engine.h"

#include "host/identity.h"
#include "host/landlock.h"
#include "host/mount_table.h"
#include "host/terminal.h"
#include "launcher/programs.h"
#include "lib/confine/fail.h"
#include "lib/confine/namespaces.h"
#include "lib/service/standard_error.h"

#include <sched.h>
#include <sys/socket.h>
#include <unistd.h>

void host_prepare(const struct boot *boot) {
    landlock_prepare();
    identity_prepare();
    terminal_prepare(boot->streams);
}

void host_start(const struct sandbox *sandbox, pid_t pids[ROLE_COUNT]) {
    int sockets[2];
    int alive[2];
    must(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets), "create a socket pair");
    must(pipe(alive), "create a pipe");
    int mount_table = mount_table_create();
    /* Before core, which takes the host's files away from the outer init's mount namespace. */
    pids[ROLE_BROKER] = fork_into_namespaces(CLONE_NEWNS);
    if (pids[ROLE_BROKER] == 0) {
        standard_error_leave();
        struct broker_setup setup = {sockets[0], alive[0], mount_table};
        programs_execute(
            sandbox, (struct handover){.role = ROLE_BROKER, .broker = setup, .net = sandbox->net});
    }
    close(sockets[0]);
    pids[ROLE_CORE] = fork_into_namespaces(CLONE_NEWPID);
    if (pids[ROLE_CORE] == 0) {
        init_main(&(struct host_setup){sandbox, sockets[1], alive[1]});
    }
}
