"""Runs `compose import` on a Docker Compose file and the files beside it.

The result is the product's own error, with nothing written, or else a composition for which these hold:

- It loads and compiles from its file, and `lint` finds no error in it.
- Nothing has been written but that file, an empty folder for images, and a private folder of secrets.
- It holds no credential of the caller's, of `.env` or of the file itself, and no note does.
- Text has stayed text: each word of a command and each variable arrives as it was written.
- No system folder is writable, and two images or two volumes never share a path.
"""

import os
import stat
from pathlib import Path

from liteshield.cli.compose_import import import_composition
from liteshield.lint.linter import errors_in
from liteshield.policy.composition import load_composition
from tests.fuzz.harness.python.documents import DocumentMutator, tree_of
from tests.fuzz.harness.python.scratch import FOLDER, Outcome, is_plain_text, project_of
from tests.fuzz.seeds.compose_import import WRITTEN_PASSWORD
from tests.fuzz.seeds.files import read_files

CALLERS_TOKEN, DOTENV_PASSWORD = "T0ken-of-the-caller", "Passw0rd-of-dotenv"
CALLERS_VARIABLES = {"API_TOKEN": CALLERS_TOKEN, "TAG": "1.2", "EMPTY": "", "ODD": "a\udcff: #\n", "HOME": "/home/me"}
OTHER_FILES = (".env", "a.env", "b.env", "other.yaml", "lib/other.yaml", "lib/.env", "compose.override.yaml", "key.txt")

WORDS = [
    *b"$ $$ ${ } { {} :- :+ :? $TAG ${EMPTY} ${UNSET} ${ODD} ${API_TOKEN} ${DB_PASSWORD} ${LATER_SECRET}".split(),
    *b"${A_TOKEN:-x1} --password= -p password= DB_PASSWORD redis://u: @ mysql sh -c ' \" \\ # = , [ ] * & ! %".split(),
    *b"/ . .. ../ ./ ~ ~root // /etc /proc /dev /sys /tmp /run /run/secrets/ /var/run/docker.sock /usr/bin".split(),
    *b"liteshield.yaml liteshield.secrets liteshield.volumes compose.yaml a b default host none container".split(),
    *b": :ro - _ + 0 1 -1 80 65535 65536 1e9 0.0001 99999999999999999999 1s 1ms 1000000h 1k 1g /udp ::1".split(),
    *b"true no null ~ << x- always NONE CMD bind tmpfs volume image raw service_healthy".split(),
    *(name.encode() for name in (*OTHER_FILES, WRITTEN_PASSWORD, *"\0\t\n\r \x1b\x7f\x85\xb2\u0130\u0663\u2028\ufeff")),
    *("\U0001f600".encode(), b"a" * 300),
]


def try_input(data):
    options, main, others = read_files(data, OTHER_FILES)
    others[".env"] = f"DB_PASSWORD={DOTENV_PASSWORD}\n".encode() + others.get(".env", b"")
    os.environ["COMPOSE_PROFILES"] = "debug" if "profiles" in options else ""
    path = "../liteshield.yaml" if "above" in options else "liteshield.yaml"
    with project_of({"compose.yaml": main, **others}):
        outcome = Outcome(import_composition, file="compose.yaml", output=None if "printed" in options else path)
        if outcome.error:
            return
        if "printed" in options:
            assert not outcome.changed, outcome.changed
            path = "liteshield.yaml"
            Path(path).write_text(outcome.output)
        else:
            check_what_is_written(outcome.changed, os.path.abspath(path))
        text = Path(path).read_text()
        assert is_plain_text(text), text
        for credential in (CALLERS_TOKEN, DOTENV_PASSWORD):
            assert credential.encode() in data or credential not in text + outcome.messages, text + outcome.messages
        composition = load_composition(path)
        assert not (errors := errors_in(composition)), errors[0]
    for workload in composition.workloads.values():
        check_workload(workload.policy)
    # JSON and YAML differ on some line breaks beyond ASCII.
    if main.isascii() and (stated := tree_of(main)) and not {"include", "<<"} & stated.keys():
        compare(stated["services"], composition.workloads)


def check_what_is_written(changed, path):
    images, secrets = (path.replace(".yaml", ending) for ending in (".images", ".secrets"))
    assert all(each in (path, images, secrets) or os.path.dirname(each) == secrets for each in changed), changed
    assert secrets not in changed or stat.S_IMODE(os.stat(secrets).st_mode) == 0o700


def check_workload(policy):
    assert policy.environment.get("DB_PASSWORD") != WRITTEN_PASSWORD
    assert f"--password={WRITTEN_PASSWORD}" not in (policy.command or ())
    for mount, _ in policy.filesystem.values():
        if mount.type == "host" and mount.mode == "rw":
            assert os.path.normpath(mount.source) not in ("/", "/etc", "/usr", "/usr/bin", "/proc", "/sys"), mount


def is_literal(value):
    return isinstance(value, str) and "$" not in value


def compare(services, workloads):
    """With what a JSON parser makes of the services that are written out in full."""
    owners = {}
    for name, service in services.items():
        if name not in workloads or {"extends", "<<"} & service.keys() or is_renamed(services):
            continue
        policy = workloads[name].policy
        compare_text(service, policy)
        for source, owner in stored_things(name, service, policy):
            assert owners.setdefault(source, owner) == owner, f"{owner} and {owners[source]} share {source}"


def is_renamed(services):
    return any(name != name.lower() or not name.isalnum() or not name.isascii() for name in services)


def compare_text(service, policy):
    words, variables = service.get("command"), service.get("environment")
    if isinstance(words, list) and words and all(map(is_literal, words)):
        for word, arrived in zip(words, policy.command[-len(words) :], strict=True):
            assert not isinstance(arrived, str) or arrived == word, f"{word!r} has become {arrived!r}"
    for name, value in variables.items() if isinstance(variables, dict) else ():
        if is_literal(value) and name in policy.environment and not any("=" in each for each in variables):
            assert policy.environment[name] == value, f"{value!r} has become {policy.environment[name]!r}"


def stored_things(name, service, policy):
    """The path of its image's archive and of each of its plain volumes, with what Docker would know that by."""
    root, image = policy.filesystem["/"][0], service.get("image")
    if root.type == "image" and root.source.startswith(os.path.dirname(FOLDER)) and (not image or is_literal(image)):
        yield root.source, ("image", image) if image else ("built for", name)
    volumes = service.get("volumes")
    for volume in filter(is_literal, volumes if isinstance(volumes, list) and len(volumes) == 1 else ()):
        mount, _ = policy.filesystem.get(volume, (None, None))
        if mount and mount.type == "host" and ".volumes/" in mount.source and ":" not in volume:
            yield mount.source, (name, volume)


def start():
    os.environ.clear()
    os.environ.update(CALLERS_VARIABLES)
    return try_input


mutation = DocumentMutator
