"""Text reaches LiteShield and Ansible as it was given, and a secret in it is masked."""

import importlib
import sys
import types

import pytest
from ansible.parsing.dataloader import DataLoader
from ansible.template import Templar
from hypothesis import example, given, settings
from hypothesis import strategies as st
from ruamel.yaml import YAML

from liteshield.compose.definition import define
from liteshield.policy.composition import load_composition
from tests.fleet.controller import ROOT

LOOKALIKES = ["0o17", "1e3", "no", "null", "~", "8080:22", "2030-01-01", "<<", "=", "", "{{ 6 * 7 }}", "{% if %}", "{#"]
TEXT = st.text() | st.sampled_from(LOOKALIKES)
SEEDED = settings(derandomize=True, deadline=None, database=None)


def plugin(name):
    package = sys.modules.setdefault("fleet_plugins", types.ModuleType("fleet_plugins"))
    package.__path__ = [str(ROOT / "ansible/plugins")]
    return importlib.import_module(f"fleet_plugins.{name}")


to_yaml = plugin("plugin_utils.text").to_yaml
masking = plugin("module_utils.masking")


@SEEDED
@given(st.lists(TEXT))
@example(LOOKALIKES)
def test_a_composition_reads_back_as_the_same_text_in_yaml_1_2(words):
    assert YAML(typ="safe", pure=True).load(to_yaml({"command": words})) == {"command": words}


def test_a_release_keeps_secret_arguments_and_exclusive_mounts_and_holds_the_value_in_one_file(tmp_path):
    workload = {
        "command": ["app", {"secret": "key", "template": "{}"}, {"secret": "key", "template": "-p{}"}],
        "secrets": {"key": {}},
        "filesystem": [{"path": "/data", "type": "host", "source": "/srv/data", "mode": "rw", "exclusive": True}],
    }
    files = plugin("plugin_utils.packing").describe("shop", {"app": workload}, {"key": "hunter2"})
    assert [name for name, content in files.items() if b"hunter2" in content] == ["release/secrets/key"]
    (tmp_path / "shop.yaml").write_bytes(files[f"release/{plugin('module_utils.layout').COMPOSITION}"])
    plan = define(load_composition(str(tmp_path / "shop.yaml")))["app"].plan
    assert [word.pieces for word in plan.command[1:]] == [["", ""], ["-p", ""]]
    assert plan.mounts[0].exclusive


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("text")


@SEEDED
@given(st.lists(TEXT))
@example(LOOKALIKES)
def test_ansible_expands_nothing_in_a_proposal(folder, words):
    file, loader = folder / "workloads.yml", DataLoader()
    file.write_text(to_yaml({"command": words}, for_ansible=True))
    variables = loader.load_from_file(str(file), cache="none", trusted_as_template=True)
    assert Templar(loader).template(variables) == {"command": words}


@SEEDED
@given(st.text(), st.text())
@example('a"b\\c', "\x1b\x85\U0001f600")
def test_a_secret_is_masked_as_it_is_and_as_a_composition_spells_it(folder, middle, end):
    secret = f"first{middle}second{end}third"
    (folder / "secrets").mkdir(exist_ok=True)
    (folder / "secrets/password").write_bytes(secret.encode())
    mask = masking.Mask()
    mask.learn([folder])
    assert mask({"lines": [f"<{secret}>"]}) == {"lines": [f"<{masking.MASK}>"]}
    assert mask(to_yaml({"word": f"<{secret}>"})) == f'word: "<{masking.MASK}>"\n'
