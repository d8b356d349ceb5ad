"""Message brokers and queues."""

import signal

from tests.services.service import HANG_UP, Change, Data, Lacks, LogFile, Output, Service, renamed, say

_PUBLISH = "mosquitto_pub -h 127.0.0.1 -q 1 -t trial -m served"
_AMQP = "--url amqp://127.0.0.1"


def _nats(*lines: str) -> str:
    """It does not hang up by itself."""
    text = "".join(f"{line}\\r\\n" for line in ("CONNECT {}", *lines))
    return f"(printf '{text}'; sleep .5) | nc -N 127.0.0.1 4222"


def _stream(action: str, request: str) -> str:
    return _nats("SUB reply 1", f"PUB $JS.API.STREAM.{action}.kept reply {len(request)}", request)


SERVICES = {
    "mosquitto": Service(
        "mosquitto",
        folders=("/var/lib/mosquitto", "/var/log/mosquitto"),
        serves=_PUBLISH,
        change=Change(
            "echo 'log_type all' >/etc/mosquitto/conf.d/trial.conf",
            HANG_UP,
            f"{_PUBLISH}; tail -4 /var/log/mosquitto/mosquitto.log | grep 'Received PUBLISH'",
        ),
        log=LogFile("/var/log/mosquitto/mosquitto.log", renamed(HANG_UP), _PUBLISH),
        data=Data(
            "mosquitto_pub -h 127.0.0.1 -q 1 -r -t key -m kept",
            "mosquitto_sub -h 127.0.0.1 -t key -C 1 -W 1 | grep kept",
        ),
    ),
    "rabbitmq": Service(
        "rabbitmq-server",
        folders=("/var/lib/rabbitmq", "/var/log/rabbitmq"),
        serves=f"amqp-declare-queue {_AMQP} -q served",
        change=Change(
            "echo '[rabbitmq_consistent_hash_exchange].' >/etc/rabbitmq/enabled_plugins",
            "rabbitmq-plugins enable --online rabbitmq_consistent_hash_exchange",
            "rabbitmqctl eval 'rabbit_plugins:active().' | grep consistent_hash",
        ),
        log=LogFile(
            "/var/log/rabbitmq/rabbit@$(hostname -s).log", renamed(":"), f"amqp-declare-queue {_AMQP} -q served"
        ),
        data=Data(
            f"amqp-declare-queue {_AMQP} -d -q kept; amqp-publish {_AMQP} -p -r kept -b 42",
            f"amqp-get {_AMQP} -q kept | grep 42",
        ),
    ),
    "nats": Service(
        "nats-server",
        configure="""install -d -o nats /var/lib/nats
            echo 'jetstream {store_dir: /var/lib/nats}' >>/etc/nats-server.conf""",
        serves=_nats("SUB trial 1", "PUB trial 6", "served") + " | grep served",
        change=Change("echo 'max_payload: 7777' >>/etc/nats-server.conf", HANG_UP, _nats() + " | grep :7777"),
        log=Output(HANG_UP, "Reloaded server configuration"),
        data=Data(_stream("CREATE", '{"name":"kept"}') + " | grep created", _stream("INFO", "") + " | grep created"),
        stop=signal.SIGINT,
    ),
    "beanstalkd": Service(
        "beanstalkd",
        folders=("/var/lib/beanstalkd",),
        configure="""echo 'BEANSTALKD_EXTRA="-V -b /var/lib/beanstalkd"' >>/etc/default/beanstalkd""",
        serves=say(11300, "stats", "quit") + " | grep uptime",
        change=Lacks("its settings are its arguments, which become the policy's"),
        log=Output(":", "accept"),
        data=Data(
            say(11300, "put 0 0 60 4", "kept", "quit") + " | grep INSERTED",
            say(11300, "peek-ready", "quit") + " | grep kept",
        ),
    ),
}
