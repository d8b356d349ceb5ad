"""Descriptions of images.

`parts` has the image's files in order. One with `entries` is a tar archive, and any other a JSON document, in which
"@NAME" stands for an earlier part's descriptor, "@NAME.path" for its path and "@NAME.content" for the digest of its
unpacked content. {"is": "@NAME"} is the descriptor with further keys. With `archive`, the files are in one of those.
"""

import json

from tests.fuzz.seeds.files import files

FILE, HARD_LINK, LINK, DEVICE, FOLDER, FIFO = "012356"


def entry(name, kind=FILE, **keys):
    return {"name": name, "type": kind, **keys}


def layer(*entries, **keys):
    return {"entries": entries, **keys}


def image(*layers, settings=None, options="", archive=None, **other_parts):
    named = dict(zip(("layer", "upper"), layers, strict=False))
    config = {"os": "linux", "rootfs": {"diff_ids": [f"@{name}.content" for name in named]}, "config": settings}
    parts = {**named, "config": config, "manifest": {"config": "@config", "layers": [f"@{name}" for name in named]}}
    parts |= {name.replace("_", "."): part for name, part in other_parts.items()}
    parts.setdefault("index.json", {"manifests": ["@manifest"]})
    return files(json.dumps({"parts": parts, **({"archive": archive} if archive else {})}), options=options)


def trees():
    lower = layer(*map(entry, ("a/old", "a/b/old", "b/old", "gone")), packer="gzip")
    yield image(
        lower, layer(*map(entry, ("a/b/new", "a/.wh..wh..opq", ".wh.b", "no/.wh.such", ".wh.a/b")), packer="zstd")
    )
    links = [entry("usr/lib", FOLDER, mode=0o2555), entry("lib", LINK, link="/../usr/../usr/lib"), entry("./", FOLDER)]
    yield image(layer(*links, entry("/lib/a", data="x", mode=0o6755), entry("b", HARD_LINK, link="lib/a"), packer="xz"))
    special = [entry("a", DEVICE), entry("b", HARD_LINK, link="a"), entry("c", FIFO), entry("c/../c", FOLDER)]
    yield image(
        layer(*special, packer="bzip2"), layer(entry("c", pax={"mtime": "1.5", "path": "d"}, data="x"), cut=1537)
    )
    yield image(
        layer(entry("a" * 120, gnu=True), entry("s", data="x", pax={"GNU.sparse.map": "9,1", "GNU.sparse.size": "10"}))
    )


def escapes():
    for target in ("/outside", "../../../../../outside", "a"):
        lower = layer(entry("a", LINK, link=target), entry("etc", LINK, link=target))
        yield image(lower, layer(entry("a/.wh.passwd"), entry("a/new"), entry("b", HARD_LINK, link="a/passwd")))
    yield image(layer(entry("etc/passwd", LINK, link="/outside/passwd"), entry("a", HARD_LINK, link="etc/passwd")))
    yield from (image(layer(entry(name))) for name in ("../a", ".wh...", "a/" * 300 + "b"))


def accounts():
    tree = layer(
        entry("etc/passwd", data="app:x:5:6::/home:/bin/sh\nb:x:7:7::/:"), entry("etc/group", data="g:x:8:app")
    )
    settings = {"Entrypoint": ["sh"], "Cmd": ["a"], "Env": ["A=b", "C"], "WorkingDir": "srv"}
    for user in ("app", "app:g", "9:9", "nobody", "5:none", "4294967295"):
        yield image(tree, settings=settings | {"User": user}, options="accounts" if user == "app" else "")


def forms():
    small = layer(entry("a"))
    saved = [{"Config": "@config.path", "RepoTags": ["app:v1"], "Layers": ["a/layer.tar"]}]
    linked = layer(entry("a/layer.tar", LINK, link="../b"), entry("b", data="\0" * 1024), packer="gzip")
    yield image(layer(), options="tag", archive=linked, manifest_json=saved)
    yield image(small, archive=layer(), manifest_json=[{"Config": "@config.path", "Layers": ["@layer.path"]}])
    tagged = [{"is": "@inner", "annotations": {"org.opencontainers.image.ref.name": tag}} for tag in ("v1", "v2")]
    platforms = [{"is": "@manifest", "platform": each} for each in ({"architecture": "arm"}, {"variant": "v2"}, {})]
    for options in ("tag", ""):
        yield image(small, options=options, inner={"manifests": platforms}, index_json={"manifests": tagged})
    for descriptors in ([], platforms[:1], [{"is": "@manifest", "size": 1}], ["@layer"], ["@config"]):
        yield image(small, index_json={"manifests": descriptors})
    yield image(small, options="tag")


def damage():
    text = entry("a", data="text")
    yield image(layer(text, packer="gzip", patch={"at": 20, "text": "x"}))
    yield image(layer(text, patch={"at": 512, "text": "x"}))
    yield image(layer(text, cut=100))
    yield image(layer(entry("a", "x", patch={"at": 124, "text": "77777777777"})))
    yield image(layer(entry("a", pax={"size": "-1"})))
    yield image(archive=layer(cut=700))
    yield image(archive=layer(packer="zstd", patch={"at": 9, "text": "x"}))
    yield image(manifest={"config": "@config", "layers": [{"is": "@config", "mediaType": "tar+encrypted"}]})
    yield image(manifest={"config": "@config", "layers": ["@config"]})
    yield image(config={"os": "windows", "rootfs": {}})


def seeds():
    for group in (trees, escapes, accounts, forms, damage):
        yield from group()
