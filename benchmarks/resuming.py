"""A torch job that saves each epoch, while its driver and workers are killed at random moments."""

import json
import os
import random
import signal
import subprocess
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import psutil

from benchmarks.harness.runs import arguments
from benchmarks.harness.show import table
from benchmarks.harness.sweeps import command_for, quietly
from grovetune import Results

EPOCHS = 30

# It has no handler for SIGTERM, and keeps its own record, outside the sweep.
SOURCE = f"""
import argparse, json, os, pathlib, torch
from sklearn.datasets import load_digits

def build(width):
    layers = torch.nn.Linear(64, width), torch.nn.ReLU(), torch.nn.Linear(width, 10)
    return torch.nn.Sequential(*layers)

images, labels = map(torch.tensor, load_digits(return_X_y=True))
images = images.float() / 16
loss_of = lambda model, rows: torch.nn.functional.cross_entropy(model(images[rows]), labels[rows])
score = lambda model: loss_of(model, slice(1200, None)).item()

def note(**facts):
    with open("record", "a") as record:
        who = dict(trial=int(os.environ["GROVETUNE_TRIAL"]), pid=os.getpid(), worker=os.getppid())
        record.write(json.dumps(who | facts) + "\\n")

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--lr", type=float)
    parser.add_argument("--width", type=int)
    args = parser.parse_args()
    torch.manual_seed(int(os.environ["GROVETUNE_SEED"]))
    path, model = pathlib.Path(os.environ["GROVETUNE_TRIAL_DIR"], "last.pt"), build(args.width)
    optimizer, done = torch.optim.SGD(model.parameters(), args.lr, 0.9), 0
    if path.exists():
        weights, state, done = torch.load(path)
        model.load_state_dict(weights), optimizer.load_state_dict(state)
    for epoch in range(done + 1, {EPOCHS} + 1):
        note(began=epoch)
        for batch in torch.randperm(1200).split(4):
            optimizer.zero_grad(), loss_of(model, batch).backward(), optimizer.step()
        note(ended=epoch, loss=score(model))
        print(f"epoch={{epoch}} loss={{score(model)}}")
        torch.save((model.state_dict(), optimizer.state_dict(), epoch), draft := f"{{path}}.new")
        os.replace(draft, path)
"""


def records(folder: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in (folder / "record").read_text().split("\n")[:-1]]


def command(folder: Path, trials: int) -> list[str]:
    lr = {"distribution": "log_uniform_values", "min": 1e-4, "max": 0.02}
    sweep = {"program": "train.py", "metric": {"name": "loss"}, "concurrency": 2, "run_cap": trials}
    return command_for(folder, sweep | {"parameters": {"lr": lr, "width": {"min": 16, "max": 128}}})


def kill_repeatedly(folder: Path, count: int) -> tuple[Counter[str], Counter[int]]:
    """What was killed, and how many kills each trial was running at."""
    rng, driver, kinds, hit = random.Random(0), None, Counter[str](), Counter[int]()
    while kinds.total() < count:
        driver = driver or subprocess.Popen(command(folder, 10**6), stdout=subprocess.DEVNULL)
        earlier = {each["pid"] for each in records(folder)}
        while {each["pid"] for each in records(folder)} <= earlier:
            time.sleep(0.05)
        time.sleep(rng.uniform(0, 3))
        live = {r["trial"]: r for r in records(folder) if psutil.pid_exists(r["pid"])}
        if live and rng.random() < 0.5:
            victim = rng.choice(list(live.values()))
            os.kill(victim["worker"], signal.SIGKILL)
            kinds["worker"] += 1
            hit[victim["trial"]] += 1
        elif live:
            driver.kill()
            driver.wait()
            driver = None
            kinds["driver"] += 1
            hit.update(live.keys())
    if driver:
        quietly([*command(folder, 1)[:3], "stop", str(folder / "out"), "--drain"])
        driver.wait()
    return kinds, hit


def main(kills: int) -> None:
    import torch

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "train.py").write_text(SOURCE)
        (folder / "record").touch()
        kinds, hit = kill_repeatedly(folder, kills)
        quietly(command(folder, len(Results.open(folder / "out").trials)))
        results, starts = Results.open(folder / "out"), Counter[int]()
        losses: dict[int, dict[int, float]] = defaultdict(dict)
        for each in records(folder):
            starts[each["trial"]] += "began" in each
            if "ended" in each:
                losses[each["trial"]][each["ended"]] = each["loss"]
        exec(SOURCE, script := {"__name__": "train"})
        best = results.best
        model = script["build"](best.config["width"])
        model.load_state_dict(torch.load(best.trial_dir / "last.pt")[0])
    repeated = {number: count - EPOCHS for number, count in starts.items()}
    whole = [
        t.curve == [(e, losses[t.id][e]) for e in range(1, EPOCHS + 1)] for t in results.trials
    ]
    rows = {
        "kills of the driver, and of a worker": f"{kinds['driver']}, {kinds['worker']}",
        "trials, and those completed": f"{len(results.trials)}, {len(results.completed)}",
        "trials running at a kill, summed over kills": hit.total(),
        "epochs begun more than once": sum(repeated.values()),
        "trials that repeated more epochs than they had kills": sum(
            count > hit[number] for number, count in repeated.items()
        ),
        "curves that match the trial's own record at every epoch": sum(whole),
        "the best's score, and its checkpoint's": f"{best.value}, {script['score'](model)}",
    }
    table("kill -9 at random moments", ["", ""], rows.items())


if __name__ == "__main__":
    main(arguments(__doc__, kills=20).kills)
