version: 1
environment: {PATH: /bin}
filesystem:
  - {path: /bin, type: host, source: /bin}
  - {path: /dev, type: dev}
  - {path: /proc, type: proc}
resources: {memory: 24M, cpus: 0.5, pids: 4}
