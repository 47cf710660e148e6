"""Run these as root on Linux, with ``make test-cluster``. Each prints its figures."""

import shutil

import pytest
from helpers import ROOT
from network import KEY, Network, lay_out


@pytest.fixture(scope="session")
def bridge():
    lay_out()


@pytest.fixture
def network(bridge, tmp_path, monkeypatch):
    """The test is the launcher's machine, in a project with the shipped cluster.yaml."""
    for folder in ("home/.ssh", "project"):
        (tmp_path / folder).mkdir(parents=True)
    shutil.copy(KEY, tmp_path / "home/.ssh/grovetune")
    shutil.copy(ROOT / "cluster.yaml", tmp_path / "project")
    for name in ("HOME", "RAY_TMPDIR"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    monkeypatch.delenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER")
    monkeypatch.chdir(tmp_path / "project")
    yield (hosts := Network())
    hosts.close()
