"""Has skopeo fetch an image into the cache, as an OCI layout. It sees to logins, mirrors and signatures."""

import ipaddress
import re
import shutil
import subprocess
from collections.abc import Callable

from liteshield.errors import LiteShieldError, failing_as
from liteshield.images import cache
from liteshield.images.sources import Reference


def fetch_image(reference: Reference, on_start: Callable[[], None] = lambda: None, again: bool = False) -> str:
    """Returns the layout's path. An image that the cache has is fetched only `again`, and stays if that fails."""

    def fill(tree: int) -> None:
        if not (skopeo := shutil.which("skopeo")):
            hint = "install it, as with `apt install skopeo`, or name the path of an archive"
            raise LiteShieldError(f"fetching {reference} needs skopeo, which is not in PATH", hint)
        on_start()
        _copy(skopeo, reference, tree)

    return cache.fetch(reference.entry, None, fill, str(reference), again)


def _copy(skopeo: str, reference: Reference, tree: int) -> None:
    words = [skopeo, "--override-os=linux", "--override-arch=amd64", "copy", "--quiet", "--remove-signatures"]
    if _is_on_loopback(reference.registry):
        words.append("--src-tls-verify=false")
    # By descriptor, because skopeo ends a path at its first colon.
    words += [f"docker://{reference}", f"oci:/proc/self/fd/{tree}/.:image"]
    with failing_as(f"cannot start {skopeo}"):
        done = subprocess.run(
            words, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", pass_fds=[tree], check=False
        )
    if done.returncode:
        hint = "check the name; `skopeo login` signs in to a registry, and a path starts with ./"
        raise LiteShieldError(f"cannot fetch {reference}: {_reason_in(done.stderr)}", hint)


def _is_on_loopback(registry: str) -> bool:
    """Such a registry may do without TLS, as for Docker."""
    host = re.sub(r":[0-9]+\Z", "", registry).strip("[]")
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _reason_in(errors: str) -> str:
    last = errors.strip().rpartition("\n")[2]
    logged = re.search(r'msg="(.*)"', last)
    return (logged[1].replace('\\"', '"') if logged else last)[:1000] or "skopeo gave no reason"
