"""Manages one sandbox through liteshield.manager, so that tests can do so as any user. One JSON request a line."""

import json
import os
import sys
import tempfile

from liteshield import compile_policy, load_policy
from liteshield.host_user import find_host_user
from liteshield.manager.sandbox import Sandbox
from liteshield.manager.updates import RestartNeeded
from liteshield.system.process import is_ready


def join(*command):
    with tempfile.TemporaryFile("w+") as output, open(os.devnull) as null:
        job = box.join(command, null.fileno(), output.fileno(), output.fileno())
        is_ready(job.exit_fd, 30)
        output.seek(0)
        return [job.close(), output.read()]


def linger(*command):
    reader, writer = os.pipe()
    jobs.append(box.join(command, reader, writer, 2))
    return os.read(reader, 100).decode()


def collect():
    is_ready(jobs[-1].exit_fd, 30)
    return jobs.pop().close()


def update():
    try:
        return box.update(compile_policy(load_policy("policy.yaml"))) or "applied"
    except RestartNeeded as reason:
        return str(reason)


def say(line):
    """The workload answers each line with one."""
    os.write(to_workload, f"{line}\n".encode())
    return answers.readline().rstrip("\n")


def close():
    os.close(to_workload)
    is_ready(box.exit_fd, 30)
    return box.close()


stdin, to_workload = os.pipe()
from_workload, stdout = os.pipe()
events = os.open("events.jsonl", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
user = find_host_user(sys.argv[1]) if sys.argv[1:] else None
box = Sandbox(compile_policy(load_policy("policy.yaml")), stdin, stdout, 2, os.environb, events, user)
os.close(stdout)
answers = os.fdopen(from_workload)
jobs = []
actions = {
    **{action.__name__: action for action in (join, linger, collect, update, say, close)},
    "ready": box.wait_ready,
    "pid": lambda: box.pid,
    "digest": lambda: box.plan.digest,
    "usage": box.usage,
    "denials": lambda: +box.counts().denials,
    "signal": box.signal,
    "secrets_changed": lambda: box.secrets_changed(os.environb),
}
for request in sys.stdin:
    name, *arguments = json.loads(request)
    print(json.dumps(actions[name](*arguments)), flush=True)
