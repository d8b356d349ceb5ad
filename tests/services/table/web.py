"""Web servers."""

from tests.services.service import HANG_UP, Change, Data, Lacks, LogFile, Output, Service, http, renamed

_PAGE = {"/var/www/html/index.html": "first\n"}
_NO_DATA = Lacks("it only reads its pages")
_AUTHORITY = http("/pki/ca/local/certificates", 2019)

SERVICES = {
    "nginx": Service(
        "nginx",
        folders=("/var/lib/nginx", "/var/log/nginx"),
        files=_PAGE,
        serves=http("/") + " | grep first",
        change=Change(
            """mkdir /var/www/html/new; echo new >/var/www/html/new/page.txt
            echo 'location /old { alias /var/www/html/new; }' >/etc/nginx/snippets/old.conf
            sed -i 's|^\\sserver_name _;|& include snippets/old.conf;|' /etc/nginx/sites-available/default""",
            HANG_UP,
            http("/old/page.txt"),
        ),
        log=LogFile("/var/log/nginx/access.log", renamed("kill -USR1 $MAINPID"), http("/")),
        data=_NO_DATA,
    ),
    "apache": Service(
        "apache2",
        folders=("/var/cache/apache2", "/var/log/apache2"),
        files=_PAGE,
        serves=http("/") + " | grep first",
        change=Change(
            """echo new >/var/www/html/new.txt
            echo 'Alias /old /var/www/html/new.txt' >/etc/apache2/conf-enabled/trial.conf""",
            "kill -USR1 $MAINPID",
            http("/old"),
        ),
        log=LogFile("/var/log/apache2/access.log", renamed("kill -USR1 $MAINPID"), http("/")),
        data=_NO_DATA,
    ),
    "caddy": Service(
        "caddy",
        folders=("/var/lib/caddy", "/var/log/caddy"),
        serves=http("/"),
        change=Change(
            "sed -i 's|^\\sfile_server|respond second|' /etc/caddy/Caddyfile",
            "caddy reload --config /etc/caddy/Caddyfile",
            http("/") + " | grep -x second",
        ),
        log=Output(http("/config/", 2019), '"uri":"/config/"'),
        data=Data(f"{_AUTHORITY} >authority.pem", f"test -s authority.pem; {_AUTHORITY} | cmp - authority.pem"),
    ),
    "lighttpd": Service(
        "lighttpd",
        folders=("/var/cache/lighttpd", "/var/log/lighttpd"),
        tmpfiles="lighttpd.tmpfile.conf",
        files=_PAGE,
        serves=http("/") + " | grep first",
        change=Change(
            """echo new >/var/www/html/new.txt; lighty-enable-mod accesslog
            echo 'alias.url += ("/old" => "/var/www/html/new.txt")' >/etc/lighttpd/conf-enabled/99-trial.conf""",
            "kill -USR1 $MAINPID",
            http("/old"),
        ),
        log=LogFile("/var/log/lighttpd/access.log", renamed(HANG_UP), http("/")),
        data=_NO_DATA,
    ),
}
