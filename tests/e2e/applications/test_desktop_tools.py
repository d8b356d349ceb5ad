"""Large packaged programs do a real job under plain `base`, and LiteShield has nothing to say about it."""

import struct
import zipfile
from pathlib import Path

import pytest

from tests.support.bundles import Sandbox
from tests.support.runner import Runner

pytestmark = pytest.mark.slow

MAVEN_REPOSITORY = Path("/usr/share/maven-repo")
PROJECT = """\
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>org.example</groupId>
  <artifactId>answer</artifactId>
  <version>1</version>
  <properties>
    <maven.compiler.source>8</maven.compiler.source>
    <maven.compiler.target>8</maven.compiler.target>
  </properties>
</project>
"""
ANSWER = "public class Answer { public static void main(String[] words) { System.out.println(6 * 7); } }"
PAGE = "<body><script>document.body.textContent = 'answer ' + 6 * 7</script></body>"


def quietly(box: Runner, *command: str | Path) -> str:
    result = box.run(*command, timeout=180)
    assert [line for line in result.stderr.splitlines() if line.startswith("liteshield:")] == []
    return result.output


def size_of_png(path: Path) -> tuple[int, ...]:
    return struct.unpack(">II", path.read_bytes()[16:24])


def packaged_goal(plugin: str, goal: str) -> str:
    """Maven would otherwise want the version that it was released with."""
    name = f"maven-{plugin}-plugin"
    (jar,) = (MAVEN_REPOSITORY / "org/apache/maven/plugins" / name).glob("*/*.jar")
    return f"org.apache.maven.plugins:{name}:{jar.parent.name}:{goal}"


def test_libreoffice_turns_text_into_a_document_and_a_pdf(sandbox: Sandbox, native: Runner, work: Path) -> None:
    (work / "letter.txt").write_text("Dear reader\n")
    quietly(sandbox(), "soffice", "--headless", "--convert-to", "docx", "letter.txt")
    quietly(sandbox(), "soffice", "--headless", "--convert-to", "pdf", "letter.docx")
    assert native.run("gs", "-q", "-sDEVICE=txtwrite", "-o", "-", "letter.pdf").output.strip() == "Dear reader"


def test_imagemagick_draws_converts_and_scales(sandbox: Sandbox, native: Runner, work: Path) -> None:
    script = """/usr/bin/convert -size 400x200 gradient:red-blue -annotate +20+90 hello -blur 0x2 $0.jpg
        /usr/bin/convert $0.jpg -resize 50% -strip $0.png"""
    quietly(sandbox(), "sh", "-ec", script, "inside")
    assert native.run("sh", "-ec", script, "outside").status == 0
    assert size_of_png(work / "inside.png") == (200, 100)
    assert (work / "inside.png").read_bytes() == (work / "outside.png").read_bytes()


def test_maven_compiles_and_packages_offline(sandbox: Sandbox, native: Runner, work: Path) -> None:
    assert native.run("mkdir", "-p", "src/main/java").status == 0
    (work / "pom.xml").write_text(PROJECT)
    (work / "src/main/java/Answer.java").write_text(ANSWER)
    goals = packaged_goal("compiler", "compile"), packaged_goal("jar", "jar")
    quietly(sandbox(), "mvn", "--batch-mode", "--offline", f"-Dmaven.repo.local={MAVEN_REPOSITORY}", *goals)
    with zipfile.ZipFile(work / "target/answer-1.jar") as jar:
        assert "Answer.class" in jar.namelist()
    assert native.run("java", "-cp", "target/answer-1.jar", "Answer").output == "42\n"


def test_chromium_runs_a_script_and_takes_a_screenshot(sandbox: Sandbox, work: Path) -> None:
    """Its own sandbox needs namespaces, which no engine gives. Left to itself, it would call its maker."""
    (work / "page.html").write_text(PAGE)
    offline = "--disable-background-networking", "--host-resolver-rules=MAP * ^NOTFOUND"
    chromium = (
        "chromium",
        "--headless",
        "--no-sandbox",
        *offline,
        "--window-size=640,480",
        (work / "page.html").as_uri(),
    )
    assert "answer 42" in quietly(sandbox(), *chromium, "--dump-dom")
    quietly(sandbox(), *chromium, f"--screenshot={work}/page.png")
    assert size_of_png(work / "page.png") == (640, 480)
