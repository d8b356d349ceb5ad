#!/bin/sh
# container.sh RUNTIME SWITCH...: runs the bundle in this directory while SWITCH... listens at ./switch.socket.
runtime=$1
shift
"$@" --socket switch.socket &
switch=$!
for _ in $(seq 2000); do
    [ -S switch.socket ] || sleep 0.01
done
# Debian's crun refuses a host with both cgroup versions, so it gets a mount namespace that shows neither.
if [ "$runtime" = crun ]; then
    unshare -rm sh -c 'mount -t tmpfs none /sys/fs/cgroup && exec crun --cgroup-manager=disabled --root "$PWD/state" run test'
else
    "$runtime" --root "$PWD/state" --rootless true run test
fi
status=$?
kill $switch
wait $switch
exit $status
