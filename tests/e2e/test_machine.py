"""What /proc and /sys tell programs about the machine: the sandbox's share of it, and nothing that names the host."""

import json
import os
import uuid
from pathlib import Path

import pytest

from tests.support.bundles import Sandbox, host_mount
from tests.support.cgroups import Cgroups
from tests.support.programs import Programs
from tests.support.runner import Runner

MEBIBYTE = 1 << 20
LAST_CPU = max(os.sched_getaffinity(0))
in_both_engines = pytest.mark.parametrize("engine", ["userspace", "host"])


@in_both_engines
def test_the_number_of_the_cpu_is_below_the_count_of_cpus(sandbox: Sandbox, engine: str) -> None:
    script = """if True:
        import ctypes, os
        print(ctypes.CDLL(None).sched_getcpu(), os.sysconf("SC_NPROCESSORS_CONF"), os.sysconf("SC_NPROCESSORS_ONLN"))
    """
    box = sandbox(engine=engine, scheduling={"cpus": str(LAST_CPU)})
    assert box.run("python3", "-c", script).output == f"{LAST_CPU} {LAST_CPU + 1} 1\n"
    listed = box.shell("lscpu --online --parse=cpu,core,socket | grep -v '#'")
    assert (listed.output, listed.stderr) == (f"{LAST_CPU},0,0\n", "")


def test_proc_lists_only_the_cpus_that_the_sandbox_may_use(sandbox: Sandbox) -> None:
    box = sandbox(scheduling={"cpus": str(LAST_CPU)})
    assert box.run("grep", "^processor", "/proc/cpuinfo").output == f"processor\t: {LAST_CPU}\n"
    total, own = (line.split() for line in box.run("grep", "^cpu", "/proc/stat").output.splitlines())
    assert (total[0], own[0], total[1:]) == ("cpu", f"cpu{LAST_CPU}", own[1:])


def test_runtimes_size_themselves_by_the_limits(cgroups: Cgroups, sandbox: Sandbox) -> None:
    box = sandbox(resources={"memory": "512M", "cpus": 1, "pids": 200})

    def output(script: str) -> list[str]:
        return box.shell(script, preexec_fn=cgroups.enter).output.split()

    limit = 512 * MEBIBYTE
    assert output("cd /sys/fs/cgroup; cat memory.max cpu.max pids.max") == [str(limit), "100000", "100000", "200"]
    assert output("node -p '[os.totalmem(), process.constrainedMemory()].join()'") == [f"{limit},{limit}"]
    java = " ".join(output("java -XX:+PrintFlagsFinal -XshowSettings:system -version 2>&1"))
    assert f"MaxHeapSize = {limit // 4} " in java
    assert "CPU Quota: 100000us" in java
    assert "Effective CPU Count: 1 " in java


def test_go_sizes_itself_by_the_sandboxs_cpus(sandbox: Sandbox, programs: Programs) -> None:
    program = programs.go(Path(__file__).parent / "programs/processors.go")
    assert sandbox(scheduling={"cpus": str(LAST_CPU)}).run(program).output == "1 1\n"


def test_memory_in_use_is_the_sandboxs_own(cgroups: Cgroups, sandbox: Sandbox) -> None:
    script = """
        show() { echo $(cat /sys/fs/cgroup/memory.current) $(free -b | awk '/Mem/ {print $2, $7} /Swap/ {print $2}'); }
        show; head -c 64M /dev/zero >/tmp/fill; show
    """
    lines = sandbox(resources={"memory": "256M"}).shell(script, preexec_fn=cgroups.enter).output.splitlines()
    (used, total, available, swap), (later_used, _, later_available, _) = (map(int, line.split()) for line in lines)
    assert (total, swap) == (256 * MEBIBYTE, 0)
    assert 60 * MEBIBYTE < later_used - used < 100 * MEBIBYTE
    assert 60 * MEBIBYTE < available - later_available < 100 * MEBIBYTE


def test_without_limits_the_cgroup_has_none_and_no_path_of_the_host(sandbox: Sandbox) -> None:
    script = "cat /proc/self/cgroup; cd /sys/fs/cgroup; cat memory.max cpu.max pids.max; stat -fc %T . /sys"
    assert sandbox().shell(script).output.splitlines() == ["0::/", "max", "max 100000", "max", "cgroup2fs", "sysfs"]


def test_each_sandbox_has_a_boot_id_of_its_own(sandbox: Sandbox) -> None:
    path = "/proc/sys/kernel/random/boot_id"
    first, again = sandbox().shell(f"cat {path}; cat {path}").output.split()
    assert first == again == str(uuid.UUID(first))
    assert len({first, sandbox().run("cat", path).output.strip(), Path(path).read_text().strip()}) == 3


def test_process_1_is_made_up_and_closed(sandbox: Sandbox) -> None:
    script = """
        ps -o pid=,ppid=,user=,rss=,args= 1 | xargs; cat /proc/1/task/1/comm
        cd /proc/1; cat environ maps fd/0 mem limits 2>&1; ls fd 2>&1; echo x 2>/dev/null >comm || echo refused
    """
    seen = sandbox().shell(script).stdout.splitlines()
    errors = [line.rpartition(": ")[2] for line in seen[2:]]
    assert seen[:2] == ["1 0 root 0 init", "init"]
    assert errors == [*["Permission denied"] * 2, *["No such file or directory"] * 3, "Permission denied", "refused"]


@in_both_engines
def test_tools_that_describe_the_machine_run_without_a_complaint(sandbox: Sandbox, engine: str) -> None:
    result = sandbox(engine=engine).shell(
        "lscpu && ipcs -a && ipcs -l && vmstat && vmstat -s && vmstat -d && free && ps aux && top -bn1"
    )
    assert (result.status, result.stderr) == (0, "")


def test_dig_asks_the_resolver_without_a_complaint(sandbox: Sandbox) -> None:
    result = sandbox(network={"mode": "proxy", "allow": ["host:9"]}).run("dig", "+short", "host.liteshield.internal")
    assert (result.output, result.stderr) == ("169.254.1.2\n", "")


def test_every_listed_file_can_be_read(sandbox: Sandbox) -> None:
    script = "find /sys /proc/$$/ /proc/net/ /proc/sys* -type f -exec cat {} + >/dev/null"
    result = sandbox().shell(f"{script} && find /proc -maxdepth 1 -type f -exec cat {{}} + >/dev/null")
    assert (result.status, result.stderr) == (0, "")


def test_each_mount_is_of_a_listed_type(sandbox: Sandbox) -> None:
    used, listed = (
        set(sandbox().shell(f"awk '{{print ${field}}}' /proc/{name}").output.split())
        for field, name in (("3", "mounts"), ("NF", "filesystems"))
    )
    assert {"host", "tmpfs", "cgroup2"} <= used <= listed


def test_psutil_describes_the_processes_and_the_machine(sandbox: Sandbox) -> None:
    script = """if True:
        import json, psutil
        kept = open("/tmp/kept", "w")
        kept.write("four")
        kept.flush()
        init, own = (process.as_dict() for process in psutil.process_iter())
        psutil.swap_memory(), psutil.virtual_memory(), psutil.cpu_times(True), psutil.disk_io_counters()
        files = [[file.path, file.position, file.mode] for file in own["open_files"]]
        names = [list(psutil.net_io_counters(True)), list(psutil.net_if_stats())]
        print(json.dumps([init["name"], own["io_counters"].write_chars, files, names]))
    """
    result = sandbox().run("/usr/bin/python3", "-Bc", script)
    assert (json.loads(result.output), result.stderr) == (["init", 4, [["/tmp/kept", 4, "w"]], [["lo"], ["lo"]]], "")


@in_both_engines
def test_var_tmp_is_writable_and_private(sandbox: Sandbox, engine: str) -> None:
    name = f"/var/tmp/{uuid.uuid4()}"
    assert sandbox(engine=engine).shell(f"echo kept >{name} && cat {name}").output == "kept\n"
    assert not Path(name).exists()


@in_both_engines
def test_the_older_names_of_run_lead_to_it(sandbox: Sandbox, engine: str) -> None:
    script = "echo 1 >/var/run/a; echo 2 >/var/lock/b; cat /run/a /run/lock/b; realpath /var/run/.."
    result = sandbox(engine=engine).shell(f"{script}; find /var -maxdepth 1 -type l | sort")
    assert (result.output, result.stderr) == ("1\n2\n/\n/var/lock\n/var/run\n", "")


@in_both_engines
def test_a_mount_beneath_var_run_covers_nothing_in_run(sandbox: Sandbox, engine: str, work: Path) -> None:
    (work / "file").touch()
    box = sandbox(host_mount("/var/run/app", work), {"path": "/run/app", "type": "tmpfs"}, engine=engine)
    assert box.shell("find /run/app /var/run/app -type f").output == "/var/run/app/file\n"


def test_a_mount_at_var_or_run_gets_the_writes_to_their_scratch_folders(
    sandbox: Sandbox, native: Runner, work: Path
) -> None:
    assert native.run("mkdir", "tmp", "lock").status == 0
    box = sandbox(host_mount("/var", work, mode="rw"), host_mount("/run", work, mode="rw"))
    assert box.shell("touch /var/tmp/a /run/lock/b").status == 0
    assert (work / "tmp/a").exists()
    assert (work / "lock/b").exists()


@in_both_engines
def test_a_write_beside_a_mount_in_var_tmp_fails(sandbox: Sandbox, engine: str, work: Path) -> None:
    box = sandbox(host_mount("/var/tmp/project/data", work), engine=engine)
    assert "Read-only file system" in box.run("touch", "/var/tmp/project/result").stderr
