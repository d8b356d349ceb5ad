"""Makes new namespaces look like a machine that has one service installed, and boots it.

The host's files are read-only there. /etc is a copy, and /var, /srv and /home hold only copies of its folders.
"""

import os
import socket
import subprocess
import tempfile
import threading
from pathlib import Path

from tests.services.service import NEIGHBOUR, Service

WORK = Path("/var/trial")
SYSTEM_LOG = WORK / "system.log"
_CHECKOUT = Path(__file__).parents[2]
_SKELETON = """
    mkdir -p home srv var/cache var/lib var/log var/spool var/trial
    install -d -m 1777 var/tmp; install -d -m 2775 -g mail var/mail
    ln -s /run var/run; ln -s /run/lock var/lock
    cp -a /etc etc
"""
_DEVICES = """
    mount -t tmpfs -o mode=755 dev dev; cp -ax /dev/. dev; rm -f dev/log
    mount --rbind /dev/pts dev/pts; mount --rbind dev /dev
"""


def _run(script: str, folder: Path | None = None) -> None:
    subprocess.run(["sh", "-ec", script], cwd=folder, check=True)


def _replace(top: str, folder: Path) -> None:
    if _CHECKOUT.is_relative_to(top):
        _run(f"mount --bind -o ro,X-mount.mkdir '{_CHECKOUT}' '{folder / _CHECKOUT.relative_to(top)}'")
    _run(f"mount --rbind '{folder}' {top}")


def install(service: Service, work: Path) -> None:
    assert os.getpid() == 1, "it needs namespaces of its own"
    _run(f"ip link set lo up; ip address add {NEIGHBOUR}/32 dev lo")
    root = work / "root"
    (root / "dev").mkdir(parents=True)
    _run(_SKELETON + _DEVICES, root)
    for folder in service.folders:
        _run(f"cp -a --parents {folder} .", root)
    _run(f"mount --bind '{work}' var/trial", root)
    # The one that holds `work` comes last.
    for top in sorted(("etc", "home", "srv", "var"), key=lambda top: work.is_relative_to(f"/{top}")):
        _replace(f"/{top}", root / top)
    os.chdir(WORK)
    _run("mount -o remount,bind,ro /")
    _name_hosts()
    for name, text in service.files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    _collect_system_log()
    boot(service)
    _run(service.configure)
    if service.neighbour:
        subprocess.Popen(["sh", "-ec", service.neighbour], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def boot(service: Service) -> None:
    scratch = Path(tempfile.mkdtemp(dir=WORK / "root"))
    scratch.chmod(0o1777)
    _replace("/tmp", scratch)
    _run("mount -t tmpfs -o mode=755 run /run; mkdir -m 1777 /run/lock; mount -t tmpfs shm /dev/shm")
    if service.tmpfiles:
        _run(f"systemd-tmpfiles --create {service.tmpfiles}")


def _name_hosts() -> None:
    Path("/etc/resolv.conf").unlink(missing_ok=True)
    Path("/etc/resolv.conf").write_text(f"nameserver {NEIGHBOUR}\n")
    Path("/etc/hosts").write_text(f"127.0.0.1 localhost\n127.0.1.1 {socket.gethostname()}\n::1 localhost\n")


def _collect_system_log() -> None:
    listener = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    listener.bind("/dev/log")
    os.chmod("/dev/log", 0o666)
    file = SYSTEM_LOG.open("ab", buffering=0)

    def collect() -> None:
        while True:
            file.write(listener.recv(65536) + b"\n")

    threading.Thread(target=collect, daemon=True).start()
