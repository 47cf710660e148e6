"""The copies that outlive a head: the launcher's and storage's."""

import os
import shutil
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest
from helpers import bowl, box, run, wait_until, write_sweep

from grovetune import GrovetuneError, Optimizer
from grovetune.cluster import backup, outbox
from grovetune.cluster.fetching import Fetcher
from grovetune.folders.lease import StorageLease
from grovetune.folders.mirrors import TIMEOUT_ERROR, Mirror
from grovetune.folders.storage import Storage
from grovetune.sweepfile.definition import Sweep
from grovetune.trials.logs import complete_logs, log_path


class FolderServer:
    """Serves as Ray's dashboard does, and counts. test_cluster.py uses the real one."""

    def __init__(self, folder):
        self.folder, self.sent = folder, 0

    def lines(self, node_id, name, last):
        lines = (self.folder / Path(name).name).read_bytes().splitlines()[-last:]
        self.sent += sum(map(len, lines))
        return lines

    def file(self, node_id, name, last_lines):
        content = (self.folder / Path(name).name).read_bytes()
        self.sent += len(content)
        return SimpleNamespace(content=content)


def grow(folder, trials):
    optimizer = Optimizer(box(2), strategy="random", journal=folder)
    run(optimizer, bowl, trials)
    optimizer.close()
    return optimizer.results


def journal(folder):
    return (folder / "journal.jsonl").read_bytes()


@pytest.fixture
def ends(tmp_path):
    head, here = tmp_path / "head", tmp_path / "here"
    grow(here, 1000)
    shutil.copytree(here, head)
    return head, here, Fetcher(server := FolderServer(head), "node", "folder", here), server


def test_only_what_is_new_travels_and_a_torn_batch_is_passed_over(ends):
    head, here, fetcher, server = ends
    for round_ in range(30):
        outbox.post(head, {7: b"%d\xff\n" % round_})
        grow(head, 1)
        if round_ % 7 == 0:
            with (head / outbox.FILE).open("ab") as file:
                file.write(b"half a batch\n[" if round_ % 2 else b"half")
        if round_ % 10 < 4:
            fetcher.news()
    outbox.post(head, {})
    fetcher.news()
    assert journal(here) == journal(head) and server.sent < len(journal(head)) / 4
    assert (here / "logs/7.log").read_bytes() == b"".join(b"%d\xff\n" % n for n in range(30))
    before = server.sent
    fetcher.news()
    assert server.sent - before < 100


def test_a_new_head_that_knows_more_is_caught_up_with_but_another_history_is_not(ends):
    head, here, fetcher, _ = ends
    grow(head, 5)
    outbox.post(head, {})
    fetcher.news()
    assert journal(here) == journal(head)
    grow(head, 1), grow(here, 1)
    ours = journal(here)
    outbox.post(head, {})
    with pytest.raises(GrovetuneError, match="both here and on the cluster"):
        fetcher.news()
    assert journal(here) == ours
    assert (here / "journal-from-cluster.jsonl").read_bytes() == journal(head)


def test_a_log_is_completed_and_an_attempt_that_only_this_copy_knows_is_kept(tmp_path):
    theirs = {"logs/1.log": b"one\ntwo\n", "logs/2.log": b"second attempt\n", "logs/3.log": b"x"}
    (tmp_path / "logs").mkdir()
    for number, ours in enumerate([b"one\n", b"first\n", b"longer"], 1):
        log_path(tmp_path, number).write_bytes(ours)
    sizes = {Path(name).name: len(data) for name, data in theirs.items()} | {"../evil": 9}
    for _ in range(2):
        complete_logs(tmp_path, sizes, theirs.__getitem__)
    logs = [log_path(tmp_path, number).read_bytes() for number in (1, 2, 3)]
    assert logs == [b"one\ntwo\n", b"first\nsecond attempt\n", b"longer"]


def test_a_large_journal_goes_up_in_parts_and_is_found_from_another_machine(tmp_path, monkeypatch):
    out, uri = tmp_path / "out", str(tmp_path / "storage")
    monkeypatch.setattr(backup, "SMALL", 0)
    monkeypatch.setattr("grovetune.folders.mirrors.MIN_INTERVAL_SECONDS", 999)
    monkeypatch.setenv("HOME", str(tmp_path / "first"))
    storage = Storage(uri, grow(out, 50).key)
    mirror = backup.JournalBackup(out / "journal.jsonl", storage, StorageLease(storage, out))
    first = journal(out)

    def restore(sweep=None):
        if found := backup.find_storage(out, uri, sweep):
            backup.restore(out, found)

    backup.register(storage, sweep := Sweep.load(write_sweep(tmp_path, "")), out)
    storage.put(b"output", "logs/3.log")
    for _ in range(3):
        grow(out, 1)
        mirror._update()
    whole, stored = journal(out), Path(storage.address())
    assert journal(stored) == first and len(os.listdir(stored / backup.PARTS)) == 3

    shutil.rmtree(out)
    restore(sweep)
    assert not out.exists(), "a folder that its owner has deleted stays so"
    monkeypatch.setenv("HOME", str(tmp_path / "second"))
    restore(Sweep.load(write_sweep(tmp_path, name="another")))
    with pytest.raises(GrovetuneError, match=r"another script.*give it the name 'sweep'"):
        restore(Sweep.load(write_sweep(tmp_path, "print('edited')")))
    assert not out.exists()
    restore(Sweep.load(write_sweep(tmp_path, name="sweep")))
    assert journal(out) == whole and (out / "logs/3.log").read_text() == "output"
    assert mirror.finish() is None and not (stored / backup.PARTS).exists()
    assert journal(stored) == whole

    (out / "journal.jsonl").write_bytes(first)
    grow(out, 1)
    with pytest.raises(GrovetuneError, match="has gone on both"):
        restore()
    assert journal(stored) == whole


def test_a_blocked_upload_delays_its_caller_only_once():
    class BlockedMirror(Mirror):
        def _update(self):
            started.append(threading.current_thread())
            release.wait()

    started, release = [], threading.Event()
    mirror = BlockedMirror()
    assert mirror.update(timeout=0.05) == TIMEOUT_ERROR
    wait_until(lambda: started and mirror.failing_seconds > 0.05)
    threads = set(threading.enumerate())
    assert mirror.update(timeout=0.05) == TIMEOUT_ERROR and set(threading.enumerate()) <= threads
    release.set()
    assert mirror.finish() is None and mirror.update(timeout=60) is None
