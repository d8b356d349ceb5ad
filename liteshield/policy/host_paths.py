"""The host's paths that a sandbox should not write or see. They go by name, so every machine gives one answer."""

import os
from collections.abc import Iterator
from fnmatch import fnmatchcase

_HOMES = ("/root", "/home/*")
_PERSONAL = (
    *(".ssh", ".gnupg", ".aws", ".azure", ".kube", ".docker", ".config/gcloud", ".config/gh"),
    *(".netrc", ".git-credentials", ".pypirc", ".password-store"),
)
_SENSITIVE = {
    **dict.fromkeys(("/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-"), "password hashes"),
    **dict.fromkeys(("/etc/ssh/ssh_host_*_key", "/etc/ssl/private", "/etc/pki/tls/private"), "private keys"),
    **dict.fromkeys(("/etc/sudoers", "/etc/sudoers.d"), "who may become root"),
    **{
        f"{run}/{name}": "control of the host's containers"
        for run in ("/run", "/var/run")
        for name in ("docker.sock", "containerd", "podman", "crio")
    },
    **dict.fromkeys(("/var/lib/docker", "/var/lib/kubelet", "/etc/kubernetes"), "other workloads' data and keys"),
    **dict.fromkeys(("/proc/kcore", "/proc/[0-9]*", "/dev/mem"), "the memory of the host's processes"),
    **{f"{home}/{name}": "a user's credentials" for name in _PERSONAL for home in _HOMES},
}
_PATTERNS = [(pattern.split("/")[1:], content) for pattern, content in _SENSITIVE.items()]

_SYSTEM_TREES = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/boot", "/sys", "/proc", "/dev"),
    *("/var/spool/cron", "/var/lib/dpkg", "/var/lib/rpm", "/run/systemd"),
)
_SYSTEM_FOLDERS = ("/", "/var", "/var/lib", "/var/spool", "/var/run", "/run", "/opt", "/home")
_DATA_TREES = ("/usr/src", "/usr/local/src", "/usr/local/var", "/dev/shm")


def is_system(path: str) -> bool:
    """Whether writing there can change what the host runs."""

    def under(trees: tuple[str, ...]) -> bool:
        return any(f"{path}/".startswith(f"{tree}/") for tree in trees)

    return path in _SYSTEM_FOLDERS or (under(_SYSTEM_TREES) and not under(_DATA_TREES))


def holds_credentials(home: str) -> bool:
    """Whether this home directory has any of a person's keys. Unlike the rest, it looks at the host."""
    return any(os.path.lexists(os.path.join(home, name)) for name in _PERSONAL)


def sensitive_paths(source: str) -> Iterator[tuple[str, str]]:
    """Each sensitive path that mounting `source` shows, and what it holds. Below `source` it may have wildcards."""
    names = source.split("/")[1:] if source != "/" else []
    for pattern, content in _PATTERNS:
        if all(map(fnmatchcase, names, pattern)):
            yield "/" + "/".join([*names, *pattern[len(names) :]]), content
