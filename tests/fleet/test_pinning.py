"""Which workloads a release changes, as `compose reload` will see it. These need no host."""

import importlib
import json
import shutil
import sys
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from liteshield.compose.definition import define
from liteshield.compose.resolved import render_composition
from liteshield.policy.composition import load_composition

TEXT = 'é \U0001f600 \x7f \x85 \u2028 "\\'
FILES = {
    "site/index.html": "hello",
    "site/private/key": "key",
    "worker.py": "pass",
    "ca.pem": "certificate",
    "policies/web.yaml": "{version: 1, extends: [base], filesystem: [{path: /srv, type: host, source: ../site}]}",
    "../secrets/token": "first",
}
WORKLOADS = {
    "web": {"extends": ["policies/web.yaml"], "command": ["true"], "environment": {"TEXT": TEXT}},
    "worker": {
        "extends": ["base"],
        "command": ["true"],
        "filesystem": [{"path": "/worker.py", "type": "host", "source": "worker.py"}],
        "secrets": {"token": {"file": "../secrets/token"}},
    },
    "client": {
        "extends": ["base"],
        "command": ["true"],
        "network": {"mode": "proxy", "http": [{"host": "api.example.org", "ca": "ca.pem"}]},
    },
}


def mounting(*mounts):
    filesystem = [{"type": "host", **mount} for mount in mounts]
    return {"extends": ["base"], "command": ["true"], "filesystem": filesystem}


@pytest.fixture
def deploy(tmp_path, monkeypatch):
    """Stores the next release, and returns the definitions that would run."""
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "ansible")
    stored, pinning = (importlib.import_module(f"plugins.module_utils.{name}") for name in ("layout", "pinning"))
    layout = stored.Layout(str(tmp_path), "shop")

    def deploy(files=(), workloads=WORKLOADS):
        release = layout.release(len(layout.releases()) + 1)
        composition = json.dumps({"version": 1, "workloads": workloads}).replace(json.dumps(TEXT), "text")
        for name, content in (FILES | dict(files) | {"liteshield.yaml": composition}).items():
            path = release.path / "files" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.symlink_to(content) if isinstance(content, Path) else path.write_text(content)
        (release.path / "release.json").write_text(json.dumps({"format": 1, "user": "shop", "deployed": workloads}))
        resolved = YAML(typ="safe").load(render_composition(load_composition(release.path / stored.COMPOSITION)))
        pinning.pin(layout, release, resolved, layout.sources)
        stored.replace_link(layout.link, release.path)
        return define(load_composition(layout.link / stored.PINNED))

    return deploy


def changed(old, new):
    return {name for name in old if old[name].meaning != new[name].meaning}


def source(definition, path):
    return next(Path(mount.data) for mount in definition.plan.mounts if mount.path == path)


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"unused": "new"}, set()),
        ({"site/private/key": "another"}, {"web"}),
        ({"site/added": ""}, {"web"}),
        ({"worker.py": "exit()"}, {"worker"}),
        ({"../secrets/token": "second"}, {"worker"}),
        ({"ca.pem": "another"}, {"client"}),
    ],
)
def test_a_file_changes_only_the_workloads_that_use_it(deploy, files, expected):
    assert changed(deploy(), deploy(files)) == expected


def test_a_diff_names_what_an_extended_policy_newly_permits_and_no_moved_file(deploy, tmp_path):
    web = FILES["policies/web.yaml"].replace("[base]", '[base], network: {mode: proxy, allow: ["a.test:443"]}')
    for files in ({}, {"site/added": ""}, {"policies/web.yaml": web}):
        deploy(files)
    stored, comparison = (importlib.import_module(f"plugins.module_utils.{name}") for name in ("layout", "comparison"))
    first, second, third = stored.Layout(str(tmp_path), "shop").releases()
    command = Path(sys.executable).with_name("liteshield")
    assert comparison.compare_grants(command, first, second) == []
    (diff,) = comparison.compare_grants(command, second, third)
    assert "+ widens  web: network.allow: 'connecting to a.test:443'" in diff["prepared"]


def test_a_workload_keeps_its_files_and_its_text_when_the_release_is_gone(deploy, tmp_path):
    web = deploy()["web"]
    shutil.rmtree(tmp_path / "compositions/shop/releases")
    assert (source(web, "/srv") / "index.html").read_text() == "hello"
    assert dict(web.plan.environment)["TEXT"] == TEXT


def test_a_mount_of_all_files_does_not_change_with_another_workload(deploy):
    workloads = WORKLOADS | {"all": mounting({"path": "/app", "source": "."})}
    other = workloads | {"worker": workloads["worker"] | {"command": ["false"]}}
    assert changed(deploy(workloads=workloads), deploy(workloads=other)) == {"worker"}


def test_a_source_stays_inside_the_one_whose_patterns_hide_its_files(deploy):
    nested = mounting({"path": "/a", "source": "site", "hide": ["key"]}, {"path": "/b", "source": "site/private"})
    web = deploy(workloads={"web": nested})["web"]
    assert source(web, "/b") == source(web, "/a") / "private"


def test_a_copy_that_was_edited_on_the_host_is_replaced(deploy):
    old = deploy()
    (source(old["web"], "/srv") / "index.html").write_text("edited")
    new = deploy()
    assert changed(old, new) == {"web"}
    assert (source(new["web"], "/srv") / "index.html").read_text() == "hello"


def test_a_source_behind_a_link_follows_every_release(deploy):
    workloads, link = {"web": mounting({"path": "/srv", "source": "live"})}, {"live": Path("site")}
    old, new = deploy(link, workloads), deploy(link | {"site/index.html": "new"}, workloads)
    assert changed(old, new) == {"web"}
    assert (source(new["web"], "/srv") / "index.html").read_text() == "new"
