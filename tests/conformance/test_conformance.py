"""Linux is the specification: every case prints the same and ends the same, natively and sandboxed."""

import os
import re
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pytest

from tests.conformance.comparing import assert_same, native_result
from tests.conformance.families import (
    BACKEND_DIFFERENCES,
    FAMILIES,
    HARNESS,
    KVM_DIFFERENCES,
    OWN_VALUES,
    UNSERVED_CASES,
    Variant,
    cases_of,
    sample_of,
    variants_of,
)
from tests.support.bundles import Sandbox, host_mount
from tests.support.identity import ROOT, Identity, needs_root
from tests.support.plugins import memory_mount
from tests.support.programs import Programs
from tests.support.runner import Result, Runner
from tests.support.stage import Stage
from tests.support.volumes import assert_clean, make_image, volume_mount


def every_run() -> Iterator[Any]:
    for family in FAMILIES:
        sample, variants = set(sample_of(family)), variants_of(family)
        for case in cases_of(family):
            for variant in (each for each in variants if (each.backend, case) not in UNSERVED_CASES):
                marks = [needs_root] if variant.identity == ROOT else []
                if variant not in sample:
                    marks.append(pytest.mark.slow)
                if variant.engine == "kvm" and case in KVM_DIFFERENCES:
                    marks.append(pytest.mark.xfail(reason=KVM_DIFFERENCES[case], strict=False))
                if reason := BACKEND_DIFFERENCES.get((variant.backend, case)):
                    marks.append(pytest.mark.xfail(reason=reason, strict=True))
                name = f"{family.stem}-{case}-{variant}"
                yield pytest.param(family, case, variant, variant.identity, id=name, marks=marks)


@pytest.mark.parametrize(("family", "case", "variant", "identity"), list(every_run()))
def test_matches_linux(
    family: Path,
    case: str,
    variant: Variant,
    identity: Identity,
    stage: Stage,
    programs: Programs,
    native: Runner,
    sandbox: Sandbox,
    request: pytest.FixtureRequest,
) -> None:
    program = programs.c(family, HARNESS, toolchain=variant.toolchain)
    expected = native_result(program, case, native, stage)

    if variant.sanitised:
        sandbox = partial(sandbox, sanitised=True)
    if variant.engine == "kvm":
        sandbox = partial(sandbox, engine="kvm")
    runner = _on_backend(variant, stage, sandbox, request)
    if not variant.patching:
        runner = runner.with_environment(LITESHIELD_PATCHING="off")
    assert_same(_comparable(expected, variant), _comparable(runner.run(program, case), variant))


def _on_backend(variant: Variant, stage: Stage, sandbox: Sandbox, request: pytest.FixtureRequest) -> Runner:
    work = str(stage.work)
    match variant.backend:
        case "tmpfs":
            return sandbox({"path": work, "type": "tmpfs"})
        case "overlay":
            return sandbox({"path": work, "type": "overlay", "source": work})
        case "plugin":
            return sandbox(memory_mount(stage, stage.root), without=work)
        case "ext2":
            # One folder up, so that the working directory does not hold lost+found.
            image = make_image(stage.root / "conformance.img", variant.identity)
            request.addfinalizer(lambda: assert_clean(image))
            return sandbox(volume_mount(stage.root, image), without=work)
        case "changes":
            home = Path(tempfile.mkdtemp(dir=stage.root))
            os.chown(home, variant.identity.uid, variant.identity.gid)
            bundle = Path(sandbox({"path": work, "type": "overlay", "source": work}).prefix[0]).parent
            cli: Runner = request.getfixturevalue("cli")
            return cli.with_prefix("run", "-p", bundle.with_name("policy.yaml"), "--changes", home / "changes", "--")
    return sandbox(host_mount(work, stage.work, "rw", access=variant.access, consistency=variant.consistency))


def _comparable(result: Result, variant: Variant) -> Result:
    for name, backends in OWN_VALUES.items():
        if variant.backend in backends:
            result = replace(result, stdout=re.sub(rf"(?m)^({re.escape(name)} = )\d+$", r"\1N", result.stdout))
    return result


@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.stem)
def test_every_case_that_a_program_lists_is_collected(family: Path, programs: Programs, native: Runner) -> None:
    listed = native.run(programs.c(family, HARNESS), "--list").output.split()
    assert listed
    assert sorted(listed) == sorted(cases_of(family))
