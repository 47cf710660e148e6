"""Reading what a trial prints."""

import io
import itertools
import json
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tqdm import tqdm

from grovetune.trials.guest.reporting import CLAIMED, POSITION, RESTATED
from grovetune.trials.metric_sources import Restated, Summary
from grovetune.trials.output import MetricReader


def read(text, names=("loss",), patterns=None, cuts=None, cut_short=False, counter=None):
    reader, data = MetricReader(list(names), patterns or {}, counter), text.encode()
    cuts = sorted({0, len(data), *(range(len(data)) if cuts is None else cuts)})
    reports = [r for a, b in itertools.pairwise(cuts) for r in reader.feed(data[a:b])]
    reports += reader.finish(cut_short)
    for report in reports:
        report.pop(POSITION, None)
    return reports


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("loss=0.5", [0.5]),
        ("épo=1, loss = -1.5E-3, acc=2\r\n", [-0.0015]),
        ("loss=1\r\nloss=2\r\r\nloss=3\n", [1, 2, 3]),
        ("loss=.5.\nloss=5...\nloss=12ms", [0.5, 5, 12]),
        ("evaluating...loss=5.0", [5]),
        ("\x1b[32mloss\x1b[0m=+4", [4]),
        ("loss=tensor(0.25, grad_fn=<X>)\nloss=[0.5]\nloss=tensor([2.])", [0.25, 0.5, 2]),
        ("loss=-inf", [-math.inf]),
        ("train_loss=1 val/loss=2 --loss=3 loss2=4 train.loss=5 loss==6", []),
        ('  print(f"loss={loss}")', []),
        ("loss=mse: loss=0.5\nSGDClassifier(loss='hinge')", [0.5]),
        ("loss=1 100 samples", [1]),
        ('bar [tune-metric]: {"loss": 1}\nloss=9\n[tune-metric]: {"loss": 2}', [1, 2]),
        ("[tune-metric]: {broken\nloss=7", ["{broken", 7]),
    ],
)
def test_printed_metrics(text, values):
    assert [found["loss"] for found in read(text)] == values


@pytest.mark.parametrize(
    "text",
    [
        "None",
        "1,234.5",
        "0,5",
        "1_000",
        "1.2.3",
        "95/100",
        "1:23",
        "0x1F",
        "2.5k",
        "1 234.5",
        "2.5e\u22123",
        "'0.3'",
        "tensor([1., 2.])",
        "info",
        "",
    ],
)
def test_what_is_not_a_number_is_passed_on_as_text(text):
    assert read(f"loss=0.01\nloss={text}\n") == [{"loss": 0.01}, {"loss": text}]


def test_other_names_and_patterns():
    assert math.isnan(read("val/loss=NaN", ["val/loss"])[0]["val/loss"])
    pattern = {"acc": r"Accuracy: (\S+)"}
    assert read("Accuracy: 91.5 %\nAccuracy: 9,5", ["acc"], pattern) == [
        {"acc": 91.5},
        {"acc": "9,5"},
    ]
    assert read('[tune-metric]: {"m": {"loss": 1}, "st_worker_iter": 0}') == [{"m/loss": 1}]


def test_a_line_that_a_stop_has_torn_is_not_read():
    assert read("loss=0.25\nloss=0.1", cut_short=True) == [{"loss": 0.25}]


def test_both_ends_of_an_enormous_line_are_read_in_bounded_memory():
    text = "a=1 " + "." * 4_000_000 + " loss=2\n"
    for size in (65536, 1_000_003, len(text)):
        cuts = range(0, len(text), size)
        assert read(text, ["loss", "a"], cuts=cuts) == [{"loss": 2, "a": 1}]


def by_tqdm(out, losses, say, total, leave, in_description, open_while_printing):
    bar = tqdm(total=total and len(losses), file=out, leave=leave, mininterval=0)
    for loss in losses:
        bar.update()
        bar.set_description(f"loss={loss:.2f}") if in_description else bar.set_postfix(loss=loss)
    if open_while_printing == "write":
        tqdm.write(say, file=out)
    elif open_while_printing:
        print(say, file=out)
    bar.close()
    if not open_while_printing:
        print(say, file=out)


def by_hand(out, losses, say, rewind, ends_line):
    for step, loss in enumerate(losses):
        state = f"step {step} [{'=' * step:<9}] loss={loss:.2f}"
        out.write(f"{state}\r" if rewind is None else f"{rewind}{state}")
    out.write("\n" * ends_line + say + "\n")


def style(draw, **options):
    return st.fixed_dictionaries(options).map(lambda chosen: (draw, chosen))


flags = st.booleans()
styles = st.one_of(
    style(by_tqdm, total=st.sampled_from([True, None]), leave=flags, in_description=flags,
          open_while_printing=st.sampled_from([False, True, "write"])),
    style(by_hand, rewind=st.sampled_from([None, "\r", "\x1b[2K\r", "\b\b\b\r", "\x1b[1G"]),
          ends_line=flags),
)  # fmt: skip
figures = st.floats(-1e3, 1e3)
epochs = st.tuples(figures, st.lists(figures, min_size=2, max_size=5), styles)


@settings(max_examples=300)
@given(
    st.lists(epochs, min_size=1, max_size=4),
    st.sampled_from(
        ["é {0} loss={1!r}", "epoch={0} loss={1!r}", '[tune-metric]: {{"loss": {1!r}}}']
    ),
    st.lists(st.integers(0, 1500), max_size=40),
)
def test_the_reports_are_the_same_however_bytes_are_split_and_bars_are_drawn(epochs, form, cuts):
    out = io.StringIO()
    for number, (loss, shown, (draw, options)) in enumerate(epochs):
        draw(out, shown, form.format(number, loss), **options)
    printed = [{"loss": loss} for loss, *_ in epochs]
    for split in (cuts, [], None):
        assert read(out.getvalue(), cuts=split) == printed


@pytest.mark.parametrize(
    "settings",
    [
        *({"ncols": width, "desc": "training"} for width in range(52, 90, 3)),
        {"bar_format": "{l_bar}{bar:10}{postfix}"},
        {"bar_format": "{l_bar}{bar:10}| {n_fmt}/{total_fmt}"},
        {"bar_format": "{l_bar}{bar:10}| {n_fmt}/{total_fmt} [{elapsed}]{postfix}"},
    ],
    ids=str,
)
def test_a_print_is_found_after_a_bar_of_any_shape_or_width(settings):
    out = io.StringIO()
    for loss in (bar := tqdm([0.9, 0.5, 0.25], file=out, mininterval=0, **settings)):
        bar.set_postfix(loss=7.125, accuracy=0.5, rate=1e-5)
        print(f"loss={loss}", file=out)
    assert read(out.getvalue()) == [{"loss": loss} for loss in (0.9, 0.5, 0.25)]


@pytest.mark.parametrize(
    "bar",
    [
        "\r1/2 eta 1s loss=7\r2/2 took 2s loss=8\n",
        "\n\rbatch loss=7\x1b[A\n\rbatch loss=8\x1b[A\n\rbatch loss=8\n",
        "starting\n\x1b[1A\x1b[2Kbatch 1 loss=7\n\x1b[1A\x1b[2Kbatch 2 loss=8\n",
    ],
)
def test_other_redrawn_lines_are_not_reports(bar):
    assert read(f"{bar}loss=1\n") == [{"loss": 1}]


def test_a_bar_that_breaks_into_a_print_does_not_hide_it():
    bar = "\r 40%|##  | 2/5 [00:01<00:02, 2.0it/s, loss=2.3]"
    assert read(f"loss=0.5{bar}\n{bar}loss=0.25{bar}\n") == [{"loss": 0.5}, {"loss": 0.25}]


@pytest.mark.parametrize(
    "text",
    [
        "10%|# | loss=3]\r20%|## | loss=2]\r",
        "\rstep 1 loss=3\rstep 2 loss=2\n",
        "\rEpoch 0: 50%|# | 1/2 [00:00<00:00, 9it/s, loss=3]\rEpoch 1: 100%|##| 2/2 [00:00<00:00, "
        "9it/s, loss=2]\n",
    ],
)
def test_a_metric_that_only_a_bar_shows_is_one_report_of_its_last_figure(text):
    assert read(text) == [{"loss": 2}]


@pytest.mark.parametrize(
    "text",
    [
        "epoch=3 loss=1",
        "loss=1, epoch = 3",
        "Epoch 3/10\nbest_epoch=1 epochs=10\nloss=1",
        "Epoch [3/10]: loss=1",
        "{'epoch': 3.0}\nloss=1",
        '[tune-metric]: {"epoch": 3}\n[tune-metric]: {"loss": 1}',
    ],
)
def test_a_report_of_the_metric_carries_the_latest_step_counter(text):
    assert read(text, counter="epoch")[-1] == {"loss": 1, "epoch": 3}


KERAS = (
    "Epoch 1/2\n\r\x1b[1m1/2\x1b[0m \x1b[32m━━\x1b[0m 0s 9ms/step - loss: 0.9\b\b\b\r"
    "\x1b[1m2/2\x1b[0m \x1b[32m━━━━\x1b[0m 0s 9ms/step - loss: 0.8 - val_loss: 1.2500e-04\n"
    "Epoch 2: val_loss improved from 9 to 8\nEpoch 2/2\n2/2 - 0s - loss: 0.7 - val_loss: 0.5\n"
)


@pytest.mark.parametrize(
    ("text", "name", "reports"),
    [
        (KERAS, "val_loss", [(1, 1.25e-4), (2, 0.5)]),
        (KERAS, "loss", [(1, 0.8), (2, 0.7)]),
        ("{'eval_loss': 0.2, 'epoch': 1.0}\n{'loss': 3, 'epoch': 1.5}", "eval_loss", [(1, 0.2)]),
        ("{'eval_loss': '0.25', 'eval_runtime': '0.1', 'epoch': '2'}", "eval_loss", [(2, 0.25)]),
        ("{'loss': 'mse'}\n{'val': {'loss': 1}}\nTrain loss: 3\nbest - loss: 2", "loss", []),
        ('[tune-metric]: {"val": {"loss": 1}, "epoch": 3}', "val.loss", [(3, 1)]),
    ],
)
def test_stock_forms(text, name, reports):
    assert [(r["epoch"], r[name]) for r in read(text, [name], counter="epoch")] == reports


def test_a_number_given_in_several_ways_is_heard_once_from_the_most_exact():
    epoch = "{{'loss': {0}.1}}\nloss={0}.12\n[wandb-metric]: {{\"loss\": {0}.123}}\n"
    reports = read('[wandb-metric]: {"other": 1}\n' + epoch.format(1) + epoch.format(2))
    assert [(r["loss"], isinstance(r, Restated)) for r in reports] == [
        (1.1, False), (1.12, True), (1.123, True), (2.123, False),
    ]  # fmt: skip


def test_another_ranks_line_is_taken_out_even_from_the_middle_of_the_firsts():
    other = "\x1e[rank 1] loss=9\n"
    assert read(f"{other}loss=0.{other}25{other}\n") == [{"loss": 0.25}]


def test_a_new_reader_reads_on_from_any_byte_as_the_old_one_would_have():
    data = b'loss=7\n[tune-metric]: {"loss": 1}\nloss=8\n[tune-metric]: {"loss": 2}\n'
    for cut in range(len(data)):
        old = MetricReader(["loss"], {})
        reports, state = list(old.feed(data[:cut])), json.loads(json.dumps(old.state))
        reports += MetricReader(["loss"], {}, state=state).feed(data[cut:])
        assert [report["loss"] for report in reports] == [7, 1, 2]


def mark(source, **values):
    return f"[{source}-metric]: {json.dumps(values)}"


def fit(*losses):
    return [mark("lightning", loss=loss, step=step) for step, loss in enumerate(losses, 1)]


CLAIM = mark("lightning", **{CLAIMED: "loss"})
KINDS = {dict: "step", Restated: "restated", Summary: "summary"}


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        pytest.param([*fit(3.21e-5), "loss = 0.0"], [3.21e-5], id="rounded_echo"),
        pytest.param([*fit(0.123), "loss=0.13"], [0.123, ("summary", 0.13)], id="beyond_rounding"),
        pytest.param([*fit(math.inf), "loss=inf"], [math.inf], id="infinite_echo"),
        pytest.param([*fit(1.5), "loss=None"], [1.5], id="less_trusted_text"),
        pytest.param([*fit(1.5), mark("wandb", loss=3)], [1.5, ("summary", 3)], id="wandb_mean"),
        pytest.param([*fit(1.5), "loss=7", "loss=3"], [1.5, ("summary", 3)], id="last_summary"),
        pytest.param([*fit(1.5), "loss=7", *fit(2.5)], [1.5, 2.5], id="trusted_value_follows"),
        pytest.param([fit(1.5)[0], "loss=7", fit(0, 2.5)[1], "loss=8"], [1.5, 2.5], id="unrelated"),
        pytest.param(["loss=7", *fit(1.5), "loss=8"], [7, 1.5], id="unrelated_from_the_start"),
        pytest.param(
            [*fit(1.5), "loss=7", *fit(2.5), "loss=8"], [1.5, 2.5, ("summary", 8)], id="folds"
        ),
        pytest.param(["loss=1.2", *fit(1.23)], [1.2, ("restated", 1.23)], id="more_trusted"),
        pytest.param(["{'loss': 1.2345}", "loss=1.2"], [1.2345], id="more_trusted_but_rounded"),
        pytest.param(
            [CLAIM, "loss=7", *fit(1.5), "loss=8"], [1.5, ("summary", 8)], id="sanity_check"
        ),
        pytest.param([CLAIM, "loss=7"], [("summary", 7)], id="claimed_and_never_reported"),
        pytest.param([mark("tune", loss=1), *fit(2), "loss=3"], [1], id="explicit_report"),
        pytest.param(
            [mark("wandb", loss=1), mark("wandb", loss=2, **{RESTATED: 1})],
            [1, ("restated", 2)],
            id="overwritten_in_an_open_step",
        ),
    ],
)
def test_sources_are_reconciled_the_same_after_a_restore_at_any_line(lines, expected):
    expected = [each if isinstance(each, tuple) else ("step", each) for each in expected]
    data = [f"{line}\n".encode() for line in lines]
    for cut in range(len(data) + 1):
        old = MetricReader(["loss"], {})
        reports = list(old.feed(b"".join(data[:cut])))
        new = MetricReader(["loss"], {}, state=json.loads(json.dumps(old.state)))
        reports += [*new.feed(b"".join(data[cut:])), *new.finish(cut_short=False)]
        assert [(KINDS[type(report)], report["loss"]) for report in reports] == expected


def test_nothing_overrides_the_users_pattern():
    text = "\n".join(["Loss: 1", *fit(2), ""])
    assert [r["loss"] for r in read(text, patterns={"loss": r"Loss: (\S+)"}) if "loss" in r] == [1]


def test_a_trial_that_is_cut_short_has_no_summary():
    text = "\n".join([*fit(1.5), "loss=7", ""])
    assert [report["loss"] for report in read(text, cut_short=True)] == [1.5]


def test_a_summary_keeps_the_other_metrics_latest_values():
    text = "\n".join([mark("lightning", loss=1.5, size=9), "loss=3"])
    assert read(text, ["loss", "size"])[-1] == {"loss": 3, "size": 9}


def test_an_evaluation_before_training_has_no_position_in_a_resumed_trial():
    data = "".join(f"{mark('trainer', loss=9 - n, epoch=n, step=4 * n)}\n" for n in (0, 2)).encode()
    first = MetricReader(["loss"], {})
    assert [report[POSITION] for report in first.feed(data)] == [0, 2]
    resumed = MetricReader(["loss"], {}, state=first.resumption_state)
    assert [report.get(POSITION) for report in resumed.feed(data)] == [None, 2]
