"""Mail servers."""

from tests.services.service import ADD_USER, HANG_UP, Change, Data, Service, SystemLog, say

_IMAP = "curl -sSf -m 20 -u trial:word imap://127.0.0.1"
_VIRTUAL_USERS = """passdb {
  driver = static
  args = password=word
}
userdb {
  driver = static
  args = uid=trial gid=trial home=/srv/mail/%u
}
mail_location = maildir:~/Maildir
"""


def _send(recipient: str) -> str:
    envelope = f"--mail-from root@localhost --mail-rcpt {recipient}"
    return (
        rf"printf 'Subject: %s\r\n\r\n' $$ | curl -sSf -m 20 --ssl-reqd -k smtp://127.0.0.1/localhost {envelope} -T -"
    )


SERVICES = {
    "postfix": Service(
        "postfix@-",
        folders=("/var/lib/postfix", "/var/spool/postfix"),
        configure=ADD_USER,
        serves=_send("trial@localhost")
        + '; for try in $(seq 50); do grep -s "Subject: $$" /var/mail/trial && exit; sleep .1; done; exit 1',
        change=Change(
            "postconf message_size_limit=7777777 defer_transports=smtp",
            HANG_UP,
            say(25, "EHLO localhost", "QUIT") + " | grep 7777777",
        ),
        log=SystemLog(_send("trial@localhost"), "status=sent"),
        data=Data(_send("kept@trial.example"), "postqueue -p 2>&1 | tee queue | grep kept@; ! grep down queue"),
    ),
    "dovecot": Service(
        "dovecot",
        folders=("/var/lib/dovecot",),
        files={"/etc/dovecot/local.conf": _VIRTUAL_USERS},
        configure=f"""{ADD_USER}; install -d -o trial /srv/mail
            sed -i /auth-system/d /etc/dovecot/conf.d/10-auth.conf""",
        serves=f"{_IMAP} | grep INBOX",
        change=Change(
            "echo 'login_greeting = second' >/etc/dovecot/conf.d/99-trial.conf",
            HANG_UP,
            f"{_IMAP} -v 2>&1 | grep second",
        ),
        log=SystemLog(_IMAP, "Login: user=<trial>"),
        data=Data(
            rf"printf 'Subject: kept\r\n\r\n' >mail; {_IMAP}/INBOX -T mail", f"{_IMAP}'/INBOX;UID=1' | grep kept"
        ),
    ),
}
