"""Application servers, each with a small application. Gunicorn and Node come without a unit."""

from tests.services.service import (
    HANG_UP,
    TRUNCATED,
    Change,
    Data,
    Lacks,
    LogFile,
    Service,
    http,
    renamed,
    renamed_and_made,
)

_UNIT = """[Service]
User=www-data
WorkingDirectory=/srv/notes
StateDirectory=notes
LogsDirectory=notes
Environment=NOTES_TITLE=notes
ExecStart={}
ExecReload=/bin/kill -HUP $MAINPID
"""
_PYTHON_APPLICATION = """import os, pathlib

def application(request, respond):
    note = pathlib.Path(os.environ["STATE_DIRECTORY"], "note")
    if request["QUERY_STRING"]:
        note.write_text(request["QUERY_STRING"])
    respond("200 OK", [])
    words = os.environ["NOTES_TITLE"], os.environ["GREETING"], note.read_text() if note.exists() else ""
    return [" ".join(words).encode()]
"""
_GUNICORN_SETTINGS = """workers = 2
accesslog = "/var/log/notes/access.log"
raw_env = ["GREETING=first"]
"""
_NODE_APPLICATION = """const fs = require("fs"), note = process.env.STATE_DIRECTORY + "/note";
let settings, log;
function load() {
    settings = JSON.parse(fs.readFileSync("settings.json"));
    log?.end();
    log = fs.createWriteStream(process.env.LOGS_DIRECTORY + "/access.log", {flags: "a"});
}
load();
process.on("SIGHUP", load);
require("http").createServer(async (request, response) => {
    const text = request.url.split("?")[1];
    if (text) await fs.promises.writeFile(note, text);
    log.write(request.url + "\\n");
    const kept = await fs.promises.readFile(note).catch(() => "");
    response.end(`${process.env.NOTES_TITLE} ${settings.greeting} ${kept}`);
}).listen(8000, "127.0.0.1");
"""
_PHP_PAGE = """<?php
session_id("trial");
session_start();
if ($_SERVER["QUERY_STRING"]) $_SESSION["note"] = $_SERVER["QUERY_STRING"];
echo "limit ", ini_get("memory_limit"), " ", $_SESSION["note"] ?? "";
"""
_JAVA_PAGE = """<%@ page import="java.nio.file.*" %><%
Path note = Path.of(application.getAttribute("jakarta.servlet.context.tempdir").toString(), "note");
if (request.getQueryString() != null) Files.writeString(note, request.getQueryString());
%>note <%= Files.exists(note) ? Files.readString(note) : "" %>
"""
_SUPERVISOR = "supervisorctl -s unix://$(find /run -name supervisor.sock)"
"""A replay's is in a folder of /run, which the recorder names."""
_NOTE = Data(http("/?kept", 8000), http("/", 8000) + " | grep kept")


def _php(query: str = "") -> str:
    request = f"SCRIPT_FILENAME=/var/www/html/trial.php REQUEST_METHOD=GET QUERY_STRING={query}"
    return f"{request} cgi-fcgi -bind -connect /run/php/php8.2-fpm.sock"


SERVICES = {
    "php-fpm": Service(
        "php8.2-fpm",
        folders=("/var/lib/php",),
        tmpfiles="php8.2-fpm.conf",
        files={"/var/www/html/trial.php": _PHP_PAGE},
        serves=_php() + " | grep limit",
        change=Change(
            "echo memory_limit=77M >/etc/php/8.2/fpm/conf.d/99-trial.ini", "kill -USR2 $MAINPID", _php() + " | grep 77M"
        ),
        log=LogFile("/var/log/php8.2-fpm.log", renamed_and_made("kill -USR1 $MAINPID"), ":"),
        data=Data(_php("kept"), _php() + " | grep kept"),
    ),
    "gunicorn": Service(
        "notes",
        files={
            "/etc/systemd/system/notes.service": _UNIT.format("/usr/bin/gunicorn notes"),
            "/srv/notes/notes.py": _PYTHON_APPLICATION,
            "/srv/notes/gunicorn.conf.py": _GUNICORN_SETTINGS,
        },
        serves=http("/", 8000) + " | grep notes",
        change=Change("sed -i s/first/second/ /srv/notes/gunicorn.conf.py", HANG_UP, http("/", 8000) + "| grep second"),
        log=LogFile("/var/log/notes/access.log", renamed("kill -USR1 $MAINPID"), http("/", 8000)),
        data=_NOTE,
    ),
    "node": Service(
        "notes",
        files={
            "/etc/systemd/system/notes.service": _UNIT.format("/usr/bin/node notes.js"),
            "/srv/notes/notes.js": _NODE_APPLICATION,
            "/srv/notes/settings.json": '{"greeting": "first"}',
        },
        serves=http("/", 8000) + " | grep notes",
        change=Change("sed -i s/first/second/ /srv/notes/settings.json", HANG_UP, http("/", 8000) + " | grep second"),
        log=LogFile("/var/log/notes/access.log", renamed(HANG_UP), http("/", 8000)),
        data=_NOTE,
    ),
    "tomcat": Service(
        "tomcat10",
        folders=("/var/cache/tomcat10", "/var/lib/tomcat10", "/var/log/tomcat10"),
        serves=http("/", 8080),
        change=Change(
            f"""mkdir notes; cat >notes/index.jsp <<'PAGE'\n{_JAVA_PAGE}PAGE
            jar -cf notes.war -C notes .""",
            "mv notes.war /var/lib/tomcat10/webapps",
            http("/notes/", 8080) + " | grep note",
        ),
        log=LogFile("$(ls /var/log/tomcat10/localhost_access_log.*.txt | tail -1)", TRUNCATED, http("/", 8080)),
        data=Data(http("/notes/?kept", 8080), http("/notes/", 8080) + " | grep kept"),
    ),
    "supervisor": Service(
        "supervisor",
        folders=("/var/log/supervisor",),
        files={
            "/etc/supervisor/conf.d/site.conf": "[program:site]\ncommand=busybox httpd -f -p 8000 -h /srv/site\n",
            "/srv/site/index.html": "first\n",
        },
        serves=http("/", 8000) + " | grep first",
        change=Change(
            r"printf '[program:second]\ncommand=sleep 600\n' >/etc/supervisor/conf.d/trial.conf",
            f"{_SUPERVISOR} reload",
            f"{_SUPERVISOR} status second",
        ),
        log=LogFile(
            "/var/log/supervisor/supervisord.log", renamed("kill -USR2 $MAINPID"), f"{_SUPERVISOR} restart site"
        ),
        data=Lacks("it keeps nothing"),
    ),
}
