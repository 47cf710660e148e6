"""``grovetune confirm``'s table, and what it allows one to say."""

from typing import Any

from grovetune.analysis.confirmation import confirmation
from grovetune.study.study import Study
from grovetune.study.trial import Trial
from grovetune.views.words import aligned, number, pairs


def facts(study: Study) -> dict[str, Any] | None:
    if not (found := confirmation(study)):
        return None
    return {
        "winner": found.winner and found.winner.trial.id,
        "clear": bool(found.winner and found.is_clear),
        "overtaken": found.overtaken,
        "configs": [
            {"id": each.trial.id, "searched": each.trial.value, "params": _unseeded(each.trial)}
            | {name: value for name, value in each._asdict().items() if name != "trial"}
            for each in found.configs
        ],
    }


def lines(facts: dict[str, Any]) -> list[str]:
    return [*aligned(rows(facts)), *verdict(facts)]


def rows(facts: dict[str, Any]) -> list[list[str]]:
    rows = [["trial", "mean", "95% interval", "seeds", "in the search", "parameters"]]
    for each in facts["configs"]:
        seeds = f"{len(each['values'])}" + f" (+{each['failures']} failed)" * bool(each["failures"])
        interval = " to ".join(map(number, each["interval"] or ["-"]))
        infeasible = " (infeasible)" * bool(each["values"] and not each["feasible"])
        mean = "-" if each["mean"] is None else number(each["mean"]) + infeasible
        rows.append(
            [
                str(each["id"]),
                mean,
                interval,
                seeds,
                number(each["searched"]),
                pairs(each["params"], 8),
            ]
        )
    return rows


def _unseeded(trial: Trial) -> dict[str, Any]:
    return {name: value for name, value in trial.params.items() if name != trial.space.seed_name}


def verdict(facts: dict[str, Any]) -> list[str]:
    configs, winner = facts["configs"], facts["winner"]
    if winner is None:
        return ["No config wins: none had two results under fresh seeds, within the constraints."]
    words = [
        f"Trial {winner} wins."
        if facts["clear"]
        else f"Trial {winner} wins, by no more than luck could explain. More seeds may settle it."
    ]
    if all(len(set(each["values"])) == 1 for each in configs):
        words.append(
            "Every seed gave the same value. If the metric should vary, have the program read "
            "${seed} or GROVETUNE_SEED."
        )
    if facts["overtaken"]:
        words.append("The search has since found a new best, which is unconfirmed; confirm again.")
    return words
