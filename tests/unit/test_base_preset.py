"""What `base` shows of the host's configuration, and what it never may."""

import pytest

from liteshield import compile_policy, load_policy
from liteshield.compiler.tree import Tree
from liteshield.policy.host_paths import sensitive_paths
from liteshield.system.paths import within

CREDENTIALS = """
    maven/settings.xml maven/settings-security.xml pip.conf npmrc gitconfig wgetrc curlrc gemrc apt/auth.conf
    apt/auth.conf.d/a apt/sources.list yum.repos.d/a.repo pacman.conf environment profile.d/proxy.sh fstab
    perl/CPAN/Config.pm perl/Net/libnet.cfg R/Renviron R/Renviron.site R/Rprofile.site R/repositories
    libreoffice/registry/oo-ldap.xcd php/8.2/cli/php.ini mysql/debian.cnf odbc.ini ldap/ldap.conf chromium.d/apikeys
    mono/4.5/machine.config java/java-21-openjdk/conf/net.properties shadow gshadow passwd group
"""
JAVA_CREDENTIALS = [
    f"java-{version}-openjdk/{name}"
    for version in (8, 11, 17, 21, 25)
    for name in ("net.properties", "management/jmxremote.password", "management/snmp.acl")
]
KEYS = """
    ssl/private/a.key pki/tls/private/a.key pki/tls/certs/a.pem pki/nssdb/key4.db pki/entitlement/a-key.pem
    gnutls/a.key ssh/ssh_host_rsa_key krb5.keytab
"""
IDENTITY = "machine-id machine-info hostname hostid hosts mailname resolv.conf ssh/ssh_host_rsa_key.pub"


def host_sources():
    return [mount.data for mount in compile_policy(load_policy("base")).mounts if mount.type == "host"]


def test_base_shows_no_place_for_a_credential_a_key_or_the_hosts_identity():
    sources = host_sources()
    private = [f"/etc/{name}" for name in (*f"{CREDENTIALS} {KEYS} {IDENTITY}".split(), *JAVA_CREDENTIALS)]
    private += ["/var/lib/dbus/machine-id", "/var/cache/debconf/passwords.dat"]
    assert [path for path in private if any(within(path, source) for source in sources)] == []


def test_base_shows_nothing_that_lint_calls_sensitive():
    assert [found for source in host_sources() for found in sensitive_paths(source)] == []


@pytest.mark.parametrize(
    ("mount", "shown"),
    [
        ("{path: /etc/java-17-openjdk, type: host, source: /srv/java}", "/srv/java/security"),
        ("{path: /etc/java-17-openjdk, type: hidden}", None),
        (
            "{path: /etc/java-17-openjdk, type: host, source: /srv/java, optional: true}",
            "/etc/java-17-openjdk/security",
        ),
        ("{path: /etc/java-17, type: tmpfs}", "/etc/java-17-openjdk/security"),
        ("{path: /etc, type: tmpfs}", "/etc/java-17-openjdk/security"),
    ],
)
def test_a_policys_mount_of_a_tools_folder_replaces_the_files_of_base(save, mount, shown):
    plan = compile_policy(load_policy(save(f"extends: [base]\nfilesystem: [{mount}]")))
    assert Tree(plan.mounts).source("/etc/java-17-openjdk/security") == shown
