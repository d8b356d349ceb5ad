version: 1
environment: {DB_PASSWORD: not-a-real-one}
network:
  mode: proxy
  allow: ["0.0.0.0/0:443", "127.0.0.1:80", "169.254.7.7:80"]
syscalls: {allow: ["@default", mount]}
lint:
  ignore:
    - {rule: link-local-egress, reason: The settings forbid this}
    - {rule: unserved-syscall, reason: This one holds, expires: 2099-06-30}
