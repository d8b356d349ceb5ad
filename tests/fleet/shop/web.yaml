version: 1
extends: [base]
command: [python3, /srv/server.py]
filesystem:
  - {path: /srv, type: host, source: .}
network: {mode: proxy, publish: ["0.0.0.0:8000:8000"]}
