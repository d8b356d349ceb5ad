"""`base` shows the certificate authorities wherever a distribution keeps them, and no key that lies beside them."""

import pytest

from tests.support.bundles import Sandbox
from tests.support.identity import ROOT, Identity, needs_root
from tests.support.runner import Runner

pytestmark = needs_root

# In a mount namespace of its own, the host's /etc and /var/lib become those of another distribution.
PREPARE = """
mkdir scratch; mount -t tmpfs none scratch
for folder in etc var/lib; do
    mkdir -p scratch/$folder/upper scratch/$folder/work
    mount -t overlay none -o lowerdir=/$folder,upperdir=scratch/$folder/upper,workdir=scratch/$folder/work /$folder
done
mkdir -p /etc/ssl /etc/pki; mount -t tmpfs none /etc/ssl; mount -t tmpfs none /etc/pki
put() {{ mkdir -p "$(dirname "$2")"; echo "$1" >"$2"; }}
link() {{ mkdir -p "$(dirname "$2")"; ln -s "$1" "$2"; }}
put key /etc/ssl/private/site.key
{}
exec "$@"
"""
FEDORA_BUNDLE = "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem"
LAYOUTS = {
    "fedora": (
        f"""
        put authority {FEDORA_BUNDLE}; put key /etc/pki/tls/private/site.key; put key /etc/pki/tls/certs/site.pem
        for name in ssl/certs/ca-bundle.crt ssl/cert.pem pki/tls/cert.pem pki/tls/certs/ca-bundle.crt; do
            link {FEDORA_BUNDLE} /etc/$name
        done
        """,
        "/etc/ssl/certs/ca-bundle.crt /etc/ssl/cert.pem /etc/pki/tls/cert.pem /etc/pki/tls/certs/ca-bundle.crt",
    ),
    "arch": (
        """
        put authority /etc/ca-certificates/extracted/tls-ca-bundle.pem
        link ../../ca-certificates/extracted/tls-ca-bundle.pem /etc/ssl/certs/ca-certificates.crt
        link ../ca-certificates/extracted/tls-ca-bundle.pem /etc/ssl/cert.pem
        """,
        "/etc/ssl/certs/ca-certificates.crt /etc/ssl/cert.pem",
    ),
    "opensuse": (
        """
        put authority /var/lib/ca-certificates/pem/root.pem; put authority /var/lib/ca-certificates/ca-bundle.pem
        link /var/lib/ca-certificates/pem /etc/ssl/certs
        link /var/lib/ca-certificates/ca-bundle.pem /etc/ssl/ca-bundle.pem
        """,
        "/etc/ssl/certs/root.pem /etc/ssl/ca-bundle.pem",
    ),
}


@pytest.fixture
def identity() -> Identity:
    return ROOT


@pytest.mark.parametrize("distribution", LAYOUTS)
def test_each_usual_name_leads_to_the_authorities(sandbox: Sandbox, native: Runner, distribution: str) -> None:
    layout, names = LAYOUTS[distribution]
    host = native.with_prefix("unshare", "--mount", "sh", "-ec", PREPARE.format(layout), "sh", *sandbox().prefix)
    result = host.shell(f"cat {names}; grep -Rsx key /etc/ssl/private /etc/ssl/certs /etc/pki")
    assert result.stdout == "authority\n" * len(names.split()), result.stderr
