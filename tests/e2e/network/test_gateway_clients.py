"""Real clients trust the gateway with no setting, and still trust the host's authorities for a direct connection."""

import shutil
import zipfile
from pathlib import Path

import pytest

from tests.support.web import BEARER, TOKEN

pytestmark = pytest.mark.needs_namespaces

GO = """
package main
import ("net/http"; "os")
func main() {
    if response, failure := http.Get(os.Args[1]); failure != nil || response.StatusCode != 200 { panic(failure) }
}
"""
JAVA = """
import java.net.URI;
import java.net.http.*;
public class Get {
    public static void main(String[] arguments) throws Exception {
        var request = HttpRequest.newBuilder(URI.create(arguments[0])).build();
        var response = HttpClient.newHttpClient().send(request, HttpResponse.BodyHandlers.discarding());
        System.exit(response.statusCode() - 200);
    }
}
"""
REPOSITORY = """
    git init -q -b main source; git -C source -c user.name=a -c user.email=a@b commit -q --allow-empty -m one
    git clone -q --bare source files/repository; git -C files/repository update-server-info
"""


def serve_wheel(work: Path) -> None:
    (work / "files/simple/one").mkdir(parents=True)
    with zipfile.ZipFile(work / "files/simple/one/one-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("one-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: one\nVersion: 1\n")
        wheel.writestr("one-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")


def serve_package(work: Path) -> None:
    (work / "files").mkdir()
    (work / "files/one").write_text(
        '{"name": "one", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": {"version": "1.0.0"}}}'
    )


CLIENTS = {
    "curl": ("", "curl -fsS $URL/ok"),
    "git": (REPOSITORY, "git clone -q $URL/files/repository $(mktemp -d)"),
    "python": ("", """python3 -c "import urllib.request; urllib.request.urlopen('$URL/ok')" """),
    "node": ("", """node -e "fetch('$URL/ok').then(response => process.exit(response.status - 200))" """),
    "pip": (serve_wheel, "python3 $(ls /usr/share/python-wheels/pip-*)/pip download -q -i $URL/files/simple one"),
    "npm": (serve_package, "npm view --fetch-retries=0 --update-notifier=false --registry $URL/files/ one version"),
    "go": ('HOME=$PWD CGO_ENABLED=0 "$GO" build get.go', "./get $URL/ok"),
    "java": ("javac Get.java", "java -cp . Get $URL/ok"),
}
COSTLY = ("pip", "npm", "go", "java")


@pytest.mark.parametrize("name", [pytest.param(name, marks=[pytest.mark.slow] * (name in COSTLY)) for name in CLIENTS])
def test_a_client_reaches_the_gateways_host_and_another(name, native, sandbox, world, work):
    prepare, fetch = CLIENTS[name]
    (work / "get.go").write_text(GO)
    (work / "Get.java").write_text(JAVA)
    if callable(prepare):
        prepare(work)
    else:
        assert native.with_environment(GO=shutil.which("go") or "go").shell(prepare, timeout=300).output == ""
    # Node brings its own list of authorities, so it cannot know the one that stands for the public ones here.
    hosts = ["api.test"] if name == "node" else ["api.test", "other.test"]
    network = {"mode": "proxy", "http": [{"host": "api.test", "headers": BEARER}], "allow": ["other.test:443"]}
    runner = sandbox(network=network, secrets={"token": {"from_env": "TOKEN"}})
    result = world.around(runner).shell(" && ".join(f"URL=https://{host} && {fetch}" for host in hosts), timeout=120)
    assert result.status == 0, result.stderr
    seen = {
        (headers["Host"], headers.get("Authorization"))
        for headers in (dict(each["headers"]) for each in world.requests)
    }
    assert seen == {(host, f"Bearer {TOKEN}" if host == "api.test" else None) for host in hosts}
