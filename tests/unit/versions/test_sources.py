"""Which files are a sweep's source, and what makes a function another function."""

import subprocess
import sys
import textwrap

import pytest

from grovetune import InputError
from grovetune.versions import sources
from grovetune.versions.function_digest import digest_function
from grovetune.versions.sources import find_sources


def write_files(directory, files):
    for name, text in files.items():
        (path := directory / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


def test_what_the_program_can_reach_counts_and_nothing_else(tmp_path):
    used = {
        "run.sh": "python train.py $@",
        "train.py": "import models\nfrom core.data import x\nmodel.eval()\nload('conf', 'ds.json')",
        "models.py": "__import__('by_name')  # see plot",
        "by_name.py": "",
        "src/core/__init__.py": "",
        "src/core/data.py": "",
        "src/core/plugins/any.py": "",
        "conf/config.yaml": "defaults: [{net: big}]\n_target_: heads.Head",
        "conf/net/big.yaml": "",
        "heads.py": "'outputs', 'runs', 'env', 'sweep'",
        "ds.json": "{}",
    }
    unused = {
        "eval.py": "", "plot.py": "", "notes.md": "", "train.json": "", "other/train.py": "",
        "outputs/config.yaml": "", ".gitignore": "runs/", "runs/train.py": "",
        "env/pyvenv.cfg": "", "env/train.py": "", "sweep.yaml": "program: x\nparameters: {}",
    }  # fmt: skip
    write_files(tmp_path, used | unused)
    found = find_sources(tmp_path, ["bash", "run.sh"])
    assert found == {name: text.encode() for name, text in used.items()}


def test_files_above_the_directory_count_if_the_program_reaches_them(tmp_path):
    write_files(tmp_path, {
        "a/sweeps/.keep": "", "a/train.py": "import sys; sys.path.append('..'); import shared",
        "a/shared.py": "", "a/other.py": "",
    })  # fmt: skip
    assert list(find_sources(tmp_path / "a/sweeps", ["../train.py"])) == [
        "../shared.py",
        "../train.py",
    ]


def test_the_import_path_counts_except_for_installed_packages(tmp_path):
    write_files(tmp_path, {
        "code/train.py": "import own, installed", "libs/own.py": "", "target/installed.py": "",
        "target/installed-1.0.dist-info/METADATA": "",
    })  # fmt: skip
    found = find_sources(
        tmp_path / "code", ["train.py"], [], [tmp_path / "libs", tmp_path / "target"]
    )
    assert set(found) == {"train.py", "../libs/own.py"}


def test_gitignore_hides_neither_a_package_nor_a_tracked_file(tmp_path):
    used = {"train.py": "import data, models, runs", "data/__init__.py": "", "models/net.py": ""}
    write_files(tmp_path, used | {".gitignore": "data/\nmodels/\nruns/", "runs/copy.py": ""})
    found = find_sources(tmp_path, ["train.py"], tracked=[tmp_path / "models/net.py"])
    assert found.keys() == used.keys()


def test_rayignore_hides_a_file(tmp_path):
    files = {"train.py": "'a.json', 'b.json'", "a.json": "", "b.json": "", ".rayignore": "b.json"}
    write_files(tmp_path, files | {".gitignore": "a.json"})
    assert find_sources(tmp_path, ["train.py"]).keys() == {"train.py", "a.json"}


def test_an_option_and_its_help_mention_no_file(tmp_path):
    write_files(tmp_path, {"train.py": "add('--config', help='a config')", "config.yaml": ""})
    assert list(find_sources(tmp_path, ["train.py"])) == ["train.py"]


def test_too_much_source_is_refused_with_the_remedy(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "MAX_SOURCE_FILE_COUNT", 2)
    write_files(tmp_path, {"train.py": "import vendored", "vendored/a.py": "", "vendored/b.py": ""})
    with pytest.raises(InputError, match=r"vendored; list .* in \.rayignore"):
        find_sources(tmp_path, ["train.py"])
    write_files(tmp_path, {".rayignore": "vendored"})
    assert list(find_sources(tmp_path, ["train.py"])) == ["train.py"]


SCRIPT = """
    import dataclasses, enum, functools, logging, pathlib, re
    import numpy as np
    from grovetune.versions.function_digest import digest_function

    @dataclasses.dataclass
    class Settings:
        rate: float = 0.1
        @property
        def double(self):
            return 2 * self.rate

    class Kind(enum.Enum):
        A = 1

    def compute_loss(x):
        return x in {"a", "b", "c"}

    data, names, settings = np.arange(9.0), {"p", "q", "r"}, Settings()
    others = logging.getLogger("x"), pathlib.Path("d"), re.compile("a"), functools.partial(max, 1)
    unused = 1

    def train(config, scale=2):
        return compute_loss(data) * scale, names, settings, Kind.A, others, train

    digests = digest_function(train).digests
"""


def compute_digests(script):
    exec(textwrap.dedent(script), namespace := {"__name__": "__main__"})
    return namespace["digests"]


def test_a_digest_is_the_same_in_another_process():
    code = textwrap.dedent(SCRIPT) + "print(digests)"
    outputs = {
        subprocess.check_output([sys.executable, "-c", code], env={"PYTHONHASHSEED": seed})
        for seed in "12"
    }
    assert len(outputs) == 1 and b"the variable settings" in outputs.pop()


@pytest.mark.parametrize(
    ("old", "new", "changed"),
    [
        ("unused = 1", "unused = 2  # and a line more\n", None),
        ("arange(9.0)", "arange(9.0) + 1e-9", "the variable data"),
        ('"b", "c"', '"b"', "the variable compute_loss"),
        ("2 * self.rate", "3 * self.rate", "the variable settings"),
        ("scale=2", "scale=3", "the variable scale"),
        ("* scale", "/ scale", "the function's code"),
    ],
)
def test_a_change_is_attributed_to_its_part(old, new, changed):
    before, after = compute_digests(SCRIPT), compute_digests(SCRIPT.replace(old, new))
    differing = {name for name in before if before[name] != after[name]} - {"the variable train"}
    assert differing == {changed} - {None}


@pytest.mark.parametrize(
    ("body", "changed"),
    [("args.epochs", set()), ("args.trials", {"args.trials"}), ("print(args)", {"args"})],
)
def test_only_the_parsed_arguments_that_a_function_reads_count(body, changed):
    script = f"""
        import argparse
        from grovetune.versions.function_digest import digest_function
        args = argparse.Namespace(epochs=3, trials=10)
        digests = digest_function(lambda config: [{body} for _ in config]).digests
    """
    before, after = compute_digests(script), compute_digests(script.replace("10", "20"))
    differing = {name for name in before if before[name] != after[name]}
    assert differing == {f"the variable {name}" for name in changed}


def test_tensors_and_frames_count_by_their_contents():
    import pandas as pd
    import torch

    def digest(data):
        return digest_function(lambda config: data).digests

    for create in (torch.tensor, pd.DataFrame, lambda v: torch.tensor(v, dtype=torch.bfloat16)):
        assert (
            digest(create([1.0, 2.0])) == digest(create([1.0, 2.0])) != digest(create([1.0, 3.0]))
        )
