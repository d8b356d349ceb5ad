#include "launcher/tap.h"

#include "lib/confine/descriptors.h"
#include "lib/confine/fail.h"
#include "lib/service/service.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

static _Noreturn void refuse(const char *hint, const char *cause) {
    fail(hint, "cannot use the tap %s: %s (%s)", plan->tap.name, cause, plan->tap.origin);
}

/* It must be there already, because attaching would make one for root. */
static uint16_t mtu_of(struct ifreq request) {
    AUTO_CLOSE int fd = (int)must(socket(AF_UNIX, SOCK_DGRAM, 0), "look at the tap");
    if (ioctl(fd, SIOCGIFFLAGS, &request) < 0) {
        refuse("an administrator makes it with `ip tuntap add NAME mode tap user USER`",
               strerror(errno));
    }
    if (!(request.ifr_flags & IFF_UP)) {
        refuse("an administrator starts it with `ip link set NAME up`", "it is down");
    }
    must(ioctl(fd, SIOCGIFMTU, &request), "look at the tap");
    return (uint16_t)request.ifr_mtu;
}

int tap_open(uint16_t *mtu) {
    struct ifreq request = {.ifr_flags = IFF_TAP | IFF_NO_PI};
    (void)snprintf(request.ifr_name, sizeof request.ifr_name, "%s", plan->tap.name);
    *mtu = mtu_of(request);
    int fd = open("/dev/net/tun", O_RDWR | O_NONBLOCK);
    if (fd < 0) {
        fail("an administrator loads the module `tun` and gives the file the mode 0666",
             "cannot open /dev/net/tun for the tap %s: %s (%s)", plan->tap.name, strerror(errno),
             plan->tap.origin);
    }
    if (ioctl(fd, TUNSETIFF, &request) == 0) {
        return fd;
    }
    if (errno == EBUSY) {
        refuse("give each sandbox a tap of its own", "another process holds it");
    }
    refuse("an administrator makes it with `ip tuntap add NAME mode tap user USER`",
           errno == EINVAL ? "it is not a tap with one queue" : strerror(errno));
}
