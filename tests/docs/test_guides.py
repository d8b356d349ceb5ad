"""An ordinary user types the manual's commands as they stand, and sees what it shows."""

import re
from dataclasses import dataclass, replace

import pytest

from tests.docs.following import Reader, assert_shows, saving, typed
from tests.docs.pages import Block, blocks, find_block
from tests.support.kvm import with_kvm
from tests.support.namespaces import require_namespaces, require_scopes
from tests.support.slow import slow

REDIS = "cp examples/redis.yaml ."
FAILING = 'liteshield() { ! command liteshield "$@"; }'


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

    def commands(self) -> list[str]:
        return [self.preparation, *(typed(self.block, command) for command, _ in self.block.steps()), self.check]


GUIDES = [
    Guide(
        "README.md",
        "compose -f examples/shop",
        prints=("added /work/new", "no findings", "Welcome to the shop. You are visitor 1."),
    ),
    Guide(
        "overlays.md",
        "./untrusted.sh",
        "mkdir -p src .git/hooks && touch Makefile && echo build >.gitignore\n"
        + saving("untrusted.sh", "#!/bin/sh\necho all test: >Makefile\nmkdir build\n")
        + "echo touch src/new.c build/new.o .git/hooks/pre-commit >>untrusted.sh\n"
        + "chmod +x untrusted.sh",
        check="test -s Makefile -a -e src/new.c -a ! -e .git/hooks/pre-commit",
        is_slow=True,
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
    Guide("runs.md", "--pass-fd", check="sort /etc/services | wc -l | grep -x $(wc -l <sorted)", is_slow=True),
    Guide("sandboxes.md", "run -d", check="grep hello ../note", prints=("hello", "/work/note"), is_slow=True),
    Guide("plugins.md", "cc -static"),
    Guide("volumes.md", "volume create"),
    Guide("debugging.md", "--trace", FAILING, prints=('"/missing", O_RDONLY) = -1',)),
    Guide(
        "lint.md",
        "$ liteshield lint",
        saving("web.yaml", 'version: 1\nnetwork: {mode: proxy, allow: ["0.0.0.0/0:443"]}\n'),
    ),
    Guide("kvm.md", 'print("hello")', prints=("hello",)),
    Guide("recording.md", "mkdir data", check="redis-check-rdb data/dump.rdb", is_slow=True),
    Guide("scanning.md", "profile scan", check="redis-check-rdb dump.rdb", is_slow=True),
    Guide(
        "operating.md",
        "compose up -d",
        f"{REDIS}\nmkdir app && echo 'import signal; signal.pause()' >app/app.py\n"
        + saving("liteshield.yaml", find_block("compositions.md", "name: shop").text),
        prints=("cache running healthy", "web running -", "127.0.0.1:8080:8080"),
        is_slow=True,
    ),
    Guide(
        "events.md",
        "--audit --events",
        saving("app.yaml", "version: 1\nextends: [base]\ncommand: [touch, /srv/log]\n")
        + "echo 'filesystem: [{path: /srv, type: host, source: ./examples}]' >>app.yaml",
        is_slow=True,
    ),
    Guide(
        "formats.md",
        "profile import",
        f"{REDIS}\ncp examples/profiles/seccomp.json default.json\n"
        "sed 's/name: [a-z-]*$/name: nginx/; /^---/q' examples/profiles/resources.yaml >profiles.yaml",
        check="test -s docker.yaml -a -s nginx.yaml -a -s seccomp.json",
        is_slow=True,
    ),
    Guide("images.md", "skopeo copy", prints=("ID=example",), is_slow=True),
    Guide("engines.md", "--engine host", is_slow=True),
    Guide("bundles.md", "liteshield compile", REDIS, prints=("redis-cli",), is_slow=True),
    Guide("reviewing.md", "liteshield explain", REDIS, prints=("Host interface", "+ widens"), is_slow=True),
    Guide("compatibility.md", "unshare", FAILING, prints=("unshare",), is_slow=True),
]

NOT_FOLLOWED = {
    ("README.md", "setup-lwip"): "tests/packaging and the `wheel` runs of these guides install it",
    ("runs.md", "-- make"): "it only shows flags",
    ("operating.md", "systemctl"): "tests/fleet runs such units",
    ("recording.md", "--unit"): "tests/services",
    ("untrusted-code.md", "pypi.org"): "tests/e2e/test_presets.py",
    ("hosts.md", "host-profile apparmor"): "tests/apparmor",
    ("hosts.md", "container-seccomp"): "tests/e2e/test_blocked_hosts.py",
    ("hosts.md", "--cap-drop ALL"): "tests/containers/test_docker.py",
    ("images.md", "--image ./app"): "tests/e2e/test_image_flag.py",
    ("importing.md", "compose import"): "tests/e2e/compose/test_stack_example.py",
    ("images.md", "--resume"): "tests/e2e/test_packages.py",
    ("installing.md", "completion bash"): "tests/unit/test_completion.py",
    ("debugging.md", "--gdb"): "tests/e2e/test_gdb.py",
    ("presets.md", "npm test"): "tests/e2e/test_presets.py",
    ("limits.md", "systemd-run"): "tests/cgroup2",
    ("network-modes.md", "podman run"): "tests/e2e/test_switching.py",
}


@pytest.mark.parametrize("guide", [slow(each) if each.is_slow else each for each in GUIDES], ids=lambda each: each.page)
def test_an_example_does_what_it_shows(guide: Guide, reader: Reader) -> None:
    if guide.page in ("plugins.md", "engines.md"):
        require_namespaces()
    if guide.page == "kvm.md":
        reader = replace(reader, shell=with_kvm(reader.shell))
    shown = guide.prints or [line for _, lines in guide.block.steps() for line in lines]
    assert_shows(reader.follow(*guide.commands()), shown)


@pytest.mark.needs_namespaces
def test_the_readme_works_where_a_sysctl_refuses_namespaces(reader: Reader) -> None:
    require_scopes()
    output = reader.follow(*GUIDES[0].commands(), "liteshield doctor", most_namespaces="0")
    assert_shows(output, (*GUIDES[0].prints, "confinement seccomp, landlock"))


def test_every_example_is_followed_or_tested_elsewhere() -> None:
    known = {*(guide.block for guide in GUIDES), *(find_block(*place) for place in NOT_FOLLOWED)}
    known |= {block for block in blocks("console") if block.page.parent.name == "guides"}
    examples = (block for block in blocks("sh", "console") if re.search(r"\bliteshield [a-z]", block.text))
    assert [str(block) for block in examples if block not in known] == []
