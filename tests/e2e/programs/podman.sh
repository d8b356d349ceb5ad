#!/bin/sh
# podman.sh SWITCH...: serves Redis from a rootless Podman container while SWITCH... listens, and asks it both ways.
set -e
export HOME="$PWD" XDG_RUNTIME_DIR="$PWD/run" USER=tester
mkdir -p -m 700 run root/usr
for folder in bin lib lib64; do
    ln -s usr/$folder root/$folder
done
"$@" --socket switch.socket &
for _ in $(seq 2000); do
    [ -S switch.socket ] || sleep 0.01
done
podman="podman --runtime runc --storage-driver vfs --cgroup-manager cgroupfs --events-backend none"
$podman run --detach --name redis --network none --security-opt seccomp=profile.json --log-driver none \
    --volume /usr:/usr:ro --rootfs "$PWD/root" redis-server --save "" >/dev/null
for _ in $(seq 300); do
    redis-cli -p 18080 set greeting hello 2>/dev/null && break
    sleep 0.1
done
$podman exec redis redis-cli get greeting
$podman exec redis python3 -c 'import socket; print(socket.create_connection(("db.example.org", 7001)).getpeername()[1])'
