"""An ordinary user types the manual's commands as they stand, and sees what it shows."""

import os
import re
import shutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import pytest

from liteshield.layers import lacks_namespaces
from tests.docs.pages import ROOT, Block, blocks, find_block
from tests.support.kvm import with_kvm
from tests.support.namespaces import require_namespaces, require_scopes
from tests.support.runner import Runner
from tests.support.slow import slow

ISOLATED = ("unshare", "--map-current-user", "--keep-caps", "--net", "--pid", "--fork", "--kill-child", "--mount-proc")
REDIS = "cp examples/redis.yaml ."


@dataclass(frozen=True)
class Guide:
    page: str
    phrase: str
    """Picks the block."""
    preparation: str = ""
    """What the text supposes that the reader has."""
    check: str = ""
    prints: tuple[str, ...] | None = None
    """In place of the output that the block shows."""
    is_slow: bool = False

    @property
    def block(self) -> Block:
        return find_block(self.page, self.phrase)


def saving(name: str, text: str) -> str:
    return f"cat >{name} <<'END'\n{text}END\n"


GUIDES = [
    Guide(
        "README.md",
        "compose -f examples/shop",
        prints=("['examples']", "added /work/new", "no findings", "Welcome to the shop. You are visitor 1."),
    ),
    Guide(
        "overlays.md",
        "./untrusted.sh",
        "mkdir -p src .git/hooks && touch Makefile && echo build >.gitignore\n"
        + saving("untrusted.sh", "#!/bin/sh\necho all test: >Makefile\nmkdir build\n")
        + "echo touch src/new.c build/new.o .git/hooks/pre-commit >>untrusted.sh\n"
        + "chmod +x untrusted.sh",
        check="test -s Makefile -a -e src/new.c -a ! -e .git/hooks/pre-commit",
    ),
    Guide(
        "overlays.md",
        "./agent.sh",
        "git init -q; git config user.name a; git config user.email a@example.org; git commit -qm one --allow-empty\n"
        + saving("agent.sh", "#!/bin/sh\ngit switch -c fix-parser; touch fixed; git add fixed; git commit -m fix\n")
        + "chmod +x agent.sh",
        check="test -e fixed",
        prints=("liteshield/fix-parser",),
        is_slow=True,
    ),
    Guide("cli.md", "--pass-fd", check="sort /etc/services | wc -l | grep -x $(wc -l <sorted)", is_slow=True),
    Guide("sandboxes.md", "run -d", check="grep hello ../note", prints=("hello", "/work/note"), is_slow=True),
    Guide("plugins.md", "cc -static"),
    Guide("volumes.md", "volume create"),
    Guide(
        "tracing.md", "--trace", 'liteshield() { ! command liteshield "$@"; }', prints=('"/missing", O_RDONLY) = -1',)
    ),
    Guide(
        "lint.md",
        "$ liteshield lint",
        saving("web.yaml", 'version: 1\nnetwork: {mode: proxy, allow: ["0.0.0.0/0:443"]}\n'),
    ),
    Guide("kvm.md", 'print("hello")', prints=("hello",)),
    Guide("recording.md", "profile record", check="redis-check-rdb data/dump.rdb", is_slow=True),
    Guide("scanning.md", "profile scan", check="redis-check-rdb dump.rdb", is_slow=True),
    Guide(
        "compose.md",
        "compose up -d",
        f"{REDIS}\nmkdir app && echo 'import signal; signal.pause()' >app/app.py\n"
        + saving("liteshield.yaml", find_block("compose.md", "name: shop").text),
        prints=("cache running healthy", "web running -", "127.0.0.1:8080:8080"),
        is_slow=True,
    ),
    Guide(
        "cli.md",
        "--audit --events",
        saving("app.yaml", "version: 1\nextends: [base]\ncommand: [touch, /srv/log]\n")
        + "echo 'filesystem: [{path: /srv, type: host, source: ./examples}]' >>app.yaml",
        is_slow=True,
    ),
    Guide(
        "formats.md",
        "profile import",
        f"{REDIS}\ncp profiles/seccomp.json default.json\n"
        "sed 's/name: [a-z-]*$/name: nginx/; /^---/q' profiles/resources.yaml >profiles.yaml",
        check="test -s docker.yaml -a -s nginx.yaml -a -s seccomp.json",
        is_slow=True,
    ),
    Guide(
        "images.md",
        "skopeo copy",
        # The registry is the one thing that a test cannot have.
        """skopeo() {
            mkdir -p root/bin root/etc && cp /bin/busybox root/bin/cat && echo ID=example >root/etc/os-release
            umoci init --layout layout && umoci new --image layout:3 && umoci insert --rootless --image layout:3 root /
            tar -cf "${3#oci-archive:}" -C layout .
        }""",
        prints=("ID=example",),
        is_slow=True,
    ),
]

NOT_FOLLOWED = {
    ("README.md", "pip install"): "tests/packaging and the `wheel` runs of these guides install it",
    ("cli.md", "-- make"): "it only shows flags",
    ("compose.md", "systemctl"): "tests/fleet runs such units",
    ("credentials.md", "agent.yaml"): "tests/e2e/network, with servers of its own",
    ("hosts.md", "host-profile apparmor"): "tests/apparmor",
    ("hosts.md", "container-seccomp"): "tests/e2e/test_blocked_hosts.py",
    ("hosts.md", "--cap-drop ALL"): "tests/containers/test_docker.py",
    ("images.md", "--image"): "tests/e2e/test_image_flag.py",
    ("importing.md", "compose import"): "tests/e2e/compose/test_stack_example.py",
    ("images.md", "--resume"): "tests/e2e/test_packages.py",
    ("installing.md", "completion bash"): "tests/unit/test_completion.py",
    ("kvm.md", "--gdb"): "tests/e2e/test_gdb.py",
    ("presets.md", "npm test"): "tests/e2e/test_presets.py",
    ("resources.md", "systemd-run"): "tests/cgroup2",
    ("switch.md", "podman run"): "tests/e2e/test_switching.py",
}


def script(block: Block) -> str:
    lines = [saving(name, text) for name, text in block.files().items()]
    for command, _ in block.steps():
        # `set -e` overlooks a failure before `&&`.
        lines += ["use_and_interrupt " * ("Ctrl-C" in command) + command, "test $? = 0"]
    return "\n".join(lines)


def pattern(shown: str) -> str:
    """Numbers and spacing vary."""
    return r"\s+".join(re.sub(r"\d+", r"\\d+", re.escape(word)) for word in shown.split())


@pytest.fixture
def follow(shell: Runner, work: Path) -> Callable[..., str]:
    def follow(guide: Guide, most_namespaces: str = "") -> str:
        if guide.page == "plugins.md":
            require_namespaces()
        home = work / "clone"
        shutil.copytree(ROOT / "examples", home / "examples")
        if guide.page == "formats.md":
            shutil.copytree(ROOT / "tests/unit/profiles", home / "profiles")
        for path in (home, *home.rglob("*")):
            os.chown(path, shell.identity.uid, shell.identity.gid)
        helper = shutil.copyfile(Path(__file__).with_name("follow.sh"), work / "follow.sh")
        commands = "\n".join(("exec 2>&1", f"cd {home}", guide.preparation, script(guide.block), guide.check))
        runner = with_kvm(shell) if guide.page == "kvm.md" else shell
        # Where it cannot be isolated, the tests run in a network of their own.
        words = (helper, commands, "prepared") if lacks_namespaces() else (helper, commands)
        runner = runner if lacks_namespaces() else runner.with_prefix(*ISOLATED)
        return runner.with_environment(MOST_NAMESPACES=most_namespaces).run("bash", *words, timeout=300).output

    return follow


@pytest.mark.parametrize("guide", [slow(each) if each.is_slow else each for each in GUIDES], ids=lambda each: each.page)
def test_a_guide_does_what_it_shows(guide: Guide, follow: Callable[[Guide], str]) -> None:
    output = follow(guide)
    for shown in guide.prints or [line for _, lines in guide.block.steps() for line in lines]:
        assert re.search(pattern(shown), output), f"{shown!r} is not in:\n{output}"


@pytest.mark.needs_namespaces
def test_the_readme_works_where_a_sysctl_refuses_namespaces(follow: Callable[..., str]) -> None:
    require_scopes()
    output = follow(replace(GUIDES[0], check="liteshield doctor"), most_namespaces="0")
    for shown in (*GUIDES[0].prints, "confinement seccomp, landlock"):
        assert re.search(pattern(shown), output), f"{shown!r} is not in:\n{output}"


def test_every_example_is_followed_or_tested_elsewhere() -> None:
    known = {*(guide.block for guide in GUIDES), *(find_block(*place) for place in NOT_FOLLOWED)}
    examples = (block for block in blocks("sh", "console") if re.search(r"\bliteshield [a-z]", block.text))
    assert [str(block) for block in examples if block not in known] == []
