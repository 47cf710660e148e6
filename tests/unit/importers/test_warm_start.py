import io

import pandas as pd
import pytest
from helpers import run
from ray import tune

from grovetune import InputError, Optimizer
from grovetune.views.table import write_csv

SPACE = {
    "lr": tune.loguniform(1e-5, 1),
    "net": {"units": tune.randint(1, 5000)},
    "act": tune.choice(["relu", "=x", None]),
    "bias": tune.choice([True, False]),
}
CLEAN = "lr,net.units,act,bias,loss\n0.001,1200,relu,True,0.5\n1e-05,8,,False,-1.25\n"
EXPECTED = [
    ({"lr": 0.001, "net": {"units": 1200}, "act": "relu", "bias": True}, 0.5),
    ({"lr": 1e-5, "net": {"units": 8}, "act": None, "bias": False}, -1.25),
]


def loaded(source, **more):
    return [
        (t.config, t.value)
        for t in Optimizer(SPACE, metric="loss", warm_start=source, **more).results.trials
    ]


def saved(tmp_path, text):
    (tmp_path / "earlier.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return tmp_path / "earlier.csv"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", "\t"),
        "Sweep of 3 May\n\n" + CLEAN.replace("0.5\n", "0.5\n,,,,\n") + "\n",
        "sep=;\nLR ; Net Units;Act;Bias;Loss\n0,001;1.200;Relu ;TRUE;0,5\n"
        "1,00E-05;8;;FALSE;\u22121,25\n",
        CLEAN.replace("1200", '"1,200"'),
        ",config/lr,config/net/units,config/act,config/bias,loss\n0,0.001,1200.0,relu,True,0.5\n"
        "1,1e-05,8.0,,False,-1.25\n",
        "number,value,params_lr,params_net.units,params_act,params_bias,state\n"
        "0,0.5,0.001,1200,relu,True,COMPLETE\n1,-1.25,1e-05,8,,False,COMPLETE\n"
        "2,,0.1,3,relu,True,FAIL\n",
    ],
)
def test_a_csv_as_people_save_it(tmp_path, text):
    assert loaded(saved(tmp_path, text)) == EXPECTED


def test_unusable_rows_are_named_with_the_reason(tmp_path, caplog):
    bad = (
        "7,8,relu,True,1\n0.1,8,rleu,True,1\n0.1,8,relu,True,n/a\n0.1,8,relu,True,\n"
        "0,1,8,relu,True,1\n"
    )
    assert loaded(saved(tmp_path, CLEAN + bad)) == EXPECTED
    for words in (
        "line 4: lr is 7.0",
        "line 5: act is 'rleu'",
        "line 6: loss is 'n/a'",
        "line 7: loss is empty",
        "line 8: it has more cells",
    ):
        assert words in caplog.text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("loss", "los"), "no column for 'loss'.*'los'"),
        ("lr;net.units;act;bias;loss\n1;8;relu;True;1,250\n", "decimal or a thousands"),
        (CLEAN.encode("utf-16"), "save it as CSV UTF-8"),
        ("", "empty or not CSV"),
    ],
)
def test_a_file_that_cannot_be_used_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        loaded(saved(tmp_path, text))


def test_a_sweep_its_frame_and_its_export_give_the_same_start(tmp_path):
    earlier = Optimizer(SPACE, metric="loss", journal=tmp_path / "earlier", seed=0)
    expected = [(t.config, t.value) for t in run(earlier, lambda config: -config["lr"], 12)]
    write_csv(earlier.results, stream := io.StringIO())
    for source in (
        tmp_path / "earlier",
        earlier,
        earlier.to_dataframe(),
        saved(tmp_path, stream.getvalue()),
    ):
        assert loaded(source) == expected


def test_results_from_other_fixed_values_are_left_out(tmp_path):
    x = tune.uniform(0, 1)
    earlier = Optimizer({"x": x, "n": tune.randint(1, 3), "data": "toy"}, journal=tmp_path, seed=0)
    run(earlier, lambda config: -100.0, 4)
    earlier = Optimizer({"x": x, "n": tune.randint(1, 3), "data": "real"}, journal=tmp_path, seed=0)
    run(earlier, lambda config: config["x"] - config["n"], 12)
    for source in (earlier, earlier.to_dataframe()):
        values = [
            t.value
            for t in Optimizer({"x": x, "n": 1, "data": "real"}, warm_start=source).results.trials
        ]
        assert values == [t.value for t in earlier.results.completed if t.config["n"] == 1] != []
    ruled = Optimizer(
        earlier.space.template | {"x": x, "n": tune.randint(1, 3)},
        warm_start=earlier,
        parameter_constraints=["n < 2"],
    )
    assert ruled.best.config["n"] == 1
    with pytest.raises(InputError, match="its own journal"):
        Optimizer({"x": x}, journal=tmp_path, warm_start=tmp_path)


def test_a_resume_does_not_add_the_rows_again(tmp_path):
    frame = pd.read_csv(io.StringIO(CLEAN))
    assert loaded(frame, journal=tmp_path) == loaded(frame, journal=tmp_path) == EXPECTED
