"""The host's paths that a sandbox should not write or see. They go by name, so every machine gives one answer."""

import os
from collections.abc import Iterable, Iterator, Mapping
from fnmatch import fnmatchcase


def _in_homes(*names: str) -> list[str]:
    return [f"{home}/{name}" for name in names for home in ("/root", "/home/*", "/var/home/*")]


def _in_run(*names: str) -> list[str]:
    return [f"{run}/{name}" for name in names for run in ("/run", "/var/run")]


class _Patterns:
    """Patterns of paths, each with what is there. A wildcard stands for a part of one name."""

    def __init__(self, known: Mapping[str, Iterable[str]]) -> None:
        self._patterns = [(_names(pattern), content) for content, patterns in known.items() for pattern in patterns]

    def shown_by(self, source: str, in_part: bool = True) -> Iterator[tuple[str, str]]:
        """Those that `source` is or holds, and with `in_part` those that it lies in."""
        names = _names(source)
        for pattern, content in self._patterns:
            if (in_part or len(names) <= len(pattern)) and all(map(fnmatchcase, names, pattern)):
                yield "/" + "/".join([*names, *pattern[len(names) :]]), content

    def holding(self, path: str) -> str | None:
        """What is in the place that `path` is or lies in."""
        return next((content for shown, content in self.shown_by(path) if shown == path), None)


def _names(path: str) -> list[str]:
    return path.split("/")[1:] if path != "/" else []


def _matches(path: str, patterns: Iterable[str]) -> bool:
    names = _names(path)
    return any(len(names) == len(each) and all(map(fnmatchcase, names, each)) for each in map(_names, patterns))


def _lies_in(path: str, patterns: Iterable[str]) -> bool:
    names = _names(path)
    return any(len(names) >= len(each) and all(map(fnmatchcase, names, each)) for each in map(_names, patterns))


HASHES = "password hashes"
_PERSONAL = "a user's credentials"
# These names mean the same in a service's home, which can be anywhere.
_PERSONAL_FOLDERS = (".ssh", ".gnupg", ".aws", ".azure", ".kube")
_PERSONAL_FILES = (
    *_PERSONAL_FOLDERS,
    *(".docker", ".config/gcloud", ".config/gh", ".config/rclone", ".config/sops", ".vault-token"),
    *(".netrc", ".git-credentials", ".pypirc", ".npmrc", ".pgpass", ".my.cnf", ".gem/credentials"),
    *(".cargo/credentials.toml", ".m2/settings.xml", ".terraform.d/credentials.tfrc.json"),
    *(".password-store", ".local/share/keyrings", ".mozilla", ".config/google-chrome", ".config/chromium"),
)
_SSH_HOST_KEYS = "/etc/ssh/ssh_host_*_key"
# No part of these is meant for a workload.
_PRIVATE = _Patterns(
    {
        HASHES: (
            *("/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-", "/etc/security/opasswd"),
            *("/var/backups/shadow.bak", "/var/lib/sss/db", "/var/lib/samba/private"),
        ),
        "the host's own keys": (
            *(_SSH_HOST_KEYS, "/etc/krb5.keytab", "/etc/cryptsetup-keys.d", "/etc/pki/CA/private"),
            *("/etc/letsencrypt/accounts", "/var/lib/systemd/credential.secret"),
        ),
        "the keys of the host's networks": (
            *("/etc/wireguard", "/etc/ipsec.secrets", "/etc/ipsec.d/private", "/var/lib/tailscale"),
            *("/etc/NetworkManager/system-connections", "/etc/wpa_supplicant"),
        ),
        "the host's logins": ("/etc/apt/auth.conf", "/etc/apt/auth.conf.d", "/var/lib/cloud", *_in_run("cloud-init")),
        "who may become root": ("/etc/sudoers", "/etc/sudoers.d"),
        "control of the host's containers": _in_run(
            *("docker.sock", "containerd", "podman", "crio", "docker", "k3s", "user/*/docker.sock", "user/*/podman")
        ),
        "other workloads' data and keys": (
            *("/var/lib/docker", "/var/lib/containerd", "/var/lib/containers", "/var/lib/kubelet", "/var/lib/rancher"),
            *("/etc/kubernetes", "/etc/rancher"),
        ),
        "the logs and the sockets of other sandboxes": _in_run("liteshield*", "user/*/liteshield*"),
        "the memory of the host's processes": ("/proc/kcore", "/proc/[0-9]*", "/dev/mem"),
        _PERSONAL: _in_homes(*_PERSONAL_FILES),
    }
)
# A file in these may be the workload's own, and is then passed as a secret.
_KEY_FOLDERS = _Patterns({"private keys": ("/etc/ssl/private", "/etc/pki/tls/private")})
# These have an entry for each site or service, so only the whole is too much.
_KEY_STORES = _Patterns(
    {
        "the private keys of every site": (
            *("/etc/letsencrypt/archive", "/etc/letsencrypt/keys", "/etc/letsencrypt/live"),
            *("/var/lib/acme", "/var/lib/dehydrated/certs", *_in_homes(".acme.sh")),
        ),
        "the secrets of every service": ("/etc/credstore", "/var/lib/private", *_in_run("credentials")),
    }
)
_CONTROL_SOCKETS = _Patterns(
    {
        "systemd, which starts any program": _in_run("systemd/private", "systemd/io.systemd.*", "user/*/systemd"),
        "D-Bus, and so the host's services": _in_run("dbus", "user/*/bus"),
        "a manager of containers or virtual machines": (
            *_in_run("libvirt", "buildkit", "lxd", "incus", "user/*/libvirt", "user/*/buildkit"),
            *("/var/lib/lxd", "/var/lib/incus", "/var/snap/lxd"),
        ),
        "a service that changes the host": _in_run("snapd*.socket", "udev/control", "tailscale", "initctl"),
        "the user's display and keyboard": ("/tmp/.X11-unix", *_in_run("user/*/wayland-*")),
        "the user's terminals": ("/tmp/tmux-*", *_in_run("screen")),
        "an agent that holds the user's keys": (
            "/tmp/ssh-*",
            *_in_run("user/*/gnupg", "user/*/keyring", "user/*/gcr", "user/*/*ssh*"),
        ),
        "the workloads of compositions": ("/tmp/liteshield-[0-9]*",),
    }
)

_SYSTEM_TREES = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/boot", "/sys", "/proc", "/dev"),
    *("/var/spool/cron", "/var/spool/at", "/var/log/journal", "/var/log/audit", *_in_run("systemd", "udev")),
    # Packages, and programs that are installed beside them.
    *(f"/var/lib/{manager}" for manager in ("dpkg", "apt", "rpm", "pacman", "snapd", "flatpak")),
    *("/var/cache/apt", "/var/cache/dnf", "/var/cache/pacman", "/snap", "/nix", "/home/linuxbrew"),
    *(f"/opt/*/{folder}" for folder in ("bin", "sbin", "lib", "lib64", "libexec")),
    *("/opt/bin", "/var/cache/liteshield-images"),
    # What the Ansible role has deployed. Beside these it lints a copy of the user's files, which nothing runs.
    *("/opt/liteshield/installations", "/opt/liteshield/compositions"),
    # What a user's next session runs.
    *_in_homes("bin", ".local/bin", ".local/lib", ".cargo/bin", ".cache/liteshield*"),
    *_in_homes(".profile", ".bashrc", ".bash_profile", ".zshrc", ".zshenv", ".gitconfig"),
    *_in_homes(".config/systemd", ".config/autostart", ".config/fish", ".config/git"),
)
_SYSTEM_FOLDERS = ("/", "/var", "/var/lib", "/var/spool", "/var/run", "/run", "/opt", "/opt/*", "/home")
_DATA_TREES = ("/usr/src", "/usr/local/src", "/usr/local/var", "/dev/shm", "/opt/*data")

_SHARED_FOLDERS = ("/tmp", "/var/tmp", "/dev/shm", "/var/log", "/var/mail", "/var/spool/mail")
_SHARED_FOR_WRITING = (
    *("/var/cache", "/var/backups", "/var/opt", "/var/local", "/var/lock", "/run/lock", "/mnt", "/media"),
    *_in_homes(".cache", ".config", ".local", ".local/share", ".local/state"),
)


def is_system(path: str) -> bool:
    """Whether writing there can change what the host runs."""
    return (_matches(path, _SYSTEM_FOLDERS) or _lies_in(path, _SYSTEM_TREES)) and not _lies_in(path, _DATA_TREES)


def is_shared(path: str, writable: bool) -> bool:
    """Whether many programs keep files in this very folder, which a mount would let the workload read or change."""
    return _matches(path, _SHARED_FOLDERS) or (writable and _matches(path, _SHARED_FOR_WRITING))


def holds_credentials(home: str) -> bool:
    """Whether this home directory has any of a person's keys. Unlike the rest, it looks at the host."""
    return any(os.path.lexists(os.path.join(home, name)) for name in _PERSONAL_FILES)


def sensitive_paths(source: str) -> Iterator[tuple[str, str]]:
    """Each sensitive path that mounting `source` shows, and what it holds. Below `source` it may have wildcards."""
    yield from _PRIVATE.shown_by(source)
    yield from _KEY_FOLDERS.shown_by(source)
    yield from _KEY_STORES.shown_by(source, in_part=False)
    if _is_personal(source):
        yield source, _PERSONAL


def is_tls_key(file: str) -> bool:
    """Whether it lies where each service's or site's key is a file of its own."""
    return _KEY_FOLDERS.holding(os.path.dirname(file)) is not None


def is_host_key(file: str) -> bool:
    return _matches(file, (_SSH_HOST_KEYS,))


def lists_public_keys(file: str) -> bool:
    """Reading who may log in gives nothing away."""
    return _names(file)[-2:] == [".ssh", "authorized_keys"]


def private_content(file: str) -> str | None:
    """What the file holds, if it is the host's or a person's, and so no secret to give a workload."""
    return _PRIVATE.holding(file) or (_PERSONAL if _is_personal(file) else None)


def control_sockets(source: str) -> Iterator[tuple[str, str]]:
    """Each socket or folder of sockets in `source` that lets a client act outside, and what it reaches."""
    return _CONTROL_SOCKETS.shown_by(source)


def _is_personal(path: str) -> bool:
    return any(name in _PERSONAL_FOLDERS for name in _names(path))
