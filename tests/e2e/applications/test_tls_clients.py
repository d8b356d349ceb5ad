"""curl and Git over TLS, to an allowed name. The outside is a network namespace of the test's own."""

import random
from pathlib import Path

import pytest

from tests.support.bundles import Sandbox
from tests.support.identity import as_both_users
from tests.support.loopback import require_ipv6
from tests.support.programs import Programs
from tests.support.runner import Result, Runner
from tests.support.settings import HOST_MODES, OTHER_MODES

pytestmark = [as_both_users, pytest.mark.also_under(*OTHER_MODES, *HOST_MODES, "kvm")]

PAYLOAD = random.Random(0).randbytes(2 << 20)
CURL = ("curl", "--silent", "--show-error", "--fail")
UNRESOLVED, UNREACHABLE, HANDSHAKE_FAILED, UNTRUSTED = 6, 7, 35, 60


@pytest.fixture
def client(
    native: Runner, sandbox: Sandbox, programs: Programs, sources: Path, application_sources: Path, work: Path
) -> Runner:
    """May reach db.example.org. The site also answers as example.org, which is 192.0.2.200."""
    require_ipv6()
    certificate = (
        "mkdir site && openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj /CN=site"
        " -addext subjectAltName=DNS:db.example.org,DNS:example.org -keyout site.key -out site.crt"
    )
    assert native.shell(certificate).status == 0
    (work / "site/payload").write_bytes(PAYLOAD)
    return native.with_prefix(
        *("unshare", "-rnm", "python3", programs.copy(sources / "outside_network.py")),
        *("python3", programs.copy(application_sources / "tls_site.py")),
        *sandbox(network={"mode": "proxy", "allow": ["db.example.org:443"]}).prefix,
    )


def test_curl_downloads_from_an_allowed_name(client: Runner, work: Path) -> None:
    result = client.run(*CURL, "--cacert", "site.crt", "-o", "download", "https://db.example.org/payload")
    assert result == Result(0, "", "")
    assert (work / "download").read_bytes() == PAYLOAD


def test_curl_reaches_no_other_name_and_trusts_no_stranger(client: Runner, work: Path) -> None:
    attempts = {
        "--cacert site.crt https://example.org/payload": UNRESOLVED,
        "--cacert site.crt --resolve example.org:443:192.0.2.200 https://example.org/payload": UNREACHABLE,
        "https://db.example.org/payload": UNTRUSTED,
    }
    result = client.shell("".join(f"{' '.join(CURL)} {words}; echo $?\n" for words in attempts))
    assert result.output.split() == [str(status) for status in attempts.values()]
    assert 'liteshield: denied: lookup("example.org")' in result.stderr
    assert (work / "requests").read_text() == ""


@pytest.mark.not_under("switch", "host-switch")
@pytest.mark.always_under("stack", "host-proxy")
def test_curl_reaches_no_other_site_at_an_allowed_address(client: Runner, work: Path) -> None:
    other_site = ("--connect-to", "example.org:443:db.example.org:443", "https://example.org/payload")
    result = client.run(*CURL, "--cacert", "site.crt", *other_site)
    assert (result.status, result.stdout) == (HANDSHAKE_FAILED, "")
    assert "denied: connect(example.org:443) by curl[2]: its TLS or HTTP request names this site" in result.stderr
    assert (work / "requests").read_text() == ""


def test_git_clones_from_an_allowed_name(client: Runner, native: Runner, work: Path) -> None:
    publish = (
        "git init -q -b main source && cp site/payload source && git -C source add . &&"
        "git -C source -c user.name=Test -c user.email=test@example.org commit -qm First &&"
        "git clone -q --bare source site/project.git && git -C site/project.git update-server-info"
    )
    assert native.shell(publish).status == 0
    result = client.run("git", "-c", "http.sslCAInfo=site.crt", "clone", "-q", "https://db.example.org/project.git")
    assert result == Result(0, "", "")
    assert (work / "project/payload").read_bytes() == PAYLOAD
