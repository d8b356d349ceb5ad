"""Finds an image's configuration and layers in an OCI layout or a docker archive, and checks their digests."""

import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from typing import IO, Annotated, NamedTuple, TypeVar

from pydantic import BaseModel, ConfigDict, Field, RootModel, StringConstraints, ValidationError

from liteshield.errors import quoted
from liteshield.images.errors import ImageError
from liteshield.images.files import FORMS, ImageFiles

_MAX_DOCUMENT_BYTES = 8 << 20
_MAX_DOCUMENTS = 256
_CHUNK = 1 << 20
_NAME_KEYS = ("org.opencontainers.image.ref.name", "io.containerd.image.name")
_PLATFORM = "linux/amd64"

_Digest = Annotated[str, StringConstraints(pattern="^(sha256:[0-9a-f]{64}|sha512:[0-9a-f]{128})$")]
_Text = Annotated[str, StringConstraints(pattern=r"^[^\x00]*$")]
_Model = TypeVar("_Model", bound=BaseModel)
_Item = TypeVar("_Item")


class _Platform(BaseModel):
    os: str = "linux"
    architecture: str = "amd64"
    variant: str | None = None

    def __str__(self) -> str:
        return f"{self.os or 'linux'}/{self.architecture or 'amd64'}"


class _Descriptor(BaseModel):
    digest: _Digest
    size: int
    media_type: str = Field("", alias="mediaType")
    platform: _Platform | None = None
    annotations: dict[str, str] | None = None

    @property
    def level(self) -> str:
        """Of x86-64: "v1" runs on every processor, and "v2" to "v4" on ever fewer."""
        return (self.platform and self.platform.variant) or "v1"

    @property
    def blob(self) -> "Blob":
        return Blob(f"blobs/{self.digest.replace(':', '/')}", self.digest, self.size)


class _Document(BaseModel):
    """An index or a manifest."""

    manifests: list[_Descriptor] | None = None
    config: _Descriptor | None = None
    layers: list[_Descriptor] | None = None


class _Saved(BaseModel):
    config: _Text = Field(alias="Config")
    tags: list[str] | None = Field(None, alias="RepoTags")
    layers: list[_Text] | None = Field(alias="Layers")


class Settings(BaseModel):
    """How the image wants to be run."""

    model_config = ConfigDict(frozen=True)

    entrypoint: list[_Text] | None = Field(None, alias="Entrypoint")
    arguments: list[_Text] | None = Field(None, alias="Cmd")
    environment: list[_Text] | None = Field(None, alias="Env")
    workdir: _Text | None = Field(None, alias="WorkingDir")
    user: _Text | None = Field(None, alias="User")


class _RootFilesystem(BaseModel):
    diff_ids: list[_Digest] | None = None


class _Configuration(_Platform):
    config: Settings | None = None
    rootfs: _RootFilesystem


class Blob(NamedTuple):
    """A docker archive states no size, and for a layer no digest but that of its unpacked content."""

    name: str
    digest: str | None = None
    size: int | None = None


class Layer(NamedTuple):
    blob: Blob
    content_digest: str


class Manifest(NamedTuple):
    layers: list[Layer]
    settings: Settings

    @property
    def tree_digest(self) -> str:
        """Names the unpacked files, whatever the compression and the form."""
        return hashlib.sha256(" ".join(layer.content_digest for layer in self.layers).encode()).hexdigest()


def read_manifest(files: ImageFiles, tag: str | None) -> Manifest:
    # Docker 25 and later writes both forms, and only its own says which platform's layers are there.
    if _has(files, "manifest.json") and not _is_skopeo_folder(files):
        saved = _parse(files, Blob("manifest.json"), RootModel[list[_Saved]]).root
        image = _choose([(each.tags or [], each) for each in saved], tag)
        named = re.fullmatch(r"(?:.*[/:])?([0-9a-f]{64})(?:\.json)?", image.config)
        config = Blob(image.config, f"sha256:{named[1]}" if named else None)
        return _assemble(files, config, [Blob(name, _digest_in(name)) for name in image.layers or ()])
    if not _has(files, "index.json"):
        raise ImageError("it has neither an OCI index.json nor docker's manifest.json", FORMS)
    entries = _for_this_platform(_parse(files, Blob("index.json"), _Document).manifests or [])
    entry = _choose([(list(_names(each)), each) for each in entries], tag)
    for _ in range(_MAX_DOCUMENTS):
        document = _parse(files, entry.blob, _Document)
        if document.config:
            if encrypted := [each for each in document.layers or () if each.media_type.endswith("+encrypted")]:
                raise ImageError(f"the layer {encrypted[0].digest} is encrypted", "decrypt it with `skopeo copy`")
            return _assemble(files, document.config.blob, [each.blob for each in document.layers or ()])
        entry = _for_this_platform(document.manifests or [])[0]
    raise ImageError("its indexes are nested too deeply")


def open_blob(files: ImageFiles, blob: Blob) -> tuple[IO[bytes], int]:
    """The file and its size."""
    if not (file := files(blob.name)):
        raise ImageError(f"{quoted(blob.name)} is missing")
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    if blob.size not in (None, size):
        file.close()
        raise ImageError(f"{blob.name} does not match its digest: it has {size} bytes, not {blob.size}")
    return file, size


def hasher_for(digest: str) -> "hashlib._Hash":
    return hashlib.sha512() if digest.startswith("sha512:") else hashlib.sha256()


def require_digest(name: str, hasher: "hashlib._Hash", digest: str) -> None:
    if (found := f"{hasher.name}:{hasher.hexdigest()}") != digest:
        raise ImageError(f"{name} does not match its digest: it is {found}, not {digest}")


def verify(file: IO[bytes], blob: Blob) -> None:
    if blob.digest:
        hasher = hasher_for(blob.digest)
        while chunk := file.read(_CHUNK):
            hasher.update(chunk)
        require_digest(blob.name, hasher, blob.digest)


def _has(files: ImageFiles, name: str) -> bool:
    if file := files(name):
        file.close()
    return file is not None


def _is_skopeo_folder(files: ImageFiles) -> bool:
    return _has(files, "version") and not _has(files, "repositories")


def _digest_in(name: str) -> str | None:
    found = re.fullmatch("blobs/sha256/([0-9a-f]{64})", name)
    return f"sha256:{found[1]}" if found else None


def _parse(files: ImageFiles, blob: Blob, model: type[_Model]) -> _Model:
    file, size = open_blob(files, blob)
    with file:
        if size > _MAX_DOCUMENT_BYTES:
            raise ImageError(f"{quoted(blob.name)} is too large for a JSON document")
        content = file.read(_MAX_DOCUMENT_BYTES)
    if blob.digest:
        hasher = hasher_for(blob.digest)
        hasher.update(content)
        require_digest(blob.name, hasher, blob.digest)
    try:
        return model.model_validate_json(content)
    except ValidationError as error:
        finding = error.errors()[0]
        location = ".".join(map(str, finding["loc"]))
        fault = f"{location}: {finding['msg']}" if location else finding["msg"]
        raise ImageError(f"{quoted(blob.name)} is not valid: {fault}") from error


def _for_this_platform(entries: list[_Descriptor]) -> list[_Descriptor]:
    fitting = [entry for entry in entries if entry.platform is None or str(entry.platform) == _PLATFORM]
    if not entries:
        raise ImageError("it holds no image")
    if not fitting:
        raise _foreign(", ".join(sorted({str(entry.platform) for entry in entries})))
    # The lowest variant of each image, so that a bundle does not depend on the processor that compiled it.
    fitting.sort(key=lambda entry: entry.level)
    lowest = {tuple(_names(entry)): entry.level for entry in reversed(fitting)}
    return [entry for entry in fitting if entry.level == lowest[tuple(_names(entry))]]


def _foreign(platforms: str) -> ImageError:
    return ImageError(f"it is built for {platforms}", f"copy or build it for {_PLATFORM}")


def _names(entry: _Descriptor) -> Iterator[str]:
    return (entry.annotations[key] for key in _NAME_KEYS if entry.annotations and key in entry.annotations)


def _choose(images: Sequence[tuple[list[str], _Item]], tag: str | None) -> _Item:
    def is_named(name: str, wanted: str) -> bool:
        return name == wanted or name.endswith((f":{wanted}", f"/{wanted}"))

    if not images:
        raise ImageError("it holds no image")
    if tag is None and len(images) == 1:
        return images[0][1]
    exact = [image for names, image in images if (tag or "latest") in names]
    matching = exact or [image for names, image in images if any(is_named(name, tag or "latest") for name in names)]
    if len(matching) == 1:
        return matching[0]
    known = ", ".join(sorted({name for names, _ in images for name in names})[:20])
    choice = f"set `tag`, or the TAG of --image PATH:TAG, to one of: {known}"
    hint = choice if known else "its images have no tags; copy out the one that you want"
    if tag is None:
        raise ImageError(f"it holds {len(images)} images", hint)
    raise ImageError(f"{len(matching) or 'none'} of its images have the tag {quoted(tag)}", hint)


def _assemble(files: ImageFiles, config: Blob, blobs: list[Blob]) -> Manifest:
    configuration = _parse(files, config, _Configuration)
    if str(configuration) != _PLATFORM:
        raise _foreign(str(configuration))
    digests = configuration.rootfs.diff_ids or []
    if len(digests) != len(blobs):
        raise ImageError(f"it has {len(blobs)} layers, and its configuration has digests for {len(digests)}")
    for blob in blobs:
        open_blob(files, blob)[0].close()
    return Manifest(list(map(Layer, blobs, digests)), configuration.config or Settings.model_validate({}))
