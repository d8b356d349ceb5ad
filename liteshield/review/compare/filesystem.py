"""Compares mounts twice: by the host's files that they reach, wherever those appear, and by what each path shows."""

import os
import stat
from collections import defaultdict
from collections.abc import Iterator

from liteshield.compiler.plan import STORED_TYPES, Mount, Plan
from liteshield.compiler.tree import Tree
from liteshield.policy.image_names import is_in_registry
from liteshield.review.compare.change import Change, Gain
from liteshield.system import host_facts
from liteshield.system.paths import lineage, moved, within

_KEY = "filesystem"
# The first that is gained describes the gain.
_RIGHTS = ("connecting to sockets in", "writing", "reading", "direct access for writing to", "direct access to")
_SHOWING = ("host", "overlay")
_SOURCED = (*_SHOWING, "image", "ext2", "plugin")
_IN_MEMORY = ("tmpfs", "overlay", "image")


class _Reach(Tree):
    """A tree whose sources have their links resolved, since a link in an allowed folder may lead anywhere."""

    def __init__(self, plan: Plan) -> None:
        super().__init__(_resolved(mount) for mount in plan.mounts)
        stated = Tree(plan.mounts)
        self.by_source: defaultdict[str, list[Mount]] = defaultdict(list)
        for path, mount in self.mounts.items():
            if _has_source(mount) and not _stays_a_link(stated.mounts[path], mount.data, stated):
                self.by_source[mount.data].append(mount)

    def boundaries(self) -> Iterator[str]:
        """The host's paths at which the rights can differ from those of the folder above."""
        yield from self.by_source
        for mount in self.mounts.values():
            if (parent := self.parent(mount)) and parent.type in _SHOWING:
                yield moved(mount.path, parent.path, parent.data)

    def rights(self, source: str) -> dict[str, tuple[Mount, str]]:
        """Each right to the host's `source`, with the mount that gives it and the path inside."""
        found: dict[str, tuple[Mount, str]] = {}
        for mount in (mount for above in lineage(source) for mount in self.by_source.get(above, ())):
            path = moved(source, mount.data, mount.path)
            # An image's files are not where its source has them, so no other mount covers any of the source.
            if self.covering(path) is mount or mount.type not in _SHOWING:
                writes = mount.writable and mount.type in ("host", *STORED_TYPES)
                is_direct = not mount.delegated and mount.type not in STORED_TYPES
                given = (
                    mount.sockets,
                    writes,
                    True,
                    writes and is_direct,
                    is_direct,
                )
                found |= {right: (mount, path) for right, holds in zip(_RIGHTS, given, strict=True) if holds}
        return found


def _stays_a_link(mount: Mount, real: str, tree: Tree) -> bool:
    """As the fs service decides it: /bin and the like then show whatever the sandbox has where they lead."""

    def mirrors(each: Mount) -> bool:
        return each.type == "host" and each.path == each.data

    is_plain = mirrors(mount) and not (mount.writable or mount.delegated or mount.sockets)
    if not is_plain or within(real, mount.path):
        return False
    leads_inside = any(mirrors(tree.mounts[above]) for above in lineage(real) if above in tree.mounts)
    return leads_inside and stat.S_ISLNK(host_facts.own_kind(mount.path))


def _has_source(mount: Mount) -> bool:
    return mount.type in _SOURCED and bool(mount.data)


def _resolved(mount: Mount) -> Mount:
    is_on_host = _has_source(mount) and not is_in_registry(mount.data)
    return mount._replace(data=host_facts.real_path(mount.data)) if is_on_host else mount


def filesystem_gains(old: Plan, new: Plan) -> Iterator[Gain]:
    before, after = _Reach(old), _Reach(new)
    reported: dict[str, tuple[str, Mount]] = {}
    paths = set()
    for source in sorted({*before.boundaries(), *after.boundaries()}):
        had, has = before.rights(source), after.rights(source)
        if right := next((right for right in _RIGHTS if right in has and right not in had), None):
            mount, path = has[right]
            paths.add(path)
            if not any(reported.get(above) == (right, mount) for above in lineage(source)):
                reported[source] = right, mount
                where = "" if path == source else f" at {path}"
                yield Gain(_KEY, f"{right} the host's {source}{where}", mount.origin)
    for path in sorted({*before.mounts, *after.mounts}):
        if (mount_there := after.covering(path)) and not (path in paths and mount_there.type == "host"):
            yield from _shown_gains(path, before, after, mount_there)
    yield from _skippable_covers(before, after)
    tags = {image.path: image.tag for image in old.images}
    for image in new.images:
        mount, earlier = after.mounts[image.path], before.mounts.get(image.path)
        if not earlier or (earlier.type, earlier.data, tags.get(image.path)) != ("image", mount.data, image.tag):
            name = f"{mount.data} with the tag {image.tag}" if image.tag else mount.data
            yield Gain(_KEY, f"the image {name} at {image.path}", mount.origin, latent=True)
        if image.lists_accounts and not any(each.lists_accounts for each in old.images):
            yield Gain(_KEY, "acting as each account of the image", mount.origin)


def exclusive_gains(old: Plan, new: Plan) -> Iterator[Gain]:
    """What `old` writes to alone, and `new` while another sandbox may."""
    held, still_held = ([_resolved(mount).data for mount in plan.mounts if mount.exclusive] for plan in (old, new))
    for mount in (_resolved(mount) for mount in new.mounts if mount.writes_host):
        for source in held:
            overlap = max(source, mount.data, key=len)
            is_written = within(overlap, source) and within(overlap, mount.data)
            if is_written and not any(within(overlap, other) for other in still_held):
                yield Gain(_KEY, f"writing the host's {overlap} while another sandbox does", mount.origin)


def creation_gains(old: Plan, new: Plan) -> Iterator[Gain]:
    """A folder that `old` neither makes nor lets its workload make."""
    for mount in (_resolved(mount) for mount in new.mounts if mount.create):
        is_made = any(each.create and within(_resolved(each).data, mount.data) for each in old.mounts)
        if not is_made and "writing" not in _Reach(old).rights(os.path.dirname(mount.data)):
            yield Gain(_KEY, f"making the host's folder {mount.data}", mount.origin)


def _shown_gains(path: str, before: Tree, after: Tree, mount: Mount) -> Iterator[Gain]:
    earlier = before.covering(path)
    was = earlier.type if earlier else "hidden"
    was_writable = earlier is not None and earlier.writable
    match mount.type:
        case "host" if after.source(path) != before.source(path) or (mount.writable and not was_writable):
            action = "writing" if mount.writable else "reading"
            yield Gain(_KEY, f"{action} the host's {after.source(path)} at {path}", mount.origin, latent=True)
        case "overlay" if after.source(path) != before.source(path):
            yield Gain(_KEY, f"the host's {after.source(path)} under an overlay at {path}", mount.origin, latent=True)
        case "ext2" if not earlier or (was, earlier.path, earlier.data) != ("ext2", mount.path, mount.data):
            yield Gain(_KEY, f"the volume {mount.data} at {path}", mount.origin, latent=True)
        case "plugin" if mount.writable and not was_writable:
            yield Gain(_KEY, f"writing to the plugin at {path}", mount.origin)
        case "plugin" if not earlier or (was, earlier.path, earlier.data) != ("plugin", mount.path, mount.data):
            yield Gain(_KEY, f"a plugin's files at {path}", mount.origin, latent=True)
        case "proc" | "sys" | "dev" if was != mount.type:
            yield Gain(_KEY, f"the sandbox's /{mount.type} at {path}", mount.origin)
        case "generated" if not earlier or (earlier.type, earlier.data) != (mount.type, mount.data):
            yield Gain(_KEY, f"the generated {mount.data} view at {path}", mount.origin)
        case "view" if was == "hidden":
            yield Gain(_KEY, f"the view at {path}", mount.origin, latent=True)
    if mount.type in _IN_MEMORY and mount.writable:
        if not was_writable:
            whole = f"{'a' if mount.type == 'tmpfs' else 'an'} {mount.type} at {mount.path}"
            part = "" if path == mount.path else f"{path}, as part of "
            yield Gain(_KEY, f"writing to {part}{whole}", mount.origin)
        elif earlier and earlier.type in _IN_MEMORY and earlier.size:
            if not 0 < mount.size <= earlier.size:
                yield Gain(_KEY, f"over {earlier.size:,} bytes in the {mount.type} at {path}", mount.origin)
            elif mount.path == path and earlier.path != path:
                yield Gain(_KEY, f"a further {mount.type} within the limited one, at {path}", mount.origin)


def _skippable_covers(before: Tree, after: Tree) -> Iterator[Gain]:
    """An optional mount that is skipped leaves open what it would have covered."""
    already = set(_covers(before))
    for path, source, writable in _covers(after):
        if (path, source, writable) not in already:
            what = f"{'writing' if writable else 'reading'} the host's {source} if the optional {path} is skipped"
            if path in before.mounts or before.source(path) != source:
                yield Gain(_KEY, what, after.mounts[path].origin)


def _covers(tree: Tree) -> Iterator[tuple[str, str, bool]]:
    for mount in tree.mounts.values():
        if mount.optional and (parent := tree.parent(mount)) and parent.type in _SHOWING:
            source = moved(mount.path, parent.path, parent.data)
            if (
                host_facts.real_path(source) != mount.data
                or parent.writable > mount.writable
                or parent.sockets > mount.sockets
            ):
                yield mount.path, source, parent.writable and parent.type == "host"


def filesystem_changes(old: Plan, new: Plan) -> Iterator[Change]:
    if old.leaves_workdir != new.leaves_workdir and old.workdir == new.workdir and old.images and new.images:
        yield Change("change", "workdir", "it is left to the image" if new.leaves_workdir else "the image's becomes /")
    before = Tree(old.mounts).mounts
    for mount in new.mounts:
        earlier = before.get(mount.path)
        if earlier and earlier.type == mount.type:
            differing = {
                "content": mount.type == "view" and mount.data != earlier.data,
                "consistency": mount.cached != earlier.cached,
                "cache": mount.type == "ext2" and mount.size != earlier.size,
                "optional": mount.optional != earlier.optional,
            }
            for key in (key for key, differs in differing.items() if differs):
                yield Change("change", _KEY, f"`{key}` of {mount.path}", mount.origin)
        elif mount.type in ("view", "tmpfs", "overlay") and earlier and earlier.type != "host":
            yield Change("change", _KEY, f"`type` of {mount.path}", mount.origin)
