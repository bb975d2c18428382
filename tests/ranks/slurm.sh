#!/bin/sh
# Starts Slurm on the hosts a, b and c of cluster.c, whose subnet is $1, and returns once they take jobs.
# Each claims 16 cores and 4 GPUs. Only the test's own namespaces reach it, so it needs no authentication.
set -e
root=${SLURM_CONF%/*}
mkdir -p "$root/state"

cat >"$SLURM_CONF" <<END
ClusterName=test
SlurmctldHost=$(hostname -s)(${1}1)
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SchedulerParameters=batch_sched_delay=0
SlurmdParameters=config_overrides
GresTypes=gpu
StateSaveLocation=$root/state
SlurmdSpoolDir=$root/%n
TmpFS=$root/%n
SlurmctldPidFile=$root/pid
SlurmdPidFile=$root/%n/pid
NodeName=host-a,host-b,host-c NodeAddr=${1}97,${1}98,${1}99 CPUs=16 Gres=gpu:4
PartitionName=all Nodes=ALL Default=YES
END
for gpu in 0 1 2 3; do : >"$root/gpu$gpu"; done
echo "Name=gpu File=$root/gpu[0-3]" >"$root/gres.conf"
echo CgroupPlugin=cgroup/v1 >"$root/cgroup.conf" # slurmd must load one, and this one touches nothing until used

slurmctld -D >slurmctld.log 2>&1 &
while read -r address; do
    mkdir "$root/host-$(cat "name-$address")"
    "$PWD/enter" "$address" slurmd -D >"slurmd-$address.log" 2>&1 &
done <hosts

timeout 60 sh -c 'until sinfo --noheader --format="%D %t" 2>/dev/null | grep -qx "3 idle"; do sleep 0.2; done' ||
    ! cat slurm*.log
