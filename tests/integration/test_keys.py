"""What ``grovetune run`` does with each key of a sweep file, on real Ray."""

import json

import pytest
from helpers import (
    ROOT,
    cli,
    exported,
    results_in,
    write_sweep,
)

from grovetune import Results

BOWL = "print('loss =', (args['x'] - 0.3) ** 2 + (args['y'] - 0.6) ** 2)"


pytestmark = pytest.mark.usefixtures("ray_running")


def test_a_broken_script_stops_early_and_is_not_held_against_its_configs(run_here, tmp_path):
    script = "print('val_loss=1 acc: 2')"
    output = run_here(
        write_sweep(tmp_path, script, run_cap=500, concurrency=1), tmp_path / "out", code=1
    )
    assert "val_loss, acc:" in output and "did you mean 'val_loss'" in output
    assert results_in(tmp_path / "out") < 15
    run_here(write_sweep(tmp_path, BOWL, run_cap=15, concurrency=1), tmp_path / "out")
    assert {row["status"] for row in exported(tmp_path / "out")} == {"completed"}
    output = run_here(
        write_sweep(tmp_path, "import no_such_thing", run_cap=50, concurrency=1),
        tmp_path / "out",
        "--on-code-change=keep",
        code=1,
    )
    assert "exit code 1" in output and "No module named 'no_such_thing'" in output


def test_a_grid_whose_values_changed_runs_the_new_ones(run_here, tmp_path):
    for values in ([1, 2, 3], [3, 4, 5]):
        keys = {
            "method": "grid",
            "run_cap": None,
            "metric": None,
            "concurrency": 1,
            "parameters": {"a": {"values": values}},
        }
        run_here(write_sweep(tmp_path, "pass", **keys), tmp_path / "out")
    assert [row["a"] for row in exported(tmp_path / "out")] == list("12345")


def test_silent_crashing_and_slow_trials_among_good_ones(run_here, tmp_path):
    script = """
        k = args['k']
        if k == 1: sys.exit()
        if k in (2, 3): print('loss=-9')
        if k == 2: sys.exit('out of memory')
        if k in (3, 4): time.sleep(600)
        if k == 6: print('loss=-9')
        print({5: 'loss=nan', 6: 'loss=1,234.5'}.get(k, f'loss={k}'))
    """
    parameters = {"k": {"min": 0, "max": 7}}
    output = run_here(
        write_sweep(
            tmp_path,
            script,
            parameters=parameters,
            run_cap=50,
            trial_time_limit="2s",
            concurrency=3,
        ),
        tmp_path / "out",
    )
    trials = sorted(Results.open(tmp_path / "out").trials, key=lambda trial: trial.config["k"])
    assert [trial.status[0] for trial in trials] == list("cffsfffc")
    assert trials[2].error == "exit code 1: out of memory" and "trial_time_limit" in trials[4].error
    assert "'1,234.5'" in trials[6].error and "Trial 3 had reached" in output.replace(
        f"Trial {trials[3].id} ", "Trial 3 "
    )
    assert "every config" in output and "loss = 0" in output


def test_early_termination_counts_epochs_and_every_status_is_true(run_here, tmp_path):
    script = """
        from tqdm import trange
        k = int(args['k'])
        for epoch, loss in enumerate([[5, 4], [6, 5], [9, 9] + [0] * 600, [1, 1, 1]][k], 1):
            for _ in (bar := trange(4, mininterval=0)):
                bar.set_postfix(loss=k)
            print(f'epoch={epoch} loss={loss}')
            time.sleep(0.3)
        open(f'finished {k}', 'w')
    """
    keys = {"method": "grid", "parameters": {"k": {"min": 0, "max": 3}}, "concurrency": 1}
    rule = {"type": "hyperband", "min_iter": 2}
    run_here(
        write_sweep(tmp_path, script, early_terminate=rule, **keys),
        tmp_path / "out",
    )
    # The second is beaten at its last report, and the third in the middle of a long run.
    assert [(t.status, t.value, len(t.curve)) for t in Results.open(tmp_path / "out").trials] == [
        ("completed", 4, 2), ("completed", 5, 2), ("stopped", 9, 2), ("completed", 1, 3),
    ]  # fmt: skip
    assert sorted(path.name[-1] for path in tmp_path.glob("finished*")) == list("013")


def test_objectives_constraints_conditions_and_a_warm_start(run_here, tmp_path):
    (tmp_path / "old.csv").write_text("x;mode;y;a;b;size\n0,5;0;;0,5;0,5;5\n")
    script = (
        "print('size=', 10 * args['x'])\nprint('a=', args['x'])\nprint('b=', 1 - args['x'] + "
        "args.get('y', 0))"
    )
    parameters = {
        "x": {"min": 0.0, "max": 1.0},
        "mode": {"values": [0, 1]},
        "y": {"min": -1.0, "max": 1.0, "when": {"mode": 1}},
    }
    sweep = write_sweep(
        tmp_path,
        script,
        parameters=parameters,
        metric=[{"name": "a"}, {"name": "b"}],
        run_cap=24,
        concurrency=1,
        seed=0,
        outcome_constraints="size <= 8",
        parameter_constraints=["x + y >= 0"],
        warm_start="old.csv",
    )
    run_here(sweep, tmp_path / "out")
    trials = Results.open(tmp_path / "out").completed
    assert len(trials) == 25 and all(t.config["x"] + t.config.get("y", 0) >= 0 for t in trials)
    assert all(("y" in t.config) == (t.config["mode"] == 1) for t in trials)
    front = json.loads(cli("best", tmp_path / "out", "--json"))["pareto_front"]
    assert len(front) > 3 and all(each["metrics"]["size"] <= 8 for each in front)


def test_the_manuals_own_strategy_runs_until_the_target(run_here, tmp_path):
    example = (ROOT / "docs/architecture.md").read_text().split("```python")[1]
    (tmp_path / "mine.py").write_text(example.split("optimizer =")[0])
    keys = {
        "metric": {"name": "loss", "target": 1e-4},
        "strategy": "mine:Recent",
        "run_cap": 60,
        "concurrency": 1,
    }
    output = run_here(write_sweep(tmp_path, BOWL, **keys), tmp_path / "out")
    assert "reached its target" in output and "mine:Recent" in cli("status", tmp_path / "out")


def test_our_own_stopping_by_a_named_step_with_related_sweeps_and_patience(run_here, tmp_path):
    script = """
        for epoch in range(20):
            print(f'Epoch {epoch}/20')
            for _ in range(2):
                print('loss =', args['x'] + 1 / (1 + epoch), flush=True)
            time.sleep(0.03)
    """
    (tmp_path / "old.csv").write_text("x,loss\n0,10\n0.5,20\n1,30\n")
    keys = {
        "parameters": {"x": {"min": 0.0, "max": 1.0}}, "related": "old.csv", "patience": 7,
        "concurrency": 1, "seed": 0,
    }  # fmt: skip
    rule = {"type": "auto", "step": "epoch"}
    output = run_here(write_sweep(tmp_path, script, early_terminate=rule, **keys), tmp_path / "out")
    first, *rest = Results.open(tmp_path / "out").trials
    assert (first.source, first.config, first.status) == ("related", {"x": 0}, "completed")
    assert [step for step, _ in first.curve] == list(range(20)) and len(rest) == 7
    stopped = [trial for trial in rest if trial.status == "stopped"]
    assert len(stopped) >= 5 and f"{len(stopped)} trials stopped early saved" in output
    assert stopped[0].stop_reason in (tmp_path / f"out/logs/{stopped[0].id}.log").read_text()
    assert "raise patience" in output
    sweep = write_sweep(tmp_path, early_terminate=rule | {"step": "iteration"}, **keys)
    assert "no number of that name" in run_here(sweep, tmp_path / "other", code=2)


def test_a_time_limit_ends_a_run_in_the_middle_of_its_trials(run_here, tmp_path):
    sweep = write_sweep(tmp_path, "time.sleep(600)", time_limit=4, concurrency=1)
    assert "time_limit" in run_here(sweep, tmp_path / "out")
    assert Results.open(tmp_path / "out").finished == 0


def test_resources_that_no_node_has_are_an_error(run_here, tmp_path):
    output = run_here(write_sweep(tmp_path, BOWL, resources={"gpu": 64}), tmp_path / "out", code=1)
    assert "needs 64 GPU on one node" in output
