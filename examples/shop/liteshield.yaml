# nginx in front of a Python application, with Redis behind it. Only nginx has a port on the host.
#
#   liteshield compose -f examples/shop/liteshield.yaml up -d
#   curl http://127.0.0.1:18080/
#   liteshield compose -f examples/shop/liteshield.yaml down
version: 1
name: shop

workloads:
  cache:
    extends: [base]
    # The password goes through a file in the sandbox's own /tmp, and so stays out of the host's process list.
    command:
      - sh
      - -c
      - |
        printf 'requirepass "%s"\n' "$REDISCLI_AUTH" >/tmp/redis.conf
        exec redis-server /tmp/redis.conf --dir /data --loglevel warning
    secrets:
      password: {file: ./password, env: REDISCLI_AUTH}
    filesystem:
      # To keep the data across restarts: {path: /data, type: host, source: ./data, mode: rw}
      - {path: /data, type: tmpfs, size: 64M}
    healthcheck: {command: [redis-cli, -e, ping], interval: 500ms}
    restart: on-failure

  app:
    extends: [base]
    command: [python3, -u, /srv/app.py]
    secrets:
      password: {file: ./password}
    filesystem:
      - {path: /srv/app.py, type: host, source: ./app.py}
    network: {mode: proxy, allow: ["cache:6379"]}
    depends_on: [cache]
    # With a delegated cgroup (see `liteshield doctor`): resources: {memory: 128M, cpus: 1, pids: 64}
    healthcheck: {tcp: 8000, interval: 500ms}
    restart: on-failure

  web:
    extends: [base]
    command: [nginx, -e, stderr, -c, /etc/nginx/nginx.conf]
    # Root only as the workload sees it. Its workers switch to www-data, as they would outside.
    user: root
    users: [www-data]
    filesystem:
      - {path: /etc/nginx/nginx.conf, type: host, source: ./nginx.conf}
    # No rule names the cache, so nginx cannot reach it.
    network: {mode: proxy, allow: ["app:8000"], publish: ["127.0.0.1:18080:8080"]}
    depends_on: [app]
    healthcheck: {tcp: 8080, interval: 500ms}
    restart: on-failure
    stop_signal: QUIT # nginx finishes its requests first.
