# shellcheck shell=bash
# in_cgroup.sh MIB COMMAND...: runs the command in a new child of this control group, with a memory
# limit. CGROUP has the group's folder, and CGROUP_LIMIT the file with the limit. Needs root.
own=$(awk -F: '$2 == "memory" {print $3}' /proc/self/cgroup)
export CGROUP=/sys/fs/cgroup/memory$own/memprof-test-$$
export CGROUP_LIMIT=$CGROUP/memory.limit_in_bytes swap=$CGROUP/memory.swappiness
if [[ ! $own ]]; then
  # Version 2 allows that only in the root group.
  CGROUP=/sys/fs/cgroup$(awk -F: '$1 == 0 {print $3}' /proc/self/cgroup)/memprof-test-$$
  CGROUP_LIMIT=$CGROUP/memory.max swap=$CGROUP/memory.swap.max
fi
mkdir "$CGROUP" || exit 99
if echo $(($1 << 20)) > "$CGROUP_LIMIT"; then
  [[ ! -e $swap ]] || echo 0 > "$swap"
  (echo $BASHPID > "$CGROUP/cgroup.procs" && exec "${@:2}")
  status=$?
fi
for _ in {1..100}; do
  rmdir "$CGROUP" 2> /dev/null && break
  sleep 0.1
done
exit "${status:-99}"
