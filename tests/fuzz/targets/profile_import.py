"""Runs `profile import` on a profile and the files that it includes, and sometimes `profile export` on the result.

The result is the product's own error, with nothing written, or else a policy for which these hold:

- It loads and compiles from its file, and nothing else has been written.
- Text has stayed text: the file and the notes are printable, and the policy has only keys that a profile can bring.
- Unless a note says that it is wider, it refuses each call that a seccomp profile in JSON refuses outright.
- What is exported from it can be imported again.
"""

import os
from pathlib import Path

from liteshield import compile_policy, load_policy
from liteshield.cli.formats import import_profile
from liteshield.errors import LiteShieldError
from liteshield.profile.formats.exporter import export_plan
from liteshield.profile.formats.importer import import_file
from tests.fuzz.harness.python.documents import DocumentMutator, tree_of
from tests.fuzz.harness.python.scratch import Outcome, is_plain_text, project_of
from tests.fuzz.seeds.files import read_files

OTHER_FILES = ("other", "abstractions/base", "abstractions/more", "app@a-b.service.d/more.conf")
SOURCES = ("docker", "spo", "minijail", "systemd", "apparmor")
KEYS = {"version", "extends", "command", "workdir", "user", "environment", "syscalls", "filesystem", "network"}
ALLOWING = ("SCMP_ACT_ALLOW", "SCMP_ACT_LOG")

WORDS = [
    *b"/ . .. /../ // /** * ? /etc /usr /usr/bin /proc /dev /tmp /home /run /etc/passwd other profile".split(),
    *b"{ } {a,b} ( ) [ ] , : ; = += @{A} @ ~ ! - + | || && & == != < >= in -> ' \" \\ # % %i %I %n %t $A ${A}".split(),
    *b"\\x00 \\xff \\n \\ud800 \\U00110000 0 1 -1 0x 08 0o7 4294967296 18446744073709551616".split(),
    *b"read socket execve clone ioctl mount exit_group @default @known arg0 arg5 AF_INET EPERM ENOSYS kill".split(),
    *b"deny owner audit file all network inet tcp rw ix include yes no strict tmpfs read-only ro size=1 any".split(),
    *(letter.encode() for letter in "\0\t\n\r \x0b\x1b\x1c\x7f\x85\xa0\xb2\u0130\u0663\u2028\ufeff\U0001f600"),
    b"a" * 300,
]


def try_input(data):
    options, main, others = read_files(data, OTHER_FILES)
    name = "app@a-b.service" if "unit" in options else "profile"
    source = next((each for each in SOURCES if each in options), None)
    document = next((each[1:] for each in options if each.startswith("#")), None)
    with project_of({name: main, **others}):
        outcome = Outcome(import_profile, file=name, source=source, document=document, output="policy.yaml")
        if outcome.error:
            return
        assert outcome.changed == {os.path.abspath("policy.yaml")}, outcome.changed
        text = Path("policy.yaml").read_text()
        assert is_plain_text(text), text
        assert {line.partition(":")[0] for line in text.splitlines() if line[0] not in "# "} <= KEYS, text
        plan = compile_policy(load_policy("./policy.yaml"))
        if "(oci)" in text.partition("\n")[0] and ": wider: " not in outcome.messages and (profile := tree_of(main)):
            check_refusals(profile, plan)
        for option in options:
            if option in (">oci", ">spo", ">systemd", ">listener"):
                check_export(plan, option[1:])


def lowered(mapping):
    return {key.lower(): value for key, value in mapping.items() if value is not None}


def check_refusals(profile, plan):
    profile, allowed, refused = lowered(profile), set(), set()
    for rule in map(lowered, profile.get("syscalls", ())):
        names = {str(name).strip() for name in (*rule.get("names", ()), rule.get("name"))}
        if rule["action"].strip() in ALLOWING:
            allowed |= names
        elif not {"args", "includes", "excludes"} & rule.keys():
            refused |= names
    for decision in plan.decisions:
        name = decision.syscall.name
        is_refused = name in refused or (name not in allowed and profile["defaultaction"].strip() not in ALLOWING)
        assert decision.refusal or not is_refused, f"the policy allows {name}"


def check_export(plan, target):
    try:
        exported = export_plan(plan, "oci", "/run/s") if target == "listener" else export_plan(plan, target)
    except LiteShieldError:
        return
    if len(exported.text) < 4096:  # Reading more would take as long as a hundred other inputs.
        Path("exported").write_text(exported.text)
        import_file("exported")


def start():
    return try_input


mutation = DocumentMutator
