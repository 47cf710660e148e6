"""After a guided search: are the importances right, beside fANOVA's, and is the advice?"""

import warnings
from typing import Any

import numpy as np
import optuna
from optuna import distributions

from benchmarks.harness.runs import arguments, in_parallel
from benchmarks.harness.sensitivity import FUNCTIONS, Known
from benchmarks.harness.show import table
from grovetune import Optimizer
from grovetune.analysis.importance import Analysis
from grovetune.analysis.patience import Patience
from grovetune.space.parameters import Choice
from grovetune.views import advice

TRIALS, MORE = 100, 50
LOOKS = (40, 60, 80, TRIALS)  # at the advice
MATTERS = 0.01  # a parameter with a larger true share must not be called idle


def fanova(known: Known, trials: list[Any], seed: int) -> dict[str, float]:
    """It drops a parameter that some trial lacks, so there it is given a random value."""

    def distribution(parameter: Any) -> Any:
        if isinstance(parameter, Choice):
            return distributions.CategoricalDistribution(parameter.options)
        kind = (
            distributions.IntDistribution if parameter.integer else distributions.FloatDistribution
        )
        return kind(parameter.low, parameter.high, log=parameter.scale == "log")

    space = {slot.name: distribution(slot.parameter) for slot in trials[0].space.slots}
    study, rng = optuna.create_study(), np.random.default_rng(seed)
    for trial in trials:
        drawn = {k: v.item() for k, v in known.draw(rng.random(len(space))).items()}
        params = drawn | trial.params
        study.add_trial(optuna.create_trial(params=params, distributions=space, value=trial.value))
    evaluator = optuna.importance.FanovaImportanceEvaluator(seed=seed)
    return optuna.importance.get_param_importances(study, evaluator=evaluator)


def helps(known: Known, best: Any, edge: dict[str, Any]) -> bool:
    """Whether the best config does better somewhere in the part that a wider range would add."""
    name, now = edge["parameter"], best.params[edge["parameter"]]
    end = edge["range"][edge["side"] == "high"]
    return any(known(best.config | {name: v}) < best.value for v in np.linspace(now, end, 21)[1:])


def one(job: tuple[str, int]) -> dict[str, Any]:
    known, seed = FUNCTIONS[job[0]], job[1]
    optimizer, said, gains = Optimizer(known.space, seed=seed), {}, []
    edges = []
    results, patience = optimizer.results, Patience(optimizer.results)
    for count in range(1, TRIALS + MORE + 1):
        optimizer.tell(trial := optimizer.ask(), known(trial.config))
        patience.note(trial)
        gains += [count] * (patience.since_gain == 0)
        if count in LOOKS:
            said[count] = advice.facts(Analysis(results))
            edges += [helps(known, results.best, e) for e in said[count] if e["kind"] == "edge"]
        if count == TRIALS:
            found = {"ours": results.importance(), "fANOVA": fanova(known, results.trials, seed)}
    shares = {who: np.array([each.get(k, 0) for k in known.space]) for who, each in found.items()}
    gained = {at: any(at < count <= at + MORE for count in gains) for at in LOOKS}
    return {**shares, "said": said, "gained": gained, "edges": edges}


def scores(known: Known, runs: list[dict[str, Any]]) -> list[float]:
    """fANOVA estimates first-order shares, so it is scored by whichever truth is kinder to it."""
    first, total = known.shares()
    ours, theirs = (np.array([run[who] for run in runs]) for who in ("ours", "fANOVA"))
    top = np.mean((ours.argmax(axis=1) == total.argmax()) & ours.any(axis=1))
    their_top = max(np.mean(theirs.argmax(axis=1) == each.argmax()) for each in (first, total))
    their_error = min(np.abs(theirs - each).mean() for each in (first, total))
    return [top, their_top, np.abs(ours - total).mean(), their_error]


def main(seeds: int, first_seed: int) -> None:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    warnings.simplefilter("ignore")
    numbers = range(first_seed, first_seed + seeds)
    runs = {name: in_parallel(one, [(name, seed) for seed in numbers]) for name in FUNCTIONS}
    found = {name: scores(FUNCTIONS[name], each) for name, each in runs.items()}
    found["All"] = np.mean(list(found.values()), axis=0).tolist()
    table(
        f"Importance after {TRIALS} guided trials, on {seeds} seeds",
        ["Function", "Top right", "fANOVA's", "Mean error", "fANOVA's"],
        (
            [name, f"{a:.1%}", f"{b:.1%}", f"{c:.3f}", f"{d:.3f}"]
            for name, (a, b, c, d) in found.items()
        ),
    )
    every = [run for each in runs.values() for run in each]
    rows = []
    for at in LOOKS:
        for kind in ("levelled_off", "unclear", "improving"):
            told = (run for run in every if any(e["kind"] == kind for e in run["said"][at]))
            gained = [run["gained"][at] for run in told]
            rows.append([at, kind, len(gained), sum(gained)])
    table(f"{len(every)} runs", ["Trials", "Advice", "Runs", f"A real gain in {MORE} more"], rows)
    idle = []
    for name, each in runs.items():
        truth = dict(zip(FUNCTIONS[name].space, FUNCTIONS[name].shares()[1], strict=True))
        said = (one for run in each for at in LOOKS for one in run["said"][at])
        idle += [truth[p] for one in said if one["kind"] == "no_effect" for p in one["parameters"]]
    edges = [each for run in every for each in run["edges"]]
    print(f"\nA wider range was advised {len(edges)} times; {sum(edges)} held a better value.")
    wrong = sum(share > MATTERS for share in idle)
    print(f"No effect was found {len(idle)} times; {wrong} had a true share over {MATTERS:.0%}.")


if __name__ == "__main__":
    main(**vars(arguments(__doc__, seeds=10, first_seed=3000)))
