"""Message brokers and queues."""

import signal

from tests.services.service import (
    HANG_UP,
    Change,
    Data,
    Lacks,
    LogFile,
    Output,
    Service,
    renamed,
    say,
)

_PUBLISH = "mosquitto_pub -h 127.0.0.1 -q 1 -t trial -m served"
_STREAMS = "http://etherx.jabber.org/streams"
_ROSTER = "<iq type='{}' id='2'><query xmlns='jabber:iq:roster'>{}</query></iq>"
_AMQP = "--url amqp://127.0.0.1"


def _nats(*lines: str) -> str:
    """It does not hang up by itself."""
    text = "".join(f"{line}\\r\\n" for line in ("CONNECT {}", *lines))
    return f"(printf '{text}'; sleep .5) | nc -N 127.0.0.1 4222"


def _stream(action: str, request: str) -> str:
    return _nats("SUB reply 1", f"PUB $JS.API.STREAM.{action}.kept reply {len(request)}", request)


def _xmpp(host: str, request: str) -> str:
    """Logs in as trial, with the password `word`."""
    opening = f"<stream:stream to='{host}' xmlns='jabber:client' xmlns:stream='{_STREAMS}' version='1.0'>"
    login = "<auth xmlns='urn:ietf:params:xml:ns:xmpp-sasl' mechanism='PLAIN'>AHRyaWFsAHdvcmQ=</auth>"
    binding = "<iq type='set' id='1'><bind xmlns='urn:ietf:params:xml:ns:xmpp-bind'/></iq>"
    steps = "; ".join(f'printf "{step}"; sleep .5' for step in (opening + login, opening + binding + request))
    return f"({steps}) | nc -N 127.0.0.1 5222"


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
    "prosody": Service(
        "prosody",
        folders=("/var/lib/prosody", "/var/log/prosody"),
        configure="""sed -i '1i c2s_require_encryption = false; allow_unencrypted_plain_auth = true' \
                /etc/prosody/prosody.cfg.lua
            prosodyctl register trial localhost word""",
        serves=_xmpp("localhost", "") + " | grep '<jid>trial@localhost'",
        change=Change(
            """echo 'VirtualHost "second.test"' >/etc/prosody/conf.d/trial.cfg.lua""",
            "prosodyctl shell config reload; prosodyctl shell host activate second.test",
            _xmpp("second.test", "") + " | grep mechanisms",
        ),
        log=LogFile("/var/log/prosody/prosody.log", renamed(HANG_UP), _xmpp("localhost", "")),
        data=Data(
            _xmpp("localhost", _ROSTER.format("set", "<item jid='kept@localhost'/>")),
            _xmpp("localhost", _ROSTER.format("get", "")) + " | grep kept@",
        ),
    ),
}
