#!/bin/sh
# isolate.sh ETC COMMAND...
# The first process of fresh namespaces. Gives COMMAND what `base` gives it in the sandbox: a loopback and no other
# network, private scratch folders, and the files in ETC, which name its user and its host.
set -eu

ip link set lo up
hostname liteshield
for folder in /tmp /dev/shm /run; do
    mount -t tmpfs tmpfs $folder
done
# A network namespace does not hold vsock, which leads to the hypervisor. Without the device, test_socket skips it.
[ ! -e /dev/vsock ] || mount --bind /dev/null /dev/vsock
# Nor does it hold sockets that have a path. The host's daemons keep theirs in /run, except for the system log.
[ ! -S /dev/log ] || mount --bind /dev/null /dev/log
for file in "$1"/*; do
    [ ! -e "/etc/${file##*/}" ] || mount --bind "$file" "/etc/${file##*/}"
done
shift

# Not exec: the first process of a PID namespace ignores signals, and has orphans to reap.
"$@"
exit
