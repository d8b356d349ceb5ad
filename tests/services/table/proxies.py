"""Proxies and caches, each in front of a server that is outside the sandbox."""

import signal

from tests.services.service import (
    HANG_UP,
    NEIGHBOUR,
    Change,
    Lacks,
    LogFile,
    Output,
    Service,
    SystemLog,
    http,
    renamed,
)

_ORIGIN = "mkdir site; echo first >site/index.html; exec busybox httpd -f -h site -p 8080"
_DATABASE = """exec setpriv --reuid postgres --regid postgres --init-groups /usr/lib/postgresql/15/bin/postgres \
    --config-file=/etc/postgresql/15/main/postgresql.conf --unix-socket-directories= --external-pid-file= \
    --dynamic-shared-memory-type=sysv"""
_IN_MEMORY = Lacks("its cache is in memory")


def _through(port: int, options: str = "") -> str:
    return f"curl -sSf -m 20 {options} -x 127.0.0.1:{port} http://{NEIGHBOUR}:8080/"


def _pooled(database: str) -> str:
    return f"PGPASSWORD=word psql -XAt -h 127.0.0.1 -p 6432 -U postgres -d {database} -c 'select 42' | grep 42"


SERVICES = {
    "haproxy": Service(
        "haproxy",
        folders=("/var/lib/haproxy",),
        tmpfiles="haproxy.conf",
        configure=rf"""printf 'listen trial\n bind 127.0.0.1:80\n server origin {NEIGHBOUR}:8080\n' \
            >>/etc/haproxy/haproxy.cfg""",
        neighbour=_ORIGIN,
        serves=http("/") + " | grep first",
        change=Change(
            "echo ' http-response set-header Trial second' >>/etc/haproxy/haproxy.cfg",
            "kill -USR2 $MAINPID",
            http("/") + " -i | grep second",
        ),
        log=SystemLog(http("/?logged"), "GET /?logged"),
        data=Lacks("it keeps nothing"),
    ),
    "squid": Service(
        "squid",
        folders=("/var/log/squid", "/var/spool/squid"),
        tmpfiles="squid.conf",
        files={"/etc/squid/conf.d/quick.conf": "shutdown_lifetime 1 second\n"},
        neighbour=_ORIGIN,
        serves=_through(3128) + " | grep first",
        change=Change(
            "echo 'reply_header_add Trial second' >/etc/squid/conf.d/trial.conf",
            HANG_UP,
            _through(3128, "-i") + " | grep second",
        ),
        log=LogFile("/var/log/squid/access.log", renamed("kill -USR1 $MAINPID"), _through(3128)),
        data=_IN_MEMORY,
    ),
    "varnish": Service(
        "varnish",
        folders=("/var/lib/varnish",),
        neighbour=_ORIGIN,
        serves=http("/", 6081) + " | grep first",
        change=Change(
            """echo 'sub vcl_deliver { set resp.http.Trial = "second"; }' >>/etc/varnish/default.vcl""",
            "/usr/share/varnish/varnishreload",
            http("/", 6081) + " -i | grep second",
        ),
        log=Output(":", "Child starts"),
        data=_IN_MEMORY,
    ),
    "pgbouncer": Service(
        "pgbouncer",
        folders=("/var/lib/postgresql", "/var/log/postgresql"),
        tmpfiles="postgresql-common.conf",
        files={"/etc/pgbouncer/userlist.txt": '"postgres" "word"\n'},
        configure=r"""sed -i '1i host all postgres 127.0.0.1/32 trust' /etc/postgresql/15/main/pg_hba.conf
            sed -i 's/^\[databases\]/&\npostgres = host=127.0.0.1/' /etc/pgbouncer/pgbouncer.ini""",
        neighbour=_DATABASE,
        serves=_pooled("postgres"),
        change=Change(
            "sed -i '/^postgres =/a second = host=127.0.0.1 dbname=postgres' /etc/pgbouncer/pgbouncer.ini",
            HANG_UP,
            _pooled("second"),
        ),
        log=LogFile("/var/log/postgresql/pgbouncer.log", renamed(HANG_UP), _pooled("postgres")),
        data=Lacks("it keeps nothing"),
        stop=signal.SIGINT,
    ),
}
