"""Gives each credential a source outside the composition: a variable of the caller's, or a private file."""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress

from liteshield.docker_compose.service import Place, Service, Settings, file_name
from liteshield.docker_compose.value import Value
from liteshield.docker_compose.withheld import MARKER, Credential, Withheld, with_gaps
from liteshield.errors import Origin, failing_as
from liteshield.policy.credentials import find_credentials
from liteshield.policy.values import template_pieces
from liteshield.policy.writer import keep_unless_same
from liteshield.profile.formats.notes import Notes
from liteshield.system import folders

_FOLDER = "/run/secrets/"


class Store:
    """The sources for all workloads. There are files only if the composition is written to one."""

    def __init__(self, place: Place, withheld: Withheld, notes: Notes) -> None:
        self.withheld = withheld
        self.files: dict[str, str] = {}
        self.mounted: set[str] = set()
        """The paths of the files that a workload gets as a mount."""
        self._place = place
        self._notes = notes
        self._variables: dict[str, str] = {}

    def source(self, name: str, text: str, origin: Origin) -> Settings:
        """`name` is for a text that is not just one credential with a name of its own."""
        is_marker = bool(MARKER.fullmatch(text))
        credential = self.withheld[text] if is_marker else Credential(name, self.withheld.reveal(text))
        if credential.is_callers:
            variable = credential.name
            self._variables.setdefault(variable, text)
        elif self._place.is_file and credential.value is not None:
            file = _add_once(self.files, file_name(credential.name), credential.value)
            self._notes.add(
                "note", f"{self._place.stem}.secrets keeps {{names}} out of the composition", origin, [file]
            )
            return {"file": self._place.beside("secrets", file)}
        else:
            wanted = re.sub(r"\W", "_", credential.name, flags=re.ASCII).upper()
            variable = _add_once(self._variables, wanted, credential.value or text)
        self._notes.add("to do", "set {names} in the environment of `compose up`", origin, [variable])
        return {"from_env": variable}


def _add_once(known: dict[str, str], wanted: str, value: str) -> str:
    name, count = wanted, 1
    while known.setdefault(name, value) != value:
        count += 1
        name = f"{wanted}_{count}"
    return name


def write_secrets(place: Place, files: Mapping[str, str], mounted: Collection[str]) -> list[str]:
    """Only their owner can enter the folder, and Git ignores it. A mounted file is open to any user of its workload.

    A secret that has been changed there may exist nowhere else. Returns the names under which such files are kept.
    """
    path, kept = place.beside("secrets"), []
    with failing_as(f"cannot write the secrets to {path}", "it must be a folder, and not a link"):
        with suppress(FileExistsError):
            os.mkdir(path, 0o700)
        with folders.closing(os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)) as folder:
            os.fchmod(folder, 0o700)
            for name, value in files.items():
                file_path = os.path.join(path, name)
                if os.path.isfile(file_path) and not os.path.islink(file_path):
                    kept.append(keep_unless_same(file_path, value))
            for name, value in {".gitignore": "*\n", **files}.items():
                with suppress(FileNotFoundError):
                    os.unlink(name, dir_fd=folder)
                with open(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder), "wb") as file:
                    file.write(value.encode())
                    if place.beside("secrets", name) in mounted:
                        os.fchmod(file.fileno(), 0o644)
    return [os.path.relpath(each) for each in kept if each]


class WorkloadSecrets:
    """Collects one workload's `secrets`, starting with those that its service names."""

    def __init__(self, service: Service, store: Store) -> None:
        self.settings: dict[str, Settings] = {}
        self.store = store
        self.elsewhere: dict[str, Settings] = {}
        """The sources of those that are wanted outside /run/secrets, by path."""
        self._service = service
        for entry in service["secrets"].items():
            self._add_stated(entry)

    def _add_stated(self, entry: Value) -> None:
        name = (entry["source"] if entry.is_mapping else entry).text()
        target = ((entry["target"].text() if entry.is_mapping else "") or name).removeprefix(_FOLDER)
        stated = self._service.project.definition("secrets", name, entry)
        if stated["file"]:
            source: Settings = {"file": stated["file"].path()}
        else:
            variable = stated["environment"].text() or re.sub(r"\W", "_", name).upper()
            source = self.store.source(variable, stated.variables.credential(variable), entry.origin)
        if target == file_name(target):
            self.settings[target] = source
        else:
            self.elsewhere[os.path.join(_FOLDER, target)] = source

    def add(self, name: str, text: str, origin: Origin, variable: str | None = None) -> str:
        """Returns the secret's name."""
        source = self.store.source(f"{self._service.name}.{name}", text, origin)
        for known, settings in self.settings.items():
            if not variable and source.items() <= settings.items():
                return known
        chosen = file_name(name).lower()
        while chosen in self.settings:
            chosen += "_"
        self.settings[chosen] = source | {"env": variable}
        return chosen

    def words(self, words: Sequence[str], origin: Origin) -> list[object]:
        """A command, in which a word with a credential names a secret."""
        withheld = self.store.withheld
        marked = [withheld.recognise(word) for word in words]
        for position, start, end, label in reversed(find_credentials([with_gaps(word) for word in marked])):
            word = marked[position]
            marker = withheld.marker(Credential(f"{self._service.name}.{label}", withheld.reveal(word[start:end])))
            marked[position] = word[:start] + marker + word[end:]
        return [self._word(word, origin) for word in marked]

    def _word(self, word: str, origin: Origin) -> object:
        markers = set(MARKER.findall(word))
        if not markers:
            return word
        # A template has room for one secret.
        if len(markers) > 1:
            return {"secret": self.add("argument", word, origin)}
        marker = markers.pop()
        name = self.store.withheld[marker].name.removeprefix(f"{self._service.name}.")
        template = word.replace("{}", "{{}}").replace(marker, "{}")
        if template_pieces(template) != word.split(marker):
            return {"secret": self.add("argument", word, origin)}
        return {"secret": self.add(name, marker, origin), "template": None if word == marker else template}
