"""A pod, asked for through containerd's CRI as a kubelet would. The numbers are the fields of `runtime.v1`."""

import json
import struct
import subprocess

import pytest

from tests.containers.engines import succeeds
from tests.support.oci import RUNTIME
from tests.support.runner import wait_until

IMAGE = "localhost/box:1"
SETTINGS = """
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{image}"
restrict_oom_score_adj = true
cni = {{bin_dir = "/usr/lib/cni", conf_dir = "{home}/networks"}}
[plugins."io.containerd.grpc.v1.cri".containerd]
default_runtime_name = "liteshield"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.liteshield]
runtime_type = "io.containerd.runc.v2"
pod_annotations = ["io.liteshield.policy"]
options = {{BinaryName = "{runtime}"}}
"""
BRIDGE = {"type": "bridge", "isGateway": True, "ipam": {"type": "host-local", "subnet": "192.0.2.0/24"}}


def varint(number):
    return bytes([number & 0x7F | 0x80]) + varint(number >> 7) if number > 0x7F else bytes([number])


def encode(message):
    encoded = b""
    for field, values in message.items():
        for value in values if isinstance(values, list) else [values]:
            if isinstance(value, int):
                encoded += varint(field << 3) + varint(value)
            else:
                content = encode(value) if isinstance(value, dict) else value.encode()
                encoded += varint(field << 3 | 2) + varint(len(content)) + content
    return encoded


@pytest.fixture(scope="module")
def cri(host, image):
    """Calls a method, and returns the answer's first field if that is text of under 128 bytes."""
    home = host.directory
    (home / "networks").mkdir()
    (home / "networks/pods.conflist").write_text(
        json.dumps({"cniVersion": "0.4.0", "name": "pods", "plugins": [BRIDGE]})
    )
    (home / "containerd.toml").write_text(SETTINGS.format(image=IMAGE, home=home, runtime=RUNTIME))

    def call(method, message):
        request = encode(message)
        (home / "request").write_bytes(struct.pack(">BI", 0, len(request)) + request)
        headers = host.run(
            *("curl", "--silent", "--http2-prior-knowledge", "--unix-socket", "/run/containerd/containerd.sock"),
            *("--header", "content-type: application/grpc", "--data-binary", f"@{home}/request"),
            *("--dump-header", "-", "--output", home / "answer", f"http://localhost/runtime.v1.{method}"),
            timeout=90,
        ).stdout
        assert "grpc-status: 0" in headers, headers
        answer = (home / "answer").read_bytes()[5:]
        return answer[2 : 2 + answer[1]].decode(errors="replace") if answer[:1] == b"\n" else ""

    words = ("containerd", "--config", home / "containerd.toml")
    with host.start(*words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL):
        wait_until(lambda: host.run("ctr", "version").status == 0, "containerd answers")
        succeeds(host.run("ctr", "--namespace", "k8s.io", "images", "import", image))
        wait_until(lambda: call("ImageService/ImageStatus", {1: {1: IMAGE}}), "the image is known")
        yield call


def test_a_pod_serves_on_its_address_and_leaves_nothing(cri, host, cgroup):
    (host.directory / "termination-log").touch(0o666)
    pod_config = {1: {1: "web", 2: "1", 3: "default"}, 2: "web", 3: "/run/logs", 8: {1: cgroup}}
    pod = cri("RuntimeService/RunPodSandbox", {1: pod_config})

    def start(name, user, *command):
        resources = {1: 100_000, 2: 100_000, 3: 102, 4: 256 << 20}
        security = {3: {2: 1}, 5: {1: user}, 13: ["/proc/kcore", "/sys/firmware"], 14: ["/proc/sys"], 15: {}}
        log = {1: "/dev/termination-log", 2: str(host.directory / "termination-log")}
        config = {1: {1: name}, 2: {1: IMAGE}, 3: list(command), 7: log, 11: name, 15: {1: resources, 2: security}}
        container = cri("RuntimeService/CreateContainer", {1: pod, 2: config, 3: pod_config})
        cri("RuntimeService/StartContainer", {1: container})
        return container

    try:
        start("server", 0, "sh", "-c", "httpd -h /www; echo up | tee /dev/termination-log; sleep 1000")
        sidecar = start("sidecar", 1500, "sleep", "1000")
        wait_until(lambda: "stdout F up" in host.run("cat", "/run/logs/server").stdout, "it has started")
        assert host.run("curl", "--silent", "http://192.0.2.2/").output == "served\n"
        probe = ["sh", "-c", "id -u; hostname; cat /dev/termination-log; wget -qO- 127.0.0.1"]
        assert cri("RuntimeService/ExecSync", {1: sidecar, 2: probe}) == "1500\nweb\nup\nserved\n"
    finally:
        cri("RuntimeService/StopPodSandbox", {1: pod})
        cri("RuntimeService/RemovePodSandbox", {1: pod})
    assert host.run("find", "/run", "-path", "/run/containerd/runc/k8s.io/*").output == ""
    wait_until(lambda: host.run("pgrep", "^liteshield").status == 1, "every process has ended")
