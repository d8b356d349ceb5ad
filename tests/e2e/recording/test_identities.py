"""A recording names the users that the workload became or gave files to."""

import signal
import urllib.request
from pathlib import Path

import pytest

from tests.support.identity import ROOT, Identity, needs_root
from tests.support.recording import Recorder, read_messages_until, with_each_tracer
from tests.support.runner import TIMEOUT

pytestmark = needs_root


@pytest.fixture
def identity(identity: Identity) -> Identity:
    return ROOT


@with_each_tracer
def test_nginx_replays_with_the_user_of_its_workers(recorder: Recorder, work: Path, host_port: int) -> None:
    folders = "".join(
        f"{name}_temp_path {work}/{name};" for name in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    (work / "nginx.conf").write_text(
        f"user www-data; daemon off; pid {work}/pid; error_log stderr notice; events {{}}"
        f"http {{ access_log off; {folders} server {{ listen 127.0.0.1:{host_port}; return 200 served; }} }}"
    )
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    command = "--", "nginx", "-e", "stderr", "-c", work / "nginx.conf"
    for start in (recorder.start(*command), recorder.replay.start()):
        with start as server:
            read_messages_until(server, "start worker process")
            with direct.open(f"http://127.0.0.1:{host_port}/", timeout=TIMEOUT) as response:
                assert response.read() == b"served"
            server.process.send_signal(signal.SIGINT)
            assert "[emerg]" not in server.finish().stderr
        assert (recorder.policy()["user"], recorder.policy()["users"]) == ("root", ["www-data"])


def test_owners_and_groups_without_names_are_recorded_as_numbers(recorder: Recorder) -> None:
    recorder.run("--", "sh", "-c", "touch a b; chown 54321:54322 a; chgrp 54323 b; ! chown 54324 missing")
    assert recorder.policy()["users"] == ["54321:54322", "0:54323"]
    assert recorder.replay.run().status == 0


def test_a_workload_that_stays_itself_gets_no_users(recorder: Recorder) -> None:
    recorder.run("--", "setpriv", "--reuid", "0", "--regid", "0", "--keep-groups", "true")
    assert not {"user", "users"} & recorder.policy().keys()
