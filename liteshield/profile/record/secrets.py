"""Turns the credentials in a command and its variables into secrets, without which the replay does not start."""

import itertools
import os
import re
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from liteshield.policy.command import program_of
from liteshield.policy.credentials import Credential, find_credentials, holds_credential
from liteshield.policy.merging import MergedPolicy
from liteshield.policy.models import CommandWord, SecretWord
from liteshield.profile.record.notes import Notes

_LONGEST_NAME = 48


class StatedCommand(NamedTuple):
    words: list[CommandWord]
    secrets: dict[str, dict[str, str]]
    """In the shape of a policy's `secrets`."""


def state_command(command: Sequence[str], notes: Notes, earlier: MergedPolicy | None = None) -> StatedCommand:
    """No note repeats a value. Equal values share one secret. `earlier` is the policy that is appended to."""
    taken = _meant_for_others(earlier, command[0]) if earlier else set()
    stated = StatedCommand(list(command), {})
    names: dict[str, str] = {}
    in_arguments = (found for found in find_credentials(command) if found.position > 0)
    for position, group in itertools.groupby(in_arguments, key=lambda found: found.position):
        credentials = list(group)
        pieces, value = _cut(command[position], credentials)
        if value not in names:
            name = names[value] = _unused(_identifier(credentials[0].label) or "secret", {*taken, *stated.secrets})
            # With the program's name in it, no variable that the caller has for another purpose is sent along.
            variable = f"{_identifier(os.path.basename(command[0]))}_{name}".upper().lstrip("_0123456789")
            stated.secrets[name] = {"from_env": variable}
            is_several = len(credentials) >= len(pieces)
            what = "the text from its first credential to its last" if is_several else "a credential"
            message = f"argument {position} holds {what}, which is now the secret {name}: set {variable} for the replay"
            notes.add_lasting(message, "or give the secret a `file` in place of `from_env`")
        stated.words[position] = SecretWord(secret=names[value], template=_template(pieces))
    return stated


def state_variables(
    variables: Mapping[str, str], taken: Collection[str], notes: Notes, earlier: MergedPolicy | None
) -> tuple[dict[str, str], dict[str, dict[str, str]]]:
    """The policy's `environment`, and the `secrets` for the rest. `taken` are the names of the command's."""
    plain: dict[str, str] = {}
    secrets: dict[str, dict[str, str]] = {}
    known = {name: secret.env for name, (secret, _) in earlier.secrets.items()} if earlier else {}
    for variable, value in variables.items():
        if not holds_credential(variable, value):
            plain[variable] = value
        elif variable not in known.values():
            name = _unused(_identifier(variable) or "secret", {*taken, *known, *secrets})
            secrets[name] = {"from_env": variable, "env": variable}
            message = f"{variable} holds a credential, which is now the secret {name}: set it for the replay"
            notes.add_lasting(
                message, "or give the secret a `file` in place of `from_env`, or remove it if it is unused"
            )
    return plain, secrets


def _meant_for_others(earlier: MergedPolicy, program: str) -> set[str]:
    """The secrets that the policy does not pass to this program yet, and that a name in common must not give it."""
    is_same = os.path.basename(program_of(earlier.command)) == os.path.basename(program)
    return earlier.secrets.keys() - {
        word.secret for word in earlier.command if is_same and isinstance(word, SecretWord)
    }


def _cut(word: str, credentials: list[Credential]) -> tuple[list[str], str]:
    """The text around the value, and the value. A word holds one secret, so it spans credentials that differ."""
    spans = [(found.start, found.end) for found in credentials]
    if len({word[start:end] for start, end in spans}) > 1:
        spans = [(spans[0][0], spans[-1][1])]
    edges = [0, *itertools.chain(*spans), len(word)]
    pieces = [word[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]
    if SecretWord.model_construct(secret="", template=_template(pieces)).pieces != pieces:
        # No template can put the value right between two braces.
        return ["", ""], word
    return pieces, word[slice(*spans[0])]


def _template(pieces: list[str]) -> str:
    return "{}".join(piece.replace("{}", "{{}}") for piece in pieces)


def _identifier(text: str) -> str:
    return re.sub("[^a-z0-9]+", "_", text.lower())[-_LONGEST_NAME:].strip("_")


def _unused(name: str, taken: Collection[str]) -> str:
    return next(
        each for each in itertools.chain([name], (f"{name}_{n}" for n in itertools.count(2))) if each not in taken
    )
