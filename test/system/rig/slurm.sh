# Brings up a Slurm node and runs a script on it. slurm.go starts this as the first process of new namespaces.
[ $$ = 1 ] || { echo 'authentication is off, so this runs only in namespaces of its own' >&2; exit 99; }
root=$1 work=$2 gather=$3 nodes=$4 script=$5
set -e
trap 'tail -n 20 "$root"/run/*.log >&2; exit 99' EXIT
inside() { chroot "$root" /usr/bin/env -i PATH=/work:/usr/bin:/usr/sbin HOME=/tmp /bin/sh -c "cd /work; $1"; }

mount --make-rprivate /
mount --bind "$root" "$root"
mount -o remount,bind,ro "$root"
cd "$root"
mount --bind "$work" work
mount -t proc proc proc
mount --bind proc/sys proc/sys
mount -o remount,bind,ro proc/sys
mount -t sysfs -o ro sysfs sys
for folder in dev etc run tmp var/tmp; do mount -t tmpfs -o mode=1777 tmpfs $folder; done
mkdir dev/shm etc/slurm run/state run/spool
mount -t tmpfs tmpfs dev/shm
for device in null zero urandom; do
	touch dev/$device
	mount --bind /dev/$device dev/$device
done

echo '127.0.0.1 localhost n1' >etc/hosts
echo 'hosts: files' >etc/nsswitch.conf
echo 'root:x:0:0::/tmp:/bin/sh' >etc/passwd
echo 'root:x:0:' >etc/group
echo 'CgroupPlugin=disabled' >etc/slurm/cgroup.conf
cat >etc/slurm/slurm.conf <<END
ClusterName=rig
SlurmctldHost=n1
AuthType=auth/none
CredType=cred/none
MpiDefault=none
StateSaveLocation=/run/state
SlurmdSpoolDir=/run/spool/%n
SlurmdPidFile=/run/%n.pid
SlurmdParameters=config_overrides
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/linux
JobAcctGatherFrequency=task=1
JobAcctGatherParams=OverMemoryKill${gather:+,$gather}
SelectTypeParameters=CR_CPU_Memory
# Only the backfill scheduler starts a heterogeneous job, and by default it runs every 30 s.
SchedulerParameters=bf_interval=1
PartitionName=all Nodes=ALL Default=YES
END
for node in $(seq "$nodes"); do
	echo "NodeName=n$node NodeHostname=n1 Port=$((7000 + node)) CPUs=8 RealMemory=4000" >>etc/slurm/slurm.conf
done

# getaddrinfo gives IPv4 addresses only to a host that has one besides 127.0.0.1.
inside 'busybox hostname n1 && busybox ip link set lo up && busybox ip address add 127.0.0.2/8 dev lo'
inside 'exec slurmctld -D' >run/slurmctld.log 2>&1 &
# A client that finds nobody listening waits for a whole second.
inside 'timeout 60 sh -c "until netstat -ltn 2>/dev/null | grep -q :6817; do sleep 0.05; done"'
for node in $(seq "$nodes"); do
	inside "exec slurmd -D -N n$node" >"run/n$node.log" 2>&1 &
done
inside "timeout 60 sh -c 'until sinfo -ho %t,%D | grep -qx idle,$nodes; do sleep 0.1; done'"

trap - EXIT
inside "$script"
