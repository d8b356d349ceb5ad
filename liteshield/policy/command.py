"""Spells a command whose words may be secrets, and checks that those exist."""

import shlex
from collections.abc import Collection, Sequence

from liteshield.errors import LiteShieldError, Origin, quoted, suggestion
from liteshield.policy.models import CommandWord, SecretWord
from liteshield.policy.shell_words import UNKNOWN


def program_of(command: Sequence[CommandWord]) -> str:
    """Empty if there is no command. The first word is never a secret."""
    return str(command[0]) if command else ""


def spell_command(command: Sequence[CommandWord]) -> str:
    """For a person. A secret is spelt as in a policy, and text that looks the same is in quotes."""
    return " ".join(str(word) if isinstance(word, SecretWord) else shlex.quote(word) for word in command)


def plain_command(command: Sequence[CommandWord]) -> list[str | dict[str, str]]:
    """For JSON, in the shape that a policy has."""
    return [word.model_dump(exclude_defaults=True) if isinstance(word, SecretWord) else word for word in command]


def pieces_of(word: CommandWord) -> list[str]:
    """The word's text before, between and after the places of a secret's value."""
    return word.pieces if isinstance(word, SecretWord) else [word]


def with_gaps(word: CommandWord) -> str:
    """The word's text, with `UNKNOWN` wherever the launcher puts a secret's value."""
    return UNKNOWN.join(pieces_of(word))


def require_secrets(
    command: Sequence[CommandWord], defined: Collection[str], origin: Origin | None, user: str = "the command"
) -> None:
    for word in command:
        if isinstance(word, SecretWord) and word.secret not in defined:
            hint = suggestion(word.secret, defined) or f"add it, as in `secrets: {{{word.secret}: {{file: PATH}}}}`"
            raise LiteShieldError(f"{user} uses the secret {quoted(word.secret)}, which is not defined", hint, origin)
