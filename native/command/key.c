#include "command/key.h"

#include <errno.h>
#include <linux/keyctl.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    /*
     * Everything for its possessor. The user may view, read and search: a service's session does
     * not possess their keyring.
     */
    PERMISSIONS = 0x3f0b0000
};

static const char type[] = "user";
static const char name[] = "liteshield:plan-cache";

bool key_read(struct blake2b_key *key) {
    if (getuid() != geteuid()) {
        errno = EPERM; /* The keyring is the real user's. */
        return false;
    }
    long serial = syscall(SYS_keyctl, KEYCTL_SEARCH, KEY_SPEC_USER_KEYRING, type, name, 0);
    return serial >= 0 && syscall(SYS_keyctl, KEYCTL_READ, serial, key->bytes, sizeof key->bytes) ==
                              sizeof key->bytes;
}

static bool make_key(struct blake2b_key *key) {
    if (getrandom(key->bytes, sizeof key->bytes, 0) != sizeof key->bytes) {
        return false;
    }
    /* Only a possessor can set permissions, so it starts in this process's own keyring. */
    long serial =
        syscall(SYS_add_key, type, name, key->bytes, sizeof key->bytes, KEY_SPEC_PROCESS_KEYRING);
    return serial >= 0 && syscall(SYS_keyctl, KEYCTL_SETPERM, serial, PERMISSIONS) == 0 &&
           syscall(SYS_keyctl, KEYCTL_LINK, serial, KEY_SPEC_USER_KEYRING) == 0;
}

bool key_read_or_make(struct blake2b_key *key) {
    errno = 0;
    if (key_read(key)) {
        return true;
    }
    bool is_missing = errno == ENOKEY || errno == EKEYREVOKED || errno == EKEYEXPIRED;
    return is_missing && make_key(key);
}
