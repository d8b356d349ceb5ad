"""Docker Compose files. They are short, because reading YAML is slow, and in JSON, to be changed as trees."""

import json

from tests.fuzz.seeds.files import files

WRITTEN_PASSWORD = "Tr0ub4dor-3"


def project(keys, other=None, beside=(), options="", **sections):
    """The service `a` has `keys`, and `b` has `other`."""
    services = {"a": {"image": "app"} | keys} | ({} if other is None else {"b": {"image": "db:${TAG}"} | other})
    return files(json.dumps({"services": services, **sections}), beside, options)


def processes():
    yield project(
        {"command": "run -x 'a b' $$HOME", "user": "7:8", "working_dir": "/srv", "hostname": "h"}, name="Shop"
    )
    yield project({"entrypoint": [""], "command": ["no", "1.10", "a: #b", None], "user": "www:mail", "init": True})
    yield project({"environment": {"A": "no", "B": None, "C": "${EMPTY:-x}${TAG:+y}${UNSET}${TAG:?z}"}}, models={})
    yield project({"privileged": True, "cap_drop": ["ALL"], "x-a": 1}, beside={"compose.override.yaml": ""})
    yield project({"env_file": ["a.env", {"path": "b.env", "required": False}]}, beside={"a.env": "A=1\nB='$A'"})
    variables = {".env": "TOP=${TAG}", "a.env": 'export A="$TOP\\n"\nTAG', "b.env": "B='1'\nTAG"}
    yield project({"env_file": ["a.env", {"path": "b.env", "format": "raw"}]}, beside=variables)


def credentials():
    variables = [f"DB_PASSWORD={WRITTEN_PASSWORD}", "URL=pg://u:${API_TOKEN}@h", "A=${LATER_SECRET:?}", "API_TOKEN"]
    words = ["run", f"--password={WRITTEN_PASSWORD}", "$API_TOKEN:$DB_PASSWORD", "{$DB_PASSWORD}", "-x=$API_TOKEN"]
    sources = {"s": {"file": "key.txt"}, "t": {"environment": "DB_PASSWORD"}, "u": {"external": True}}
    wanted = ["s", "u", {"source": "t", "target": "/etc/t"}]
    configs = {"c": {"content": "key $API_TOKEN"}, "d": {"environment": "TAG"}, "e": {"file": "key.txt"}, "f": {}}
    for options in ("", "printed"):
        yield project({"environment": variables}, {"env_file": ".env"}, options=options)
        yield project({"command": words}, options=options)
        yield project({"secrets": wanted}, beside={"key.txt": "k"}, options=options, secrets=sources)
    yield project(
        {"configs": ["c", "d", "f", {"source": "e", "target": "/e"}]}, beside={"key.txt": ""}, configs=configs
    )


def lifecycles():
    check = {"test": ["CMD", "ping", "-p$DB_PASSWORD"], "interval": "1m30s", "retries": 7, "start_period": "5s"}
    yield project({"depends_on": ["b"], "restart": "on-failure:3", "stop_signal": "SIGQUIT"}, {"healthcheck": check})
    job = {"healthcheck": {"test": "a || b"}, "restart": "always", "scale": 2}
    yield project({"depends_on": {"b": {"condition": "service_completed_successfully"}}}, job)
    waits = {"b": {"condition": "service_healthy"}, "c": {"required": False}}
    yield project(
        {"depends_on": waits, "stop_grace_period": "1s", "stop_signal": "X"}, {"healthcheck": {"disable": True}}
    )
    yield project({"links": ["b:db"]}, {"profiles": ["debug"]})
    yield project({"profiles": ["debug"]}, {"provider": {"type": "model"}}, options="profiles")
    limits = {"limits": {"cpus": "0.5", "memory": "1g", "pids": 90}}
    yield project(
        {"deploy": {"replicas": 2, "resources": limits, "restart_policy": {"condition": "any"}}}, {"scale": 0}
    )
    yield project({"mem_limit": "1gb", "cpu_quota": 50000, "cpuset": "0", "ulimits": {"nofile": {"hard": 1 << 20}}})


def networks():
    ports = ["8080:80", "[::1]:53:53/udp", "9000-9001:80-81", "3000", {"target": 1, "published": "81", "mode": "host"}]
    yield project({"ports": ports}, {"expose": [80, "90-91/tcp"]})
    yield project({"environment": ["DB_HOST=shop-db"]}, {"container_name": "shop-db", "hostname": "db"})
    options = {"com.docker.network.bridge.host_binding_ipv4": "127.0.0.1", "com.docker.network.bridge.enable_icc": "no"}
    defined = {"inner": {"internal": True}, "local": {"driver_opts": options}}
    closed = {"networks": {"inner": {"aliases": ["api"]}}, "ports": ["1:2"]}
    yield project({"networks": ["inner", "local"], "ports": ["81:80"]}, closed, networks=defined)
    yield project({"network_mode": "host"}, {"network_mode": "none"})


def storage():
    yield project({"volumes": ["..:/src", "/src/cache", "/etc:/e", "/usr/bin:/b", "~/.ssh:/k:ro"]}, options="above")
    yield project({"tmpfs": "/run:size=1m,noexec", "shm_size": "2g", "read_only": True, "build": "."}, {"build": {}})
    defined = {"v": {"name": "n"}, "w": {"external": True}, "d": {"driver_opts": {"o": "bind,ro", "device": "/srv"}}}
    yield project({"volumes": ["v:/v", "w:/w:ro,z", "d:/d"]}, volumes=defined)
    bind = {"type": "bind", "source": "./s", "target": "/s", "bind": {"create_host_path": True}}
    others = [{"type": kind, "source": "x", "target": f"/{kind}"} for kind in ("tmpfs", "image", "npipe")]
    yield project({"volumes": [bind, {"source": "v", "target": "/v", "volume": {"subpath": "p"}}]}, volumes={"v": None})
    yield project({"volumes": others})
    yield project({"volumes_from": ["b:ro", "container:c"]}, {"volumes": ["/data"], "scale": 2})


def several_files():
    other = json.dumps({"services": {"c": {"image": "x:$V", "command": ["old"], "volumes": ["./d:/d"], "user": "1"}}})
    beside = {"lib/other.yaml": other, "lib/.env": "V=2", "a.env": "V=3"}
    yield project({}, beside=beside, include=["lib/other.yaml", "compose.yaml"])
    yield project({}, beside=beside, include=[{"path": "lib/other.yaml", "env_file": "a.env"}])
    own = {"command": ["new"], "volumes": ["/e"], "user": None}
    yield project({"extends": {"file": "lib/other.yaml", "service": "c"}, **own}, {"extends": "a"}, beside=beside)
    yield files("x-all: &all\n  image: app\nservices:\n  A.b:\n    <<: *all\n    command: >\n      run\n  '1': *all\n")


def refusals():
    faults = [{"enviroment": []}, {"extends": "a"}, {"extends": "c"}, {"volumes": ["v:/v"]}, {"volumes": ["C:\\d:/d"]}]
    faults += [{"ports": [each]} for each in ("1-3:1-2", "70000:80", "/")]
    faults += [{"hostname": each} for each in ("${A:?x}", "$A_TOKEN", "${A", "${}", ["a"], "\0")]
    faults += [
        {"env_file": "gone"},
        {"command": "'"},
        {"entrypoint": ""},
        {"restart": "x"},
        {"scale": "x"},
        {"scale": 0},
    ]
    faults += [{"mem_limit": "lots"}, {"read_only": "x"}, {"image": ""}, {"volumes_from": ["a"]}, {"deploy": 1}]
    faults += [{"healthcheck": {"test": ["x"]}}, {"stop_grace_period": "x"}, {"environment": {"A": []}}]
    yield from map(project, faults)
    yield from map(files, ("", "[]", "workloads: {}", "services: []", "name: a", "services: {a: 1}", "include: [x]"))


def past_findings():
    yield project({"image": "org/app", "build": "."}, {"image": "org_app", "build": "."})
    yield project({"image": None, "build": "."}, {"image": "a", "pull_policy": "never"})
    lenders = {f"s{step}": {"profiles": ["x"], "volumes_from": [f"s{step + 1}"] * 6} for step in range(15)}
    yield project({}, services={"a": {"image": "a", "volumes_from": ["s0"]}, **lenders, "s15": {"scale": 0}})


def seeds():
    for group in (processes, credentials, lifecycles, networks, storage, several_files, refusals, past_findings):
        yield from group()
