version: 1
environment: {LANG: C.UTF-8, DROPPED: "yes"}
filesystem:
  - {path: /usr, type: host, source: /usr, consistency: cached}
  - {path: /opt, type: host, source: /opt, optional: true}
network: {mode: proxy, publish: ["1:1"], allow: ["192.0.2.7:53/udp"]}
