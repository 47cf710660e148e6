#!/bin/bash
# A sweep under Slurm. From an environment with grovetune, in a folder that all nodes see:
#
#     sbatch slurm.sh sweep.yaml --out results
#
# Shortly before the time limit, trials save and the job is requeued, to go on where it was.
# Add your site's partition, account and GPUs. The signal must come earlier than stop_grace.
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --time=4:00:00
#SBATCH --signal=B:USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append
set -u

RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))') || exit
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0
export RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S=0  # all nodes go together
unset RAY_ADDRESS
# Other jobs may share a node, so nothing has a fixed name or port. Sockets need a short path.
RAY_TMPDIR=$(mktemp -d /tmp/rayXXXXXX) || exit
export RAY_TMPDIR
node() {
  [ -O "$RAY_TMPDIR" ] || mkdir -m 700 "$RAY_TMPDIR" || exit
  # Ray would count the whole machine's cores and memory, and not the job's.
  ray start --block --num-cpus="$SLURM_CPUS_ON_NODE" --object-store-memory=500000000 \
    --min-worker-port=0 --max-worker-port=0 --dashboard-agent-listen-port=0 "$@" >/dev/null &
  trap 'kill $! 2>/dev/null; wait; rm -rf "$RAY_TMPDIR"' EXIT
  wait
}
export -f node

time_is_up='' sweep=''
trap 'time_is_up=yes; [ -n "$sweep" ] && kill -TERM "$sweep"' USR1
trap '[ -n "$sweep" ] && kill -TERM "$sweep"' TERM
stop_ray() {
  scancel --signal=TERM "$SLURM_JOB_ID" 2>/dev/null  # which reaches the other nodes alone
  kill "$head" 2>/dev/null
  wait
}

free=$(python -c 'import socket; print(socket.create_server(("", 0)).getsockname()[1])')
node --head --port=0 --ray-client-server-port="$free" --include-dashboard=false --disable-usage-stats &
head=$!
trap stop_ray EXIT
until [ -s "$RAY_TMPDIR/ray/ray_current_cluster" ]; do
  kill -0 "$head" 2>/dev/null || { echo "error: Ray could not start on $SLURMD_NODENAME" >&2; exit 1; }
  sleep 0.2
done
address=$(cat "$RAY_TMPDIR/ray/ray_current_cluster")

others=$((SLURM_JOB_NUM_NODES - 1))
if [ "$others" -gt 0 ]; then
  srun --nodes="$others" --ntasks="$others" --exclude="$SLURMD_NODENAME" --export=ALL \
    --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}" --kill-on-bad-exit=0 --wait=0 \
    bash -c 'node --address="$0"' "$address" &
  # GPUs are shared out by those that are there when the sweep begins.
  python - "$address" "$SLURM_JOB_NUM_NODES" <<'END'
import sys, time, ray
ray.init(sys.argv[1], logging_level="ERROR")
deadline = time.monotonic() + 120
while len(ray.nodes()) < int(sys.argv[2]) and time.monotonic() < deadline:
    time.sleep(0.2)
END
fi

if [ -n "$time_is_up" ]; then
  echo "error: the time-limit signal came before the sweep could start; raise --time" >&2
  exit 1
fi
grovetune run --out "sweeps/slurm-$SLURM_JOB_ID" "$@" --address "$address" &
sweep=$!
while kill -0 "$sweep" 2>/dev/null; do wait "$sweep"; done  # a signal ends a wait early
wait "$sweep"
code=$?

if [ -n "$time_is_up" ] && [ "$code" -gt 128 ]; then
  stop_ray
  scontrol requeue "$SLURM_JOB_ID" || echo "To go on, submit the same command again." >&2
fi
exit "$code"
