#include "launcher/virtual_machine.h"

#include "lib/confine/fail.h"
#include "lib/service/service.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/kvm.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/personality.h>
#include <sys/resource.h>
#include <unistd.h>

int virtual_machine_open_device(void) {
    int fd = open("/dev/kvm", O_RDWR);
    if (fd < 0 || ioctl(fd, KVM_GET_API_VERSION, 0) < 0) {
        fail("`liteshield doctor` says how to get it; or choose another engine",
             "the kvm engine cannot use /dev/kvm: %s", strerror(errno));
    }
    return fd;
}

void virtual_machine_prepare_process(void) {
    /* With either of these, Linux would map the monitor among the guest's addresses. */
    struct rlimit stack;
    must(getrlimit(RLIMIT_STACK, &stack), "read the limit on the stack");
    stack.rlim_cur = stack.rlim_cur < LARGEST_GUEST_STACK ? stack.rlim_cur : LARGEST_GUEST_STACK;
    must(setrlimit(RLIMIT_STACK, &stack), "limit the stack");
    must(personality(PER_LINUX), "choose the layout of addresses");

    if (plan->debugger_fd >= 0) {
        must(fcntl(DEBUGGER_FD, F_SETSIG, SIGSYS), "watch the debugger's socket");
        must(fcntl(DEBUGGER_FD, F_SETOWN, getpid()), "watch the debugger's socket");
    }
}
