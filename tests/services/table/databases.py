"""Databases and caches."""

import signal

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
    say,
)

MONGODB = "/opt/liteshield-tests/mongodb"
"""Debian has none, so scripts/setup-system puts conda-forge's here. That comes without a unit or settings."""
_MONGODB_UNIT = f"""[Service]
User=mongodb
StateDirectory=mongodb
LogsDirectory=mongodb
ExecStart={MONGODB}/bin/mongod --config /etc/mongod.conf
"""
_MONGODB_SETTINGS = """storage: {dbPath: /var/lib/mongodb}
systemLog: {destination: file, path: /var/log/mongodb/mongod.log, logAppend: true, logRotate: reopen}
"""
_NO_RELOAD = Lacks("it reads its settings only as it starts")


def _psql(statement: str) -> str:
    return f'setpriv --reuid postgres --regid postgres --init-groups psql -XAtc "{statement}"'


def _mongo(statement: str) -> str:
    client = "import pymongo; client = pymongo.MongoClient('127.0.0.1', serverSelectionTimeoutMS=3000)"
    return f'{MONGODB}/bin/python -c "{client}; {statement}"'


SERVICES = {
    "redis": Service(
        "redis-server",
        folders=("/var/lib/redis", "/var/log/redis"),
        serves="redis-cli ping | grep PONG",
        change=Change(
            "echo 'appendonly yes' >>/etc/redis/redis.conf",
            "redis-cli config set appendonly yes | grep OK",
            "redis-cli config get appendonly | grep yes; test -s /var/lib/redis/appendonlydir/appendonly.aof.manifest",
        ),
        log=LogFile("/var/log/redis/redis-server.log", renamed(":"), "redis-cli bgsave"),
        data=Data("redis-cli set key kept | grep OK", "redis-cli get key | grep kept"),
    ),
    "postgresql": Service(
        "postgresql@15-main",
        folders=("/var/lib/postgresql", "/var/log/postgresql"),
        tmpfiles="postgresql-common.conf",
        serves=_psql("select 1") + "; pg_isready -h 127.0.0.1",
        change=Change(
            "echo 'work_mem = 7MB' >/etc/postgresql/15/main/conf.d/trial.conf",
            HANG_UP,
            _psql("show work_mem") + " | grep 7MB",
        ),
        log=LogFile("/var/log/postgresql/postgresql-15-main.log", TRUNCATED, _psql("checkpoint")),
        data=Data(_psql("create table kept as select 42"), _psql("table kept") + " | grep 42"),
        stop=signal.SIGINT,
    ),
    "mariadb": Service(
        "mariadb",
        folders=("/var/lib/mysql",),
        tmpfiles="mariadb.conf",
        serves="mariadb -e 'select 1'",
        change=Change(
            r"printf '[mysqld]\ngeneral_log\ngeneral_log_file=mariadb.log\n' >/etc/mysql/mariadb.conf.d/99-trial.cnf",
            """mariadb -e "set global general_log_file = 'mariadb.log', general_log = on" """,
            "mariadb -Ne 'select @@general_log' | grep 1",
        ),
        log=LogFile("/var/lib/mysql/mariadb.log", renamed("mariadb-admin flush-general-log"), "mariadb -e 'select 1'"),
        data=Data(
            "mariadb -e 'create database trial; create table trial.kept as select 42 as answer'",
            "mariadb -e 'select * from trial.kept' | grep 42",
        ),
    ),
    "mongodb": Service(
        "mongod",
        files={"/etc/systemd/system/mongod.service": _MONGODB_UNIT, "/etc/mongod.conf": _MONGODB_SETTINGS},
        configure="id mongodb || useradd --system --user-group mongodb",
        serves=_mongo("client.admin.command('ping')"),
        change=Change(
            "echo 'operationProfiling: {slowOpThresholdMs: 77}' >>/etc/mongod.conf",
            _NO_RELOAD,
            _mongo("assert client.trial.command('profile', -1)['slowms'] == 77"),
        ),
        log=LogFile("/var/log/mongodb/mongod.log", renamed("kill -USR1 $MAINPID"), _mongo("client.server_info()")),
        data=Data(_mongo("client.trial.kept.insert_one({'a': 42})"), _mongo("assert client.trial.kept.find_one()")),
    ),
    "memcached": Service(
        "memcached",
        tmpfiles="memcached.conf",
        serves=say(11211, "set a 0 0 4", "kept", "get a", "quit") + " | grep kept",
        change=Change(
            "sed -i 's/^-m 64/-m 32/' /etc/memcached.conf",
            _NO_RELOAD,
            say(11211, "stats settings", "quit") + " | grep 'maxbytes 33554432'",
        ),
        log=Output(say(11211, "verbosity 2", "get logged", "verbosity 0", "quit"), "get logged"),
        data=Lacks("its cache is in memory"),
    ),
    "etcd": Service(
        "etcd",
        folders=("/var/lib/etcd",),
        serves="etcdctl endpoint health",
        change=Lacks("its settings are its unit's variables, which become the policy's"),
        log=Output("etcdctl defrag", "defragment"),
        data=Data("etcdctl put key kept", "etcdctl get key | grep kept"),
    ),
    "influxdb": Service(
        "influxdb",
        folders=("/var/lib/influxdb",),
        serves="influx -execute 'show databases'",
        change=Change(
            r"sed -i 's/^\[http\]/&\nmax-body-size = 77/' /etc/influxdb/influxdb.conf",
            _NO_RELOAD,
            "curl -s 'http://127.0.0.1:8086/write?db=trial' -d $(seq -s, 50) | grep 'Too Large'",
        ),
        log=Output(http("/ping?logged", 8086), "GET /ping?logged"),
        data=Data(
            "influx -execute 'create database trial'; influx -database trial -execute 'insert kept answer=42'",
            "influx -database trial -execute 'select answer from kept' | grep ' 42'",
        ),
    ),
}
