#!/bin/sh
# The guest's first process. It runs the scripts that guest.go sends over the second serial port, a line for each.
set -e
[ $$ = 1 ]
export PATH=/work:/usr/bin HOME=/tmp
/usr/bin/busybox --install -s /usr/bin
mount -t devtmpfs dev /dev
exec >/dev/console 2>&1
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mkdir /dev/shm
mount -t tmpfs tmpfs /dev/shm
if [ "$CGROUP_VERSION" = 2 ]; then
	mount -t cgroup2 cgroup /sys/fs/cgroup
	echo +memory >/sys/fs/cgroup/cgroup.subtree_control
else
	mount -t tmpfs tmpfs /sys/fs/cgroup
	mkdir /sys/fs/cgroup/memory
	mount -t cgroup -o memory cgroup /sys/fs/cgroup/memory
fi
cd /work
exec 3<>"/dev/${PORT:-ttyS1}"
stty raw -echo <&3
set +e
# Code that is first read inside a cgroup is charged to it. A job at the limit may then evict and read its own code for
# minutes, and never be killed.
find /work /usr/lib -type f \( -perm -100 -o -name 'libc.so*' -o -name 'ld-linux*' \) -size -40000k -exec cat {} + >/dev/null

echo 0,, >&3
while read -r request <&3; do
	echo "$request" | base64 -d >/run/script
	setsid sh /run/script </dev/null >/run/stdout 2>/run/stderr 3>&- &
	wait $!
	status=$?
	kill -KILL -$! 2>/dev/null
	echo "$status,$(base64 -w0 /run/stdout),$(base64 -w0 /run/stderr)" >&3
done
