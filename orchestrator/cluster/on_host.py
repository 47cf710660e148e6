"""Runs on a cluster's host, under whichever Python is there: ``on_host.py TASK MARK``.

A Ray that we have started has the cluster's MARK in its environment.
"""

import json
import os
import platform
import sys
import time

MARK_VARIABLE = "GROVETUNE_CLUSTER"
OLDEST_PYTHON = 3, 11
NOTE = os.path.expanduser("~/.grovetune/host.json")


def foreign_rays(mark: str) -> list:
    """The ids of those processes of another Ray that ``ray stop`` would end."""
    found = []
    for number in filter(str.isdigit, os.listdir("/proc")):
        try:
            with (
                open(f"/proc/{number}/comm") as name,
                open(f"/proc/{number}/environ", "rb") as file,
            ):
                variables = file.read() if name.read().strip() in ("raylet", "gcs_server") else b""
        except OSError:  # it has ended, or is another user's
            continue
        if variables and f"{MARK_VARIABLE}={mark}".encode() not in variables.split(b"\0"):
            found.append(int(number))
    return found


def check(task: str, mark: str) -> None:
    """Before installing, and before starting Ray. The launcher reads what is noted."""
    facts = {"python": platform.python_version()}
    if sys.version_info[:2] < OLDEST_PYTHON:
        facts["problem"] = f"{sys.executable} is Python {facts['python']}; set up 3.11 or later"
    elif foreign_rays(mark):
        facts["problem"] = (
            "another Ray is running there; end it with ray stop, or leave the host out"
        )
    elif task == "start":
        from importlib import metadata

        facts["ray"] = metadata.version("ray")
    with open(NOTE, "w") as file:
        json.dump(facts, file)
    sys.exit(facts.get("problem"))


def tell(mark: str) -> None:
    facts = {"foreign": foreign_rays(mark), "noted": {}, "age": None}  # type: dict
    try:
        with open(NOTE) as file:
            facts.update(noted=json.load(file), age=time.time() - os.path.getmtime(NOTE))
    except (OSError, ValueError):
        pass
    print("\n" + json.dumps(facts))


if __name__ == "__main__":
    if sys.argv[1] == "tell":
        tell(sys.argv[2])
    else:
        check(*sys.argv[1:])
