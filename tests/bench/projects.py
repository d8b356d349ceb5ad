"""Generates what the everyday jobs work on. It is seeded, so every host gets the same files, and needs no network."""

import json
import os
import random
import string
import tarfile
from collections.abc import Iterator
from pathlib import Path

from .process import run

SOURCE_FILES = 4000
NODE_PACKAGES = 30
NODE_FILES = 30
C_FILES = 40
NEEDLE = "deprecated_call"
# Git reads a file again if it is as new as the index.
LONG_AGO = 1_600_000_000

GIT = "git -c user.name=bench -c user.email=bench@example.org -c gc.auto=0 -c maintenance.auto=false"
GIT_DATES = f"export GIT_AUTHOR_DATE='{LONG_AGO} +0000' GIT_COMMITTER_DATE='{LONG_AGO} +0000'"


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    os.utime(path, (LONG_AGO, LONG_AGO))


def source_tree(folder: Path) -> None:
    """Text files of about 3 kB, some far larger, ten to a folder and three folders deep."""
    chance = random.Random(1)
    words = ["".join(chance.choices(string.ascii_lowercase, k=chance.randint(2, 10))) for _ in range(2000)]
    lines = [" ".join(chance.choices(words, k=7)) + "\n" for _ in range(5000)]
    for number in range(SOURCE_FILES):
        first, count = chance.randrange(len(lines)), int(chance.lognormvariate(4, 1))
        text = "".join([f"file {number}\n", *lines[first : first + count], f"{NEEDLE}\n" * (number % 50 == 0)])
        _write(folder / f"part{number // 500}/module{number // 100}/unit{number // 10}/file{number}.txt", text)


def git_repository(folder: Path, tree: Path) -> None:
    """`tree` is the branch `main`. On `other` a quarter of the files differ, and an eighth have moved."""
    script = f"""
        {GIT_DATES}; cp -a "$1" "$0"; cd "$0"
        git init -q -b main; git add -A; {GIT} commit -qm first
        git checkout -qb other; git mv part0 moved
        for file in part[12]/*/*/*; do echo changed >>$file; done
        {GIT} commit -qam second; git checkout -q main; git repack -adq
        find part* -type f -exec touch -d @{LONG_AGO} {{}} +; git update-index --refresh
        echo edited >>part3/module15/unit150/file1500.txt; echo new >part4/untracked.txt
    """
    run(["sh", "-ec", script, str(folder), str(tree)])


def _node_package(number: int) -> Iterator[tuple[str, str]]:
    """Each package needs the two before it, which Node finds by trying one folder after another."""
    parts = [f"./lib/part{part}" for part in range(NODE_FILES - 2)]
    others = [f"package{other}" for other in range(max(0, number - 2), number)]
    yield "package.json", json.dumps({"name": f"package{number}", "version": "1.0.0", "main": "index.js"})
    yield (
        "index.js",
        "".join(f"require('{other}');\n" for other in others)
        + f"module.exports = {' + '.join(f'require({part!r}).step0(1)' for part in parts)};\n",
    )
    for part in parts:
        yield f"{part}.js", "".join(f"exports.step{step} = (x) => x * {number} + {step};\n" for step in range(40))


def node_project(folder: Path) -> None:
    """The packages both installed and as archives, and `main.js`, which loads them all."""
    names = [f"package{number}" for number in range(NODE_PACKAGES)]
    for number, name in enumerate(names):
        for file, text in _node_package(number):
            _write(folder / "node_modules" / name / file, text)
        with tarfile.open(folder / f"{name}.tgz", "w:gz", format=tarfile.USTAR_FORMAT) as archive:
            archive.add(folder / "node_modules" / name, "package")
    dependencies = {name: f"file:{folder / name}.tgz" for name in names}
    _write(folder / "package.json", json.dumps({"name": "project", "version": "1.0.0", "dependencies": dependencies}))
    _write(folder / "main.js", f"console.log({names}.reduce((sum, name) => sum + require(name), 0));\n")


def c_project(folder: Path) -> None:
    names = [f"part{number}" for number in range(C_FILES)]
    _write(
        folder / "parts.h", "#include <stdio.h>\n#include <string.h>\n" + "".join(f"int {n}(void);\n" for n in names)
    )
    for name in names:
        _write(folder / f"{name}.c", f'#include "parts.h"\nint {name}(void) {{ return puts("{name}"); }}\n')
    _write(folder / "main.c", f'#include "parts.h"\nint main(void) {{ {"".join(f"{n}(); " for n in names)}}}\n')
    objects = " ".join(f"{name}.o" for name in ("main", *names))
    _write(folder / "Makefile", f"CFLAGS = -MMD\nprogram: {objects}\n\t$(CC) -o $@ $^\n-include *.d\n")


def sql_script(path: Path, transactions: int) -> None:
    inserts = "".join(f"insert into t values ({number}, hex({number}));\n" for number in range(transactions))
    _write(path, f"pragma synchronous = off;\ncreate table t (n integer primary key, text);\n{inserts}")
