"""Boundaries between regions, as plain arrays, and how each kind is learned."""

import itertools
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from grovetune.strategies.arrays import Array, evenly, squared_distances

SMALLEST_CLUSTER = 5
# A history loaded all at once can put thousands of points in a leaf; an SVM sees an even sample.
MOST_TRAINING = 400
# libsvm can take minutes on classes that a large C cannot separate.
MOST_ITERATIONS = 100_000


@dataclass(frozen=True)
class Cut:
    column: int
    threshold: float

    def side(self, points: Array, features: Array) -> Array:
        return points[:, self.column] > self.threshold


@dataclass(frozen=True)
class Cell:
    """The points nearer to the first of some centres than to any other."""

    centres: Array

    def side(self, points: Array, features: Array) -> Array:
        return squared_distances(features, self.centres).argmin(axis=1) == 0


@dataclass(frozen=True)
class SupportVectors:
    """A fitted SVM's decision function. Evaluating it here avoids scikit-learn's input checks."""

    vectors: Array
    weights: Array
    offset: float
    gamma: float
    cubic: bool  # (gamma x.v)^3 rather than exp(-gamma |x - v|^2)

    @classmethod
    def fit(
        cls, features: Array, labels: Array, c: float, gamma: float, cubic: bool
    ) -> "SupportVectors":
        svm = _fitted_svm(features, labels, C=c, gamma=gamma, kernel="poly" if cubic else "rbf")
        return cls(svm.support_vectors_, svm.dual_coef_[0], float(svm.intercept_[0]), gamma, cubic)

    def side(self, points: Array, features: Array) -> Array:
        if self.cubic:
            inner = self.gamma * features @ self.vectors.T
            kernel = inner * inner * inner
        else:
            kernel = np.exp(-self.gamma * squared_distances(features, self.vectors))
        return kernel @ self.weights + self.offset > 0


def two_medoids(vectors: Array) -> Array:
    """PAM with k = 2, as a label a row: every pair up to 200 rows, then BUILD and SWAP."""
    distances = np.sqrt(squared_distances(vectors, vectors))

    def partner(medoid: int) -> tuple[float, int, int]:
        costs = np.minimum(distances, distances[medoid]).sum(axis=1)
        return round(float(costs.min()), 9), medoid, int(costs.argmin())

    if len(vectors) <= 200:
        pair = min(map(partner, range(len(vectors))))
    else:
        pair = partner(int(distances.sum(axis=1).argmin()))
        while (swapped := min(partner(pair[1]), partner(pair[2])))[0] < pair[0]:
            pair = swapped
    first, second = sorted(pair[1:])
    return distances[second] < distances[first]


def two_means(values: Array) -> Array:
    """Which values are in the lower cluster of the best 2-means split, found by a scan."""
    ordered = np.sort(values) - values.mean()
    sizes = np.arange(1, len(values))
    between = np.cumsum(ordered)[:-1] ** 2 / (sizes * sizes[::-1])
    return values <= np.sort(values)[between.argmax()]


def learn_split(
    points: Array, features: Array, merit: Array, smallest_child: int, forced: bool
) -> "SupportVectors | Cut | None":
    """TreeBO's split: cluster on inputs and value together, then separate the clusters by input."""
    some = evenly(np.arange(len(points)), MOST_TRAINING)
    inputs, values = features[some], merit[some] / (np.abs(merit).max() or 1.0)
    # The value weighs as much as all the inputs together.
    values = (values - values.mean()) / (values.std() or 1.0) * np.sqrt(inputs.var(axis=0).sum())
    labels = two_medoids(np.column_stack([inputs, values]))
    if min(labels.sum(), (~labels).sum()) >= SMALLEST_CLUSTER and inputs.var() > 0:
        boundary = SupportVectors.fit(inputs, labels, *_cross_validate(inputs, labels), cubic=False)
        if smallest_child <= boundary.side(points, features).sum() <= len(points) - smallest_child:
            return boundary
    if not forced or not np.ptp(points, axis=0).any():
        return None
    column = points.std(axis=0).argmax()
    spread = points[:, column]
    # With ties at the top, the median itself would leave one side empty.
    return Cut(int(column), min(float(np.median(spread)), spread[spread < spread.max()].max()))


def learn_path(features: Array, merit: Array, fewest: int) -> tuple[SupportVectors, ...]:
    """SPBOpt's path: up to five classifiers, each keeping the good side of the one before."""
    path: list[SupportVectors] = []
    while len(path) < 5 and len(merit) > 1:
        some = evenly(np.arange(len(merit)), MOST_TRAINING)
        inputs, good = features[some], two_means(merit[some] / (np.abs(merit).max() or 1.0))
        if good.all() or not inputs.var() > 0:
            break
        boundary = SupportVectors.fit(inputs, good, 745.32, _base_gamma(inputs), cubic=True)
        kept = boundary.side(features, features)
        if kept.sum() < fewest:
            break
        path.append(boundary)
        features, merit = features[kept], merit[kept]
    return tuple(path)


def _cross_validate(inputs: Array, labels: Array) -> tuple[float, float]:
    """The C and gamma with the best stratified five-fold balanced accuracy; the smaller on ties."""
    folds = np.empty(len(labels), int)
    folds[np.argsort(labels, kind="stable")] = np.arange(len(labels)) % 5

    def accuracy(setting: tuple[float, float]) -> float:
        right = np.empty(len(labels), bool)
        for held in (folds == fold for fold in range(5)):
            svm = SupportVectors.fit(inputs[~held], labels[~held], *setting, cubic=False)
            right[held] = svm.side(inputs[held], inputs[held]) == labels[held]
        return right[labels].mean() + right[~labels].mean()

    gammas = [factor * _base_gamma(inputs) for factor in (0.25, 1, 4)]
    return max(itertools.product((1.0, 10.0, 100.0, 1000.0), gammas), key=accuracy)


def _base_gamma(inputs: Array) -> float:
    return float(1 / (inputs.shape[1] * inputs.var()))


def _fitted_svm(features: Array, labels: Array, **settings: Any) -> Any:
    import sklearn  # slow to import, and the default strategy never needs it
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.svm import SVC

    trusting = sklearn.config_context(assume_finite=True, skip_parameter_validation=True)
    with trusting, warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return SVC(max_iter=MOST_ITERATIONS, random_state=0, **settings).fit(features, labels)
