"""Writing bundles: reproducible, whole or absent, and never over someone's files."""

import errno
import hashlib
import os
from pathlib import Path

import pytest

from liteshield import LiteShieldError, compile_policy, load_policy, resources, write_bundle


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_a_bundle_holds_the_native_parts_the_plan_and_their_digest(plan_of):
    digest = write_bundle(plan_of(""), "new/bundle")
    files = contents("new/bundle")
    services = ["programs/core-service", "programs/fs-service"]
    assert sorted(files) == ["digest", "plan", *services, "run", "runtime"]
    assert files["run"] == resources.native("launcher").read_bytes()
    assert digest == hashlib.sha256(b"".join(files[name] for name in ("run", "runtime", "plan", *services))).hexdigest()
    assert files["digest"] == f"{digest}\n".encode()
    executable = sorted(name for name in files if os.access(f"new/bundle/{name}", os.X_OK))
    assert executable == [*services, "run", "runtime"]


def test_the_bundle_does_not_depend_on_where_the_policy_is(save, tmp_path):
    for folder in ("here", "far/away"):
        save("extends: [base]\nsyscalls: {block: [flock]}", f"{folder}/parts/parent.yaml")
        save("extends: [parts/parent.yaml]", f"{folder}/p.yaml")
    write_bundle(compile_policy(load_policy("here/p.yaml")), "first")
    write_bundle(compile_policy(load_policy(tmp_path / "far/away/p.yaml")), "second")
    assert contents("first") == contents("second")
    assert b"(parts/parent.yaml:3)" in contents("first")["plan"]


def test_an_empty_folder_and_an_earlier_bundle_are_replaced(plan_of):
    os.makedirs("out/bundle")
    first = write_bundle(plan_of(""), "out/bundle")
    second = write_bundle(plan_of("hostname: second"), "out/bundle")
    assert Path("out/bundle/digest").read_text().strip() == second != first
    assert os.listdir("out") == ["bundle"]


@pytest.mark.parametrize("foreign", ["notes.txt", "plan", "programs/notes.txt"])
def test_a_folder_with_anything_else_in_it_is_left_alone(plan_of, foreign):
    write_bundle(plan_of(""), "bundle")
    Path("bundle", foreign).write_text("mine")
    before = contents("bundle")
    with pytest.raises(LiteShieldError, match="is not a bundle"):
        write_bundle(plan_of("hostname: other"), "bundle")
    assert contents("bundle") == before


def test_a_file_is_left_alone(plan_of):
    with pytest.raises(LiteShieldError, match="is not a bundle"):
        write_bundle(plan_of(""), "p.yaml")
    assert Path("p.yaml").read_text().startswith("version")


def test_a_failed_write_keeps_the_earlier_bundle(plan_of, monkeypatch):
    def disk_full(_descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    write_bundle(plan_of(""), "out/bundle")
    before = contents("out")
    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(LiteShieldError, match="No space left"):
        write_bundle(plan_of("hostname: other"), "out/bundle")
    assert contents("out") == before
