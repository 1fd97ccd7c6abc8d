"""One-versus-all logistic regression for many speakers at once (Penagarikano et al., section 3.3).

Each speaker's weights w and offset b minimise

    1/2 mean_targets log(1 + exp(-s)) + 1/2 mean_impostors log(1 + exp(s)) + lambda / (2 n) |w|^2,    s = w . x + b

where n counts the speaker's vectors and the impostors together. The halves are the flat prior. This is
scikit-learn's LogisticRegression(alpha=lambda, class_weight="balanced").

All speakers face the same impostors, so a gradient for all of them is two matrix products. The rest of this
module serves to need few gradients: two to ten, where plain L-BFGS from zero takes 30 to 50.
"""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from speakerbox.runtime.errors import InputError
from speakerbox.runtime.progress import progress
from speakerbox.runtime.threads import spans, thread_map
from speakerbox.scoring.scorers import FactorScorer
from speakerbox.vectors.transform import scatter

log = logging.getLogger(__name__)

# A few vectors can be separated from any set of impostors, so with lambda = 0 the weights grow for ever.
# Training then stops where the path of regularised solutions reaches this lambda.
LEAST_REGULARISATION = 1e-3

SPEAKERS = 192  # trained together, on one thread
ROWS = 512  # impostors at a time, so that their scores stay in the cache
MEMORY = 8  # steps that L-BFGS remembers
MAX_PASSES = 300

# Maps models (M, D + 1) to the gradients of their impostor terms. The offset is the last column throughout.
Gradient = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class LinearModels:
    """Model m gives x the score weights[m] . x + offsets[m]."""

    weights: np.ndarray  # (M, D)
    offsets: np.ndarray  # (M,)

    def scorer(self, x: np.ndarray) -> FactorScorer:
        """Every model against every row of x."""
        return FactorScorer(self.weights.astype(np.float32), x.astype(np.float32), self.offsets, np.zeros(len(x)))


def train_logistic(
    targets: Sequence[np.ndarray], impostors: np.ndarray, regularisation: float = 0.0, tolerance: float = 1e-4
) -> LinearModels:
    """Train a model for each array of target vectors. No model depends on the other targets.

    A model is done when a Newton step promises to lower its loss by less than `tolerance` of the loss.
    """
    if len(impostors) == 0:
        raise InputError("logistic regression needs at least one impostor vector")
    if not (regularisation == 0 or LEAST_REGULARISATION <= regularisation < np.inf):
        raise InputError(
            f"the regularisation must be 0, for none, or at least {LEAST_REGULARISATION:g}, where training without "
            f"any stops; got {regularisation:g}"
        )
    background = _Impostors(impostors)
    strength = regularisation or LEAST_REGULARISATION

    def train(speakers: np.ndarray) -> tuple[np.ndarray, int]:
        own, weights = stack_targets(targets, speakers)
        own = background.rotate(own.reshape(-1, own.shape[2])).reshape(*own.shape[:2], -1)
        penalties = strength / (len(impostors) + np.count_nonzero(weights, axis=1))
        problem = _Problem(own, weights, background.variances, penalties)
        start = np.zeros((len(own), own.shape[2]), np.float32)
        start, _ = _minimise(problem, background.gaussian_gradient, start, tolerance=0.03)
        return _minimise(problem, background.gradient, start, tolerance)

    batches = similar_size_batches(targets, SPEAKERS)
    models, unfinished = np.empty((len(targets), impostors.shape[1] + 1)), 0
    results = progress(thread_map(train, batches), "Logistic regression", len(batches))
    for speakers, (solution, left) in zip(batches, results, strict=True):
        models[speakers] = solution
        unfinished += left
    if unfinished:
        log.warning("%d models had not converged after %d passes; whiten the vectors first", unfinished, MAX_PASSES)
    weights = models[:, :-1] @ background.axes.T
    return LinearModels(weights, models[:, -1] - weights @ background.mean)


def similar_size_batches(targets: Sequence[np.ndarray], most: int) -> list[np.ndarray]:
    """Speaker numbers in batches of at most `most`, each of speakers whose counts of vectors differ by little."""
    counts = np.array([len(vectors) for vectors in targets])
    order = np.argsort(counts, kind="stable")
    octaves = np.log2(np.maximum(counts[order], 8)).astype(int)
    groups = np.split(order, np.flatnonzero(np.diff(octaves)) + 1)
    # An even number of batches keeps both of two threads busy to the end.
    pieces = 2 if len(groups) == 1 else 1
    return [part for g in groups for part in np.array_split(g, pieces * -(-len(g) // (pieces * most))) if len(part)]


def stack_targets(targets: Sequence[np.ndarray], speakers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """These speakers' vectors (M, n, D), repeated to fill n, and their weights (M, n) in the loss, 0 for a repeat."""
    counts = np.array([len(targets[m]) for m in speakers])[:, None]
    places = np.arange(counts.max())
    own = np.stack([targets[m].take(places, axis=0, mode="wrap") for m in speakers])
    return own, ((places < counts) / (2 * counts)).astype(np.float32)


class _Impostors:
    """The impostors, centred and turned to their principal axes. Neither changes the problem."""

    def __init__(self, x: np.ndarray) -> None:
        self.mean = x.mean(axis=0, dtype=np.float64)
        variances, self.axes = np.linalg.eigh(scatter(x, self.mean, np.float32) / len(x))
        self.variances = np.append(np.maximum(variances, 0), 0).astype(np.float32)
        self.x = self.rotate(x)

    def rotate(self, x: np.ndarray) -> np.ndarray:
        result = np.ones((len(x), x.shape[1] + 1), np.float32)
        np.matmul(np.subtract(x, self.mean, dtype=np.float32), self.axes.astype(np.float32), out=result[:, :-1])
        return result

    def gradient(self, models: np.ndarray) -> np.ndarray:
        negated = np.ascontiguousarray(-models.T)
        total = np.zeros_like(models)
        for rows in spans(len(self.x), ROWS):
            x = self.x[rows]
            p = x @ negated
            np.exp(p, out=p)
            p += 1
            np.reciprocal(p, out=p)
            total += p.T @ x
        return total / (2 * len(self.x))

    def gaussian_gradient(self, models: np.ndarray) -> np.ndarray:
        """The same for Gaussian impostors and the loss exp(s): no pass over the data, and a close solution."""
        tilted_mean = models * self.variances
        mass = np.exp(np.minimum(models[:, -1] + np.vecdot(tilted_mean, models) / 2, 20)) / 2
        tilted_mean[:, -1] = 1
        return mass[:, None] * tilted_mean


@dataclass(frozen=True)
class _Problem:
    targets: np.ndarray  # (M, n, D + 1)
    weights: np.ndarray  # (M, n)
    variances: np.ndarray  # (D + 1,), the impostors'
    penalties: np.ndarray  # (M,)


def _minimise(
    problem: _Problem, impostor_gradient: Gradient, w: np.ndarray, tolerance: float
) -> tuple[np.ndarray, int]:
    """L-BFGS on every row of w, dropping rows as they finish. Returns the solutions and how many did not finish."""
    solution, rows, x = w.copy(), np.arange(len(w)), problem.targets
    penalty = np.outer(problem.penalties, np.append(np.ones(w.shape[1] - 1), 0)).astype(np.float32)
    step, g = np.zeros_like(w), np.zeros_like(w)
    history: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []
    for number in range(MAX_PASSES):
        trial = w + step
        with np.errstate(over="ignore"):
            pull = impostor_gradient(trial)
            miss = 1 / (1 + np.exp(_times(x, trial)))
        errors = miss * problem.weights[rows]
        new_g = pull - _combine(errors, x) + penalty * trial

        # Slopes alone judge a step: the loss itself would cost a logarithm for every score.
        before, after = np.vecdot(g, step), np.vecdot(new_g, step)
        overshot = after > -0.8 * before
        if number:
            curvature = after - before
            rho = np.divide(1, curvature, out=np.zeros_like(curvature), where=(curvature > 1e-30) & ~overshot)
            history = [*history[1 - MEMORY :], (step, new_g - g, rho)]
        w, g = np.where(overshot[:, None], w, trial), np.where(overshot[:, None], g, new_g)

        solve = _inverse_hessian(x, errors * (1 - miss), pull, problem.variances, penalty)
        step = np.where(overshot[:, None], step / 3, -_two_loop(g, history, solve))
        solution[rows] = w + step
        going = overshot | (-np.vecdot(g, step) > tolerance * (errors.sum(axis=1) + pull[:, -1]))
        if not going.any():
            return solution, 0
        if not going.all():
            rows, x, w, g, step, penalty = (array[going] for array in (rows, x, w, g, step, penalty))
            history = [(s[going], y[going], rho[going]) for s, y, rho in history]
    solution[rows] = w
    return solution, len(rows)


def _inverse_hessian(
    x: np.ndarray, curvatures: np.ndarray, pull: np.ndarray, variances: np.ndarray, penalty: np.ndarray
) -> Gradient:
    """Solve with a Hessian that is exact for the targets, and treats the impostors as a Gaussian about their mean.

    With the impostors weighted by their errors (total weight `mass`, mean `centre`), and the offset measured at that
    centre, the Hessian is a diagonal plus one outer product for each target, which Woodbury's identity inverts.
    """
    mass = pull[:, -1:] + np.float32(1e-12)
    centre = pull / mass
    centre[:, -1] = 0
    diagonal = mass * variances + penalty
    diagonal[:, -1:] = mass
    u = (x - centre[:, None]) * np.sqrt(curvatures)[:, :, None]
    scaled = u / diagonal[:, None]
    core = np.linalg.inv((scaled @ u.transpose(0, 2, 1)).astype(np.float64) + np.eye(x.shape[1]))

    def solve(g: np.ndarray) -> np.ndarray:
        g = g - centre * g[:, -1:]
        step = g / diagonal - _combine(_times(core, _times(scaled, g)).astype(np.float32), scaled)
        step[:, -1] -= np.vecdot(centre, step)
        return step

    return solve


def _two_loop(g: np.ndarray, history: list[tuple[np.ndarray, np.ndarray, np.ndarray]], solve: Gradient) -> np.ndarray:
    """Nocedal's recursion: the inverse Hessian `solve`, corrected by the steps s and gradient changes y, times g."""
    alphas = []
    for s, y, rho in reversed(history):
        alphas.append(rho * np.vecdot(s, g))
        g = g - alphas[-1][:, None] * y
    direction = solve(g)
    for s, y, rho in history:
        direction += (alphas.pop() - rho * np.vecdot(y, direction))[:, None] * s
    return direction


def _times(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return np.vecdot(matrices, vectors[:, None])


def _combine(weights: np.ndarray, matrices: np.ndarray) -> np.ndarray:
    return (weights[:, None] @ matrices)[:, 0]
