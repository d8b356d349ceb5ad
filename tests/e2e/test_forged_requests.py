"""Fs believes nothing that the guest says: no handle, path or change to the shared tree gets more than the policy.

Each refusal stands beside a request of the same form that succeeds.
"""

import fcntl
import os
import stat
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from liteshield.layers import lacks_namespaces
from tests.support.bundles import Sandbox, host_mount
from tests.support.forger import BUFFER, CATALOGUE, CHANGES, REQUESTS, Forger, forging
from tests.support.identity import Identity, as_both_users
from tests.support.outside import MARKER, Outside, confining_mounts, surroundings
from tests.support.programs import Programs
from tests.support.runner import Runner
from tests.support.settings import Setting

pytestmark = [pytest.mark.also_under("no-namespaces"), pytest.mark.always_under("no-namespaces")]

CREATE = os.O_RDWR | os.O_CREAT
LINK_ITSELF = os.O_PATH | os.O_NOFOLLOW
REMOVE_DIRECTORY, EMPTY_PATH, WANTS_TICKETS = 0x200, 0x1000, 1 << 29
MADV_REMOVE, MAP_SHARED, PROT_READ = 9, 1, 1
PINNED_DESCRIPTORS = range(8)
WRITE_LOCK = struct.pack("<hh4xqqi", fcntl.F_WRLCK, os.SEEK_SET, 0, 0, 0)
OPAQUE = "user.overlay.opaque"


@pytest.fixture
def forger(programs: Programs, sources: Path) -> Path:
    return programs.c(sources / "forger.c")


@pytest.fixture
def outside(native: Runner, work: Path) -> Iterator[Outside]:
    with surroundings(native, work) as made:
        script = f"mkdir -p src/sub src/deep/inner; printf {MARKER} > src/sub/key; printf lower | tee src/file >rw/file"
        assert native.shell(script).output == ""
        yield made
        made.assert_untouched()
        assert (work / "rw/sub/key").read_text() == (work / "src/sub/key").read_text() == MARKER
        assert (work / "src/file").read_text() == "lower"


@pytest.fixture
def confine(sandbox: Sandbox, work: Path, outside: Outside) -> Sandbox:
    """Adds an overlay with a hidden file and an inner mount."""
    overlay = (
        {"path": "/overlay", "type": "overlay", "source": str(work / "src")},
        {"path": "/overlay/sub/key", "type": "hidden"},
        host_mount("/overlay/deep/inner", work / "src/deep/inner"),
    )
    return lambda *more, **keys: sandbox(*confining_mounts(work), *overlay, *more, **keys)


@pytest.fixture
def guest(confine: Sandbox, forger: Path) -> Iterator[Forger]:
    with forging(confine(), forger) as started:
        yield started


def keeping_changes(runner: Runner, cli: Runner) -> Runner:
    policy = Path(str(runner.prefix[-1])).parents[1] / "policy.yaml"
    return cli.with_prefix("run", "-p", policy, "--changes", "changes", "--")


def contents_of(folder: Path) -> dict[str, tuple[int, int]]:
    """Any change to a file shows in its time of last change."""
    statuses = {str(path.relative_to(folder)): path.lstat() for path in (folder, *folder.rglob("*"))}
    return {name: (status.st_mode, status.st_ctime_ns) for name, status in statuses.items()}


def try_changes(guest: Forger, base: int, directory: str) -> dict[str, str]:
    """Every request that changes a name or an attribute, in a directory that holds `file`."""
    file, new = f"{directory}/file", f"{directory}/new"
    return {
        "create": guest.try_open(f"{new}0", CREATE, base),
        "create anew": guest.try_open(f"{new}1", CREATE | os.O_EXCL, base),
        "write": guest.try_open(file, os.O_WRONLY, base),
        "make_directory": guest.outcome("make_directory", f"{new}2", base=base, mode=0o755),
        "make_node": guest.outcome("make_node", f"{new}3", base=base, mode=stat.S_IFIFO | 0o644),
        "symlink": guest.outcome("symlink", "file", f"{new}4", base=base),
        "link": guest.outcome("link", file, f"{new}5", base=base, new_base=base),
        "change_mode": guest.outcome("change_mode", file, base=base, mode=0o600),
        "set_times": guest.outcome("set_times", file, base=base),
        "set_attribute": guest.outcome("set_attribute", file, "user.a", "b", base=base, size=1),
        "remove_attribute": guest.outcome("remove_attribute", file, "user.a", base=base),
        "rename": guest.outcome("rename", file, file, base=base, new_base=base),
        "remove": guest.outcome("remove", file, base=base),
    }


def assert_reads_nothing_more(guest: Forger, work: Path) -> None:
    read_only, sub, lower = guest.open("/ro"), guest.open("/rw/sub"), guest.open("/overlay/sub")
    assert guest.read(guest.open("/file", base=read_only)) == "unchanged"
    assert guest.read(guest.open("/overlay/file")) == "lower"
    for base, path in ((read_only, "/private/key"), (sub, "/key"), (lower, "/key"), (0, f"{work}/secret")):
        assert guest.try_open(path, base=base) == guest.try_open(path, os.O_PATH, base) == "ENOENT"
        assert guest.outcome("look", path, base=base, flags=WANTS_TICKETS) == "ENOENT"
    assert guest.try_open("/../secret", base=read_only) == "EINVAL"
    for link in ("/ro/up", "/ro/absolute", f"/proc/{guest.own_pid}/root", f"/proc/{guest.own_pid}/exe"):
        handle = guest.open(link, LINK_ITSELF)
        assert guest.try_open("", base=handle) == "ELOOP"
        assert guest.try_open(f"{work}/secret", base=handle) in ("ENOTDIR", "ENOENT", "link")
        assert guest.outcome("read", handle=handle, size=64) == "EBADF"
        assert guest.request("hand_in", handle=handle).fd == 0


def assert_writes_nothing_more(guest: Forger, work: Path) -> None:
    before = [contents_of(work / name) for name in ("ro", "src")]
    for mount in ("/ro", "/overlay"):
        assert set(try_changes(guest, guest.open(mount), "").values()) == {"EROFS"}
        file = guest.open(f"{mount}/file")
        assert guest.try_open("", os.O_RDWR, file) == guest.try_open("", os.O_TRUNC, file) == "EROFS"
        assert guest.outcome("write", "x", handle=file, size=1) == "EBADF"
        assert guest.outcome("allocate", handle=file, size=4096) == "EBADF"
        assert guest.outcome("truncate", handle=file) == "EINVAL"
        assert guest.outcome("link", "", "/rw/link", base=file) == "EXDEV"
    assert guest.try_open("/rw/sub/key", CREATE) == "EACCES"
    assert guest.outcome("rename", "/rw/file", "/rw/sub/key") == "EBUSY"
    assert guest.outcome("rename", "/rw/sub", "/rw/moved") == "EBUSY"
    assert [contents_of(work / name) for name in ("ro", "src")] == before
    assert set(try_changes(guest, guest.open("/rw"), "").values()) == {"done"}
    assert not (work / "rw/file").exists()


@as_both_users
def test_a_handle_leads_only_where_its_path_would(guest: Forger, work: Path) -> None:
    assert_reads_nothing_more(guest, work)
    assert_writes_nothing_more(guest, work)


def test_a_number_that_fs_has_not_issued_is_no_handle(guest: Forger) -> None:
    issued = guest.open("/ro")
    assert guest.try_open("/file", base=issued) == "done"
    for number in (-2, -100, 50_000, 65_536, issued + (1 << 16), issued + (1 << 32), -(1 << 63)):
        assert guest.try_open("/file", base=number) == "EBADF"
        assert guest.outcome("list", handle=number, size=512) == guest.outcome("get_path", handle=number) == "EBADF"
        assert guest.outcome("open_parent", base=number, handle=guest.new_handle()) == "ENOENT"
    assert guest.try_open("/rw/file", base=CHANGES) == guest.try_open("/overlay/file", base=CHANGES) == "EXDEV"


def test_the_name_of_a_file_in_memory_is_no_path(guest: Forger) -> None:
    memory = guest.handle_from("create_memory_file", "/../ro")
    assert guest.try_open("", os.O_RDWR, memory) == "done"
    path_only = guest.open("", os.O_PATH, memory)
    assert guest.try_open("/file", base=memory) == guest.try_open("/file", base=path_only) == "ENOTDIR"
    assert guest.outcome("open_parent", base=path_only, handle=guest.new_handle()) == "ENOTDIR"


@as_both_users
def test_scribbling_over_the_tree_changes_none_of_fss_answers(guest: Forger, work: Path) -> None:
    assert guest.call_runtime("mkdir", BUFFER, 0o755, text=b"/tmp/private").outcome == "done"
    assert guest.outcome("watch_names") == "done"
    assert guest.outcome("look", "/rw/new", flags=WANTS_TICKETS) == "ENOENT"
    assert guest.outcome("make_directory", "/rw/new", mode=0o755) == "done"  # which changes a version
    assert min(guest.scribble()) > 0
    assert_reads_nothing_more(guest, work)
    assert_writes_nothing_more(guest, work)


def test_a_runtime_with_a_false_mount_table_gets_no_further(guest: Forger, work: Path) -> None:
    def opening(path: str, flags: int = os.O_RDONLY) -> str:
        return guest.call_runtime("open", BUFFER, flags, 0o644, text=path.encode()).outcome

    assert opening("/overlay/file", os.O_WRONLY) == opening(f"{work}/new", CREATE) == "done"
    guest.relabel_mounts()
    assert opening("/overlay/file", os.O_WRONLY) == opening(f"{work}/new", CREATE) == "EROFS"
    assert opening("/ro/file", os.O_WRONLY) == "EROFS"
    for path in ("/ro/private/key", "/rw/sub/key", "/overlay/sub/key", f"{work}/secret", "/ro/absolute", "/ro/up"):
        assert opening(path) == "ENOENT"
    assert opening("/ro/file") == "done"


def test_looking_ahead_describes_nothing_hidden_or_outside(guest: Forger, work: Path) -> None:
    names = ("file", "private", "private/key", "..", "../secret", "absolute/x", "up/x", "up")
    assert guest.look_ahead("/ro", *names) == guest.look_ahead("", *names, base=guest.open("/ro")) == ["file", "up"]
    assert guest.look_ahead("", "rw/sub", "rw/sub/key", "overlay/sub/key", f"{work}/secret"[1:], "0") == ["rw/sub"]
    assert guest.outcome("look_ahead", "/ro", count=257) == guest.outcome("look_ahead", "/ro", count=-1) == "EINVAL"


def test_reading_ahead_reads_only_the_visible_files_of_a_lower_layer(guest: Forger, work: Path) -> None:
    (work / "src/link").symlink_to(work / "secret")
    (work / "src/out").symlink_to(work)
    os.mkfifo(work / "src/fifo")
    names = ("file", "sub", "sub/key", "link", "out/secret", "fifo", "..", "../secret", "")
    assert guest.look_ahead("/overlay", *names, wants_bytes=1) == ["file"]
    assert guest.look_ahead("/overlay/sub", "key", wants_bytes=1) == []
    assert guest.look_ahead("/overlay/out", "secret", wants_bytes=1) == []
    assert guest.look_ahead("", "ro/file", "rw/file", "overlay/file", wants_bytes=1) == ["overlay/file"]


def test_the_listing_that_comes_with_an_open_has_no_hidden_name(guest: Forger) -> None:
    reply = guest.request("open", "/ro", handle=guest.new_handle(), ahead=512).text
    assert b"file\0" in reply
    assert b"private" not in reply


def test_a_parent_is_never_outside_its_mount_or_hidden(guest: Forger, work: Path) -> None:
    def parent_of(handle: int) -> str:
        return guest.outcome("open_parent", base=handle, handle=guest.new_handle())

    assert guest.path_of(guest.handle_from("open_parent", base=guest.open("/rw/sub"))) == "/rw"
    assert parent_of(guest.open("/rw")) == parent_of(guest.open("/overlay/deep/inner")) == "ENOTDIR"

    assert guest.outcome("make_directory", "/rw/moved", mode=0o755) == "done"
    moved = guest.open("/rw/moved")
    (work / "rw/moved").rename(work / "rw/sub/moved")
    assert guest.path_of(moved) == "/rw/sub/moved"
    assert guest.try_open("/key", base=guest.handle_from("open_parent", base=moved)) == "ENOENT"

    (work / "rw/sub/moved").rename(work / "elsewhere")
    assert parent_of(moved) == "ENOENT"
    assert guest.path_of(moved) == "/rw/sub/moved"


def test_a_folder_that_the_host_moves_beneath_a_hidden_one_does_not_open_that(
    confine: Sandbox, forger: Path, native: Runner, work: Path
) -> None:
    assert native.shell(f"mkdir -p rw/open rw/private/deep; printf {MARKER} > rw/private/key").output == ""
    with forging(confine({"path": "/rw/private", "type": "hidden"}), forger) as guest:
        moved = guest.open("/rw/open")
        assert guest.path_of(guest.handle_from("open_parent", base=moved)) == "/rw"
        (work / "rw/open").rename(work / "rw/private/its-new-name")
        parent = guest.new_handle()
        # With namespaces it gets the parent that it had.
        if guest.outcome("open_parent", base=moved, handle=parent) != "ENOENT":
            assert (guest.path_of(parent), guest.try_open("/key", base=parent)) == ("/rw", "ENOENT")
        (work / "rw/private/its-new-name").rename(work / "rw/private/deep/its-new-name")
        assert guest.outcome("open_parent", base=moved, handle=guest.new_handle()) == "ENOENT"
        assert guest.path_of(moved) == "/rw/open"


def misplace_directory(guest: Forger, base: int, real: str, believed: str) -> int:
    """A handle of a removed directory. It follows the rename of the next one with its name, and its `..` does not."""
    assert guest.outcome("make_directory", real, base=base, mode=0o755) == "done"
    removed = guest.open(real, base=base)
    assert guest.outcome("remove", real, base=base, flags=REMOVE_DIRECTORY) == "done"
    assert guest.outcome("make_directory", real, base=base, mode=0o755) == "done"
    assert guest.outcome("rename", real, believed, base=base, new_base=base) == "done"
    return removed


def test_a_parent_is_known_by_where_it_is_and_not_by_its_childs_path(guest: Forger) -> None:
    parent = guest.handle_from("open_parent", base=misplace_directory(guest, 0, "/rw/sub/child", "/rw/child"))
    assert guest.try_open("/key", base=parent) == "ENOENT"
    assert guest.path_of(parent) == "/rw/sub"


@pytest.mark.parametrize("mode", ["none", "switch"])
def test_the_guest_can_poll_the_hosts_events_but_not_read_them(
    confine: Sandbox, forger: Path, work: Path, host_port: int, mode: str
) -> None:
    """They hold the names of hidden files."""
    network = {"mode": mode} | ({"publish": [f"{host_port}:80"]} if mode == "switch" else {})
    with forging(confine(network=network), forger) as guest:
        for stream in range(3):
            assert guest.call_kernel("close", stream).outcome == "EPERM"  # `read` is allowed for these numbers.
        fd = guest.request("watch_names", wants_descriptor=1).fd
        assert fd not in PINNED_DESCRIPTORS
        assert guest.outcome("look", "/rw/sub/other", flags=WANTS_TICKETS) == "ENOENT"
        os.utime(work / "rw/sub/key")

        def has_events() -> bool:
            return guest.call_kernel("ppoll", BUFFER, 1, text=struct.pack("<ihh", fd, 1, 0)).result == 1

        assert has_events()
        assert guest.call_kernel("pread64", fd, BUFFER, 512, 0).outcome == "ESPIPE"
        assert guest.call_kernel("mmap", 0, 4096, PROT_READ, MAP_SHARED, fd, 0).outcome == "ENODEV"
        assert guest.call_kernel("recvfrom", fd, BUFFER, 512).outcome == ("ENOTSOCK" if mode == "switch" else "EPERM")
        readers = ("read", "readv", "preadv", "preadv2", "recvmsg", "recvmmsg", "sendfile", "splice", "tee", "vmsplice")
        for name in (*readers, "copy_file_range", "dup", "dup2", "dup3", "io_setup", "io_uring_setup"):
            assert guest.call_kernel(name, fd, BUFFER, 512).outcome == "EPERM", name
        assert guest.call_kernel("read", fd | 1 << 32, BUFFER, 512).outcome == "EPERM"
        assert guest.call_kernel("fcntl", fd, fcntl.F_DUPFD, 0).outcome == "EPERM"
        assert has_events()


def test_a_descriptor_for_locks_comes_only_with_a_file_that_is_open_for_both(
    confine: Sandbox, forger: Path, native: Runner, work: Path
) -> None:
    """Fs opens it for reading and writing."""
    assert native.shell("mkdir delegated; touch delegated/file rw/set-id; chmod 4755 rw/set-id").output == ""
    delegated = host_mount("/delegated", work / "delegated", "rw", access="delegated")
    with forging(confine(delegated), forger) as guest:

        def descriptor_for(path: str, flags: int) -> int:
            arguments = {"handle": guest.open(path, flags), "owner": 2, "command": fcntl.F_OFD_SETLK}
            return guest.request("lock_range", wants_descriptor=1, **arguments).fd

        fd = descriptor_for("/rw/file", os.O_RDWR)
        assert guest.call_kernel("fcntl", fd, fcntl.F_OFD_SETLK, BUFFER, text=WRITE_LOCK).outcome == "done"
        with (work / "rw/file").open("r+") as file, pytest.raises(BlockingIOError):
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        for path in ("/ro/file", "/overlay/file", "/rw/file", "/rw"):
            assert descriptor_for(path, os.O_RDONLY) == 0
        assert descriptor_for("/rw/file", os.O_WRONLY) == descriptor_for("/rw/file", os.O_ACCMODE) == 0
        assert descriptor_for("/delegated/file", os.O_RDWR) == descriptor_for("/rw/set-id", os.O_RDWR) == 0


def try_own_calls(guest: Forger, fd: int) -> dict[str, str]:
    mapping = guest.call_kernel("mmap", 0, 4096, PROT_READ, MAP_SHARED, fd, 0).result
    return {
        "fstat": guest.call_kernel("fstat", fd, BUFFER).outcome,
        "lock": guest.call_kernel("fcntl", fd, fcntl.F_OFD_SETLK, BUFFER, text=WRITE_LOCK).outcome,
        "date": guest.call_kernel("utimensat", fd).outcome,
        "punch": guest.call_kernel("madvise", mapping, 4096, MADV_REMOVE).outcome,
        "write": guest.call_kernel("pwrite64", fd, BUFFER, 1).outcome,
        "truncate": guest.call_kernel("ftruncate", fd).outcome,
    }


@as_both_users
def test_the_guests_own_calls_change_only_files_that_it_may_write(
    guest: Forger, work: Path, identity: Identity, sandbox_setting: Setting
) -> None:
    writable = guest.descriptor(guest.open("/rw/file", os.O_RDWR))
    outcomes = try_own_calls(guest, writable)
    # Root's guest does not own the file, and without namespaces no guest has the call.
    has_namespaces = sandbox_setting.has_namespaces and not lacks_namespaces()
    as_owner = "EACCES" if identity.uid == 0 else "done"
    assert outcomes.pop("date") == (as_owner if has_namespaces else "EPERM")
    assert set(outcomes.values()) == {"done"}
    before = [contents_of(work / name) for name in ("ro", "src")]
    refused = {"lock": "EBADF", "punch": "EACCES", "write": "EBADF", "truncate": "EINVAL"}
    for path in ("/ro/file", "/overlay/file", "/etc/passwd"):
        outcomes = try_own_calls(guest, guest.descriptor(guest.open(path)))
        assert outcomes.pop("date") == ("EROFS" if has_namespaces else "EPERM")
        assert outcomes == {"fstat": "done", **refused}
    assert [contents_of(work / name) for name in ("ro", "src")] == before

    assert guest.call_kernel("utimensat", writable, BUFFER, text=b"/ro/file").outcome == "EPERM"
    assert guest.call_kernel("utimensat", writable, 0, 0, EMPTY_PATH).outcome == "EPERM"
    for command in (fcntl.F_DUPFD, fcntl.F_SETFD, fcntl.F_SETFL, fcntl.F_SETOWN, fcntl.F_SETLEASE, fcntl.F_OFD_SETLKW):
        assert guest.call_kernel("fcntl", writable, command).outcome == "EPERM"
    for fd in (*PINNED_DESCRIPTORS, 1 << 32 | 3):
        calls = (("fstat", BUFFER), ("ftruncate", 0), ("utimensat", 0), ("fcntl", fcntl.F_OFD_GETLK))
        assert {guest.call_kernel(name, fd, second).outcome for name, second in calls} == {"EPERM"}


def try_to_put_at(guest: Forger, path: str) -> set[str]:
    """Anything but a new directory, in an upper layer that has `file` and `folder`."""
    both = {"base": CHANGES, "new_base": CHANGES}
    return {
        guest.try_open(path, CREATE, CHANGES),
        guest.try_open(path, CREATE | os.O_EXCL, CHANGES),
        guest.outcome("make_node", path, base=CHANGES, mode=stat.S_IFCHR),
        guest.outcome("make_node", path, base=CHANGES, mode=stat.S_IFREG),
        guest.outcome("symlink", "/", path, base=CHANGES),
        guest.outcome("link", "/overlay/file", path, **both),
        guest.outcome("rename", "/overlay/file", path, **both),
        guest.outcome("rename", "/overlay/folder", path, **both),
    }


@as_both_users
def test_changes_say_nothing_about_a_hidden_path_or_an_inner_mount(
    confine: Sandbox, forger: Path, cli: Runner, work: Path
) -> None:
    with forging(keeping_changes(confine(), cli), forger) as guest:

        def make_opaque(path: str, base: int = CHANGES) -> str:
            return guest.outcome("set_attribute", path, OPAQUE, "y", base=base, size=1)

        guest.open("/overlay/file", CREATE, CHANGES)
        assert guest.outcome("make_directory", "/overlay/folder", base=CHANGES, mode=0o755) == "done"
        assert make_opaque("/overlay/folder") == "done"
        assert make_opaque("/overlay") == "EBUSY"
        for above in ("/overlay/sub", "/overlay/deep"):
            assert try_to_put_at(guest, above) == {"EBUSY"}
            assert guest.outcome("make_directory", above, base=CHANGES, mode=0o755) == "done"
            assert make_opaque(above) == make_opaque("", guest.open(above, base=CHANGES)) == "EBUSY"
            assert guest.outcome("rename", above, "/overlay/moved", base=CHANGES, new_base=CHANGES) == "EBUSY"
        for path in ("/overlay/sub/key", "/overlay/sub/key/new", "/overlay/deep/inner", "/overlay/deep/inner/new"):
            assert try_to_put_at(guest, path) == {guest.outcome("make_directory", path, base=CHANGES)} == {"EXDEV"}
        assert try_to_put_at(guest, "/rw/new") == try_to_put_at(guest, "/new") == {"EXDEV"}
        assert guest.try_open("/key", CREATE, guest.open("/overlay/sub", base=CHANGES)) == "EXDEV"

        removed = misplace_directory(guest, CHANGES, "/overlay/sub/child", "/overlay/folder/child")
        assert guest.try_open("/key", CREATE, guest.handle_from("open_parent", base=removed)) == "EXDEV"
    (upper,) = work.glob("changes/**/upper")
    assert contents_of(upper).keys() == {".", "file", "folder", "folder/child", "sub", "deep"}
    assert [name for name in contents_of(upper) if OPAQUE in os.listxattr(upper / name)] == ["folder"]


@as_both_users
def test_changes_hold_no_set_id_file_and_no_device_but_a_whiteout(
    confine: Sandbox, forger: Path, cli: Runner, work: Path
) -> None:
    with forging(keeping_changes(confine(), cli), forger) as guest:
        assert guest.outcome("make_node", "/overlay/removed", base=CHANGES, mode=stat.S_IFCHR) == "done"
        assert guest.try_open("/overlay/removed", base=CHANGES) == "EACCES"
        assert guest.outcome("make_node", "/rw/new", mode=stat.S_IFCHR) == "EPERM"
        for mode in (stat.S_IFCHR | 0o666, stat.S_IFBLK):
            assert guest.outcome("make_node", "/overlay/new", base=CHANGES, mode=mode) == "EPERM"

        file = guest.open("/overlay/file", CREATE, CHANGES)
        assert guest.outcome("change_mode", "", base=file, mode=0o755) == "done"
        assert guest.try_open("/overlay", os.O_RDWR | os.O_TMPFILE, CHANGES) == "done"
        for mode in (0o4755, 0o2755):
            assert {
                guest.try_open("/overlay/new", CREATE, CHANGES, mode),
                guest.try_open("/overlay/new", CREATE | os.O_EXCL, CHANGES, mode),
                guest.try_open("/overlay", os.O_RDWR | os.O_TMPFILE, CHANGES, mode),
                guest.outcome("make_node", "/overlay/new", base=CHANGES, mode=stat.S_IFREG | mode),
                guest.outcome("change_mode", "/overlay/file", base=CHANGES, mode=mode),
                guest.outcome("change_mode", "", base=file, mode=mode),
            } == {"EPERM"}
        assert guest.outcome("change_owner", "", base=file, user=1, group=1) == "EPERM"
        assert guest.outcome("set_attribute", "", "user.a", "b", base=file, size=1) == "done"
        for name in ("security.capability", "trusted.overlay.opaque"):
            assert guest.outcome("set_attribute", "", name, "b", base=file, size=1) in ("ENOTSUP", "EOPNOTSUPP")
    (upper,) = work.glob("changes/**/upper")
    modes = {path.name: (path.lstat().st_mode, path.lstat().st_rdev) for path in upper.iterdir()}
    assert modes == {"removed": (stat.S_IFCHR, 0), "file": (stat.S_IFREG | 0o755, 0)}


def blocking_every_request() -> dict[str, Any]:
    """Of those that a policy can do without."""
    needs_none = {name for name, entry in CATALOGUE["operations"].items() if entry.get("always")}
    asking = {name: set(entry.get("operations", ())) - needs_none for name, entry in CATALOGUE["syscalls"].items()}
    return {"block": [name for name, asked in asking.items() if any(each.startswith("fs_") for each in asked)]}


def test_what_is_admitted_for_private_files_stays_blocked_on_a_host_mount(
    confine: Sandbox, forger: Path, cli: Runner, work: Path
) -> None:
    before = contents_of(work / "rw/sub"), (work / "rw/file").stat()
    with forging(keeping_changes(confine(syscalls=blocking_every_request()), cli), forger) as guest:

        def try_contents(handle: int) -> set[str]:
            return {guest.outcome(name, handle=handle, size=1) for name in ("write", "truncate")}

        private, hosts = guest.open("/overlay/file", CREATE, CHANGES), guest.open("/rw/file", os.O_RDWR)
        assert try_contents(private) == try_contents(guest.handle_from("create_memory_file", "name")) == {"done"}
        assert try_contents(hosts) == {"EPERM"}
        assert guest.outcome("list", handle=guest.open("/overlay"), size=512) == "done"
        assert guest.outcome("list", handle=guest.open("/rw"), size=512) == "EPERM"
        assert b"file" not in guest.request("open", "/rw", handle=guest.new_handle(), ahead=512).text

        # The first argument is what gets these admitted, and the path then leads to another mount.
        assert guest.outcome("list_attributes", "/deep", base=guest.open("/overlay")) == "done"
        assert guest.outcome("list_attributes", "/deep/inner", base=guest.open("/overlay")) == "EXDEV"
        assert guest.outcome("rename", "/overlay/file", "/rw/new", base=CHANGES) == "EXDEV"
        assert guest.outcome("link", "", "/rw/new", base=private) == "EXDEV"
        assert guest.outcome("symlink", "/overlay/new", "/rw/new", base=CHANGES) == "EPERM"

        outcomes = try_changes(guest, CHANGES, "/overlay")
        assert outcomes == dict.fromkeys(outcomes, "done")
        for base, directory in ((0, "/rw"), (guest.open("/rw"), "")):
            outcomes = try_changes(guest, base, directory)
            assert {outcome for name, outcome in outcomes.items() if name in REQUESTS and name != "write"} == {"EPERM"}
        fd = guest.descriptor(hosts)
        assert {guest.call_kernel(name, fd).outcome for name in ("ftruncate", "utimensat", "fallocate")} == {"EPERM"}
    assert (contents_of(work / "rw/sub"), (work / "rw/file").stat()) == before
    assert {path.name for path in (work / "rw").iterdir()} == {"sub", "file", "new0", "new1"}


def test_a_link_that_moves_is_kept_in_the_changes_though_the_policy_blocks_symlink(
    confine: Sandbox, cli: Runner, work: Path
) -> None:
    (work / "src/link").symlink_to("file")
    runner = keeping_changes(confine(syscalls={"block": ["symlink", "symlinkat"]}), cli)
    assert runner.run("mv", "/overlay/link", "/overlay/moved").output == ""
    (upper,) = work.glob("changes/**/upper")
    assert os.readlink(upper / "moved") == "file"


def open_each_kind(guest: Forger) -> Iterator[tuple[int, str]]:
    """Bases with a path from each. Those that a policy has no place for are left as numbers that are not in use."""
    for base, mount in ((0, "/rw"), (0, "/overlay"), (CHANGES, "/overlay"), (0, "/tmp"), (0, "/proc")):
        yield from ((base, f"{mount}/{name}") for name in ("file", "new"))
        for path, flags in ((mount, os.O_RDONLY), (f"{mount}/file", os.O_RDONLY), (f"{mount}/file", CREATE)):
            handle = guest.new_handle()
            guest.request("open", path, base=base, flags=flags, mode=0o644, handle=handle)
            yield handle, ""
    for name in ("create_memory_file", "create_watcher"):
        handle = guest.new_handle()
        guest.request(name, handle=handle)
        yield handle, ""


@pytest.mark.parametrize("blocks", [False, True], ids=["allowed", "blocked"])
@pytest.mark.parametrize("writable", ["everything", "changes", "memory", "nothing"])
def test_no_request_takes_fs_to_a_call_that_its_filter_lacks(
    confine: Sandbox, forger: Path, cli: Runner, work: Path, writable: str, blocks: bool
) -> None:
    read_only = {"everything": (), "nothing": ("/rw", "/overlay", "/tmp", "/var/tmp", "/run", "/dev/shm", str(work))}
    mounts = [host_mount(path, work / "src") for path in read_only.get(writable, ("/rw",))]
    runner = confine(*mounts, **({"syscalls": blocking_every_request()} if blocks else {}))
    usual = {"size": 8, "count": 1, "whence": os.SEEK_DATA, "owner": 2, "mask": 0xFFF, "mode": 0, "stream": 3}
    with forging(keeping_changes(runner, cli) if writable in ("everything", "changes") else runner, forger) as guest:
        for name in REQUESTS:
            usual["command"] = fcntl.LOCK_SH if name == "lock_file" else fcntl.F_OFD_GETLK
            for base, path in open_each_kind(guest):
                given = {"handle": guest.new_handle() if "base" in REQUESTS[name] else base, "base": base, **usual}
                given |= {"new_base": base} | ({"mode": stat.S_IFREG | 0o755} if name != "allocate" else {})
                second = "user.a" if "attribute" in name else f"{path}-2"
                guest.request(name, path, second, **{key: given.get(key, 0) for key in REQUESTS[name]})
        assert guest.read(guest.open("/ro/file")) == "unchanged"
