"""Run by test_limits.py, in a machine whose cgroups are of version 2. It boots a systemd that has only the unit."""

import subprocess
import time
from pathlib import Path

from tests.support.installation import COMMAND

CGROUP = Path("/sys/fs/cgroup/host")
FOLDER = Path("/var/tmp/shop")
SERVICE = "liteshield-shop.service"
COMPOSITION = """
version: 1
name: shop
workloads:
  forker:
    extends: [base]
    command: [sh, -c, "(for each in $(seq 40); do sleep 9999 & done) 2>/data/forks; touch /data/done; exec sleep 9999"]
    filesystem: [{path: /data, type: host, source: data, mode: rw}]
    network: {mode: proxy, publish: ["80:8000"]}
    resources: {memory: 128M, cpus: 0.5, pids: 16}
"""
BOOT = f"""
umount /sys/fs/cgroup && mount -t cgroup2 cgroup2 /sys/fs/cgroup && mount -t tmpfs -o mode=755 run /run &&
exec env -i container=unshare SYSTEMD_UNIT_PATH={FOLDER}/units /lib/systemd/systemd --show-status=no --unit=shop.target
"""


def write_units():
    units, file = FOLDER / "units", FOLDER / "liteshield.yaml"
    for folder in (units, FOLDER / "data"):
        folder.mkdir(parents=True)
    (FOLDER / "data").chmod(0o777)
    file.write_text(COMPOSITION)
    render = (COMMAND, "compose", "-f", file, "unit", "--user", "nobody")
    unit = subprocess.run(render, stdout=subprocess.PIPE, text=True, check=True).stdout
    unit += f"[Service]\nStandardOutput=append:{FOLDER}/output\n"
    (units / SERVICE).write_text(unit + "[Unit]\nRequires=doctor.service\nAfter=doctor.service\n")
    # The role runs `doctor` under a copy of the unit, and deploys only if that passes.
    doctor = f"Type=oneshot\nRestart=no\nExecStart=\nExecStart={COMMAND} doctor -p {file}\n"
    (units / "doctor.service").write_text(unit + doctor)
    (units / "shop.target").write_text(f"[Unit]\nWants={SERVICE}\n")
    for target in ("sysinit", "basic", "shutdown"):
        (units / f"{target}.target").write_text("[Unit]\nDefaultDependencies=no\n")


def test_limits_hold_under_the_hardened_unit():
    write_units()
    CGROUP.mkdir()
    # Only systemd enters the cgroup, because one that holds another process can hand no controller down.
    command = [
        *("unshare", "--mount", "--pid", "--mount-proc", "--kill-child"),
        *("sh", "-c", 'echo 0 >"$0" && exec "$@"', CGROUP / "cgroup.procs"),
        *("unshare", "--cgroup", "sh", "-c", BOOT),
    ]
    with subprocess.Popen(command) as systemd:
        try:
            deadline = time.monotonic() + 1200
            while not (FOLDER / "data/done").exists():
                output = "".join(file.read_text() for file in FOLDER.glob("output"))
                assert systemd.poll() is None, output
                assert time.monotonic() < deadline, output
                assert "error:" not in output, output
                assert "checks failed" not in output, output
                time.sleep(1)
            limits = {file.read_text().strip() for file in CGROUP.glob(f"system.slice/{SERVICE}/**/*.max")}
        finally:
            systemd.kill()
    assert {str(128 << 20), "50000 100000"} <= limits
    assert "fork" in (FOLDER / "data/forks").read_text()
