"""Profiles in each format. Most allow few calls, because each one that a policy names takes time."""

import json

from tests.fuzz.catalogue import ROOT
from tests.fuzz.seeds.files import files


def rule(names, action="ALLOW", *comparisons, **keys):
    checks = [{"index": index, "op": f"SCMP_CMP_{op}", "value": value} for index, op, value in comparisons]
    return {"names": names.split(), "action": f"SCMP_ACT_{action}", **({"args": checks} if checks else {}), **keys}


def seccomp(default, *rules, **keys):
    return {"defaultAction": f"SCMP_ACT_{default}", "syscalls": rules, **keys}


def seccomp_profiles():
    conditional = [rule("socket", "ALLOW", (0, "LT", 11)), rule("socket", "ERRNO", (0, "EQ", 2), (1, "MASKED_EQ", 3))]
    profiles = {
        ">oci": seccomp("ERRNO", rule("read exit_group mount socketcall"), *conditional, defaultErrnoRet=38),
        ">spo": seccomp(
            "KILL", rule("ioctl", "LOG", (1, "NE", 1 << 63), (1, "GE", (1 << 64) - 2)), rule("read", "ERRNO")
        ),
        ">listener": seccomp("ERRNO", rule("socket connect sendto setsockopt ioctl"), architectures=["SCMP_ARCH_X86"]),
        ">systemd": seccomp("ALLOW", rule("chmod", "ERRNO", errnoRet=38), rule("kill", "TRAP"), flags=[], other=1),
        "docker": seccomp("ERRNO", rule("read", includes={"arches": ["arm"]}), rule("bpf", includes={"caps": ["A"]})),
        "#1": seccomp("LOG", *(rule("read", "KILL", excludes={"minKernel": each}) for each in ("4.8", "9.1"))),
        "": {"ociVersion": "1", "linux": {"seccomp": seccomp("ERRNO", {"name": "read", "action": "SCMP_ACT_ALLOW"})}},
    }
    yield from (files(json.dumps(profile), options=options) for options, profile in profiles.items())
    for fault in (
        rule("Read"),
        rule("read", "X"),
        rule("read", "LOG", (6, "EQ", 0)),
        rule("read", x=1),
        {"names": 1},
        1,
    ):
        yield files(json.dumps(seccomp("ERRNO", fault)))


def resources():
    def resource(name, profile):
        return {"kind": "SeccompProfile", "metadata": {"name": name}, "spec": profile}

    child = resource("a", seccomp("ERRNO", rule("read"), baseProfileName="b"))
    parent = resource("b", seccomp("ERRNO", rule("write", "KILL"), baseProfileName="c"))
    for options in ("#a", ""):
        yield files(json.dumps({"items": [child, parent, {"kind": "Pod"}]}), options=options)
    yield files("kind: Pod\n---\nkind: SeccompProfile\nspec:\n  defaultAction: SCMP_ACT_ERRNO\n")
    yield files("kind: Pod", options="spo")


def minijail_policies():
    yield files("@include other\n@frequency f\n{read, write[arch=arm,arm64]}: 1\n", {"other": "open: kill"}, ">oci")
    yield files("@denylist\nread: return EPERM\nioctl: arg1 == 1\n")
    yield files(
        "@default return 1\nmmap: {arg2 & (1|~2); allow, arg0 == X; trap, arg1 > 0x10; trace}\n", options=">oci"
    )
    yield files("read: " + " && ".join(["arg0 != 1"] * 7) + "\nwrite: " + " && ".join(["arg0 < 9"] * 7) + "; kill")
    faults = ("read: 1\n@denylist", "@include gone", "@include profile", "read: arg0 == (1", "read: 7", "read: 1; x")
    yield from map(files, (*faults, "read: arg0 == 1 2", "read: arg0 == -", "read: 1\n?", "@frequency f", "", "words"))


def units():
    def unit(*settings, options="", beside=()):
        return files("\n".join(["[Service]", *settings]), beside, options)

    command = [
        "Environment=A=1 'B=a b' C D=%H",
        "ExecStart=@/bin/%p x $B ${A} $$ $U %H \\x41\\101\\u00e9",
        "ExecStart=b",
    ]
    yield unit(*command, "EnvironmentFile=/e", "WorkingDirectory=%S/%I", options="unit >systemd")
    yield unit("ExecStart=@BIN@", "User=%H", "WorkingDirectory=%h", "Type=simple", "NoNewPrivileges=1", "Nice=1")
    yield unit("ExecStart=:a $A", "User=1", "Group=2", options="unit", beside={"app@a-b.service.d/more.conf": ""})
    yield files("# /etc/a@.service\n[Service]\nUser=%p\nGroup=b\nPrivateNetwork=yes\nIPAddressAllow=any")
    yield unit("IPAddressAllow=::1 192.0.2.1 localhost multicast", "RootDirectory=/r", options=">systemd")
    yield unit("ReadWritePaths=/ /tmp /proc/a /home/a /usr/a %h", "ProtectHome=read-only", "ProtectSystem=full")
    yield unit("ProtectHome=tmpfs", "PrivateTmp=yes", "RuntimeDirectory=a", "BindPaths=a /a:/b", "ProtectSystem=strict")
    yield unit("TemporaryFileSystem=/usr:ro /etc:noexec", "InaccessiblePaths=/etc /usr/lib", "ReadOnlyPaths=/tmp/a")
    yield unit("SystemCallFilter=~@clock:kill @x read:EIO", "RestrictAddressFamilies=~AF_NETLINK", "RestrictSUIDSGID=1")
    yield unit("SystemCallFilter=@sync", "RestrictRealtime=1", "RestrictAddressFamilies=~AF_INET", options=">systemd")
    yield unit("SystemCallFilter=read", "SystemCallErrorNumber=EIO", "RestrictAddressFamilies=none")
    yield from map(unit, ("", "a", "ExecStart='", "ExecStart=\\xff", "RestrictAddressFamilies=X"))


def apparmor_profiles():
    def profile(*rules, beside=(), options=""):
        return files(
            "\n".join(["abi <abi/3.0>,", "@{A}=/a", "profile p flags=(complain) {", *rules, "}"]), beside, options
        )

    included = {"abstractions/base": "/etc/a r,\n@{A}+=/b", "abstractions/more": "#include <abstractions/base>"}
    yield profile(
        "include <abstractions>", "include <gone>", 'include if exists "other"', "@{A}/b ix,", beside=included
    )
    yield profile("file,", "capability chown,", "audit deny {", "/usr/** m,", "/tmp/a w,", "}", "^hat {", "}")
    yield profile(
        "all,", "set rlimit nofile <= 1,", "owner /a r,", "@{B} r,", '"/a b" a,', "/b px -> c,", options=">systemd"
    )
    yield profile("network tcp,", "network bluetooth,", "deny network inet raw,", "network a b c,", options="#p >oci")
    yield from map(profile, ("/a r", "}", "a {", "deny,", "a b,", '"', "(", "/a/[b r,"))
    yield files("include <other>", {"other": "/a r,"})


def examples():
    for path in sorted((ROOT / "tests/unit/profiles").iterdir()):
        yield files(path.read_text(), options=">systemd" if path.stem == "notes" else "")


def seeds():
    for group in (seccomp_profiles, resources, minijail_policies, units, apparmor_profiles, examples):
        yield from group()
