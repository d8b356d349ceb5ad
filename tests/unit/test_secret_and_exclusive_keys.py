"""How secret arguments and `exclusive` are read, explained, compared, merged and exported."""

import pytest

from liteshield import LiteShieldError, compile_policy, load_policy
from liteshield.policy.writer import render_policy
from liteshield.profile.formats.exporter import export_plan
from liteshield.profile.merge import unite
from liteshield.review.compare import compare, excess
from liteshield.review.explanation import explain

SECRET = 'command: [app, {secret: key, template: "-p{}"}, {secret: key}]\nsecrets: {key: {from_env: KEY}}'


def mounted(source="/srv/db", more=""):
    return f"filesystem: [{{path: {source}, type: host, source: {source}, mode: rw{more}}}]"


EXCLUSIVE = mounted(more=", exclusive: true")


@pytest.fixture
def save(tmp_path):
    def write(body):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.yaml"
        path.write_text(body if body.startswith("version") else f"version: 1\n{body}\n")
        return str(path)

    return write


@pytest.fixture
def plan(save):
    return lambda body: compile_policy(load_policy(save(body)))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("command: [app, {secret: key}]", 'the secret "key", which is not defined'),
        ("command: [{secret: key}]", "the program cannot be a secret"),
        ("command: [app, {secret: key, template: x}]", "no place for the secret"),
        ('command: [app, {secret: key, template: "{{}}"}]', "no place for the secret"),
        ('command: [app, {template: "{}"}]', 'missing key "secret"'),
        ("command: [app, {secret: key, templat: x}]", 'unknown key "templat"'),
        ("command: [app, {secret: [key]}]", "must be a single value"),
        ("command: [echo, a: b]", "must be a single value"),
        (EXCLUSIVE.replace("rw", "ro"), "this one is read-only"),
    ],
)
def test_a_mistake_is_named_at_its_line(plan, body, message):
    with pytest.raises(LiteShieldError) as caught:
        plan(body)
    assert message in caught.value.message
    assert caught.value.origin.line == 2


def test_explain_shows_both(plan):
    explained = explain(plan(f"{SECRET}\n{EXCLUSIVE}"))
    assert explained["command"] == ["app", {"secret": "key", "template": "-p{}"}, {"secret": "key"}]
    assert explained["filesystem"][0]["exclusive"]


def test_text_that_looks_like_a_secret_differs_from_one(plan):
    (change,) = compare(plan(SECRET), plan(SECRET.replace("{secret: key}", '"{secret: key}"')))
    assert (change.effect, change.key) == ("change", "command")


def test_dropping_exclusive_widens(plan):
    alone, shared = plan(EXCLUSIVE), plan(mounted())
    assert alone.digest != shared.digest
    assert alone.host_interface == shared.host_interface
    assert [change.effect for change in compare(alone, shared)] == ["widen"]
    assert [change.effect for change in compare(shared, alone)] == ["narrow"]
    assert excess(plan(mounted("/srv/db/part")), alone)
    assert not excess(plan(mounted("/srv/db/part", ", exclusive: true")), alone)
    assert not excess(alone, shared)


@pytest.mark.parametrize("other", [mounted(), mounted().replace("rw", "ro"), mounted("/srv")])
@pytest.mark.parametrize("order", [1, -1])
def test_both_survive_a_merge(save, plan, other, order):
    united = unite([save(f"{SECRET}\n{EXCLUSIVE}"), save(other)][::order], save(""))
    merged = plan(render_policy(united.policy))
    assert merged.command == plan(SECRET).command
    assert [mount.data for mount in merged.mounts if mount.exclusive] == ["/srv/db"]


def test_an_export_names_what_it_cannot_keep(plan):
    with pytest.raises(LiteShieldError, match="cannot put the secret key in its command"):
        export_plan(plan(SECRET), "systemd")
    for target in ("systemd", "oci", "spo"):
        assert any("`exclusive`" in note.message for note in export_plan(plan(EXCLUSIVE), target).notes)
