"""Whether this machine has what a trial's script imports, found without running the script."""

import ast
import itertools
import json
import subprocess
from pathlib import Path

from grovetune.errors import InputError
from grovetune.trials.launch import Launch

# Finding a module is quick. Only if one is not found are the imports run, to be sure.
PROBE = """import importlib.util, json, sys
folders, names, source = json.load(sys.stdin)
sys.path[:1] = folders
if not all(name in sys.modules or importlib.util.find_spec(name) for name in names):
    try:
        exec(source, {"__name__": "probe"})
    except ModuleNotFoundError as error:
        print("\\nmissing:", error.name)
"""
PROBE_SECONDS = 120


def check_imports(launch: Launch) -> None:
    """Of those that open the script. Any later one may rest on what the script does first."""
    folder = Path(launch.folder or ".").absolute()
    if not (script := _script(launch, folder)) or not (imports := _opening_imports(script)):
        return
    names = [name for statement in imports for name in _packages(statement)]
    folders = [str(script.parent), *[str(folder)] * bool(launch.function)]
    given = json.dumps([folders, names, "\n".join(map(ast.unparse, imports))])
    said = subprocess.run(
        [launch.interpreter, "-c", PROBE], cwd=folder, input=given, capture_output=True,
        text=True, errors="replace", timeout=PROBE_SECONDS,
    ).stdout  # fmt: skip
    missing = said.partition("\nmissing:")[2].strip()
    if missing and missing != "grovetune":  # trials are given the part of it that they need
        raise InputError(
            f"{script.name} needs {missing}, which {launch.interpreter} cannot find; install it "
            "there, name another python, or if it is your own, keep it out of .gitignore"
        )


def _script(launch: Launch, folder: Path) -> Path | None:
    if launch.function:
        module = launch.function.rpartition(":")[0]
        name = module if module.endswith(".py") else f"{module.replace('.', '/')}.py"
    else:  # under any other command, we cannot know which Python runs it
        words = [word for word in launch.command if word != "${env}"]
        if words[:1] != ["${interpreter}"] or len(words) < 2:
            return None
        name = words[1].replace("${program}", launch.program)
    return folder / name if (folder / name).is_file() else None


def _opening_imports(script: Path) -> list[ast.stmt]:
    try:
        module = ast.parse(script.read_bytes())
    except (SyntaxError, ValueError):  # it may be for a later Python, and else fails as a trial
        return []
    body = module.body[ast.get_docstring(module) is not None :]
    opening = itertools.takewhile(lambda each: isinstance(each, ast.Import | ast.ImportFrom), body)
    return [each for each in opening if _packages(each) and "grovetune" not in _packages(each)]


def _packages(statement: ast.stmt) -> list[str]:
    if isinstance(statement, ast.ImportFrom):
        return [] if statement.level else [str(statement.module).partition(".")[0]]
    assert isinstance(statement, ast.Import)
    return [alias.name.partition(".")[0] for alias in statement.names]
