"""Servers that store and hand out files, images and print jobs."""

from tests.services.service import (
    HANG_UP,
    TRUNCATED,
    Change,
    Data,
    Lacks,
    LogFile,
    Output,
    Service,
    http,
    renamed,
)

_SHARE = "[{}]\\npath = /srv/share\\nguest ok = yes\\nread only = no\\n"
_PRINTER = """<Printer trial>
DeviceURI file:///dev/null
State Idle
Accepting Yes
</Printer>
"""
_BLOB = "sha256:$(printf kept | sha256sum | cut -c-64)"


def _smb(share: str, commands: str) -> str:
    return f"smbclient -N //127.0.0.1/{share} -c '{commands}'"


SERVICES = {
    "samba": Service(
        "smbd",
        folders=("/var/cache/samba", "/var/lib/samba", "/var/log/samba"),
        configure=f"""printf '{_SHARE.format("first")}' >>/etc/samba/smb.conf
            sed -i 's/^\\[global\\]/&\\nlog level = 3/' /etc/samba/smb.conf
            install -d -o nobody /srv/share; echo served >note""",
        serves=_smb("first", "put note; get note -") + " | grep served",
        change=Change(f"printf '{_SHARE.format('second')}' >>/etc/samba/smb.conf", HANG_UP, _smb("second", "ls")),
        log=LogFile("/var/log/samba/log.smbd", renamed(HANG_UP), HANG_UP),
        data=Data(_smb("first", "put note kept"), _smb("first", "get kept -") + " | grep served"),
    ),
    "registry": Service(
        "docker-registry",
        folders=("/var/lib/docker-registry",),
        configure="sed -i '/^auth:/,/path:/d' /etc/docker/registry/config.yml",
        serves=http("/v2/_catalog", 5000),
        change=Change(
            "sed -i s/nosniff/second/ /etc/docker/registry/config.yml",
            Lacks("it reads its settings only as it starts"),
            http("/v2/", 5000) + " -i | grep second",
        ),
        log=Output(http("/v2/?logged", 5000), "GET /v2/?logged"),
        data=Data(
            f"""upload=$({http("/v2/trial/blobs/uploads/", 5000)} -X POST -w '%header{{location}}')
            curl -sSf -X PUT -H 'Content-Type: application/octet-stream' -d kept "$upload&digest={_BLOB}" """,
            f"curl -sSf http://127.0.0.1:5000/v2/trial/blobs/{_BLOB} | grep kept",
        ),
    ),
    "cups": Service(
        "cups",
        folders=("/var/cache/cups", "/var/log/cups", "/var/spool/cups"),
        files={"/etc/cups/printers.conf": _PRINTER},
        serves="lpstat -a | grep trial",
        change=Change(
            "sed -i 's/^LogLevel warn/LogLevel debug/' /etc/cups/cupsd.conf",
            Lacks("its unit has it exit instead"),
            "cupsctl | grep debug_logging=1",
        ),
        log=LogFile("/var/log/cups/access_log", TRUNCATED, "echo printed | lp -d trial"),
        data=Data("head -c 7168 /dev/zero | lp -d trial -H hold", "lpstat -o | grep 7168"),
    ),
}
