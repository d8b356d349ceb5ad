"""The entry for one `liteshield run`. Whatever goes wrong here is a miss, and the compiler has the last word."""

import marshal
import os
import sys
import time
from collections.abc import Mapping, Sequence

from liteshield import launcher_exec
from liteshield.cache import folder, mac
from liteshield.cache.request import Request, parse_request
from liteshield.cache.template import fill_template, make_template
from liteshield.system import host_facts

TYPE_CHECKING = False
if TYPE_CHECKING:
    from liteshield.policy.merging import MergedPolicy

OFF_SWITCH = "LITESHIELD_NO_CACHE"
# They say where the home directory and the cache of images are.
_VARIABLES = ("HOME", "LITESHIELD_IMAGE_CACHE", "CACHE_DIRECTORY", "XDG_CACHE_HOME")
# A file's times come from a coarse clock, and a few modules were imported before this one could look at its own.
_SETTLING_NANOSECONDS = 250_000_000


class Entry:
    def __init__(self, path: str, key: bytes, request: Request, environment: Mapping[bytes, bytes]) -> None:
        self._started = time.time_ns()
        self._path, self._key, self._request, self._environment = path, key, request, environment
        caller = os.getcwd(), [os.environ.get(name) for name in _VARIABLES], os.geteuid(), os.getegid()
        interpreter = __file__, sys.executable, sys.version, sys.path, sys.getfilesystemencoding()
        self._name = mac.entry_name(key, ascii((request.shape, caller, interpreter)).encode())

    def launch(self) -> None:
        """Returns only on a miss."""
        try:
            content = mac.verify(self._key, self._name, folder.read_entry(self._path, self._name))
            if content is None:
                return
            launcher, facts, fingerprints, template = marshal.loads(content)
            if not host_facts.still_hold(facts):
                return
            files = {path: host_facts.read_again(path, size) for path, size, _ in fingerprints}
            if self._fingerprints(files) == fingerprints:
                launcher_exec.execute(launcher, fill_template(template, self._request, files), self._environment)
        except OSError:
            return

    def keep(self, facts: Sequence[host_facts.Fact], policy: "MergedPolicy", launcher: str, plan: bytes) -> None:
        """Stores the `plan` that `facts` led to, if a hit would give the same."""
        from contextlib import suppress

        from liteshield.cache.excerpts import find_excerpts
        from liteshield.cache.installation import installed_files

        if not host_facts.still_hold(facts):
            return
        files = {path: answer for _, path, answer in facts if isinstance(answer, bytes)}
        other_facts = dict.fromkeys(fact for fact in facts if not isinstance(fact[2], bytes))
        template = make_template(plan, self._request, find_excerpts(policy, files))
        if template is None or fill_template(template, self._request, files) != plan:
            return
        with suppress(OSError):
            with host_facts.Collector() as versions:
                last_change = max(host_facts.version(path)[-1] for path in installed_files())
            # Otherwise the code that is running may be older than the files.
            if last_change < self._started - _SETTLING_NANOSECONDS:
                content = marshal.dumps((launcher, [*versions, *other_facts], self._fingerprints(files), template))
                folder.write_entry(self._path, self._name, mac.sign(self._key, self._name, content))

    def _fingerprints(self, files: Mapping[str, bytes]) -> list[tuple[str, int, bytes]]:
        return [(path, len(file), mac.fingerprint(self._key, self._name, file)) for path, file in files.items()]


def find_entry(arguments: Sequence[str]) -> Entry | None:
    """`arguments` follow `run`. None if they cannot be cached, or nothing can."""
    environment = launcher_exec.caller_environment()
    request, path = parse_request(arguments, environment), folder.location()
    if os.environ.get(OFF_SWITCH) or request is None or path is None:
        return None
    try:
        # A Python can be built without ctypes.
        from liteshield.system.keyring import user_key

        return Entry(path, user_key(), request, environment)
    except (ImportError, OSError):
        return None
