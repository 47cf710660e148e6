"""What is stored of generated Lightning scripts, against CSVLogger and ModelCheckpoint."""

import itertools

import pytest
from driving import COUNTERS, SCORES, check_cause, check_curve, read_record, reread, store_trial

from grovetune.study.trial import Cause

BATCH_COUNT, VALIDATION_BATCH_COUNT = 4, 2
VALIDATION_LOSS, TRAINING_LOSS = "module-validation_step-epoch", "module-on_train_epoch_end-epoch"
SCHEDULES = {
    "each_epoch": {},
    "fraction": {"val_check_interval": 0.5, "max_epochs": 2},
    "batch_count": {"val_check_interval": 3, "max_epochs": 2},
    "across_epochs": {"val_check_interval": 3, "check_val_every_n_epoch": None},
    "every_second_epoch": {"check_val_every_n_epoch": 2, "max_epochs": 5},
}
SPARSE_CHECKPOINTS = {"checkpoint": {"every_n_epochs": 2}, "trainer": {"max_epochs": 4}}


@pytest.fixture
def run_script(host, tmp_path):
    def run_script(names, counter=None, directory="trial", metrics=None, **config):
        config = {"seed": 0, "names": names, **config}
        messages = host.run_attempt(
            tmp_path / directory, "generated_lightning", config, metrics or names[:1], counter
        )
        if "sigterm_step" in config:
            return check_cause(messages, Cause.LOST), None
        return check_cause(messages), read_record(tmp_path / directory)

    return run_script


def get_points(rows, column):
    """CSVLogger's step is the index of the last training batch."""
    return [
        {"value": row[column], "step": row["step"] + 1, "epoch": (row["step"] + 1) / BATCH_COUNT}
        for row in rows
        if column in row
    ]


def get_expected_points(rows, name):
    """A value that is logged on each step counts once an epoch, as it does for ModelCheckpoint."""
    points = get_points(rows, f"{name}_epoch" if name.endswith("both") else name)
    if not name.endswith("step"):
        return points
    if "validation" not in name and "test" not in name:
        return points[BATCH_COUNT - 1 :: BATCH_COUNT]
    # An evaluation's batches have a count of their own.
    epoch_points = get_points(rows, name.removesuffix("step") + "epoch")
    last_batches = points[VALIDATION_BATCH_COUNT - 1 :: VALIDATION_BATCH_COUNT]
    return [a | {"value": b["value"]} for a, b in zip(epoch_points, last_batches, strict=True)]


@pytest.mark.parametrize("seed", range(len(SCHEDULES)), ids=list(SCHEDULES))
def test_every_hook_is_stored_as_csv_logger_records_it(run_script, seed):
    _, names = run_script(None, directory="names", metrics=["loss"], lists_names=True)
    assert len(names) > 90
    schedule = list(SCHEDULES.values())[seed]
    # The first schedule has every name, and the others divide the hooks among them.
    hooks = sorted({name.rpartition("-")[0] for name in names})
    hooks = hooks[seed - 1 :: len(SCHEDULES) - 1] if seed else hooks
    names = [name for name in names if name.rpartition("-")[0] in hooks]
    messages, (record,) = run_script(
        names, metrics=names, seed=seed, trainer=schedule, after_fit=["test"]
    )
    settings = itertools.cycle(itertools.product(SCORES, COUNTERS))
    for name in names:
        expected = get_expected_points(record["rows"], name)
        if "test" in name:  # CSVLogger's step has been incremented by then
            expected = [
                point | {"step": point["step"] - 1, "epoch": (point["step"] - 1) / BATCH_COUNT}
                for point in expected
            ]
        for metric in [name, f"{name}_epoch"] if name.endswith("both") else [name]:
            score, counter = next(settings)
            check_curve([reread(messages, metric, counter)], metric, counter, expected, [score])


@pytest.mark.parametrize(
    ("name", "schedule"),
    [
        *((VALIDATION_LOSS, schedule) for schedule in SCHEDULES),
        (TRAINING_LOSS, "each_epoch"),
        ("module-training_step-step", "each_epoch"),
        ("callback-on_train_epoch_end-assigned", "each_epoch"),
        ("callback-on_validation_epoch_end-assigned", "fraction"),
    ],
)
def test_the_best_score_is_model_checkpoints(run_script, name, schedule):
    trainer = SCHEDULES[schedule] | {"num_sanity_val_steps": 0}
    messages, (record,) = run_script([name], monitor=name, trainer=trainer, bar=True)
    expected = get_expected_points(record["rows"], name)
    for counter in COUNTERS:
        trial = check_curve([reread(messages, name, counter)], name, counter, expected, ["best"])
        assert trial.value == record["best"]


def test_each_dataloader_has_its_own_metric(run_script):
    metrics = [f"{VALIDATION_LOSS}/dataloader_idx_{index}" for index in range(2)]
    messages, (record,) = run_script([VALIDATION_LOSS], metrics=metrics, loaders=2)
    for (metric, other), counter in itertools.product([metrics, metrics[::-1]], COUNTERS):
        attempts, expected = [reread(messages, metric, counter)], get_points(record["rows"], metric)
        trial = check_curve(attempts, metric, counter, expected, ["best", "last"])
        assert trial.metrics[other] == get_points(record["rows"], other)[-1]["value"]


@pytest.mark.parametrize("options", [{}, {"ckpt_path": "best"}, {"new_trainer": True}], ids=str)
def test_an_evaluation_after_fit_is_at_the_last_epoch(run_script, options):
    name, test_loss = VALIDATION_LOSS, "module-test_step-epoch"
    messages, (record,) = run_script(
        [name, test_loss], monitor=name, after_fit=["validate", "test"], seed=1, **options
    )
    *fitted, validated = get_points(record["rows"], name)
    expected = [*fitted, fitted[-1] | {"value": validated["value"]}]
    for counter in COUNTERS:
        attempts = [reread(messages, name, counter)]
        check_curve(attempts, name, counter, expected)
    (tested,) = get_points(record["rows"], test_loss)
    assert store_trial([reread(messages, test_loss, None)], test_loss).value == tested["value"]


@pytest.mark.parametrize("counter", COUNTERS)
def test_a_rounded_print_in_the_hook_adds_no_step(run_script, counter):
    name = "module-on_validation_epoch_end-epoch"
    messages, (record,) = run_script([name], counter, prints=True)
    check_curve([messages], name, counter, get_points(record["rows"], name))


@pytest.mark.parametrize(
    ("mean", "fold_score"), [("print", "last"), ("print", "best"), ("wandb", "best")]
)
def test_the_mean_of_the_folds_is_the_last_value(run_script, mean, fold_score):
    name = VALIDATION_LOSS
    messages, folds = run_script(
        [name], monitor=name, fold_count=3, mean=mean, fold_score=fold_score
    )
    assert any(fold["best"] != fold["last"] for fold in folds[:-1])
    expected = sum(fold[fold_score] for fold in folds) / len(folds)
    for counter in COUNTERS:
        attempts = [reread(messages, name, counter)]
        assert store_trial(attempts, name, counter).value == expected
        best = store_trial(attempts, name, counter, "best").value
        kept = folds[-1:] if counter else folds  # a counter that restarts replaces the curve
        assert best == min(expected, *(fold["best"] for fold in kept)), counter


@pytest.mark.parametrize(
    ("name", "counter", "sigterm_step", "options"),
    [
        (VALIDATION_LOSS, None, 6, {}),
        (VALIDATION_LOSS, "epoch", 8, {}),
        (VALIDATION_LOSS, None, 7, {"trainer": SCHEDULES["fraction"]}),
        (VALIDATION_LOSS, "step", 7, {"trainer": SCHEDULES["across_epochs"]}),
        (VALIDATION_LOSS, None, 14, SPARSE_CHECKPOINTS),
        (VALIDATION_LOSS, None, 6, {"baseline": True}),
        (VALIDATION_LOSS, "epoch", 10, {"baseline": True}),
        (VALIDATION_LOSS, None, "after_fit", {"after_fit": ["validate"]}),
        (VALIDATION_LOSS, "epoch", "after_fit", {"after_fit": ["validate"]}),
        (TRAINING_LOSS, None, 6, {}),
        (TRAINING_LOSS, "epoch", 10, {"checkpoint": {"save_on_train_epoch_end": False}}),
        ("module-training_step-epoch", "step", 10, {}),
    ],
    ids=str,
)  # fmt: skip
def test_sigterm_loses_the_attempt_and_a_resume_stores_the_same(
    run_script, name, counter, sigterm_step, options
):
    uninterrupted, _ = run_script([name], counter, directory="uninterrupted", **options)
    interrupted, _ = run_script([name], counter, sigterm_step=sigterm_step, **options)
    resumed, _ = run_script([name], counter, **options)
    for score in SCORES:
        expected = store_trial([uninterrupted], name, counter, score)
        trial = store_trial([interrupted, resumed], name, counter, score)
        assert (trial.curve, trial.value) == (expected.curve, expected.value)
        assert trial.metrics == expected.metrics
