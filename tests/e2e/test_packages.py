"""A virtual root installs Debian packages in a writable image, under a policy that lists no user."""

import shutil
import tarfile
from pathlib import Path

import pytest

from tests.support import images
from tests.support.identity import as_both_users
from tests.support.images import Entry
from tests.support.runner import Runner

pytestmark = pytest.mark.skipif(not shutil.which("apt-get"), reason="the image borrows the host's apt and dpkg")

FOLDERS = """usr tmp var/lib/dpkg/updates var/lib/dpkg/info var/lib/apt/lists/partial var/cache/apt/archives/partial
var/log/apt etc/apt/apt.conf.d etc/apt/preferences.d"""

PACKAGE = r"""set -e; mkdir -p repo demo/DEBIAN demo/opt; cp /usr/bin/id demo/opt/tool; chmod 4755 demo/opt/tool
printf 'Package: demo\nVersion: 1\nArchitecture: all\nMaintainer: none\nDescription: demo\n' >demo/DEBIAN/control
printf '#!/bin/sh -e\nuseradd -rU demo\ninstall -d -o demo -g demo /var/lib/demo\n' >demo/DEBIAN/postinst
chmod 755 demo/DEBIAN demo/DEBIAN/postinst; dpkg-deb --root-owner-group -b demo repo/demo.deb >/dev/null; cd repo
{ cat ../demo/DEBIAN/control; echo Filename: ./demo.deb; echo Size: $(wc -c <demo.deb)
echo SHA256: $(sha256sum <demo.deb | cut -c-64); } >Packages"""


@as_both_users
def test_apt_installs_a_package_with_a_new_user_and_a_set_id_program(cli: Runner, native: Runner, work: Path) -> None:
    assert native.shell(PACKAGE).output == ""
    layer = images.layer(
        *(Entry(name, tarfile.SYMTYPE, f"usr/{name}") for name in ("bin", "sbin", "lib", "lib64")),
        *(Entry(name, tarfile.DIRTYPE, mode=0o1777 if name == "tmp" else 0o755) for name in FOLDERS.split()),
        Entry("etc/passwd", data="root:x:0:0::/root:/bin/sh\n_apt:x:42:65534::/nonexistent:/usr/sbin/nologin\n"),
        Entry("etc/group", data="root:x:0:\nadm:x:4:\nnogroup:x:65534:\n"),
        Entry("etc/apt/sources.list", data="deb [trusted=yes] copy:/repo ./\n"),
        Entry("var/lib/dpkg/status"),
    )
    mounts = ({"path": "/usr", "type": "host", "source": "/usr"}, {"path": "/repo", "type": "host", "source": "repo"})
    policy = images.policy(work, images.write_layout(work / "layout", layer), *mounts, image={"mode": "rw"})
    cli = cli.with_environment(LITESHIELD_IMAGE_CACHE=str(work / "cache"))
    run = ("run", "-p", policy, "--changes", "out")

    installed = cli.run(*run, "--", "sh", "-ec", "apt-get -qq update; apt-get -qqy install demo")
    assert "Setting up demo" in installed.output
    assert "unsandboxed" not in installed.stderr
    assert "denied" not in installed.stderr
    assert "unsupported" not in installed.stderr
    look = "stat -c '%a %U' /opt/tool /var/lib/demo /var/lib/apt/lists/partial; dpkg --verify demo; dpkg --purge demo"
    seen = cli.run(*run, "--resume", "--", "sh", "-ec", f"{look} >/dev/null; test ! -e /opt/tool").output
    assert seen.splitlines() == ["4755 root", "755 demo", "700 _apt"]
