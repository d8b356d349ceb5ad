"""Lists of `hide` patterns, a tree to try them on, and Git's own answer."""

import subprocess
import tempfile
from pathlib import Path

FILES = [
    *(".env", "a.pem", "b.pem", "A.PEM", "é", "x y", "x ", "#c", "!d", "*", "[e]", "f\\g", "lib.c"),
    *("a/.env", "a/b/.env", "a/b/c/key", "a/b/k.c", "a/key", "a/lib", "b/a/key", "lib/a/b/key", "lib/m.c"),
]
CASES = [
    ["**/.env", "*.pem", "!b.pem"],
    ["/.env", "a/key", "lib/"],
    ["a/**/key", "?.[o-q]e[!a]"],
    ["a/**", "!a/b", "!a/key"],
    ["**/a/b", "*/key", "[^a-z].*"],
    ["*", "!*/", "!*.c"],
    ["a", "!a/key", "??"],
    ["\\#c", "\\!d", "\\*", "\\[e]", "f\\\\g", "x\\ ", "x y  "],
    ["a/**/", "l**b.c", "[]x] y", "**/**/m.c"],
    ["/*", "!/a", "/a/*", "!/a/b"],
]


def make_tree(root: Path) -> Path:
    for name in FILES:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def shown_by_git(root: Path, patterns: list[str]) -> set[str]:
    with tempfile.TemporaryDirectory() as repository:
        subprocess.run(["git", "init", "-q", "--bare", repository], check=True)
        Path(repository, "patterns").write_text("\n".join(patterns) + "\n")
        command = ["git", "--git-dir", repository, "--work-tree", ".", "ls-files", "-zo", f"-X{repository}/patterns"]
        return set(subprocess.check_output(command, cwd=root, encoding="utf-8").split("\0")[:-1])
