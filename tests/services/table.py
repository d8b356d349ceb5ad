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
    findings: tuple[str, ...] = ()
    """The rules that lint reports."""


def _http(path: str, port: int = 80) -> str:
    return f"curl -sSf --noproxy '*' http://127.0.0.1:{port}{path}"


def _sql(statement: str) -> str:
    return f"psql -h 127.0.0.1 -U postgres -Atc {statement!r}"


_PHP = "SCRIPT_FILENAME=/var/www/html/trial.php REQUEST_METHOD=GET cgi-fcgi -bind -connect /run/php/php8.2-fpm.sock"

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
    "postgresql": Service(
        "postgresql@15-main",
        ("/etc/postgresql", "/var/lib/postgresql", "/var/log/postgresql"),
        configure="sed -i '1i host all postgres 127.0.0.1/32 trust' /etc/postgresql/15/main/pg_hba.conf",
        tmpfiles="postgresql-common.conf",
        findings=("sensitive-source",),  # Its TLS key is in /etc/ssl/private.
        serves=_sql("select 1"),
        change=Change(
            "echo 'work_mem = 7MB' >/etc/postgresql/15/main/conf.d/trial.conf",
            HANG_UP,
            _sql("show work_mem") + " | grep 7MB",
        ),
        data=Data(_sql("create table kept as select 42; checkpoint"), _sql("table kept") + " | grep 42"),
    ),
    "memcached": Service(
        "memcached",
        (),
        tmpfiles="memcached.conf",
        serves=r"printf 'set a 0 0 4\r\nkept\r\nget a\r\nquit\r\n' | curl -s telnet://127.0.0.1:11211 | grep kept",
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
    "apache": Service(
        "apache2",
        ("/etc/apache2", "/var/cache/apache2", "/var/log/apache2", "/var/www"),
        serves=_http("/"),
        change=Change(
            """echo new >/var/www/html/new.txt
            echo 'Alias /old /var/www/html/new.txt' >/etc/apache2/conf-enabled/trial.conf""",
            "kill -USR1 $MAINPID",
            _http("/old"),
        ),
        log=Log("/var/log/apache2/access.log", "kill -USR1 $MAINPID", _http("/")),
    ),
    "caddy": Service(
        "caddy",
        ("/etc/caddy", "/var/lib/caddy", "/var/log/caddy"),
        serves=_http("/"),
        change=Change(
            "sed -i 's|^\\sfile_server|respond second|' /etc/caddy/Caddyfile",
            "caddy reload --config /etc/caddy/Caddyfile",
            _http("/") + " | grep -x second",
        ),
    ),
    "php-fpm": Service(
        "php8.2-fpm",
        ("/etc/php", "/var/log", "/var/www"),
        configure="""mkdir -p /var/www/html
            echo '<?php echo "limit ", ini_get("memory_limit");' >/var/www/html/trial.php""",
        tmpfiles="php8.2-fpm.conf",
        serves=f"{_PHP} | grep limit",
        change=Change(
            "echo memory_limit=77M >/etc/php/8.2/fpm/conf.d/99-trial.ini", "kill -USR2 $MAINPID", f"{_PHP} | grep 77M"
        ),
    ),
    "etcd": Service(
        "etcd",
        ("/var/lib/etcd",),
        serves="etcdctl endpoint health",
        data=Data("etcdctl put key kept", "etcdctl get key | grep kept"),
    ),
    "mariadb": Service(
        "mariadb",
        ("/var/lib/mysql",),
        tmpfiles="mariadb.conf",
        serves="mariadb -e 'select 1'",
        data=Data(
            "mariadb -e 'create database trial; create table trial.kept as select 42 as answer'",
            "mariadb -e 'select * from trial.kept' | grep 42",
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
