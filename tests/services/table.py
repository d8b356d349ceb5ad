"""Debian's packaged services, and the shell commands by which each is used and looked after.

A command succeeds once the service has done what it stands for. $MAINPID is the recorder or the sandbox.
"""

from dataclasses import dataclass

HANG_UP = "kill -HUP $MAINPID"


@dataclass(frozen=True)
class Change:
    edit: str
    reload: str
    has_taken_effect: str


@dataclass(frozen=True)
class Log:
    file: str
    reopen: str
    """Runs after the file has been renamed."""
    write: str


@dataclass(frozen=True)
class Data:
    store: str
    find: str


@dataclass(frozen=True)
class Service:
    unit: str
    folders: tuple[str, ...]
    """Those that the trial changes. It works on copies."""
    serves: str
    change: Change | None = None
    log: Log | None = None
    data: Data | None = None
    configure: str = ":"
    """For a package that serves nothing as it is installed."""
    tmpfiles: str = ""
    """The file of tmpfiles.d that each boot applies."""


def _http(path: str, port: int = 80) -> str:
    return f"curl -sSf --noproxy '*' http://127.0.0.1:{port}{path}"


SERVICES = {
    "nginx": Service(
        "nginx",
        ("/etc/nginx", "/var/lib/nginx", "/var/log/nginx", "/var/www"),
        serves=_http("/"),
        change=Change(
            """mkdir /var/www/html/new; echo new >/var/www/html/new/page.txt
            echo 'location /old { alias /var/www/html/new; }' >/etc/nginx/snippets/old.conf
            sed -i 's|^\\sserver_name _;|& include snippets/old.conf;|' /etc/nginx/sites-available/default""",
            HANG_UP,
            _http("/old/page.txt"),
        ),
        log=Log("/var/log/nginx/access.log", "kill -USR1 $MAINPID", _http("/")),
    ),
    "redis": Service(
        "redis-server",
        ("/etc/redis", "/var/lib/redis", "/var/log/redis"),
        serves="redis-cli ping | grep PONG",
        log=Log("/var/log/redis/redis-server.log", ":", "redis-cli bgsave"),
        data=Data("redis-cli set key kept | grep OK", "redis-cli get key | grep kept"),
    ),
    "haproxy": Service(
        "haproxy",
        ("/etc/haproxy", "/var/lib/haproxy"),
        configure=r"""printf 'frontend trial\n bind 127.0.0.1:80\n http-request return content-type text/plain %s\n' \
            'string first' >>/etc/haproxy/haproxy.cfg""",
        tmpfiles="haproxy.conf",
        serves=_http("/"),
        change=Change(
            "sed -i s/first/second/ /etc/haproxy/haproxy.cfg", "kill -USR2 $MAINPID", _http("/") + " | grep second"
        ),
    ),
    "mosquitto": Service(
        "mosquitto",
        ("/etc/mosquitto", "/var/lib/mosquitto", "/var/log/mosquitto"),
        serves="mosquitto_pub -h 127.0.0.1 -q 1 -t trial -m served",
        change=Change(
            "echo 'log_type all' >/etc/mosquitto/conf.d/trial.conf",
            HANG_UP,
            "mosquitto_pub -h 127.0.0.1 -t a -m b && grep 'Received PUBLISH' /var/log/mosquitto/mosquitto.log",
        ),
        log=Log("/var/log/mosquitto/mosquitto.log", HANG_UP, "mosquitto_pub -h 127.0.0.1 -t a -m b"),
        data=Data(
            "mosquitto_pub -h 127.0.0.1 -q 1 -r -t key -m kept",
            "mosquitto_sub -h 127.0.0.1 -t key -C 1 -W 1 | grep kept",
        ),
    ),
}
