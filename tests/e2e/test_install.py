"""Installed copies run the demo from a folder whose own modules share our folders' names."""

import shutil
import subprocess
import sys
import sysconfig
import venv

import yaml
from helpers import ROOT

from grovetune import Results
from grovetune.cluster.shipping import build_wheel


def run(*command, **more):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **more)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def source_copy(folder):
    folder.mkdir()
    for name in ("orchestrator", "strategies", "workloads"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, folder)
    return folder


def wheel(folder):
    run(
        sys.executable,
        "-m",
        "pip",
        "wheel",
        "--no-deps",
        "--no-build-isolation",
        "-w",
        folder,
        source_copy(folder),
    )
    return next(folder.glob("*.whl"))


def git_url(folder):
    git = [
        "git",
        "-C",
        source_copy(folder),
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.invalid",
    ]
    for step in (["init"], ["add", "."], ["commit", "-m", "test"]):
        run(*git, *step)
    return f"git+{folder.as_uri()}"


def installed(folder, package):
    """A new environment's packages. It borrows this one's libraries, and so needs no network."""
    venv.create(folder / "env")
    (site,) = (folder / "env").glob("lib/*/site-packages")
    (site / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    install = ["install", "--no-deps", "--no-build-isolation", "--ignore-installed", "--no-compile"]
    run(folder / "env/bin/python", "-m", "pip", *install, package(folder / "source"))
    return site


def contents(site):
    files = (path for path in (site / "grovetune").rglob("*") if "__pycache__" not in path.parts)
    return {path.relative_to(site): path.read_bytes() for path in files if path.is_file()}


def test_every_way_to_install_gives_one_package_which_runs_the_demo(tmp_path):
    site = installed(tmp_path, wheel)
    for package in (git_url, build_wheel):
        other = tmp_path / package.__name__
        assert contents(installed(other, package)) == contents(site)
        assert "status" in run(other / "env/bin/grovetune", "--help")
    (work := tmp_path / "work").mkdir()
    for name in ("strategies", "workloads", "orchestrator"):
        (work / f"{name}.py").write_text("raise RuntimeError('this is the user\\'s own module')")
    demo = yaml.safe_load((site / "grovetune/workloads/demo.yaml").read_text())
    run_cap = demo["options"]["leaf_size"] + 10  # enough for the tree to split
    (work / "demo.yaml").write_text(yaml.safe_dump(demo | {"run_cap": run_cap}, sort_keys=False))
    run(tmp_path / "env/bin/grovetune", "run", "demo.yaml", "--out", "out", cwd=work)
    run(tmp_path / "env/bin/grovetune", "report", "out", cwd=work)
    results = Results.open(work / "out")
    assert len(results.completed) == run_cap
    assert results.best.value < results.trials[0].value - 0.03
    assert len({trial.region for trial in results.trials} - {""}) > 1
