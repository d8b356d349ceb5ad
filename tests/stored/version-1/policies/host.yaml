version: 1
engine: host
command: [/usr/bin/ping]
capabilities: [net_raw]
sysctls: {net.core.somaxconn: 1024}
watch_files: true
syscalls: {allow: ["@basic", ptrace]}
filesystem: [{path: /usr, type: host, source: /usr}]
network: {mode: switch, publish: ["0.0.0.0:8080:80"]}
