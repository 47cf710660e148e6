"""Folders that follow their trials between nodes, each of which has a disk of its own."""

import json
import os
import shutil
import signal
from pathlib import Path

import pytest
import ray
from helpers import cli, exported, finish, s3_server, start, wait_until, write_sweep
from pyarrow.fs import FileSelector

from grovetune import Results

# Each attempt adds an epoch and then waits, until the last.
SCRIPT = """
    import json, pathlib
    folder = pathlib.Path(os.environ['GROVETUNE_TRIAL_DIR'], 'saved')
    folder.mkdir(exist_ok=True)
    epoch = len(os.listdir(folder)) + 1
    print(f'epoch={epoch} loss={9 - epoch}')
    (folder / f'{epoch}.gz').write_text(os.environ['GROVETUNE_NODE_DIR'])
    if epoch < args['last']:
        pathlib.Path(os.environ['HOME'], f'waiting {epoch}').write_text(str(os.getppid()))
        time.sleep(600)
"""


@pytest.fixture
def add_node(cluster, scratch, monkeypatch):
    def add_node(name):
        monkeypatch.setenv("GROVETUNE_NODE_DIR", str(scratch / name))
        return cluster.add_node(num_cpus=1, resources={name: 1})

    return add_node


@pytest.fixture
def s3():
    with s3_server("127.0.0.1") as server:
        yield server


def begin(tmp_path, cluster, last, **keys):
    parameters = {"x": {"values": [1, 2]}, "last": {"value": last}}
    sweep = write_sweep(tmp_path, SCRIPT, parameters=parameters, run_cap=1, method="grid", **keys)
    return start("run", sweep, "--out", tmp_path / "out", "--address", cluster.address)


def waiting(scratch, out, epoch):
    """The worker's process id, once the driver knows where the folder is."""
    note = scratch / f"waiting {epoch}"
    wait_until(lambda: note.exists() and note.read_text() and Results.open(out).trials[0].place)
    return int(note.read_text())


def nodes_of(out):
    """Where each epoch ran, by the folder that has reached the results."""
    best = Results.open(out).best
    assert best.trial_dir == out / "trials/0" and str(best.trial_dir) in cli("best", out)
    files = sorted(best.trial_dir.glob("saved/*"))
    assert best.curve == [(epoch, 9 - epoch) for epoch in range(1, len(files) + 1)]
    return [Path(file.read_text()).name for file in files]


def test_a_trial_returns_to_its_node_or_else_its_folder_is_brought(
    cluster, add_node, scratch, tmp_path
):
    add_node("a")
    driver, out = begin(tmp_path, cluster, last=4), tmp_path / "out"
    worker = waiting(scratch, out, 1)
    add_node("b"), add_node("c")
    os.kill(worker, signal.SIGKILL)
    waiting(scratch, out, 2)
    assert "Stopping" in cli("stop", out) and "stopped on request" in finish(driver)
    assert exported(out)[0]["trial_dir"].startswith(f"127.0.0.1:{scratch / 'a'}")
    driver = begin(tmp_path, cluster, last=4)
    waiting(scratch, out, 3)
    cli("stop", out), finish(driver)

    ray.init(cluster.address)
    ray.get(ray.util.placement_group([{"CPU": 1, "a": 1}]).ready())
    finish(begin(tmp_path, cluster, last=4))
    *earlier, last = nodes_of(out)
    assert earlier == ["a"] * 3 and last != "a"


@pytest.mark.parametrize("kind", ["path", "s3"])
def test_with_storage_a_trial_outlives_its_node(
    request, cluster, add_node, scratch, tmp_path, kind
):
    uri, system = request.getfixturevalue("s3") if kind == "s3" else (str(scratch / "shared"), None)

    def stored(pattern):
        if not system:
            return list(Path(uri).rglob(pattern))
        files = system.get_file_info(FileSelector("bucket", recursive=True))
        return [file for file in files if Path(file.path).match(pattern)]

    first = add_node("a")
    driver, out = begin(tmp_path, cluster, last=2, storage=uri), tmp_path / "out"
    waiting(scratch, out, 1)
    wait_until(lambda: stored("1.gz"))
    cluster.remove_node(first, allow_graceful=False)
    add_node("b")
    said = finish(driver)
    assert nodes_of(out) == ["a", "b"] and stored("trials/0/saved/2.gz")
    (copy,), journal = stored("journal.jsonl"), (out / "journal.jsonl").read_text()
    assert (
        system.open_input_file(copy.path) if system else copy.open("rb")
    ).read().decode() == journal
    assert "hush" not in said + journal + cli("export", out)


def test_a_sweep_goes_on_from_storage_alone(tmp_path, scratch, s3, monkeypatch):
    monkeypatch.setenv("GROVETUNE_NODE_DIR", "local")
    (uri, system), out = s3, tmp_path / "out"
    parameters = {"x": {"values": [1, 2]}, "last": {"value": 2}}
    sweep = write_sweep(tmp_path, SCRIPT, parameters=parameters, run_cap=1, storage=uri)
    driver = start("run", sweep, "--out", out)
    waiting(scratch, out, 1)
    cli("stop", out), finish(driver)
    shutil.rmtree(out)
    out.mkdir()
    files = system.get_file_info(FileSelector("bucket", recursive=True))
    (copy,) = (file.path for file in files if file.base_name == "journal.jsonl")
    (out / "journal.jsonl").write_bytes(system.open_input_file(copy).read())
    cli("run", sweep, "--out", out)
    assert nodes_of(out) == ["local"] * 2 and "runs again]" in (out / "logs/0.log").read_text()


def test_storage_that_cannot_be_written_to_is_refused_before_any_trial(tmp_path, s3):
    sweep = write_sweep(tmp_path, "", storage=s3[0].replace("bucket", "nowhere"))
    said = cli("run", sweep, "--out", tmp_path / "out", code=2)
    assert "storage is 's3://nowhere/sweeps'" in said and "hush" not in said
    assert not Results.open(tmp_path / "out").trials


def test_a_remote_sweep_is_steered_and_its_best_folder_is_fetched(dashboard, scratch, tmp_path):
    script = """
        print('loss=9 waiting')
        while args['x'] and not os.path.exists(os.environ['HOME'] + '/go'):
            time.sleep(0.05)
        open(os.environ['GROVETUNE_TRIAL_DIR'] + '/model', 'wb').write(bytes(range(256)) * 999)
        print('loss =', args['x'])
    """
    keys, out = {"method": "random", "run_cap": 9}, tmp_path / "out"
    sweep = write_sweep(tmp_path, script, concurrency=1, **keys)
    cli("run", sweep, "--out", out, "--address", dashboard, "--detach")
    wait_until(lambda: list(scratch.glob("grovetune-sweeps/*/logs/0.log")))
    (head,) = scratch.glob("grovetune-sweeps/*")
    assert "no trial 5" in cli("kill", out, 5, code=2)
    follower = start("logs", out, 0, "-f")
    assert "waiting" in follower.stdout.readline()
    cli("add", out, "x=0", "y=0")
    write_sweep(tmp_path, concurrency=2, **keys)
    assert "Reloaded concurrency" in cli("reload", out)
    wait_until(lambda: len(Results.open(head).trials) == 3)
    facts = json.loads(cli("top", out, "--json"))
    assert [trial["id"] for trial in facts["best"]] == [1] and facts["running"][0]["id"] == 0
    cli("stop", out, "--drain")
    (scratch / "go").touch()
    assert "loss =" in finish(follower) and "drained" in cli("attach", out)
    assert (Results.open(out).best.trial_dir / "model").read_bytes() == bytes(range(256)) * 999
    assert "Trial 1 wins" in cli("confirm", out, "--top", 1, "--repeats", 2)


def test_a_stale_copy_catches_up_and_a_folder_that_the_driver_missed_is_fetched(
    request, scratch, tmp_path, monkeypatch, s3
):
    monkeypatch.setenv("GROVETUNE_NODE_DIR", str(scratch / "node"))
    where, out = ("--address", request.getfixturevalue("dashboard")), tmp_path / "out"
    script = "open(os.environ['GROVETUNE_TRIAL_DIR'] + '/model', 'w').write('m'); print('loss=1')"
    sweep = write_sweep(tmp_path, script, run_cap=2, storage=s3[0])
    assert f"Its folder: {out}/trials/" in cli("run", sweep, "--out", out, *where)
    for folder in (out / "trials", *scratch.glob("grovetune-sweeps/*/trials")):
        shutil.rmtree(folder)
    cli("fetch", out)
    assert (Results.open(out).best.trial_dir / "model").read_text() == "m"

    (stale := tmp_path / "stale").mkdir()
    lines = (out / "journal.jsonl").read_text().splitlines(keepends=True)
    (stale / "journal.jsonl").write_text("".join(lines[:3]))
    assert "continuing after 2" in cli("run", sweep, "--out", stale, *where)
    assert "loss=1" in (stale / "logs/1.log").read_text()
