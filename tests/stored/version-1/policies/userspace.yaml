version: 1
extends: [common.yaml]
replace: [network.publish, environment]
command: [/usr/bin/server, --mode, 0755, no, 1.10]
workdir: /data
hostname: stored
user: root
users: ["33:34"]
environment: {GREETING: "é $HOME", EMPTY: ""}
secrets:
  password: {file: ./password, env: PASSWORD}
  token: {from_env: CI_TOKEN}
resources: {memory: 256M, cpus: 1.5, pids: 64, nofile: 4096, timeout: 10m}
scheduling: {policy: batch, priority: 10, cpus: "0-1"}
services:
  fs: {cpus: 1, spin: 200us}
syscalls:
  allow:
    - "@basic"
    - openat
    - {name: socket, args: [{index: 0, op: eq, value: 2}, {index: 1, op: eq, value: 1, mask: 0xf}]}
  block:
    - execve
    - {name: prctl, args: [{index: 0, op: eq, value: 15}]}
  on_violation: kill
filesystem:
  - {path: /data, type: host, source: ./data, mode: rw, access: delegated}
  - {path: /data/.git, type: hidden}
  - {path: /run/db, type: host, source: /run/db, sockets: true}
  - {path: /tmp, type: tmpfs, size: 64M}
  - {path: /work, type: overlay, source: ./src, size: 1G}
  - {path: /image, type: image, source: ./image.tar, tag: "app:1", mode: rw, size: 8M}
  - {path: /volume, type: ext2, source: ./data.img, mode: rw, cache: 16M}
  - {path: /site, type: plugin, program: ./archive, arguments: [-v], source: ./site.tar, host_calls: [openat, pread64]}
  - {path: /etc/motd, type: view, content: "hello\n"}
  - {path: /etc/passwd, type: view, generate: passwd}
  - {path: /proc, type: proc}
  - {path: /dev, type: dev}
network:
  publish: ["8080:80", "[::1]:5353:53/udp"]
  allow: ["example.org:443", "*.example.net:8000-8099", "[2001:db8::/32]:*", "host:5432"]
lint:
  ignore:
    - {rule: command-not-mounted, reason: It is installed later, expires: 2099-06-30}
