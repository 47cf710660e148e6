"""What is found out before a cluster runs any trial."""

import sys
from dataclasses import replace

import pytest
from helpers import cli, write_sweep

from grovetune import InputError
from grovetune.cluster.hosts import unfit
from grovetune.cluster.user_code import chosen, packed
from grovetune.sweepfile.definition import Sweep
from grovetune.trials.launch import Launch, Original
from grovetune.trials.readiness import check_imports


def test_what_is_ignored_or_is_results_stays_behind(tmp_path):
    files = {
        ".gitignore": "*.pt\n!keep.pt\ndata/", "a.pt": "", "keep.pt": "", "data/x": "",
        "lib/.rayignore": "/big", "lib/big": "", "lib/trials/big": "", "trials/0/x": "",
        "env/pyvenv.cfg": "", "earlier/journal.jsonl": '{"event":"sweep"}', "lib/__pycache__/x": "",
    }  # fmt: skip
    for name, text in files.items():
        (path := tmp_path / "code" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    (tmp_path / "code/lib/loop").symlink_to("..")
    sweep = Sweep.load(write_sweep(tmp_path / "code", ""))
    copy = packed(sweep, tmp_path / "code/trials", tmp_path, 10**6)
    names = sorted(str(path.relative_to(copy)) for path in copy.rglob("*") if path.is_file())
    assert names == [
        ".gitignore", "keep.pt", "lib/.rayignore", "lib/trials/big", "sweep.yaml", "train.py"
    ]  # fmt: skip
    (tmp_path / "code/.rayignore").write_text("*.py")
    with pytest.raises(InputError, match=r"'train\.py', which would not be shipped"):
        chosen(sweep, tmp_path / "out", 10**6)


def test_too_large_an_upload_is_refused_before_the_cluster_is_asked(tmp_path):
    (tmp_path / "data").mkdir()
    with (tmp_path / "data/images").open("wb") as file:
        file.truncate(101 << 20)
    run = "run", write_sweep(tmp_path, ""), "--out", tmp_path / "out"
    said = cli(*run, "--address", "http://127.0.0.1:9", code=2)
    assert "at most 100 MiB" in said and "data (101 MiB)" in said and ".rayignore" in said


@pytest.mark.parametrize(
    ("script", "missing"),
    [
        ('"""Doc."""\nimport os, nowhere.inner as x', "nowhere"),
        ("import os\nfrom nowhere import x", "nowhere"),
        ("import paths\nimport hidden", None),
        ("import sys\nsys.path.append('lib')\nimport hidden", None),
        ("try:\n    import nowhere\nexcept ImportError:\n    pass", None),
        ("from __future__ import annotations\nfrom grovetune import report", None),
    ],
)
def test_a_package_is_called_missing_only_if_the_script_would_fail_for_it(
    tmp_path, script, missing
):
    sweep = write_sweep(tmp_path, "")
    (tmp_path / "train.py").write_text(script)
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/hidden.py").touch()
    (tmp_path / "paths.py").write_text("import sys; sys.path.append('lib')")
    launch = replace(Sweep.load(sweep).launch, python=sys.executable)
    if missing:
        with pytest.raises(InputError, match=f"train.py needs {missing}, which"):
            check_imports(launch)
    else:
        assert check_imports(launch) is None


def test_trials_run_in_the_users_own_folder_where_a_node_sees_it(tmp_path):
    launch, signpost = Launch([], folder="."), tmp_path / "signpost"

    def folder_given(*original):
        return replace(launch, original=Original(*original)).on_this_node().folder

    assert folder_given(tmp_path, signpost, None) == "."
    assert folder_given(tmp_path, signpost, "too large") == str(tmp_path)
    with pytest.raises(InputError, match="too large"):
        folder_given(tmp_path / "elsewhere", signpost, "too large")
    signpost.touch()
    assert folder_given(tmp_path, signpost, None) == str(tmp_path)


def test_a_host_may_differ_from_the_head_only_in_pythons_patch():
    head = {"python": "3.11.7", "ray": "2.61.0"}
    assert unfit({"python": "3.11.2", "ray": "2.61.0"}, head) is None
    assert unfit({"python": "3.11.2"}, head) is None, "Ray is not installed yet"
    assert "Python 3.12, but the head has 3.11" in unfit({"python": "3.12.0"}, head)
    assert "ray==2.61.0" in unfit(head | {"ray": "2.60.0"}, head)
