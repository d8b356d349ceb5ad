"""What `--image` takes for a path, and what for a name in a registry."""

from pathlib import Path

import pytest

from liteshield.errors import LiteShieldError
from liteshield.images.sources import image_source

DIGEST = f"sha256:{'0' * 64}"


@pytest.fixture(autouse=True)
def checkout(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)
    for folder in ("node", "built", "odd:name"):
        Path(folder).mkdir()
    Path("built/oci-layout").touch()


@pytest.mark.parametrize(
    ("text", "reference"),
    [
        ("node", "docker.io/library/node:latest"),
        ("docker://built", "docker.io/library/built:latest"),
        ("team/app:1.2-x", "docker.io/team/app:1.2-x"),
        ("example.org/a/b", "example.org/a/b:latest"),
        ("host:5000/app:5000", "host:5000/app:5000"),
        ("[::1]:5000/app", "[::1]:5000/app:latest"),
        (f"localhost/app:1@{DIGEST}", f"localhost/app@{DIGEST}"),
    ],
)
def test_names_get_dockers_defaults(text: str, reference: str) -> None:
    assert str(image_source(text).reference) == reference


@pytest.mark.parametrize(
    ("text", "path", "tag"),
    [
        ("./node", "./node", None),
        ("built", "built", None),
        ("built:3", "built", "3"),
        ("./odd:name", "./odd:name", None),
        ("absent.tar.gz", "absent.tar.gz", None),
        ("/images/all.tar:app:3", "/images/all.tar", "app:3"),
    ],
)
def test_paths_are_never_fetched(text: str, path: str, tag: str | None) -> None:
    assert image_source(text) == (text, path, tag, None)


@pytest.mark.parametrize("text", ["", "Debian", "-x", "a b", "app:", "app@sha256:12", "app\n", "oci:a:b"])
def test_anything_else_is_refused(text: str) -> None:
    with pytest.raises(LiteShieldError, match="is not the name of an image"):
        image_source(text)
