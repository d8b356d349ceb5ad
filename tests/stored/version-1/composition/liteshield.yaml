version: 1
name: stored
x-files: &files
  - {path: /usr, type: host, source: /usr}
workloads:
  cache:
    extends: [../policies/common.yaml]
    replace: [network.publish]
    command: [/usr/bin/cache]
    secrets: {password: {file: ./password, env: PASSWORD}}
    healthcheck: {command: [/usr/bin/ping], interval: 2s, timeout: 3s, retries: 4, start_period: 5s}
    restart: on-failure
  web:
    command: [/usr/bin/web, "8080"]
    filesystem: *files
    depends_on: [cache]
    network: {mode: proxy, allow: ["cache:6379"], publish: ["8080:8080"]}
    resources: {memory: 64M}
    healthcheck: {tcp: 8080}
    restart: always
    stop_signal: QUIT
    stop_timeout: 30s
