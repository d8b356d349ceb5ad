"""The host calls of the e2fsck that checks an unclean volume. Its filter is in native/optional/ext2/checker.c."""

from liteshield.compiler.plan import Plan

_CALLS = """
    access arch_prctl brk clock_gettime clone close execve exit exit_group fcntl fstat fsync futex getegid geteuid
    getgid getpid getrandom getrusage getuid ioctl lseek madvise mmap mprotect mremap munmap newfstatat open openat
    pread64 pwrite64 read rt_sigaction rt_sigprocmask rt_sigreturn set_robust_list set_tid_address stat statx sysinfo
    uname write writev
"""


def recovery_calls(plan: Plan) -> list[str]:
    """It has ended before the workload starts, so these are no part of the plan's host interface."""
    return _CALLS.split() if any(mount.type == "ext2" and mount.writable for mount in plan.mounts) else []
