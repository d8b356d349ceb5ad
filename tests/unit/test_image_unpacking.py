"""Reading and unpacking images, hostile ones included."""

import gzip
import json
import os
import random
import subprocess
import tarfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from tarfile import CHRTYPE, DIRTYPE, FIFOTYPE, LNKTYPE, REGTYPE, SYMTYPE

import pytest

from liteshield import LiteShieldError, compile_policy, load_policy
from liteshield.compiler.plan import Plan
from liteshield.images.mounting import Progress, with_cached_images
from liteshield.images.unpack import Step
from tests.support.images import Entry, add_blob, add_image, digest_of, layer, write_index, write_layout
from tests.support.slow import slow
from tests.support.snapshots import snapshot


@pytest.fixture(autouse=True)
def cache(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    monkeypatch.setenv("LITESHIELD_IMAGE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def plan_of(source: Path, **keys: str) -> Plan:
    policy = source.with_name("policy.yaml")
    mount = {"path": "/", "type": "image", "source": source.name, **keys}
    policy.write_text(json.dumps({"version": 1, "filesystem": [mount]}))
    return compile_policy(load_policy(policy))


def unpacked(plan: Plan, progress: Progress | None = None) -> Path:
    return Path(with_cached_images(plan, None, progress).images[0].tree or "")


def files_of(source: Path, **keys: str) -> list[str]:
    return sorted(snapshot(unpacked(plan_of(source, **keys))))


def test_whiteouts_act_on_earlier_layers_only(tmp_path: Path) -> None:
    first = layer(*map(Entry, ("a/old", "a/sub/old", "b/old", "gone", "again", "kept")))
    second = layer(*map(Entry, ("a/sub/new", "a/.wh..wh..opq", "a/new", ".wh.b", ".wh.gone", "again", ".wh.again")))
    expected = ["a", "a/new", "a/sub", "a/sub/new", "again", "kept"]
    assert files_of(write_layout(tmp_path / "image", first, second, layer(Entry("no/.wh.such")), b"")) == expected


def test_links_lead_where_they_would_inside_and_no_device_is_made(tmp_path: Path) -> None:
    entries = (
        Entry("usr/lib", DIRTYPE, mode=0o555),
        Entry("lib", SYMTYPE, "/../usr/lib"),
        Entry("/lib/tool", data="x", mode=0o6755),
        Entry("./twin", LNKTYPE, "lib/tool"),
        Entry("null", CHRTYPE),
        Entry("same-null", LNKTYPE, "null"),
        Entry("pipe", FIFOTYPE, mode=0o640),
        Entry("usr/same-pipe", LNKTYPE, "pipe"),
    )
    assert snapshot(unpacked(plan_of(write_layout(tmp_path / "image", layer(*entries))))) == {
        "usr": ("drwxr-xr-x", None),
        "usr/lib": ("drwxr-xr-x", None),
        "usr/lib/tool": ("-rwxr-xr-x", b"x"),
        "twin": ("-rwxr-xr-x", b"x"),
        "lib": ("lrwxrwxrwx", "/../usr/lib"),
        "pipe": ("prw-r-----", None),
        "usr/same-pipe": ("prw-r-----", None),
    }


@pytest.mark.parametrize("seed", [0, *map(slow, (1, 2, 3))])
def test_no_layer_reaches_outside_its_tree(tmp_path: Path, cache: Path, seed: int) -> None:
    chance, outside = random.Random(seed), tmp_path / "outside"
    (outside / "a").mkdir(parents=True)
    (outside / "b").write_text("precious")
    stamps = [(path, path.stat().st_ctime_ns) for path in (outside, outside / "a", outside / "b")]
    targets = [str(outside), f"{outside}/b", "../../../outside", "../../../outside/b", "..", "../..", "a", "b", "/"]
    names = ["a", "a", "a", "b", "b", "b", "seal", ".wh.a", ".wh.b", ".wh..wh..opq"]
    rare = ["..", ".wh..", ".wh...", str(outside)]

    def entry() -> Entry:
        path = "/".join(chance.choice(rare if chance.random() < 0.03 else names) for _ in range(chance.randint(1, 3)))
        kind = chance.choice([REGTYPE, DIRTYPE, DIRTYPE, SYMTYPE, SYMTYPE, SYMTYPE, LNKTYPE])
        return Entry(path, kind, chance.choice(targets), chance.getrandbits(12))

    plan, accepted = plan_of(tmp_path / "image"), 0
    for _ in range(60):
        write_layout(tmp_path / "image", *(layer(*(entry() for _ in range(3))) for _ in range(2)))
        with suppress(LiteShieldError):
            tree = unpacked(plan)
            accepted += 1
            assert sorted(os.listdir(tree.parent)) == ["about.json", "root", "seal"]
            assert not any("s" in mode.lower() for mode, _ in snapshot(tree).values())
    assert accepted > 10
    assert [(path, path.stat().st_ctime_ns) for path, _ in stamps] == stamps
    assert sorted(os.listdir(tmp_path)) == ["cache", "image", "outside", "policy.yaml"]
    assert {len(name.removesuffix(".lock")) for name in os.listdir(cache)} == {64}


def test_a_layer_may_lack_its_padding_but_no_content(tmp_path: Path) -> None:
    whole = layer(Entry("file", data="content"))
    end = tarfile.BLOCKSIZE + len("content")
    assert files_of(write_layout(tmp_path / "image", whole[:end])) == ["file"]
    with pytest.raises(LiteShieldError, match="not a whole tar archive"):
        files_of(write_layout(tmp_path / "image", whole[: end - 1]))


def test_a_garbled_layer_is_unpacked_or_refused_and_never_crashes(tmp_path: Path) -> None:
    chance, plan, refused = random.Random(1), plan_of(tmp_path / "image"), 0
    sound = layer(Entry("d" * 120 + "/é", data="content"), Entry("link", SYMTYPE, "t" * 120))[:4096]
    for _ in range(100):
        garbled = bytearray(sound[: chance.choice([4096, chance.randrange(1, 4096)])])
        for _ in range(4):
            garbled[chance.randrange(len(garbled))] = chance.choice(b"\0\xff79/ ")
        write_layout(tmp_path / "image", bytes(garbled))
        try:
            unpacked(plan)
        except LiteShieldError:
            refused += 1
    assert refused > 10


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        (Entry("../escape"), "leads out of the image"),
        (Entry("twin", LNKTYPE, "../../../../etc/passwd"), "leads out of the image"),
        (Entry("twin", LNKTYPE, "/etc/passwd"), 'cannot unpack "twin": No such file'),
        (Entry("a/.wh..."), "no file's name"),
        (Entry("d/" * 300 + "f"), "over 200 folders deep"),
        (Entry("n" * (2 << 20)), "a tar header claims"),
    ],
)
def test_a_hostile_entry_is_named(tmp_path: Path, cache: Path, entry: Entry, cause: str) -> None:
    with pytest.raises(LiteShieldError, match=cause):
        files_of(write_layout(tmp_path / "image", layer(entry)))
    assert not any(path.is_dir() for path in cache.iterdir())


@pytest.mark.parametrize("index", range(3))
def test_every_blob_is_checked_against_its_digest(tmp_path: Path, index: int) -> None:
    layout = write_layout(tmp_path / "image", layer(Entry("file")))
    blob = sorted((layout / "blobs/sha256").iterdir())[index]
    content = bytearray(blob.read_bytes())
    content[5] ^= 1
    blob.write_bytes(content)
    with pytest.raises(LiteShieldError, match=f"{blob.name} does not match its digest"):
        files_of(layout)


def test_an_image_cannot_claim_the_cache_entry_of_another(tmp_path: Path) -> None:
    claimed = {"diff_ids": [digest_of(layer(Entry("honest")))]}
    with pytest.raises(LiteShieldError, match=r"the content of .* does not match its digest"):
        files_of(write_layout(tmp_path / "liar", layer(Entry("evil")), rootfs=claimed))
    assert files_of(write_layout(tmp_path / "image", layer(Entry("honest")))) == ["honest"]


@pytest.mark.parametrize("is_nested", [False, True])
@pytest.mark.parametrize(("variants", "chosen"), [(["v3", "", "v2"], ""), (["v3", "v1"], "v1"), (["v4", "v2"], "v2")])
def test_the_lowest_variant_is_chosen(tmp_path: Path, variants: list[str], chosen: str, is_nested: bool) -> None:
    layout = tmp_path / "image"
    manifests = [
        add_image(layout, [layer(Entry(f"for-{each}"))]) | {"platform": {"architecture": "amd64", "variant": each}}
        for each in variants
    ]
    write_index(layout, *([add_blob(layout, "index.v1+json", {"manifests": manifests})] if is_nested else manifests))
    assert files_of(layout) == [f"for-{chosen}"]


def test_tags_and_platforms_choose_the_image(tmp_path: Path) -> None:
    layout = tmp_path / "image"

    def tagged(tag: str, *architectures: str) -> dict[str, object]:
        manifests = [
            add_image(layout, [layer(Entry(f"{tag}-{each}"))]) | {"platform": {"os": "linux", "architecture": each}}
            for each in architectures
        ]
        index = add_blob(layout, "index.v1+json", {"manifests": manifests})
        return index | {"annotations": {"org.opencontainers.image.ref.name": tag}}

    write_index(layout, tagged("one", "arm64", "amd64"), tagged("two", "arm64"))
    assert files_of(layout, tag="one") == ["one-amd64"]
    for keys, cause in (
        ({}, "holds 2 images"),
        ({"tag": "two"}, "built for linux/arm64"),
        ({"tag": "3"}, "none of its"),
    ):
        with pytest.raises(LiteShieldError, match=cause):
            files_of(layout, **keys)


def test_archives_may_be_compressed_and_must_be_whole(tmp_path: Path) -> None:
    archive = tmp_path / "image.tgz"
    with tarfile.open(archive, "w:gz") as packed:
        packed.add(write_layout(tmp_path / "image", layer(Entry("file"))), ".")
    assert files_of(archive) == ["file"]
    whole = archive.read_bytes()
    for content in (whole[:-30], gzip.decompress(whole)[:2500], b"", b"FROM alpine\n"):
        archive.write_bytes(content)
        with pytest.raises(LiteShieldError, match="cannot use the image"):
            files_of(archive)


def test_concurrent_and_interrupted_runs_leave_one_whole_tree(tmp_path: Path, cache: Path) -> None:
    plan = plan_of(write_layout(tmp_path / "image", layer(Entry("one")), layer(Entry("two"))))
    if (child := os.fork()) == 0:
        try:
            unpacked(plan, lambda _, step: os._exit(0) if step.layer == 2 else None)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
    steps: list[Step] = []
    with ThreadPoolExecutor(4) as pool:
        (tree,) = set(pool.map(lambda _: unpacked(plan, lambda _, step: steps.append(step)), range(4)))
    assert sorted(os.listdir(tree)) == ["one", "two"]
    assert sum(step.done == step.total for step in steps) == 1
    assert [path for path in cache.iterdir() if path.is_dir()] == [tree.parent]


@pytest.mark.parametrize("command", ["echo evil >root/file", "touch root/new", "rm root/file", "chmod 400 seal"])
def test_a_tree_that_was_tampered_with_is_unpacked_again(tmp_path: Path, command: str) -> None:
    plan = plan_of(write_layout(tmp_path / "image", layer(Entry("file", data="good\n"))))
    entry = unpacked(plan).parent
    subprocess.run(["sh", "-c", command], cwd=entry, check=True)
    steps: list[Step] = []
    assert snapshot(unpacked(plan, lambda _, step: steps.append(step))) == {"file": ("-rw-r--r--", b"good\n")}
    assert steps


@pytest.mark.parametrize(
    ("user", "expected"),
    [("", "0:0"), ("app", "5:6"), ("5", "5:6"), ("9", "9:0"), ("app:staff", "5:50"), ("9:8", "9:8")],
)
def test_the_user_is_looked_up_in_the_image(tmp_path: Path, user: str, expected: str) -> None:
    files = Entry("accounts", data="app:x:5:6::/app:/bin/sh\n"), Entry("etc/group", data="staff:x:50:\n")
    accounts = layer(*files, Entry("etc/passwd", SYMTYPE, "../../accounts"))
    plan = with_cached_images(plan_of(write_layout(tmp_path / "image", accounts, config={"User": user})), None)
    assert plan.user
    assert plan.user[0] == expected
