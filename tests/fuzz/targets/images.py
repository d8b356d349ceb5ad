"""Unpacks an image into the cache, and takes a plan's defaults from it, as a launch does.

An input describes the image in JSON (see seeds/images.py), and the harness fills in the digests and checksums, at which
every other change would stop. The jobs run without their confinement, so that it cannot hide a fault. These must hold:

- The result is a plan or the product's own error, and the cache keeps no draft.
- Nothing outside the cache has changed, and nothing outside the image has been read into the plan or the tree.
- The tree has no device and no set-ID file.
"""

import bz2
import gzip
import hashlib
import json
import lzma
import os
import stat
import tarfile
from pathlib import Path

import zstandard

from liteshield import compile_policy, confinement, load_policy
from liteshield.errors import LiteShieldError
from liteshield.images import mounting, reader
from tests.fuzz.harness.python.documents import DocumentMutator, tree_of
from tests.fuzz.harness.python.scratch import FOLDER, everything_writable, is_plain_text, project_of
from tests.fuzz.seeds.files import read_files

CACHE = os.path.join(os.path.dirname(FOLDER), "cache")
PRIVATE_TEXT = "root:x:0:0::/home-of-the-host:/bin/sh\n"
PACKERS = {
    "gzip": lambda data: gzip.compress(data, 1, mtime=0),
    "zstd": zstandard.compress,
    "xz": lambda data: lzma.compress(data, preset=0),
    "bzip2": lambda data: bz2.compress(data, 1),
}
MOUNTS = {"": {}, "tag": {"tag": "v1"}, "accounts": {"accounts": True, "entrypoint": True}}

WORDS = [
    *b"/ . .. ../ /../ a b a/b /outside /outside/passwd ../../../../../outside etc etc/passwd etc/group".split(),
    *b".wh. .wh..wh..opq .wh.a .wh... 0 1 2 3 5 6 7 g x L K S -1 nan inf 1e400 4294967295 99999999999999999999".split(),
    *b"path linkpath size mtime hdrcharset BINARY GNU.sparse.map GNU.sparse.size GNU.sparse.major , : = root".split(),
    *b"gzip zstd xz bzip2 @layer @config @manifest @layer.path @layer.content manifest.json version".split(),
    *(b"\0", b"\n", b"\x1b", b"\xc3\xa9", b"a" * 300, b"a/" * 300),
]


def tar_entry(entry):
    """`patch` overwrites a part of the header."""
    header = tarfile.TarInfo(entry["name"])
    header.type, header.mode = entry.get("type", "0").encode()[:1], entry.get("mode", 0o644)
    header.linkname, header.pax_headers = entry.get("link", ""), entry.get("pax", {})
    data = entry.get("data", b"")
    data = data if isinstance(data, bytes) else data.encode()
    header.size = len(data)
    blocks = header.tobuf(tarfile.GNU_FORMAT if entry.get("gnu") else tarfile.PAX_FORMAT)
    last = patched(blocks[-512:], entry.get("patch"))
    checksum = b"%06o\0 " % (sum(last[:148] + last[156:]) + 8 * ord(" "))
    return blocks[:-512] + last[:148] + checksum + last[156:] + data + bytes(-len(data) % 512)


def patched(data, patch):
    if not patch:
        return data
    start, text = patch["at"] % len(data), patch["text"].encode("latin-1")
    return (data[:start] + text + data[start + len(text) :])[: len(data)]


def tar_of(description, more=()):
    """The archive, and the same as it is stored."""
    content = b"".join(map(tar_entry, [*more, *description.get("entries", ())])) + bytes(1024)
    content = content[: description.get("cut")]
    return content, patched(PACKERS.get(description.get("packer"), bytes)(content), description.get("patch"))


def digest_of(data):
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def filled(value, known):
    if isinstance(value, dict):
        whole = known.get(value.get("is"), {})
        return whole | {key: filled(each, known) for key, each in value.items() if key != "is"}
    return [filled(each, known) for each in value] if isinstance(value, list) else known.get(value, value)


def files_of(image):
    files, known = {}, {}
    for name, part in image["parts"].items():
        content, stored = tar_of(part) if "entries" in part else [json.dumps(filled(part, known)).encode()] * 2
        path = name if name in ("index.json", "manifest.json", "version") else f"blobs/sha256/{digest_of(stored)[7:]}"
        files[path] = stored
        known[f"@{name}"] = {"digest": digest_of(stored), "size": len(stored)}
        known |= {f"@{name}.path": path, f"@{name}.content": digest_of(content)}
    if "archive" not in image:
        return {f"image/{path}": content for path, content in files.items()}
    return {"image": tar_of(image["archive"], [{"name": path, "data": data} for path, data in files.items()])[1]}


def check_tree(tree):
    for path, (_, mode, *_) in everything_writable(tree).items():
        assert stat.S_IFMT(mode) not in (stat.S_IFCHR, stat.S_IFBLK), path
        assert not mode & (stat.S_ISUID | stat.S_ISGID), path
        assert not stat.S_ISREG(mode) or Path(path).read_bytes() != PRIVATE_TEXT.encode(), path


def try_input(plans, data):
    options, description, _ = read_files(data, ())
    try:
        files = files_of(tree_of(description))
    except (TypeError, ValueError, LookupError, AttributeError, ArithmeticError, RecursionError):
        return  # It describes no image.
    with project_of(files):
        before = everything_writable(but=[CACHE])
        try:
            plan = mounting.with_cached_images(plans.get("".join(options), plans[""]), None)
        except LiteShieldError as error:
            assert is_plain_text(str(error))  # noqa: PT017
        else:
            assert b"of-the-host" in data or "of-the-host" not in str(plan.environment)
            assert not any("\0" in text for text in (*plan.command, plan.workdir, *map("".join, plan.environment)))
            check_tree(plan.images[0].tree)
        assert everything_writable(but=[CACHE]) == before
        assert not list(Path(CACHE).glob("*.new"))


def run_unconfined(_job, work, on_report=lambda _: None):
    return json.loads(json.dumps(work(on_report)))


def plan_with(keys):
    root = {"path": "/", "type": "image", "source": "./image", **keys}
    policy = {"version": 1, "filesystem": [root], **({"command": ["-v"]} if "entrypoint" in keys else {})}
    with project_of({"policy.yaml": json.dumps(policy).encode()}):
        return compile_policy(load_policy("./policy.yaml"))


def start():
    confinement.run_confined = reader.run_confined = run_unconfined
    os.environ["LITESHIELD_IMAGE_CACHE"] = CACHE
    os.makedirs("/var/tmp", exist_ok=True)
    os.mkdir("/outside")
    Path("/outside/passwd").write_text(PRIVATE_TEXT)
    plans = {name: plan_with(keys) for name, keys in MOUNTS.items()}
    return lambda data: try_input(plans, data)


mutation = DocumentMutator
