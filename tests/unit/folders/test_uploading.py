"""Copies of a trial's directory in storage, and the lease on that storage."""

import os
from types import SimpleNamespace

import pytest
from pyarrow import ArrowInvalid

from grovetune import GrovetuneError, InputError
from grovetune.folders import lease, storage
from grovetune.folders.copying import copy_folder
from grovetune.folders.mirrors import Mirror
from grovetune.folders.output_spool import OutputSpool, get_spool_name
from grovetune.folders.storage import Storage
from grovetune.folders.uploading import TrialMirror


@pytest.fixture(autouse=True)
def manual_updates(monkeypatch):
    monkeypatch.setattr(Mirror, "_start_thread", lambda _: None)


@pytest.fixture
def trial(tmp_path):
    (directory := tmp_path / "0").mkdir()
    trial = SimpleNamespace(directory=directory, open_paths=set(), is_pipe_full=False)
    trial.storage, trial.spool = Storage(str(tmp_path / "storage"), "key"), OutputSpool(directory)
    trial.copy = tmp_path / "storage/key/trials/0"
    process = SimpleNamespace(
        being_written=lambda: trial.open_paths, has_unread_output=lambda: trial.is_pipe_full
    )
    trial.mirror = TrialMirror(0, directory, trial.storage, trial.spool, process, is_new=True)
    return trial


def test_a_file_that_is_being_written_is_not_uploaded_and_the_one_before_stays(trial):
    (trial.directory / "1.pt").write_text("one")
    trial.mirror.update()
    trial.open_paths.add(trial.directory / "2.pt")
    (trial.directory / "2.pt").write_text("tw")
    (trial.directory / "1.pt").unlink()
    trial.mirror.update()
    assert os.listdir(trial.copy) == ["1.pt"]
    (trial.directory / "2.pt").write_text("two")
    assert trial.mirror.finish() is None
    assert {file.name: file.read_text() for file in trial.copy.iterdir()} == {"2.pt": "two"}


def test_no_checkpoint_is_uploaded_before_its_report(trial):
    trial.storage.put(b"another trial's", "trials/0/old.pt")
    (trial.directory / "1.pt").touch()
    trial.is_pipe_full = True
    trial.mirror.update()
    assert os.listdir(trial.copy) == []
    trial.spool.append(b"loss=1\n")
    trial.is_pipe_full = False
    trial.mirror.update()
    assert (
        os.listdir(trial.copy) == ["1.pt"] and trial.storage.get(get_spool_name(0)) == b"loss=1\n"
    )


def test_modes_and_times_survive_storage(trial, tmp_path):
    for name, mode in {"serve.sh": 0o755, "private": 0o600}.items():
        (trial.directory / name).touch(mode)
        os.utime(trial.directory / name, (mode, mode))
    trial.mirror.finish()
    copy_folder(trial.storage.folder("trials/0"), tmp_path / "fetched")
    statuses = {path.name: path.stat() for path in (tmp_path / "fetched").iterdir()}
    assert {name: (s.st_mode & 0o777, s.st_mtime) for name, s in statuses.items()} == {
        "serve.sh": (0o755, 0o755), "private": (0o600, 0o600),
    }  # fmt: skip


def test_any_error_of_pyarrow_is_retried_and_shows_no_key(trial, monkeypatch):
    def fail(uri):
        raise ArrowInvalid("cannot reach s3://key:hush@bucket/x")

    (trial.directory / "1.pt").touch()
    with monkeypatch.context() as patch:
        patch.setattr(storage, "open_file_system", fail)
        assert trial.mirror.finish() == "cannot reach s3://bucket/x"
        with pytest.raises(InputError, match="cannot be used"):
            Storage("s3://bucket", "key").check_access()
    assert trial.mirror.finish() is None and os.listdir(trial.copy) == ["1.pt"]


def test_gcs_requests_give_up_within_seconds():
    system, _ = storage.open_file_system(
        "gs://anonymous@bucket/sweeps?endpoint_override=127.0.0.1:9"
    )
    (options,) = system.__reduce__()[1]
    assert options["retry_time_limit"].total_seconds() == storage.GCS_RETRY_SECONDS


def test_a_node_that_does_not_see_a_shared_path_is_refused(tmp_path):
    with pytest.raises(InputError, match="mount it on every node"):
        Storage(str(tmp_path), "key").check_access()
    (tmp_path / "key").mkdir()
    Storage(str(tmp_path), "key").check_access()
    assert os.listdir(tmp_path / "key") == []


def test_a_lease_is_refused_while_it_is_renewed_and_its_old_holder_is_fenced(tmp_path, monkeypatch):
    shared = Storage(str(tmp_path), "key")
    monkeypatch.setattr(lease, "EXPIRY_SECONDS", 0.05)
    monkeypatch.setattr(lease, "RENEWAL_SECONDS", 0)
    first = lease.StorageLease(shared, tmp_path / "first")
    with monkeypatch.context() as patch, pytest.raises(GrovetuneError, match=r"in use by .*first"):
        patch.setattr(lease.time, "sleep", lambda _: first.update())
        lease.StorageLease(shared, tmp_path / "second")
    monkeypatch.setattr(lease, "POLL_SECONDS", 0.01)
    second = lease.StorageLease(shared, tmp_path / "second")
    assert "second has taken over" in first.update() and second.update() is None
    assert first.finish() and second.finish() is None
