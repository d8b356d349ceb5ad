"""Makes a plan's images ready to mount: unpacked into the cache for a launch, or into a bundle."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from liteshield.compiler.plan import HostUser, Image, Plan
from liteshield.compiler.tree import Tree
from liteshield.errors import LiteShieldError
from liteshield.images import cache
from liteshield.images.defaults import with_defaults
from liteshield.images.hiding import without_image_cache
from liteshield.images.reader import ImageReader, open_image
from liteshield.images.unpack import Step
from liteshield.system import folders

Progress = Callable[[str, Step], None]
"""Is told an image's source, and how far its unpacking is."""

_Unpacker = Callable[[ImageReader, Callable[[Step], None]], str]


def with_cached_images(plan: Plan, host_user: HostUser | None, progress: Progress | None = None) -> Plan:
    owner = _owner(host_user)

    def unpacked(reader: ImageReader, report: Callable[[Step], None]) -> str:
        return cache.fetch(reader.tree_digest, owner, lambda tree: reader.unpack(tree, owner, report))

    return _with_images(without_image_cache(plan), unpacked, "", progress)


def with_bundled_images(plan: Plan, bundle: Path, progress: Progress | None = None) -> Plan:
    def unpacked(reader: ImageReader, report: Callable[[Step], None]) -> str:
        name = f"images/{reader.tree_digest}"
        if not (bundle / name).exists():
            (bundle / name).mkdir(parents=True)
            with folders.closing(os.open(bundle / name, folders.FOLDER_FLAGS)) as tree:
                reader.unpack(tree, _owner(plan.host_user), report, is_private=False)
        return name

    return _with_images(plan, unpacked, str(bundle), progress)


def check_image(plan: Plan, image: Image) -> None:
    """Reads all but the layers. Raises `LiteShieldError`."""
    with _opened(plan, image):
        pass


def _owner(user: HostUser | None) -> tuple[int, int] | None:
    return (user.uid, user.gid) if user and os.geteuid() == 0 and user.uid != 0 else None


@contextmanager
def _opened(plan: Plan, image: Image) -> Iterator[ImageReader]:
    mount = Tree(plan.mounts).mounts[image.path]
    try:
        with open_image(mount.data, image.tag) as reader:
            yield reader
    except LiteShieldError as error:
        raise LiteShieldError(
            f"cannot use the image {mount.data}: {error.message}", error.hint, mount.origin
        ) from error
    except OSError as error:
        message = f"cannot use the image {mount.data}: {error.strerror or error}"
        raise LiteShieldError(message, "check the mount's `source`", mount.origin) from error


def _with_images(plan: Plan, unpacked: _Unpacker, base: str, progress: Progress | None) -> Plan:
    images = []
    for image in plan.images:
        mount = Tree(plan.mounts).mounts[image.path]
        with _opened(plan, image) as reader:
            tree = unpacked(reader, partial(progress or (lambda *_: None), mount.data))
            images.append(image._replace(tree=tree))
            if image.path == "/":
                with folders.closing(os.open(os.path.join(base, tree), folders.FOLDER_FLAGS)) as root:
                    plan = with_defaults(plan, reader.settings, root, mount.origin)
    return replace(plan, images=tuple(images))
