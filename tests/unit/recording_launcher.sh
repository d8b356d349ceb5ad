#!/bin/sh
# Stands in for the launcher, and saves what `liteshield run` handed it in the current directory.
[ "$1" = --plan-fd ] || exit 1
cat <&"$2" >plan
cat /proc/$$/environ >environ
grep SigIgn /proc/$$/status >ignored
echo "$2" >descriptor
