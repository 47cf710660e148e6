"""The shipped batch script, on Debian's Slurm."""

import sys
from pathlib import Path

from helpers import ROOT, events_in, wait_until, write_sweep
from network import HEAD, NAMES, SHARED, WORKERS

from grovetune import Results

CONFIG = f"""
ClusterName=test
SlurmctldHost={NAMES[HEAD]}
SlurmUser=ubuntu
SlurmdUser=ubuntu
AuthInfo=socket={SHARED}/munge,cred_expire=10
StateSaveLocation=/tmp/state
SlurmdSpoolDir=/tmp/spool
SlurmctldPidFile=/tmp/slurmctld.pid
SlurmdPidFile=/tmp/slurmd.pid
SlurmctldLogFile={SHARED}/slurmctld.log
SlurmdLogFile={SHARED}/slurmd-%n.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=2
MailProg=/bin/true
NodeName={",".join(map(NAMES.get, WORKERS))} CPUs=2
PartitionName=all Nodes=ALL Default=YES
"""
# It saves only when it is told to stop, and at its end.
SCRIPT = f"""
    import pathlib, signal
    saved = pathlib.Path(os.environ["GROVETUNE_TRIAL_DIR"], "epoch")
    stopping = []
    signal.signal(signal.SIGTERM, lambda *_: stopping.append(1))
    for epoch in range(int(saved.read_text()) + 1 if saved.exists() else 1, 11):
        time.sleep(1)
        print(f"epoch={{epoch}} loss={{args['x'] + 1 / epoch}}")
        with open("{SHARED}/epochs", "a") as file:
            print(os.environ["GROVETUNE_TRIAL"], epoch, os.uname().nodename, file=file)
        if stopping or epoch == 10:
            saved.write_text(str(epoch))
            break
"""
TRIALS = 44


def test_a_sweep_that_is_cut_by_its_time_limit_reaches_its_budget(network):
    network.add(HEAD, *WORKERS)
    (SHARED / "slurm.conf").write_text(CONFIG)
    (SHARED / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1")
    (project := SHARED / "project").mkdir()
    write_sweep(project, SCRIPT, run_cap=TRIALS)

    def slurm(host, command):
        path = f"{Path(sys.executable).parent}:/usr/sbin:$PATH"
        return network.on(host, f"export SLURM_CONF={SHARED}/slurm.conf PATH={path}; {command}")

    files = f"--key-file=/tmp/key --socket={SHARED}/munge --pid-file=/tmp/pid --log-file=/tmp/log"
    slurm(
        HEAD, f"mungekey -c -k /tmp/key; munged --force {files} --seed-file=/tmp/seed &>/dev/null"
    )
    slurm(HEAD, "mkdir /tmp/state; slurmctld")
    for host in WORKERS:
        slurm(host, "mkdir /tmp/spool; slurmd")
    limits = "--cpus-per-task=2 --time=2 --signal=B:USR1@40 --output=slurm.out"
    slurm(HEAD, f"cd {project}; sbatch {limits} {ROOT}/clusters/slurm.sh sweep.yaml --out out")
    wait_until(lambda: not slurm(HEAD, "sleep 2; squeue --noheader"), 800)

    said = (project / "slurm.out").read_text()
    assert "JobState=COMPLETED" in slurm(HEAD, "scontrol show job"), said
    cuts = [each.get("reason") for each in events_in(project / "out", "state")].count("interrupted")
    results = [each["id"] for each in events_in(project / "out", "result")]
    lines = [line.split() for line in (SHARED / "epochs").read_text().splitlines()]
    repeated = len(lines) - len({(trial, epoch) for trial, epoch, _ in lines})
    print(f"\nCut {cuts} times; {len(results)} results; {repeated} of {len(lines)} epochs repeated")
    assert cuts >= 2 and sorted(results) == list(range(TRIALS)), said
    trials = Results.open(project / "out").trials
    assert [(trial.status, len(trial.curve)) for trial in trials] == [("completed", 10)] * TRIALS
    assert repeated == 0 and {host for *_, host in lines} == set(map(NAMES.get, WORKERS))
    assert [network.on(host, "pgrep -c raylet; true") for host in WORKERS] == ["0\n"] * 2
