import ast
import re
import subprocess
import sys
import tomllib

from helpers import ROOT

import grovetune


def imports(folder):
    for path in [ROOT / folder] if folder.endswith(".py") else (ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_the_mathematics_knows_nothing_of_ray_files_or_the_orchestrator():
    outside = {
        name.partition(".")[0]
        for name in imports("strategies")
        if not name.startswith("grovetune.strategies.")
    }
    assert "numpy" in outside and not outside & {"grovetune", "ray", "os", "pathlib", "io"}


LAYERS = [
    "strategies", "errors", "masking", "stored_keys", "space", "study", "analysis", "importers",
    "folders", "trials", "versions",
    "views", "page", "results", "search", "execution", "steering", "tune", "sweepfile", "cluster",
    "one_call", "cli", "optuna", "sklearn",
]  # fmt: skip


def test_each_part_imports_only_those_before_it_so_there_are_no_cycles():
    parts = {path.stem: path.name for path in (ROOT / "orchestrator").glob("[!_]*")}
    assert parts.keys() - {"py"} == set(LAYERS[1:])
    for rank, part in enumerate(LAYERS[1:], 1):
        found = list(imports(f"orchestrator/{parts[part]}"))
        ours = {name.split(".")[1] for name in found if name.startswith("grovetune.")}
        assert ours - {"workloads"} <= set(LAYERS[: rank + 1]), part
        if part not in ("space", "tune", "cluster"):  # the first reads Tune's domains
            assert not any(name.split(".")[0] == "ray" for name in found), part


def test_workloads_use_only_the_public_api():
    ours = {name for name in imports("workloads") if name.startswith("grovetune")}
    assert ours <= {"grovetune", *(f"grovetune.{name}" for name in grovetune.__all__)}


def test_every_package_is_shipped():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
    found = {
        ".".join([name, *path.parent.relative_to(ROOT / folder).parts])
        for name, folder in settings["package-dir"].items()
        for path in (ROOT / folder).rglob("__init__.py")
    }
    assert found == set(settings["packages"])


def test_reporting_and_the_command_line_load_nothing_heavy():
    code = "import sys, grovetune.cli; from grovetune import report; print(*sys.modules)"
    assert not {"numpy", "ray", "torch"} & set(
        subprocess.check_output([sys.executable, "-c", code], text=True).split()
    )


def test_the_oldest_set_is_the_lower_bounds_and_there_are_no_upper_ones():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    wanted = [*project["dependencies"], *project["optional-dependencies"]["optuna"]]
    bounds = {re.sub(r"\[.*\]", "", each).replace(">=", "==") + ".*" for each in wanted}
    assert bounds <= set((ROOT / ".ci/oldest.txt").read_text().split())
