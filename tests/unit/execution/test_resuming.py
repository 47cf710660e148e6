"""How a trial's reports follow on when it is run again."""

import pytest
from helpers import box, state_of

from grovetune import Optimizer, Results
from grovetune.execution.feed import Pool
from grovetune.execution.lifecycle import MOST_LOSSES, Lifecycle, Limits
from grovetune.execution.report_ingestor import ReportIngestor
from grovetune.search.keywords import Keywords
from grovetune.search.optimizer import Run
from grovetune.study.trial import Cause, Ending
from grovetune.trials.attempt import Message
from grovetune.trials.output import MetricReader


def attempts(folder, outputs, counter=None, **keywords):
    """Each output is what the last attempt left unheard, whether files were found, and the rest."""
    keywords = Keywords.of({"metric": "loss", "journal": folder, **keywords})
    optimizer = Optimizer.for_run(box(1), keywords, Run(notes=lambda _: {"launch": {"file": None}}))
    lifecycle = Lifecycle(optimizer, Limits(1), Pool())
    trial = lifecycle.next_trial("tag")

    def read(text):
        reader = MetricReader(optimizer.goal.needed, {}, counter)
        return list(reader.feed(text.replace(";", "\n").encode() + b"\n"))

    for index, (unheard, files, rest) in enumerate(outputs, 1):
        lifecycle.started("tag")
        ingestor, last = ReportIngestor(lifecycle, "tag", trial, counter), index == len(outputs)
        opening = Message(read(unheard), has_files=files, is_opening=True)
        ingestor.ingest(opening, "")
        ending = Ending(Cause.FINISHED) if last else None
        ingestor.ingest(
            Message(read(rest), elapsed=10, ending=ending, attempt_token=str(index)), ""
        )
        if last:
            lifecycle.ended("tag", ending, seconds=ingestor.resumed_after + 10)
        else:
            lifecycle.lost("tag")
    assert state_of(Results.open(folder)) == state_of(optimizer.results)
    return trial, optimizer.results


def epochs(first, last, loss=lambda epoch: 10 - epoch):
    return ";".join(f"epoch={e} loss={loss(e)}" for e in range(first, last + 1))


@pytest.mark.parametrize("counter", [None, "epoch"])
@pytest.mark.parametrize(
    "second",
    [
        ("", True, epochs(4, 6)),
        ("", False, epochs(4, 6)),  # from a checkpoint that it keeps elsewhere
        ("", True, epochs(3, 6)),
        ("", True, epochs(1, 6)),
        ("", False, epochs(1, 6)),
        (epochs(4, 4), True, epochs(5, 6)),
        (epochs(2, 4), True, epochs(4, 6)),
        (epochs(4, 6), True, ""),
    ],
)
def test_each_epoch_is_on_the_curve_once(tmp_path, second, counter):
    trial, _ = attempts(tmp_path, [("", False, epochs(1, 3)), second], counter)
    assert trial.curve == [(epoch, 10 - epoch) for epoch in range(1, 7)]
    assert (trial.status, trial.value) == ("completed", 4)


@pytest.mark.parametrize(("files", "curve"), [(True, [0.01, 0.5, 0.083]), (False, [0.083])])
def test_with_no_count_of_its_own_its_folder_decides(tmp_path, files, curve):
    outputs = [("", False, "loss=0.01;loss=0.5"), ("", files, "loss=0.083")]
    trial, results = attempts(tmp_path, outputs, score="best")
    assert trial.curve == list(enumerate(curve, 1)) and trial.value == min(curve)
    assert trial.seconds == pytest.approx(20 if files else 10, abs=0.01)
    assert results.seconds_spent == pytest.approx(20, abs=0.01)


def test_an_attempt_that_starts_afresh_and_says_nothing_has_no_result(tmp_path):
    trial, _ = attempts(tmp_path, [("", False, epochs(1, 3)), ("", False, "")])
    assert trial.status == "failed"


def test_what_is_said_once_at_each_start_still_describes_the_whole_trial(tmp_path):
    outputs = [("", False, f"size=5;{epochs(1, 3)}"), ("", True, f"size=5;{epochs(4, 6)}")]
    trial, _ = attempts(tmp_path, outputs, outcome_constraints=["size <= 9"])
    assert trial.feasible and trial.metrics == {"loss": 4, "size": 5}


def test_only_the_latest_fold_is_undone(tmp_path):
    outputs = [("", False, f"{epochs(1, 3)};{epochs(1, 2)}"), ("", True, epochs(2, 3))]
    assert [value for _, value in attempts(tmp_path, outputs)[0].curve] == [9, 8, 7] * 2


def test_losses_with_progress_between_them_do_not_add_up(tmp_path):
    outputs = [("", True, epochs(e, e)) for e in range(1, MOST_LOSSES + 4)]
    assert attempts(tmp_path, outputs)[0].status == "completed"
