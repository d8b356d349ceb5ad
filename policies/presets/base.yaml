# What ordinary programs need: the host's software, read-only, and private scratch space.
# No home directory, no /etc/shadow, no network.
version: 1
environment:
  PATH: /usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
  HOME: /tmp
filesystem:
  - &system {path: /usr, source: /usr, type: host, consistency: cached, optional: true}
  - {<<: *system, path: /bin, source: /bin}
  - {<<: *system, path: /sbin, source: /sbin}
  - {<<: *system, path: /lib, source: /lib}
  - {<<: *system, path: /lib32, source: /lib32}
  - {<<: *system, path: /lib64, source: /lib64}
  - {<<: *system, path: /libx32, source: /libx32}
  - {<<: *system, path: /etc/alternatives, source: /etc/alternatives}
  - {<<: *system, path: /etc/java-8-openjdk, source: /etc/java-8-openjdk}
  - {<<: *system, path: /etc/java-11-openjdk, source: /etc/java-11-openjdk}
  - {<<: *system, path: /etc/java-17-openjdk, source: /etc/java-17-openjdk}
  - {<<: *system, path: /etc/java-21-openjdk, source: /etc/java-21-openjdk}
  - {<<: *system, path: /etc/java-25-openjdk, source: /etc/java-25-openjdk}
  - {<<: *system, path: /etc/ld.so.cache, source: /etc/ld.so.cache}
  - {<<: *system, path: /etc/ld.so.conf, source: /etc/ld.so.conf}
  - {<<: *system, path: /etc/ld.so.conf.d, source: /etc/ld.so.conf.d}
  - {<<: *system, path: /etc/ld-musl-x86_64.path, source: /etc/ld-musl-x86_64.path}
  - {<<: *system, path: /etc/locale.alias, source: /etc/locale.alias}
  - {<<: *system, path: /etc/localtime, source: /etc/localtime}
  - {<<: *system, path: /etc/mime.types, source: /etc/mime.types}
  - {<<: *system, path: /etc/os-release, source: /etc/os-release}
  - {<<: *system, path: /etc/protocols, source: /etc/protocols}
  - {<<: *system, path: /etc/services, source: /etc/services}
  - {<<: *system, path: /etc/ssl/certs, source: /etc/ssl/certs}
  - {<<: *system, path: /etc/ssl/openssl.cnf, source: /etc/ssl/openssl.cnf}
  - {path: /etc/passwd, type: view, generate: passwd}
  - {path: /etc/group, type: view, generate: group}
  - {path: /etc/hosts, type: view, generate: hosts}
  - {path: /etc/nsswitch.conf, type: view, content: "passwd: files\ngroup: files\nhosts: files dns\n"}
  - {path: /etc/resolv.conf, type: view, content: "nameserver 127.0.0.53\n"}
  - {path: /sys/devices/system/cpu/online, type: view, generate: cpus}
  - {path: /sys/devices/system/cpu/possible, type: view, generate: cpus}
  - {path: /proc, type: proc}
  - {path: /dev, type: dev}
  - {path: /dev/shm, type: tmpfs}
  - {path: /run, type: tmpfs}
  - {path: /tmp, type: tmpfs}
