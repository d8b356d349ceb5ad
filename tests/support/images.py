"""Builds container images: with umoci and skopeo, or byte by byte where a test needs what no tool would write."""

import gzip
import hashlib
import io
import json
import shutil
import subprocess
import tarfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from tests.support.runner import TIMEOUT, Word

OCI = "application/vnd.oci.image"
GREETING = "hello /home/app /srv 1500:1600 app new\n"
"""What the busybox image prints by default."""


def tool(*command: Word, timeout: float = TIMEOUT) -> None:
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, timeout=timeout)
    assert done.returncode == 0, done.stderr


def open_to_all(*paths: Path) -> None:
    tool("chmod", "-R", "a+rX", *paths)


def busybox_layout(home: Path) -> Path:
    """Two layers, of which the second deletes files of the first. The tag is `latest`."""
    layout, bundle = home / "layout", home / "unpacked"
    image, root = f"{layout}:latest", bundle / "rootfs"
    tool("umoci", "init", "--layout", layout)
    tool("umoci", "new", "--image", image)
    tool("umoci", "unpack", "--rootless", "--image", image, bundle)
    for folder in ("usr/bin", "etc", "srv/old", "home/app", "tmp"):
        (root / folder).mkdir(parents=True)
    (root / "bin").symlink_to("usr/bin")
    shutil.copy("/bin/busybox", root / "usr/bin/busybox")
    for applet in ("sh", "cat", "ls", "id", "env", "pwd", "echo", "sleep", "mkdir", "chown", "stat", "test", "dd"):
        (root / "usr/bin" / applet).symlink_to("/bin/busybox")
    passwd = "root:x:0:0::/root:/bin/sh\napp:x:1500:1600::/home/app:/bin/sh\ndaemon:x:77:78::/:/bin/sh\n"
    (root / "etc/passwd").write_text(passwd)
    (root / "etc/group").write_text("root:x:0:\napps:x:1600:\n")
    (root / "srv/old/file").write_text("old\n")
    (root / "srv/gone").write_text("gone\n")
    tool("umoci", "repack", "--refresh-bundle", "--image", image, bundle)
    shutil.rmtree(root / "srv/old")
    (root / "srv/gone").unlink()
    (root / "srv/new").write_text("new\n")
    tool("umoci", "repack", "--image", image, bundle)
    settings = {
        "entrypoint": ("sh", "-c"),
        "cmd": ('echo "$GREETING $HOME $(pwd) $(id -u):$(id -g) $(id -un)" $(ls /srv)',),
        "env": ("GREETING=hello", "PATH=/bin"),
        "workingdir": ("/srv",),
        "user": ("app",),
    }
    flags = (f"--config.{key}={value}" for key, values in settings.items() for value in values)
    tool("umoci", "config", "--image", image, *flags)
    open_to_all(layout)
    return layout


def convert(layout: Path, destination: str, *flags: str) -> None:
    tool("skopeo", "--insecure-policy", "copy", "--quiet", *flags, f"oci:{layout}:latest", destination, timeout=600)


class Entry(NamedTuple):
    """`data` is a file's content or a link's target."""

    name: str
    type: bytes = tarfile.REGTYPE
    data: str = ""
    mode: int = 0o644


def layer(*entries: Entry) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w", format=tarfile.PAX_FORMAT) as archive:
        for entry in entries:
            header = tarfile.TarInfo(entry.name)
            header.type, header.mode = entry.type, entry.mode
            content = entry.data.encode() if header.isreg() else b""
            header.size, header.linkname = len(content), "" if header.isreg() else entry.data
            archive.addfile(header, io.BytesIO(content))
    return packed.getvalue()


def digest_of(content: bytes) -> str:
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


def add_blob(layout: Path, kind: str, content: bytes | dict[str, object]) -> dict[str, object]:
    data = content if isinstance(content, bytes) else json.dumps(content).encode()
    path = layout / "blobs" / digest_of(data).replace(":", "/")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return {"mediaType": f"{OCI}.{kind}", "digest": digest_of(data), "size": len(data)}


def add_image(layout: Path, layers: Sequence[bytes], **configuration: object) -> dict[str, object]:
    rootfs = {"type": "layers", "diff_ids": list(map(digest_of, layers))}
    config = add_blob(
        layout, "config.v1+json", {"os": "linux", "architecture": "amd64", "rootfs": rootfs} | configuration
    )
    blobs = [add_blob(layout, "layer.v1.tar+gzip", gzip.compress(each, 1, mtime=0)) for each in layers]
    return add_blob(layout, "manifest.v1+json", {"schemaVersion": 2, "config": config, "layers": blobs})


def write_index(layout: Path, *manifests: dict[str, object]) -> Path:
    (layout / "oci-layout").write_text('{"imageLayoutVersion": "1.0.0"}')
    (layout / "index.json").write_text(json.dumps({"schemaVersion": 2, "manifests": manifests}))
    return layout


def write_layout(layout: Path, *layers: bytes, **configuration: object) -> Path:
    return write_index(layout, add_image(layout, layers, **configuration))


def policy(work: Path, source: Path, *mounts: object, image: dict[str, str] | None = None, **keys: object) -> str:
    root = {"path": "/", "type": "image", "source": str(source), **(image or {})}
    (work / "policy.yaml").write_text(json.dumps({"version": 1, "filesystem": [root, *mounts], **keys}))
    return "policy.yaml"
