"""Collectors of metrics and logs."""

from tests.services.service import HANG_UP, Change, Data, Lacks, LogFile, Output, Service, http, renamed_and_made

_IS_UP = "curl -sSf http://127.0.0.1:9090/api/v1/query -d query=up==1"

_AGENT = "-v 2c -r 0 127.0.0.1"
_SYSTEM_NAME = ".1.3.6.1.2.1.1.5.0"


def _logged(protocol: str, facility: str, file: str) -> str:
    return f"logger -n 127.0.0.1 -P 514 {protocol} -p {facility}.info line$$; sleep .3; grep line$$ {file}"


SERVICES = {
    "prometheus": Service(
        "prometheus",
        folders=("/var/lib/prometheus",),
        neighbour="exec prometheus-node-exporter --collector.disable-defaults",
        serves=f"""{_IS_UP} | grep '"job":"node"'""",
        change=Change(
            "sed -i 's/job_name: .prometheus./job_name: second/' /etc/prometheus/prometheus.yml",
            HANG_UP,
            f"{_IS_UP} | grep second",
        ),
        log=Output(HANG_UP, "Completed loading of configuration file"),
        data=Data("date +%s.%N >moment", f"test -s moment; {_IS_UP} -d time=$(cat moment) | grep second"),
    ),
    "node_exporter": Service(
        "prometheus-node-exporter",
        folders=("/var/lib/prometheus",),
        serves=http("/metrics", 9100) + " | grep ^node_memory_MemTotal_bytes",
        change=Change(
            "echo 'trial 42' >/var/lib/prometheus/node-exporter/trial.prom",
            ":",
            http("/metrics", 9100) + " | grep -x 'trial 42'",
        ),
        log=Output(":", "Listening on"),
        data=Lacks("it keeps nothing"),
    ),
    "rsyslog": Service(
        "rsyslog",
        folders=("/var/spool/rsyslog",),
        # The kernel's log is the host's, and reading it would take it from the host's own reader. The two
        # files that are removed are about the folders of other packages.
        configure=r"""sed -i '/imklog/d; s/^#\(.*im\(udp\|tcp\)\)/\1/' /etc/rsyslog.conf
            rm -f /etc/rsyslog.d/49-haproxy.conf /etc/rsyslog.d/postfix.conf""",
        serves=_logged("--tcp", "user", "/var/log/user.log"),
        change=Change(
            "echo 'local3.* /var/log/second.log' >/etc/rsyslog.d/trial.conf",
            Lacks("it reads its settings only as it starts"),
            _logged("--udp", "local3", "/var/log/second.log"),
        ),
        log=LogFile("/var/log/syslog", renamed_and_made(HANG_UP), "logger -n 127.0.0.1 written"),
        data=Lacks("it keeps only its logs"),
    ),
    "snmpd": Service(
        "snmpd",
        folders=("/var/lib/snmp",),
        serves=f"snmpwalk -c public {_AGENT} .1.3.6.1.2.1 | grep 'Dock of the Bay'",
        change=Change(
            "echo 'rwcommunity private 127.0.0.1' >/etc/snmp/snmpd.conf.d/trial.conf",
            HANG_UP,
            f"snmpget -c private {_AGENT} {_SYSTEM_NAME}",
        ),
        log=Lacks("its unit lets it print only warnings, and it has none"),
        data=Data(
            f"snmpset -c private {_AGENT} {_SYSTEM_NAME} s kept",
            f"snmpget -c public {_AGENT} {_SYSTEM_NAME} | grep kept",
        ),
    ),
}
