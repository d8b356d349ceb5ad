version: 1
engine: kvm
environment: {PATH: /bin}
workdir: /work
filesystem:
  - {path: /bin, type: host, source: /bin}
  - {path: /cases, type: host, source: /cases}
  - {path: /work, type: host, source: /work, mode: rw}
  - {path: /dev, type: dev}
  - {path: /proc, type: proc}
