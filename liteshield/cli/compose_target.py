"""Which composition a `compose` command is about. The file is read only if the command needs it."""

import dataclasses
import functools
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from liteshield.compose import default_file
from liteshield.compose.state import State
from liteshield.errors import LiteShieldError
from liteshield.manager.client import Connection
from liteshield.manager.directory import default_directory, system_directory
from liteshield.policy.names import parse_name

if TYPE_CHECKING:
    from liteshield.policy.composition import Composition

_START = "start it with `liteshield compose up -d`"


def absolute(path: str) -> str:
    """Links stay, so that one which is turned to a new release leads there."""
    return str(Path(path).absolute())


class Target:
    def __init__(self, file: str | None, name: str | None, state_directory: str | None) -> None:
        self.file = file or default_file.here() or default_file.NAMES[0]
        self.state_directory = state_directory
        self._given_name = name
        self._is_named_by_folder = False

    @property
    def absolute_file(self) -> str:
        return absolute(self.file)

    @property
    def folder(self) -> str:
        return os.path.dirname(self.absolute_file)

    @functools.cached_property
    def composition(self) -> "Composition":
        from liteshield.policy.composition import load_composition

        loaded = load_composition(self.file)
        return dataclasses.replace(loaded, name=self._own_name) if self._given_name else loaded

    @functools.cached_property
    def name(self) -> str:
        """For messages. A state directory alone is enough to find a composition."""
        if self.state_directory and not self._given_name and "composition" not in vars(self):
            return f"the composition in {self.state_directory}"
        return self._own_name

    @functools.cached_property
    def state(self) -> State:
        if self.state_directory:
            return State(Path(absolute(self.state_directory)))
        state = State(default_directory(self.name, outlives_session=True))
        if self._is_named_by_folder and (rival := state.rival_of(self.folder)):
            message = f"the composition in {rival} is up under the name {self.name}, which this folder gives too"
            raise LiteShieldError(message, f"add `name:` to {self.file}, or pass -n {self.name} to act on that one")
        return state

    def ask(self, command: str, descriptors: Sequence[int] = (), **fields: object) -> Connection:
        if connection := self.state.ask(command, descriptors, **fields):
            return connection
        raise self.absent("is not up")

    def absent(self, what: str) -> LiteShieldError:
        """The error that the composition `what`, as in "has no logs"."""
        return LiteShieldError(*self._elsewhere(what) or (f"{self.name} {what}", _START))

    def say_not_up(self) -> None:
        """For the commands to which that is no error."""
        message, hint = self._elsewhere("is not up") or (f"{self.name} is not up", "")
        print(message + (f"\n  hint: {hint}" if hint else ""), file=sys.stderr)

    def _elsewhere(self, what: str) -> tuple[str, str] | None:
        """A message and a hint if a service of this name has its state where only another user can look."""
        if self.state_directory or (system := system_directory(self.name)) == self.state.path or not system.is_dir():
            return None
        return f"{self.name} {what} for this user, but {system} belongs to another", "to reach that one, use sudo"

    @property
    def _own_name(self) -> str:
        if self._given_name is None:
            from liteshield.policy.composition_file import composition_name

            try:
                loaded = self.composition if "composition" in vars(self) else None
                name, is_stated = (loaded.name, loaded.states_name) if loaded else composition_name(self.file)
            except LiteShieldError as error:
                error.hint = "; ".join(filter(None, (error.hint, "`compose -n NAME` needs no file")))
                raise
            self._is_named_by_folder = not is_stated
            return name
        try:
            return parse_name(self._given_name)
        except ValueError as error:
            raise click.BadParameter("; ".join(error.args), param_hint="--name") from None
