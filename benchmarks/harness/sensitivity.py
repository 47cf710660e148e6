"""Functions whose Sobol indices are known. Each takes numbers, or arrays of them, by name."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy import cos, exp, log, log10, pi, sin, sqrt, where
from scipy.stats import qmc

from grovetune import Choice, Float, Int


class Known(NamedTuple):
    space: dict[str, Any]
    function: Callable[..., Any]

    def __call__(self, config: dict[str, Any]) -> float:
        """A parameter that does not exist in the config has no effect, so any value will do."""
        return float(self.function(**self.draw(np.full(len(self.space), 0.5)) | config))

    def draw(self, uniform: np.ndarray) -> dict[str, Any]:
        return {
            name: _drawn(p, u) for (name, p), u in zip(self.space.items(), uniform.T, strict=True)
        }

    def shares(self) -> tuple[np.ndarray, np.ndarray]:
        """First-order and total indices, each scaled to sum to 1, from 2**16 pairs of points."""
        count = len(self.space)
        a, b = np.hsplit(qmc.Sobol(2 * count, seed=0).random(2**16), 2)
        at_a, at_b = (self.function(**self.draw(each)) for each in (a, b))
        mixed = [
            self.function(**self.draw(where(np.arange(count) == j, b, a))) for j in range(count)
        ]
        first = np.array([max(np.mean((at_b - at_b.mean()) * (m - at_a)), 0) for m in mixed])
        total = np.array([np.mean((m - at_a) ** 2) for m in mixed])
        return first / first.sum(), total / total.sum()


def _drawn(parameter: Any, u: Any) -> Any:
    if isinstance(parameter, Choice):
        return np.array(parameter.options)[(u * len(parameter.options)).astype(int)]
    low, high = parameter.low, parameter.high
    if isinstance(parameter, Int):
        return low + (u * (high - low + 1)).astype(int)
    return low * (high / low) ** u if parameter.log else low + u * (high - low)


def _box(names: str, low: float = 0, high: float = 1) -> dict[str, Any]:
    return {name: Float(low, high) for name in names.split()}


def _by(option: Any, **values: Any) -> Any:
    return sum(where(option == name, value, 0) for name, value in values.items())


def _borehole(rw: Any, r: Any, tu: Any, hu: Any, tl: Any, hl: Any, length: Any, kw: Any) -> Any:
    ratio = log(r / rw)
    return (
        -2 * pi * tu * (hu - hl) / (ratio * (1 + 2 * length * tu / (ratio * rw**2 * kw) + tu / tl))
    )


def _piston(m: Any, s: Any, v0: Any, k: Any, p0: Any, ta: Any, t0: Any) -> Any:
    a = p0 * s + 19.62 * m - k * v0 / s
    v = s / (2 * k) * (sqrt(a**2 + 4 * k * p0 * v0 * ta / t0) - a)
    return 2 * pi * sqrt(m / (k + s**2 * p0 * v0 * ta / (t0 * v**2)))


def _circuit(rb1: Any, rb2: Any, rf: Any, rc1: Any, rc2: Any, beta: Any) -> Any:
    gain = beta * (rc2 + 9)
    parts = (12 * rb2 / (rb1 + rb2) + 0.74) * gain + 11.35 * rf + 0.74 * rf * gain / rc1
    return parts / (gain + rf)


RATE, DECAY = Float(1e-6, 1e-1, log=True), Float(1e-6, 1e-2, log=True)
OPTIMIZER = Choice(["sgd", "adam", "rms"])
MODEL = Choice(["tree", "linear", "net", "knn"])
G_WEIGHTS = {"a": 0, "b": 1, "c": 4.5, "d": 9, "e": 99, "f": 99}

FUNCTIONS = {
    "rate and optimizer": Known(
        {"lr": RATE, "opt": OPTIMIZER, "idle": Float(0, 1)},
        lambda lr, opt, **_: 0.2 + 0.3 * (log10(lr) + 3.5) ** 2 + _by(opt, sgd=0.1, adam=0.05),
    ),
    "weighted bowl": Known(
        _box("a b c d e f"),
        lambda a, b, c, d, **_: 1 + 4 * (a - 0.3) ** 2 + 2 * (b - 0.6) ** 2 + (c - 0.8) ** 2
        + d / 4,
    ),
    "Ishigami": Known(
        _box("a b c", -pi, pi), lambda a, b, c: sin(a) * (1 + 0.1 * c**4) + 4 * sin(b) ** 2
    ),
    "Friedman": Known(
        _box("a b c d e f g"),
        lambda a, b, c, d, e, **_: 10 * sin(pi * a * b) + 20 * (c - 0.5) ** 2 + 14 * d + 5 * e,
    ),
    "borehole": Known(
        {
            "rw": Float(0.05, 0.15), "r": Float(100, 50_000, log=True), "tu": Float(63070, 115600),
            "hu": Float(990, 1110), "tl": Float(63.1, 116), "hl": Float(700, 820),
            "length": Float(1120, 1680), "kw": Float(9855, 12045),
        },
        _borehole,
    ),
    "a rate for each optimizer": Known(
        {"lr": RATE, "opt": OPTIMIZER, "layers": Int(1, 8), "idle": Choice(["x", "y"])},
        lambda lr, opt, layers, **_: 0.3
        + 0.1 * (log10(lr) + _by(opt, sgd=2, adam=3.5, rms=3)) ** 2 + 0.5 / layers,
    ),
    "a condition": Known(
        {"opt": OPTIMIZER, "momentum": Float(0, 1, when={"opt": "sgd"}), "lr": RATE, "wd": DECAY},
        lambda opt, momentum, lr, **_: 0.4 + 0.2 * (log10(lr) + 3) ** 2
        + _by(opt, sgd=2 * (momentum - 0.8) ** 2, adam=0.1, rms=0.3),
    ),
    "a plateau at chance": Known(
        {"lr": RATE, "wd": DECAY, **_box("dropout idle")},
        lambda lr, wd, dropout, **_: 0.9 - 0.8 * exp(-((log10(lr) + 3) ** 2) / 1.5)
        * (1 - 0.5 * (dropout - 0.2) ** 2) * (1 - 0.02 * (log10(wd) + 4) ** 2),
    ),
    "Sobol's G": Known(
        _box("a b c d e f"),
        lambda **x: 1 + np.prod(
            [(abs(4 * x[name] - 2) + k) / (1 + k) for name, k in G_WEIGHTS.items()],
            axis=0,
        ),
    ),
    "piston": Known(
        {
            "m": Float(30, 60), "s": Float(0.005, 0.02), "v0": Float(0.002, 0.01),
            "k": Float(1000, 5000), "p0": Float(90_000, 110_000), "ta": Float(290, 296),
            "t0": Float(340, 360),
        },
        _piston,
    ),
    "OTL circuit": Known(
        {
            "rb1": Float(50, 150), "rb2": Float(25, 70), "rf": Float(0.5, 3),
            "rc1": Float(1.2, 2.5), "rc2": Float(0.25, 1.2), "beta": Float(50, 300),
        },
        _circuit,
    ),
    "the choice matters most": Known(
        {"model": MODEL, "lr": RATE, "depth": Int(2, 12), "idle": Float(0, 1)},
        lambda model, lr, depth, **_: 0.1 + _by(model, linear=0.5, net=0.08, knn=0.3)
        + 0.02 * (log10(lr) + 2.5) ** 2 + 0.002 * (depth - 8) ** 2,
    ),
    "two branches": Known(
        {
            "kernel": Choice(["rbf", "poly"]), "c": Float(1e-3, 1e3, log=True),
            "gamma": Float(1e-5, 10, log=True, when={"kernel": "rbf"}),
            "degree": Int(1, 6, when={"kernel": "poly"}),
        },
        lambda kernel, c, gamma, degree: 0.05 + 0.5 / (1 + 3 * c)
        + _by(kernel, rbf=0.03 * (log10(gamma) + 2) ** 2, poly=0.04 + 0.015 * (degree - 3) ** 2),
    ),
    "three of fifteen": Known(
        _box("a b c d e f g h i j k m n o p"),
        lambda c, h, n, **_: 2 + cos(4 * c) + 1.5 * (h - 0.4) ** 2 + 0.8 * h * n,
    ),
}  # fmt: skip
