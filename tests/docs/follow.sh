#!/bin/bash
# Runs the commands in $1 as a reader would. It starts with all capabilities in namespaces of its own, so that the
# manual's fixed ports and folders are free.
set -eu
if [ "${2:-}" != prepared ]; then
    ip link set lo up
    mount -t tmpfs tmpfs /srv
    [ -z "$MOST_NAMESPACES" ] || echo "$MOST_NAMESPACES" >/proc/sys/user/max_user_namespaces
    exec setpriv --ambient-caps=-all --inh-caps=-all bash "$0" "$1" prepared
fi

# Every example that lasts until Ctrl-C is a Redis. A shell's background jobs ignore SIGINT, so this sends SIGTERM.
use_and_interrupt() {
    "$@" &
    until port=$(ss -Hltn | grep -oPm1 ':\K\d+') && [ "$(redis-cli -p "$port" set key value)" = OK ]; do
        kill -0 $!
        sleep 0.1
    done
    kill -TERM $!
    wait $!
}

eval "$1"
