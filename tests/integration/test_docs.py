"""The manual's examples run, and its links lead somewhere."""

import re
import shlex

import pytest
import yaml
from helpers import ROOT

from grovetune.cli import parser
from grovetune.sweepfile.definition import Sweep
from grovetune.sweepfile.schema import SweepFile

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# The manual of each earlier release stands for programs that must keep working.
MANUALS = {path.stem[7:]: path.read_text() for path in ROOT.glob("tests/stored/manual-*.md")}
# The tutorial has a test of its own.
TEXTS = {page.name: page.read_text() for page in PAGES if page.stem != "tutorial"}
for release, manual in sorted(MANUALS.items()):
    TEXTS |= {f"{release} {text.split()[0]}": text for text in re.split(r"(?m)^## ", manual)[1:]}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", TEXTS[page], re.M | re.S)


def pages_with(language):
    """Of pages whose examples are identical, the first stands for all."""
    pages = {tuple(blocks(page, language)): page for page in reversed(TEXTS)}
    return pytest.mark.parametrize("page", [page for examples, page in pages.items() if examples])


@pages_with("python")
def test_a_pages_python_runs_from_top_to_bottom(page, tmp_path, monkeypatch, ray_running):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr("ray.train.constants.DEFAULT_STORAGE_PATH", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    exec("\n".join(blocks(page, "python")), {"__name__": "__main__"})


@pages_with("yaml")
def test_a_pages_yaml_is_valid(page, tmp_path):
    (tmp_path / "train.py").touch()
    base = {
        "program": "train.py",
        "metric": {"name": "loss"},
        "parameters": {"x": {"values": [1, 2]}},
    }
    for block in blocks(page, "yaml"):
        keys, path = yaml.safe_load(block), tmp_path / "example.yaml"
        # A fragment is completed with whatever it leaves out.
        rest = {key: value for key, value in base.items() if key not in keys}
        path.write_text(block + (yaml.safe_dump(rest) if rest else ""))
        assert Sweep.load(path).space.slots


@pages_with("sh")
def test_a_pages_commands_parse(page):
    for line in "".join(blocks(page, "sh")).splitlines():
        words = shlex.split(line.rstrip("\\"), comments=True)
        if words[:1] == ["grovetune"]:
            assert parser().parse_args(words[1 : words.index(">") if ">" in words else None]).run
        elif words[:1] == ["make"]:
            assert f"\n{words[1]}:" in (ROOT / "Makefile").read_text()


def test_links_lead_somewhere_and_every_sweep_key_is_described():
    for page in PAGES:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
    manual = (ROOT / "docs/sweep-file.md").read_text()
    assert [key for key in SweepFile.model_fields if f"`{key}`" not in manual] == []
