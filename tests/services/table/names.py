"""Name servers. Those that resolve ask a neighbour, in place of the internet's."""

from tests.services.service import HANG_UP, NEIGHBOUR, Change, Data, Lacks, Service, SystemLog

_UPSTREAM = f"exec dnsmasq -k -C /dev/null -x '' -R -z -a {NEIGHBOUR} --address=/trial.example/192.0.2.1"
_IN_MEMORY = Lacks("its cache is in memory")
_ZONE = """$TTL 60
@ SOA ns root 1 60 60 60 60
@ NS ns
ns A 192.0.2.1
"""


def _resolves(name: str, address: str) -> str:
    ask = f"dig +short +tries=1 +time=1 @127.0.0.1 {name}"
    return f"{ask} | grep -x {address}; {ask} +tcp | grep -x {address}"


SERVICES = {
    "unbound": Service(
        "unbound",
        folders=("/var/lib/unbound",),
        files={
            "/etc/unbound/unbound.conf.d/forward.conf": "server:\n domain-insecure: trial.example\n"
            f"forward-zone:\n name: .\n forward-addr: {NEIGHBOUR}\n"
        },
        neighbour=_UPSTREAM,
        serves=_resolves("$$.trial.example", "192.0.2.1"),
        change=Change(
            r"""printf 'server:\n local-data: "new.test A 192.0.2.2"\n' >/etc/unbound/unbound.conf.d/trial.conf""",
            HANG_UP,
            _resolves("new.test", "192.0.2.2"),
        ),
        log=SystemLog("unbound-control -s $(find /run -name unbound.ctl) reload", "Restart of unbound"),
        data=_IN_MEMORY,
    ),
    "dnsmasq": Service(
        "dnsmasq",
        tmpfiles="dnsmasq.conf",
        # The neighbour has port 53 of another of this machine's addresses.
        files={"/etc/dnsmasq.d/local.conf": "bind-interfaces\nlisten-address=127.0.0.1\n"},
        neighbour=_UPSTREAM,
        serves=_resolves("$$.trial.example", "192.0.2.1"),
        change=Change("echo '192.0.2.2 new.test' >>/etc/hosts", HANG_UP, _resolves("new.test", "192.0.2.2")),
        log=SystemLog("kill -USR1 $MAINPID", "queries forwarded"),
        data=_IN_MEMORY,
    ),
    "bind": Service(
        "named",
        folders=("/var/cache/bind", "/var/lib/bind"),
        tmpfiles="named.conf",
        files={"/var/lib/bind/db.trial": _ZONE},
        configure="""sed -i 's/dnssec-validation auto;/dnssec-validation no; recursion no; notify no;/' \
                /etc/bind/named.conf.options
            echo 'zone "trial.example" { type primary; file "/var/lib/bind/db.trial"; allow-update { 127.0.0.1; }; };' \
                >>/etc/bind/named.conf.local""",
        serves=_resolves("ns.trial.example", "192.0.2.1"),
        change=Change(
            """sed s/2.1$/2.2/ /var/lib/bind/db.trial >/etc/bind/db.new
            echo 'zone "new.test" { type primary; file "/etc/bind/db.new"; };' >>/etc/bind/named.conf.local""",
            "rndc reload",
            _resolves("ns.new.test", "192.0.2.2"),
        ),
        log=SystemLog("rndc flush", "flushing caches"),
        data=Data(
            r"printf 'server 127.0.0.1\nupdate add kept.trial.example 60 A 192.0.2.3\nsend\n' | nsupdate",
            _resolves("kept.trial.example", "192.0.2.3"),
        ),
    ),
}
