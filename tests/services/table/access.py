"""Servers for logins and for files."""

from tests.services.service import (
    ADD_USER,
    HANG_UP,
    TRUNCATED,
    Change,
    Data,
    Lacks,
    LogFile,
    Service,
    SystemLog,
    renamed_and_made,
)

_SSH = "ssh -F none -i key -o UserKnownHostsFile=known -o StrictHostKeyChecking=accept-new trial@127.0.0.1"
_FTP = "curl -sSf -m 20 ftp://127.0.0.1"
_ANONYMOUS_UPLOADS = """anonymous_enable=YES
write_enable=YES
anon_upload_enable=YES
anon_umask=022
pasv_min_port=30000
pasv_max_port=30000
"""


def _radius_user(name: str) -> str:
    return f"""sed -i '1i {name} Cleartext-Password := "word"' /etc/freeradius/3.0/mods-config/files/authorize"""


SERVICES = {
    "sshd": Service(
        "ssh",
        configure=f"""{ADD_USER}; ssh-keygen -q -t ed25519 -N '' -f key
            install -d -o trial /home/trial/.ssh; install -o trial -m 600 key.pub /home/trial/.ssh/authorized_keys""",
        serves=f"{_SSH} id -un | grep trial",
        change=Change(
            "echo 'SetEnv TRIAL=second' >/etc/ssh/sshd_config.d/trial.conf", HANG_UP, f"{_SSH} env | grep =second"
        ),
        log=SystemLog(f"{_SSH} -tt tty | grep /dev/pts", "Accepted publickey for trial"),
        data=Lacks("it keeps only its keys, which the client checks at each login"),
    ),
    "vsftpd": Service(
        "vsftpd",
        folders=("/srv/ftp",),
        configure=f"""printf '{_ANONYMOUS_UPLOADS}' >>/etc/vsftpd.conf; install -d -o ftp /srv/ftp/incoming
            echo served >note""",
        serves=f"{_FTP}/incoming/$$ -T note; {_FTP}/incoming/$$ | grep served",
        change=Change("echo ftpd_banner=second >>/etc/vsftpd.conf", HANG_UP, f"{_FTP} -v 2>&1 | grep second"),
        log=LogFile("/var/log/vsftpd.log", renamed_and_made(HANG_UP), _FTP),
        data=Data(f"{_FTP}/incoming/kept -T note", f"{_FTP}/incoming/kept | grep served"),
    ),
    "freeradius": Service(
        "freeradius",
        folders=("/var/log/freeradius",),
        configure=_radius_user("first"),
        serves="radtest first word 127.0.0.1 0 testing123",
        change=Change(f"sleep 5; {_radius_user('second')}", HANG_UP, "radtest second word 127.0.0.1 0 testing123"),
        log=LogFile("/var/log/freeradius/radius.log", TRUNCATED, HANG_UP),
        data=Data(
            "echo 'User-Name=kept,Acct-Status-Type=Start,Acct-Session-Id=1' | radclient 127.0.0.1 acct testing123",
            "grep -r kept /var/log/freeradius/radacct",
        ),
    ),
}
