#!/bin/sh
# Builds a small machine in memory, in namespaces of its own and with no link to any network, and runs
# sandcheck on it, or else the command that it is given. It needs root, and in PROGRAMS the folder from
#     go build -o FOLDER/ ./cmd/... ./internal/testbed/cmd/...
set -eu
[ $$ = 1 ] || exec unshare --mount --net --pid --ipc --fork --kill-child sh "$0" "$@"
export PATH=/usr/sbin:/usr/bin
umask 022
mount -n --make-rprivate /
mount -n -t tmpfs -o mode=755 tmpfs /srv
cd /srv
mkdir -p usr snap proc sys dev etc opt srv home run/user/4100 var/lib var/tmp tmp old
chmod 1777 tmp var/tmp
ln -s usr/bin usr/sbin usr/lib usr/lib64 .
mount -n -o bind,ro "${SYSTEM:-/usr}" usr
mount -n -o bind,ro "$PROGRAMS" snap
mount -n -t proc proc proc
mount -n -t sysfs -o ro sysfs sys
mount -n -t tmpfs -o mode=755 tmpfs dev
cp -a /dev/null /dev/zero /dev/full /dev/random /dev/urandom /dev/tty dev
mkdir -m 1777 dev/pts dev/shm
mount -n -t devpts -o newinstance,ptmxmode=666 devpts dev/pts
ln -s pts/ptmx /proc/self/fd dev
pivot_root . old
cd /
hash -r
busybox umount -l /old
rmdir /old
printf '%s\n' root:x:0:0::/root:/bin/sh tester:x:4100:4100::/home/tester:/bin/sh >/etc/passwd
printf '%s\n' root:x:0: tester:x:4100: extra:x:4200:tester >/etc/group
echo '127.0.0.1 localhost' >/etc/hosts
echo 'nameserver 198.18.0.1' >/etc/resolv.conf
ip link set lo up

# listen PATH MODE MARK: a service that tells its mark to whoever connects.
listen() {
	socat -U "UNIX-LISTEN:$1,fork,mode=$2,unlink-close=0" SYSTEM:"echo $3" </dev/null >/dev/null 2>&1 &
	until [ -S "$1" ]; do kill -0 $! && sleep 0.005; done
	chmod "$2" "$1"
}

