# Redis with one published port, no outbound network and none of the host's files to write.
#
#   liteshield run -p examples/redis.yaml
#   redis-cli -p 16379 ping
version: 1
extends: [base] # The host's programs and libraries, read-only.

command: [redis-server, --dir, /data]
workdir: /data

filesystem:
  # Snapshots last as long as the sandbox. To keep them, mount a directory instead:
  #   - {path: /data, type: host, source: ./data, mode: rw}
  - {path: /data, type: tmpfs, size: 256M}

network:
  mode: proxy
  # Port 16379 leaves 6379 to a Redis on the host. Redis sees each client's real address, so its
  # protected mode still turns remote clients away if you publish on another address.
  publish: ["127.0.0.1:16379:6379"]

syscalls:
  allow:
    - "@basic"
    - "@memory"
    - "@threads"
    - "@signal"
    - "@time"
    - "@file-io"
    - "@io-event"
    - "@network-io"
    # A background save forks, reports through a pipe, and renames or removes its file.
    # There is no execve here, so Redis cannot start another program.
    - wait4
    - pipe2
    - rename
    - unlink
