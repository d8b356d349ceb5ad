"""The x86-64 Linux values of the constants that profiles name."""

import errno
import fcntl
import functools
import mmap
import os
import resource
import signal
import socket
import termios

# What Python's own modules hold is taken from them.
_FROM_PYTHON = (
    (errno, ("E",)),
    (fcntl, ("F_", "FD_", "LOCK_", "FICLONE")),
    (mmap, ("PROT_", "MAP_", "MADV_")),
    (os, ("O_", "SEEK_", "SCHED_", "PRIO_", "GRND_", "MFD_", "EFD_", "POSIX_FADV_")),
    (resource, ("RLIMIT_", "RUSAGE_")),
    (signal, ("SIG",)),
    (socket, ("AF_", "SOCK_", "SOL_", "SO_", "IPPROTO_", "IP_", "IPV6_", "TCP_", "MSG_", "SHUT_", "NETLINK_")),
    (termios, ("TC", "TIOC", "FIO")),
)
# Runs of consecutive values: a prefix, the first value, and the names. A dash is a gap.
_RUNS = (
    (
        "AF_",
        0,
        "UNSPEC UNIX INET AX25 IPX APPLETALK NETROM BRIDGE ATMPVC X25 INET6 ROSE DECnet NETBEUI SECURITY KEY NETLINK "
        "PACKET ASH ECONET ATMSVC RDS SNA IRDA PPPOX WANPIPE LLC IB MPLS CAN TIPC BLUETOOTH IUCV RXRPC ISDN PHONET "
        "IEEE802154 CAIF ALG NFC VSOCK KCM QIPCRTR SMC XDP MCTP",
    ),
    ("AF_", 1, "LOCAL"),
    ("SOCK_", 10, "PACKET"),
    ("PROT_", 0, "NONE"),
    ("ARCH_", 0x1001, "SET_GS SET_FS GET_FS GET_GS"),
    ("CLOCK_", 0, "REALTIME MONOTONIC PROCESS_CPUTIME_ID THREAD_CPUTIME_ID MONOTONIC_RAW REALTIME_COARSE"),
    ("CLOCK_", 6, "MONOTONIC_COARSE BOOTTIME"),
    ("FUTEX_", 0, "WAIT WAKE FD REQUEUE CMP_REQUEUE WAKE_OP LOCK_PI UNLOCK_PI TRYLOCK_PI WAIT_BITSET WAKE_BITSET"),
    ("FUTEX_", 128, "WAIT_PRIVATE WAKE_PRIVATE - REQUEUE_PRIVATE CMP_REQUEUE_PRIVATE WAKE_OP_PRIVATE"),
    ("FUTEX_", 137, "WAIT_BITSET_PRIVATE WAKE_BITSET_PRIVATE"),
    ("MADV_", 18, "WIPEONFORK KEEPONFORK COLD PAGEOUT POPULATE_READ POPULATE_WRITE DONTNEED_LOCKED COLLAPSE"),
    ("MADV_", 102, "GUARD_INSTALL GUARD_REMOVE"),
    ("PR_", 1, "SET_PDEATHSIG GET_PDEATHSIG GET_DUMPABLE SET_DUMPABLE - - GET_KEEPCAPS SET_KEEPCAPS"),
    ("PR_", 15, "SET_NAME GET_NAME - - - - GET_SECCOMP SET_SECCOMP CAPBSET_READ CAPBSET_DROP GET_TSC SET_TSC"),
    ("PR_", 27, "GET_SECUREBITS SET_SECUREBITS SET_TIMERSLACK GET_TIMERSLACK"),
    ("PR_", 35, "SET_MM SET_CHILD_SUBREAPER GET_CHILD_SUBREAPER SET_NO_NEW_PRIVS GET_NO_NEW_PRIVS GET_TID_ADDRESS"),
    ("PR_", 41, "SET_THP_DISABLE GET_THP_DISABLE - - - - CAP_AMBIENT"),
)
# The same for consecutive bits.
_FLAGS = (
    (
        "CLONE_",
        7,
        "NEWTIME VM FS FILES SIGHAND PIDFD PTRACE VFORK PARENT THREAD NEWNS SYSVSEM SETTLS PARENT_SETTID "
        "CHILD_CLEARTID DETACHED UNTRACED CHILD_SETTID NEWCGROUP NEWUTS NEWIPC NEWUSER NEWPID NEWNET IO",
    ),
    ("FUTEX_", 7, "PRIVATE_FLAG CLOCK_REALTIME"),
    ("MAP_", 4, "FIXED - - - GROWSDOWN - - - - LOCKED NORESERVE - - - HUGETLB - FIXED_NOREPLACE"),
)
# The C library defines O_LARGEFILE as 0, and the kernel does not.
_OTHERS = {"PR_SET_VMA": 0x53564D41, "PR_SET_PTRACER": 0x59616D61, "AT_FDCWD": -100, "O_LARGEFILE": 0o100000}


@functools.cache
def constants() -> dict[str, int]:
    known = {
        name: int(value)
        for module, prefixes in _FROM_PYTHON
        for name, value in vars(module).items()
        if name.startswith(prefixes) and isinstance(value, int)
    }
    for table, value_of in ((_RUNS, int), (_FLAGS, lambda shift: 1 << shift)):
        for prefix, first, names in table:
            known |= {prefix + name: value_of(at) for at, name in enumerate(names.split(), first) if name != "-"}
    return known | {f"P{name[1:]}": value for name, value in known.items() if name.startswith("AF_")} | _OTHERS
