"""What bash offers once it has read the script of `liteshield completion`."""

import subprocess

import pytest

from tests.support.installation import activated_environment

pytestmark = pytest.mark.not_quick

# Only a shell that is completing a line has `compopt`, through which the script leaves paths to the shell.
TYPING = """
    eval "$(liteshield completion bash)"
    compopt() { echo "the shell's $2"; }
    COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
    "$(complete -p liteshield | grep -o '_liteshield[a-z_]*')" liteshield
    printf '%s\\n' "${COMPREPLY[@]}"
"""


def output(*command):
    return subprocess.run(command, env=activated_environment(), capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("comp", ["compile", "compose", "completion"]),
        ("compose do", ["down"]),
        ("run --pu", ["--publish"]),
        ("explain base --format j", ["json"]),
        ("run -p re", ["the shell's default"]),
        ("run -v ./", ["the shell's default"]),
        ("explain ", ["the shell's default"]),
        ("changes list ", ["the shell's dirnames"]),
        ("run --timeout ", []),
    ],
)
def test_bash_completes(typed, offered):
    lines = output("bash", "-c", TYPING, "bash", "liteshield", *typed.split(" ")).splitlines()
    assert sorted(filter(None, lines)) == sorted(offered)


@pytest.mark.parametrize(("shell", "phrase"), [("zsh", "#compdef liteshield"), ("fish", "--command liteshield")])
def test_other_shells_have_a_script(shell, phrase):
    assert phrase in output("liteshield", "completion", shell)
