"""How `hide` and `create` are read, explained, compared, merged and exported."""

import json

import pytest

from liteshield import LiteShieldError, compile_policy, load_policy
from liteshield.compiler.live import obstacle
from liteshield.policy.patterns import Progress
from liteshield.policy.writer import render_policy
from liteshield.profile.formats.exporter import export_plan
from liteshield.profile.merge import unite
from liteshield.review.compare import compare, excess
from liteshield.review.explanation import explain
from tests.support.patterns import CASES, FILES, make_tree, shown_by_git


def mount(*hide, source="/srv/app", **keys):
    return {"path": source, "type": "host", "source": source, "hide": hide, **keys}


@pytest.fixture
def save(tmp_path):
    def write(*mounts, **keys):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.yaml"
        path.write_text(json.dumps({"version": 1, "filesystem": mounts, **keys}))
        return str(path)

    return write


@pytest.fixture
def plan(save):
    return lambda *mounts, **keys: compile_policy(load_policy(save(*mounts, **keys)))


@pytest.mark.parametrize("patterns", CASES, ids=" ".join)
def test_patterns_match_what_git_ignores(tmp_path, patterns):
    shown = {name for name in FILES if Progress.at_root(patterns).follow(name, is_folder=False) is not None}
    assert shown == shown_by_git(make_tree(tmp_path), patterns)


@pytest.mark.parametrize("pattern", ["", "!", "/", "#x", "./x", "a//b", "../x", "[a", "[[:alpha:]]", "x\\", "a\nb"])
def test_a_pattern_that_would_hide_nothing_is_refused(plan, pattern):
    with pytest.raises(LiteShieldError, match=r"pattern|comment"):
        plan(mount(pattern))


def test_contradictions_are_refused(plan):
    with pytest.raises(LiteShieldError, match="host engine cannot enforce `hide`"):
        plan(mount("x"), engine="host")
    with pytest.raises(LiteShieldError, match='"optional" skips it'):
        plan(mount(create=True, optional=True))


def test_both_are_explained_and_count_in_the_digest(plan):
    plain, hiding, creating = plan(mount()), plan(mount("x")), plan(mount(create=True))
    assert explain(hiding)["filesystem"][0]["hide"] == ["x"]
    assert explain(creating)["filesystem"][0]["create"]
    assert len({plain.digest, hiding.digest, creating.digest}) == 3
    assert obstacle(plain, plain, hiding) == "the mount at /srv/app changes"
    assert [change.effect for change in compare(plain, hiding)] == ["narrow"]


@pytest.mark.parametrize(
    ("mounts", "fits"),
    [
        ([mount("*.pem", "!ca.pem", "/db/key", "more")], True),
        ([mount("/db/key", "*.pem")], True),
        ([mount("*.pem", "/key", source="/srv/app/db")], True),
        ([mount("*.pem", source="/srv/app/web")], True),
        ([mount("*.pem", "/db/key"), mount(source="/srv/app/db")], True),
        ([mount("*.pem", source="/srv/app/db")], False),
        ([mount("*.pem", "/db/key", "!my.pem")], False),
        ([mount("*.pem/", "/db/key")], False),
        ([mount(source="/srv/app/a.pem")], False),
        ([mount()], False),
    ],
)
def test_a_ceiling_asks_for_its_patterns(plan, mounts, fits):
    assert (not excess(plan(*mounts), plan(mount("*.pem", "!ca.pem", "/db/key")))) == fits


def test_a_ceiling_lets_a_folder_be_made_where_it_lets_the_workload_write(plan):
    creating = plan(mount(source="/srv/app/new", create=True))
    assert excess(creating, plan(mount()))
    assert not excess(creating, plan(mount(mode="rw")))
    assert not excess(creating, creating)


def test_patterns_outlast_the_entry_that_a_later_file_replaces(save, plan):
    earlier = save(mount("a", "b"))
    assert plan(mount("!b", type="overlay"), extends=[earlier]).mounts[0].hide == ("a", "b", "!b")
    assert plan(mount(), extends=[earlier], replace=["filesystem"]).mounts[0].hide == ()


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("other", [mount(), mount("*.key", "!a.pem"), mount(type="overlay"), mount(source="/srv")])
def test_what_either_policy_hides_stays_hidden_in_a_merge(save, tmp_path, other, order):
    united = unite([save(mount("*.pem", "!b.key")), save(other)][::order], save())
    (tmp_path / "united.yaml").write_text(render_policy(united.policy))
    patterns = Progress.at_root(compile_policy(load_policy(str(tmp_path / "united.yaml"))).mounts[-1].hide)
    assert patterns.hides("a.pem", is_folder=False)
    assert patterns.hides("b.key", is_folder=False) == bool(other["hide"])


@pytest.mark.parametrize("target", ["systemd", "oci", "spo"])
def test_an_export_names_what_it_cannot_keep(plan, target):
    said = " ".join(note.message for note in export_plan(plan(mount("x", create=True)), target).notes)
    assert "`hide` is not exported" in said
    assert "`create` is not exported" in said
