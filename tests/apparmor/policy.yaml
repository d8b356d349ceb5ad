version: 1
engine: userspace
command: [sh, -c, "echo inside >/tmp/file && cat /tmp/file | cat && test -e /proc/self/status"]
environment: {PATH: /bin}
filesystem:
  - {path: /bin, type: host, source: /bin, sockets: true}
  - {path: /tmp, type: tmpfs}
  - {path: /proc, type: proc}
  - {path: /dev, type: dev}
