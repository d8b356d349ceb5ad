"""Collectors of metrics and logs."""

from tests.services.service import HANG_UP, Change, Data, Lacks, Output, Service, http

_IS_UP = "curl -sSf http://127.0.0.1:9090/api/v1/query -d query=up==1"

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
}
