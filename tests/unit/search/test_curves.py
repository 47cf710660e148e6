"""What the leaves learn from curves that are running, or were stopped."""

import json

import numpy as np
import pytest
from helpers import MODELLED, bowl, box, jobs_of

from grovetune import Optimizer

STEPS = 27


def loss(config, step):
    """Early on, a higher x0 looks better than it is."""
    return bowl(config) + (1.5 - config["x0"]) / step - (1.5 - config["x0"]) / STEPS


def run_with_halving(optimizer, trials):
    """Someone else's rule: only the better half go on from steps 3 and 9."""
    seen = {3: [], 9: []}
    for _ in range(trials):
        trial = optimizer.ask()
        for step in range(1, STEPS + 1):
            optimizer.report(trial, value := loss(trial.config, step))
            seen.get(step, []).append(value)
            if step in seen and value > np.median(seen[step]):
                break
        optimizer.tell(trial, value, stopped=step < STEPS)


@pytest.mark.parametrize(
    "keywords",
    [{"strategy": name} for name in MODELLED]
    + [{"acquisition": name} for name in ("ucb", "thompson", "ovr")]
    + [{"defaults": dict.fromkeys(box(2), 0.9)}],
    ids=lambda keywords: str(*keywords.values()),
)
def test_every_search_aims_at_the_last_step(keywords):
    optimizer = Optimizer(box(2), seed=0, **keywords)
    run_with_halving(optimizer, 45)
    # At step 3 the best x0 is 0.47, which ends at 0.028.
    assert optimizer.best.value < 0.01 and not optimizer.results.fallbacks


def test_a_botorch_acquisition_sees_only_the_configs_inputs():
    from botorch.acquisition import LogExpectedImprovement

    widths = set()

    def acquisition(model):
        widths.add(model.train_X.shape[1])
        return LogExpectedImprovement(model, model.best_f)

    optimizer = Optimizer(box(2), seed=0, acquisition=acquisition)
    run_with_halving(optimizer, 20)
    assert widths == {2} and not optimizer.results.fallbacks


@pytest.mark.parametrize("resumed", [False, True])
@pytest.mark.parametrize("centre", [0.15, 0.85])
def test_running_trials_show_the_way_where_no_result_does(centre, resumed, tmp_path):
    def curve(config, steps):
        distance = sum((value - centre) ** 2 for value in config.values())
        return [distance + 1 / step for step in range(1, steps + 1)]

    points = [dict.fromkeys(box(2), x) for x in (0.3, 0.7)]
    keywords = {"seed": 0, "journal": tmp_path, "points_to_evaluate": points}
    optimizer = Optimizer(box(2), **keywords)
    running = [optimizer.ask() for _ in points]
    for x in np.linspace(0, 1, 10).tolist():  # these are the same for either centre
        values = curve(config := {"x0": x, "x1": 1 - x}, 8)
        optimizer.add(config, values[-1], curve=values)
    for trial in running:
        for value in curve(trial.config, 4):
            optimizer.report(trial, value)
    if resumed:
        optimizer = Optimizer(box(2), **keywords)
        for trial in running:
            optimizer.withhold(trial)
    assert all(abs(value - centre) < 0.25 for value in optimizer.ask().config.values())


def test_a_leafs_data_does_not_grow_with_the_trials_or_their_length():
    optimizer = Optimizer(box(3), seed=0)
    for index, point in enumerate(np.random.default_rng(0).random((1000, 3)).tolist()):
        config = dict(zip(box(3), point, strict=True))
        curve = [bowl(config) + 1 / step for step in range(1, 4 if index % 50 else 400)]
        optimizer.add(config, curve[-1], curve=curve, stopped=len(curve) < 399)
    jobs = [job for ask in jobs_of(optimizer, bowl, 10) for job in ask]
    assert max(len(job.evidence.points) for job in jobs) <= 120
    assert optimizer.strategy.history.curves.outcomes.shape[1] < 20


@pytest.mark.parametrize("steps", [[3, 3, 4], [5, 2, 9, 1], [0, 1e-12, 1e18]])
def test_a_stored_curve_with_odd_steps_does_not_keep_a_sweep_from_going_on(steps, tmp_path):
    first = Optimizer(box(1), journal=tmp_path)
    for _ in range(2):
        first.ask()
    with (tmp_path / "journal.jsonl").open("a") as journal:
        for number in range(2):
            result = {"id": number, "status": "completed", "metrics": {"value": 1.0}}
            curve = [[step, 1.0] for step in steps]
            print(json.dumps({"event": "result", **result, "curve": curve}), file=journal)
    resumed = Optimizer(box(1), journal=tmp_path)
    run_with_halving(resumed, 12)
    assert resumed.results.finished == 14 and not resumed.results.fallbacks
