"""The keys of a sweep file: W&B's, and our own. docs/sweep-file.md describes each."""

import datetime
import difflib
import re
from typing import Annotated, Any, Literal, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from grovetune.errors import InputError, nearest, pydantics_remedy
from grovetune.search.keywords import in_seconds
from grovetune.sweepfile.yaml_file import YamlFile
from grovetune.trials.launch import STOP_GRACE

# Keys that Python or Tune would take, and what a sweep file has in their place.
INSTEAD = {
    "max_steps": "early_terminate.max_iter", "time_budget_s": "time_limit", "mode": "metric.goal",
    "goal": "metric.goal", "direction": "metric.goal", "budget": "run_cap", "trials": "run_cap",
    "n_trials": "run_cap", "num_samples": "run_cap", "count": "run_cap", "workers": "concurrency",
    "defaults": "each parameter's default", "score": "metric.score", "target": "metric.target",
    "early_stopping": "early_terminate", "timeout": "time_limit", "gpu": "resources.gpu",
    "cpu": "resources.cpu", "storage_path": "storage", "seeds": "repeats",
    "constraints": "outcome_constraints or parameter_constraints",
}  # fmt: skip
NEAR = 0.75  # the likeness to a known key at which an unknown one is taken for a slip


def _count(value: Any) -> Any:
    if isinstance(value, bool) or (isinstance(value, str) and not value.strip().isdigit()):
        raise ValueError("give a whole number")
    return value


def _counter(value: Any) -> Any:
    if not isinstance(value, str):
        raise ValueError("give the name of the counter that your script reports, such as epoch")
    return value


def _number(value: Any) -> Any:
    """Keeps 1 apart from 1.0, which choose different distributions, even if it is in quotes."""
    if isinstance(value, str):
        return int(value) if re.fullmatch(r"\s*[-+]?\d+\s*", value) else _float(value)
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise ValueError("give a number")
    return value


def _float(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise ValueError("give a number, with a point for decimals and no separators") from None


def _format_label(value: Any) -> Any:
    """YAML reads 2027-01-10 as a date."""
    return str(value) if isinstance(value, datetime.date) else value


def _listed(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


Seconds = Annotated[float, BeforeValidator(in_seconds), Field(gt=0)]
Numeric = Annotated[Any, BeforeValidator(_number)]
Count = Annotated[int, BeforeValidator(_count), Field(gt=0)]
Texts = Annotated[list[str], BeforeValidator(_listed)]

Distribution = Literal[
    "constant", "categorical", "categorical_w_probabilities", "int_uniform", "uniform",
    "q_uniform", "log_uniform", "log_uniform_values", "q_log_uniform", "q_log_uniform_values",
    "inv_log_uniform", "inv_log_uniform_values", "normal", "q_normal", "log_normal",
    "q_log_normal", "beta", "q_beta",
]  # fmt: skip


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)


class Metric(Section):
    name: str
    goal: Literal["minimize", "maximize"] = "minimize"
    target: float | None = None
    score: Literal["last", "best"] = "last"
    regex: str | None = None
    impute: Literal["worst", "best", "latest"] | None = None
    impute_while_running: Any = None


class Parameter(Section):
    value: Any = None
    values: list[Any] | None = None
    probabilities: list[Annotated[float, Field(ge=0)]] | None = None
    distribution: Distribution | None = None
    min: Numeric = None
    max: Numeric = None
    q: Numeric = None
    mu: Numeric = None
    sigma: Numeric = None
    a: Numeric = None
    b: Numeric = None
    parameters: dict[str, "Parameter"] | None = None
    default: Any = None
    when: Annotated[dict[str, Any], Field(min_length=1, max_length=1)] | None = None


class EarlyTerminate(Section):
    type: Literal["auto", "hyperband", "asha"]
    step: Annotated[str, BeforeValidator(_counter), Field(min_length=1)] | None = None
    min_iter: Count | None = None
    max_iter: Count | None = None
    s: Count | None = None
    eta: Annotated[float, Field(gt=1)] = 3
    strict: bool | None = None


class Resources(Section):
    cpu: Annotated[float, Field(ge=0)] = 1
    gpu: Annotated[float, Field(ge=0)] = 0
    custom: dict[str, Annotated[float, Field(gt=0)]] = {}


class SweepFile(Section):
    model_config = ConfigDict(extra="allow")  # W&B only warns, so files carry their authors' own

    program: str | None = None
    command: list[Any] | None = None
    function: str | None = None
    python: Annotated[str, Field(min_length=1)] | None = None
    method: Literal["bayes", "random", "grid"] | None = None
    metric: Annotated[list[Metric], BeforeValidator(_listed)] | None = None
    metrics: list[Metric] | None = None
    parameters: dict[str, Parameter]
    early_terminate: EarlyTerminate | None = None
    run_cap: Count | None = None
    name: str | None = None
    description: str | None = None
    data_version: Annotated[str, BeforeValidator(_format_label)] | None = None
    concurrency: Count | None = None
    resources: Resources = Resources()
    strategy: str | None = None
    acquisition: str | None = None
    options: dict[str, Any] = {}
    seed: int | None = None
    noisy: bool = False
    patience: Count | None = None
    budget_seconds: Seconds | None = None
    time_limit: Seconds | None = None
    trial_time_limit: Seconds | None = None
    stop_grace: Annotated[float, BeforeValidator(in_seconds), Field(ge=0, le=86_400)] = STOP_GRACE
    storage: Annotated[str, Field(min_length=1)] | None = None
    keep_best: Count | None = None
    repeats: Count | None = None
    outcome_constraints: Texts = []
    parameter_constraints: Texts = []
    points_to_evaluate: list[dict[str, Any]] = []
    warm_start: Texts = []
    related: Texts = []
    callbacks: list[Any] = []
    project: Any = None
    entity: Any = None
    scheduler: Any = None
    controller: Any = None
    job: Any = None
    image_uri: Any = None
    apiVersion: Any = None
    kind: Any = None


SERVICE_KEYS = (
    "project",
    "entity",
    "scheduler",
    "controller",
    "job",
    "image_uri",
    "apiVersion",
    "kind",
)
_SECTIONS: dict[Any, type[Section]] = {
    "metric": Metric, "metrics": Metric, "parameters": Parameter,
    "early_terminate": EarlyTerminate, "resources": Resources,
}  # fmt: skip


def validate(file: YamlFile) -> SweepFile:
    for key in sorted(file.data.keys() - SweepFile.model_fields.keys()):
        # A parameter that has lost its indentation must not vanish with only a notice.
        if isinstance(value := file.data[key], dict) and value.keys() & {"values", "min", "value"}:
            raise InputError(
                f"{file.place([key])}: {key} is not a known key; indent it under parameters"
            )
        near = difflib.get_close_matches(key.lower(), [*SweepFile.model_fields, *INSTEAD], 1, NEAR)
        if near:
            meant = INSTEAD.get(near[0], near[0])
            remedy = f"use {meant}" if key in INSTEAD else f"did you mean {meant!r}?"
            raise InputError(f"{file.place([key])}: {key} is not a known key; {remedy}")
    try:
        return SweepFile.model_validate(file.data)
    except ValidationError as failure:
        # A misspelt key also shows as a missing one, so the misspelling is named first.
        errors = sorted(failure.errors(), key=lambda error: error["type"] != "extra_forbidden")
        raise InputError("\n".join(_explain(file, error) for error in errors[:8])) from None


def _explain(file: YamlFile, error: Any) -> str:
    keys, value = list(error["loc"]), error["input"]
    if keys[0] == "metric" and keys[1:2] == [0] and not isinstance(file.data["metric"], list):
        del keys[1]
    section = _SECTIONS.get(keys[0], SweepFile) if len(keys) > 1 else SweepFile
    start = f"{file.place(keys)}: {'.'.join(map(str, keys))}"
    if error["type"] == "extra_forbidden":
        return f"{start} is not a known key; {nearest(keys[-1], section.model_fields)}"
    if error["type"] == "missing":
        return f"{start} is missing; add it"
    if error["type"] == "literal_error":
        kind = section.model_fields[keys[-1]].annotation
        words = [
            word
            for part in get_args(kind)
            for word in (get_args(part) or [part])
            if isinstance(word, str)
        ]
        remedy = nearest(value, words)
    elif error["type"] == "model_type":
        example = {
            "parameters": "{values: [1, 2]}, {min: 0.0, max: 1.0} or {value: 3}",
            "metric": "{name: loss}",
            "early_terminate": "{type: auto}",
        }
        remedy = f"give it keys, such as {example.get(keys[0], 'those in docs/sweep-file.md')}"
    else:
        remedy = pydantics_remedy(error["msg"])
    return f"{start} is {repr(value)[:80]}; {remedy}"
