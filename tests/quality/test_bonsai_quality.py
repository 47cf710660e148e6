"""Search quality for the features that test_bonsai.py tests."""

import numpy as np
import pytest
from helpers import MODELLED, run
from problems import DEFAULTS, SPACE, changes, two_matter

from grovetune import Optimizer


@pytest.mark.parametrize(
    "keywords",
    [{"strategy": name} for name in MODELLED]
    + [{"acquisition": name} for name in ("ucb", "thompson", "ovr", "rovr")]
    + [{"options": {"tolerance": "decay"}}],
    ids=str,
)
def test_defaults_run_first_come_back_exactly_and_thin_the_changes(keywords):
    trials = run(Optimizer(SPACE, defaults=DEFAULTS, seed=0, **keywords), two_matter, 90, batch=3)
    assert trials[0].config == DEFAULTS and trials[0].source == "default"
    # Without pruning, no float would ever equal its default.
    floats_changed = [len(changes(t) - {"n", "kind"}) for t in trials if t.source == "model"]
    assert np.mean(floats_changed) < 8
