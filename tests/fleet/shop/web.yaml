version: 1
extends: [base]
command: [python3, /srv/server.py]
filesystem:
  - {path: /srv, type: host, source: .}
network: {mode: proxy, publish: ["0.0.0.0:80:8000", "0.0.0.0:443:8000"]}
