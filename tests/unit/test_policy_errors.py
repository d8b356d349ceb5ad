"""An error names the file, the line, the cause and the fix."""

import os

import pytest

from liteshield import LiteShieldError, load_policy


def mount(fields):
    return f"filesystem:\n- {{{fields}}}"


def test_an_error_has_the_documented_form(error_of):
    assert error_of("syscalls:\n  allow: [read,\n          epol_wait]") == (
        'p.yaml:4:11: error: unknown syscall "epol_wait"\n  hint: did you mean "epoll_wait"?'
    )


@pytest.mark.parametrize(
    ("body", "place", "cause", "fix"),
    [
        (b"", "1:1", "empty", "version: 1"),
        (b"- a", "1:1", "must be a mapping", "version: 1"),
        (b"hostname: a", "1:1", 'missing key "version"', "version: 1"),
        (b"version: 2", "1:10", 'unknown policy version "2"', "version: 1"),
        (b"version: 1\n# caf\xe9", "2:6", "not valid UTF-8", "save it as UTF-8"),
        ("syscalls:\n\tblock: []", "3:1", "a tab", "spaces"),
        ("extends:\xa0[base]\nhostname: a", "2:9", "no-break space", "retype"),
        ("hostname: a\nhostname: b", "3:1", 'duplicate key "hostname"', "line 2"),
        ("---\nversion: 1", "3:1", "more than one YAML document", "extends"),
        ("command: [a\nhostname: b", "3:9", "invalid YAML", "from line 2"),
        ("command: [\x1b]", "2:11", "U+001B", "escape"),
        ("command: &a [*a]", "2:14", 'undefined alias "*a"', "anchor"),
        ("command: !!python/tuple [a]", "2:10", "unsupported YAML tag", "quotes"),
        ('command: ["\\ud800"]', "2:11", "surrogate", "character itself"),
        ('command: ["a\\0"]', "2:11", "NUL", "remove"),
        ("command: ls -l", "2:10", '"command" must be a list', "[echo, hello]"),
        ("command: [sh, {a: b}]", "2:15", 'an entry of "command" must be a single value', "quotes"),
        ("comand:\n  - ls", "2:1", 'unknown key "comand"', '"command"'),
        ("quota: {memory: 1G}", "2:1", 'unknown key "quota"', "the keys here are"),
        ("resources: {memroy: 1G}", "2:13", 'unknown key "memroy"', '"memory"'),
        ("resources: {memory: 1K}", "2:21", "too little memory", "4M"),
        ("resources: {cpus: 0}", "2:19", "not a number of CPUs", "0.01"),
        ("resources: {pids: -1}", "2:19", "not a number of processes", "from 1"),
        ("resources: {timeout: 0s}", "2:22", "out of range", "1ms"),
        ("resources: {timeout: soon}", "2:22", "not a duration", "1m30s"),
        ("secrets: {a: hunter2}", "2:14", "never holds it", "from_env"),
        ("secrets: {a: {env: A}}", "2:14", "either", "from_env"),
        ("secrets: {a: {flie: b}}", "2:15", 'unknown key "flie"', '"file"'),
        ("secrets: {../a: {file: b}}", "2:11", "not a secret's name", "letters"),
        ("network: {routes: []}", "2:11", 'unknown key "routes"', "mode, tap, publish"),
        ("engine: xen", "2:9", 'unknown "engine" value "xen"', "userspace"),
        ("replace: [publish]", "2:11", 'unknown "replace" value', "network.publish"),
        ("extends: [bsae]", "2:11", 'no preset or file is named "bsae"', '"base"'),
        ("extends: [gone.yaml]", "2:11", "cannot read gone.yaml", "relative to the file"),
        ("extends: [./p.yaml]", "2:11", "circle: p.yaml -> p.yaml", "remove"),
        ("hostname: a b", "2:11", "not a host name", "letters"),
        ("workdir: data", "2:10", "not an absolute path", '"/"'),
        ("environment: [A=1]", "2:14", '"environment" must be a mapping', "{NAME: value}"),
        ("environment:\n  A=B: c", "3:3", "not a variable name", '"="'),
        ("syscalls: {allow: [@basic]}", "2:20", '"@"', "quotes"),
        ("syscalls: {allow: [file-io]}", "2:20", "unknown syscall", '"@file-io"'),
        ('syscalls: {block: ["@signals"]}', "2:20", "unknown syscall group", '"@signal"'),
        ("syscalls:\n  allow:\n  # - read", "3:3", '"allow" has no value', "@basic"),
        (mount("path: /a"), "3:3", 'missing key "type"', "tmpfs"),
        (mount("path: /a, type: nfs"), "3:20", 'unknown mount type "nfs"', "host, tmpfs"),
        (mount("path: /a, type: host"), "3:3", 'missing key "source"', "source: "),
        (mount("path: /a, type: host, sorce: ."), "3:26", 'unknown key "sorce"', '"source"'),
        (mount("path: /a, type: host, source: ~/a"), "3:34", '"~" is not expanded', "whole path"),
        (mount("path: /a, type: host, source: ., mode: w"), "3:43", 'unknown "mode" value', "ro or rw"),
        (mount("path: /a, type: host, source: ., optional: 2"), "3:47", '"optional"', "true or false"),
        (mount("path: /a, type: hidden, size: 1M"), "3:28", 'unknown key "size"', "path, type"),
        (mount("path: /a/../b, type: tmpfs"), "3:10", '".."', "leads to"),
        (mount(f"path: /{'x' * 256}, type: tmpfs"), "3:10", "too long", "255"),
        (mount("path: /a, type: tmpfs, size: 1.5"), "3:33", "not a size", "64M"),
        (mount("path: /a, type: tmpfs, size: 0"), "3:33", "out of range", "leave it out"),
        (mount("path: /a, type: view"), "3:3", '"content" or "generate"', 'content: ""'),
        (mount("path: /, type: view, content: a"), "3:3", "cannot be the root", "file's path"),
        (mount("path: /a, type: tmpfs") + "\n- {path: /a/, type: dev}", "4:3", "mounted twice", "line 3"),
        (mount("path: /a, type: view, content: a") + "\n- {path: /a/b, type: dev}", "4:3", "inside the view", "tmpfs"),
        ('network: {publish: ["1:1"]}', "2:21", "mode is none", "proxy"),
        ('network: {publish: ["80"]}', "2:21", "not a port to publish", "HOST_PORT:PORT"),
        ('network: {publish: ["1:65536"]}', "2:21", "out of range", "65535"),
        ('network: {publish: ["1:1/sctp"]}', "2:21", '"sctp"', "/udp"),
        ('network: {publish: ["localhost:1:1"]}', "2:21", "not a numeric IP", "127.0.0.1"),
        ('network: {mode: proxy, publish: ["1:1", "1:2"]}', "2:41", "already published", "another host port"),
    ],
)
def test_each_mistake_is_placed_and_explained(error_of, body, place, cause, fix):
    message, hint, *_ = error_of(body).split("\n")
    assert message.startswith(f"p.yaml:{place}: error: ")
    assert cause in message
    assert fix in hint


def test_a_files_errors_are_reported_together_in_its_order(error_of):
    lines = error_of("network: {mode: x}\nworkdir: x\nx: 1").split("\n")
    assert [line.split(":")[1] for line in lines[::2]] == ["2", "3", "4"]


def test_an_error_in_a_parent_names_a_path_that_opens_it(save):
    save("hostname: a b", "team/parts/host.yaml")
    with pytest.raises(LiteShieldError, match=r"^team/parts/host\.yaml:2:11: "):
        load_policy(save("extends: [parts/host.yaml]", "team/p.yaml"))


def test_extending_a_fifo_fails_and_does_not_wait(error_of):
    os.mkfifo("pipe.yaml")
    assert "not a regular file" in error_of("extends: [pipe.yaml]")


def test_control_characters_are_shown_as_escapes(error_of):
    assert 'unknown key "\\x1b[2J\\n\\u202e"' in error_of('"\\e[2J\\n\\u202e": 1')
