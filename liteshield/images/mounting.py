"""Makes a plan's images ready to mount: unpacked into the cache for a launch, or into a bundle."""

import os
import shlex
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from liteshield.compiler.plan import HostUser, Image, Plan
from liteshield.compiler.tree import Tree
from liteshield.errors import LiteShieldError
from liteshield.images import cache, eviction
from liteshield.images.defaults import with_defaults
from liteshield.images.hiding import without_image_cache
from liteshield.images.reader import ImageReader, open_image
from liteshield.images.registry import fetch_image
from liteshield.images.sources import ImageSource, parse_reference
from liteshield.images.unpack import Step
from liteshield.policy.image_names import is_in_registry
from liteshield.system import folders

Progress = Callable[[str, Step | None], None]
"""Is told an image's source, and how far its unpacking is. Without a step, it is being fetched."""

_Unpacker = Callable[[ImageReader, str, Callable[[Step], None]], str]


def with_cached_images(
    plan: Plan, host_user: HostUser | None, progress: Progress | None = None, given: ImageSource | None = None
) -> Plan:
    """`given` is that of --image. If the cache grows, it is then brought back to its limit."""
    owner, limit, grown = _owner(host_user), eviction.size_limit(), []
    names = {}

    def note_growth(source: str, step: Step | None = None) -> None:
        grown.append(source)
        if progress:
            progress(source, step)

    def unpacked(reader: ImageReader, source: str, report: Callable[[Step], None]) -> str:
        return cache.fetch(reader.tree_digest, owner, lambda tree: reader.unpack(tree, owner, report), source)

    if given and given.reference:
        names[given.path] = str(given.reference)
        fetch_image(given.reference, partial(note_growth, str(given.reference)))
    plan = _with_images(without_image_cache(plan), unpacked, "", note_growth, names)
    if grown:
        eviction.make_room(limit)
    return plan


def with_bundled_images(plan: Plan, bundle: Path, progress: Progress | None = None) -> Plan:
    def unpacked(reader: ImageReader, _source: str, report: Callable[[Step], None]) -> str:
        name = f"images/{reader.tree_digest}"
        if not (bundle / name).exists():
            (bundle / name).mkdir(parents=True)
            with folders.closing(os.open(bundle / name, folders.FOLDER_FLAGS)) as tree:
                reader.unpack(tree, _owner(plan.host_user), report, is_private=False)
        return name

    return _with_images(plan, unpacked, str(bundle), progress, {})


def check_image(plan: Plan, image: Image) -> None:
    """Reads all but the layers. Nothing is fetched. Raises `LiteShieldError`."""
    if not is_in_registry(Tree(plan.mounts).mounts[image.path].data):
        with _opened(plan, image):
            pass


def _owner(user: HostUser | None) -> tuple[int, int] | None:
    return (user.uid, user.gid) if user and os.geteuid() == 0 and user.uid != 0 else None


def _fetched(source: str, progress: Progress | None) -> str:
    """Where the source lies on the host."""
    if not is_in_registry(source):
        return source
    reference = parse_reference(source)
    return fetch_image(reference, partial(progress or (lambda *_: None), str(reference), None))


@contextmanager
def _opened(plan: Plan, image: Image, name: str = "", progress: Progress | None = None) -> Iterator[ImageReader]:
    mount = Tree(plan.mounts).mounts[image.path]
    try:
        with open_image(_fetched(mount.data, progress), image.tag) as reader:
            yield reader
    except LiteShieldError as error:
        raise LiteShieldError(
            f"cannot use the image {name or mount.data}: {error.message}", error.hint, mount.origin
        ) from error
    except OSError as error:
        message = f"cannot use the image {name or mount.data}: {error.strerror or error}"
        hint = "check the path" if mount.origin.is_flag else "check the mount's `source`"
        if isinstance(error, FileNotFoundError) and mount.data.endswith(".tar"):
            hint = f"make it with `docker save -o {shlex.quote(mount.data)} IMAGE`, or {hint}"
        raise LiteShieldError(message, hint, mount.origin) from error


def _with_images(
    plan: Plan, unpacked: _Unpacker, base: str, progress: Progress | None, names: Mapping[str, str]
) -> Plan:
    """`names` has what a source is called, if not by its path."""
    images = []
    for image in plan.images:
        mount = Tree(plan.mounts).mounts[image.path]
        name = names.get(mount.data, mount.data)
        with _opened(plan, image, name, progress) as reader:
            tree = unpacked(reader, name, partial(progress or (lambda *_: None), name))
            images.append(image._replace(tree=tree))
            if image.path == "/":
                with folders.closing(os.open(os.path.join(base, tree), folders.FOLDER_FLAGS)) as root:
                    plan = with_defaults(plan, image, reader.settings, root, mount.origin)
    return replace(plan, images=tuple(images))
