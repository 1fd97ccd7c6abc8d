"""Signs that vectors are not of the kind that a PLDA model was trained on."""

import numpy as np

from speakerbox.plda.model import Plda

SAMPLE = 500
SEVERAL = 10  # vectors, below which their spread says little
ALIKE = 0.25  # of the within-speaker variance. The tightest speaker of each of eight real sets had 0.47 or more.


def mismatch(model: Plda, raw: np.ndarray, means: bool = False) -> str | None:
    """Say how `raw` differs from the training vectors, if it is likely to be of another kind.

    Vectors that are `means` of several rightly lie nearer to the centre.
    """
    sample = raw[:: -(-len(raw) // SAMPLE)].astype(np.float64)
    y = model.transform.apply(sample)
    between, within = (float(np.trace(covariance)) for covariance in model.covariances())
    if model.transform.length_norm:
        # Length normalisation undoes a change of scale, and i-vectors of speech that the extractor was not trained on
        # can be a quarter as long as the others. Vectors that all have one length were scaled on purpose.
        scaled = len(sample) > 1 and np.ptp(np.linalg.norm(sample, axis=1)) < 1e-3 * np.linalg.norm(sample[0])
        low, high = (0.5, 2.0) if scaled else (0.05, 5.0)
        found, expected = np.square(sample - model.transform.mean).sum(axis=1).mean(), model.input_variance
    else:
        found, expected = np.square(y - model.mean).sum(axis=1).mean(), between + within
        # Kaldi's recipes scale vectors to length sqrt(D), which leaves no room for such differences.
        scaled = abs((expected + model.mean @ model.mean) / len(model.mean) - 1) < 0.1
        low, high = (0.7, 1.25) if scaled else (0.15 if model.kaldi_norm else 0.5, 2)
    ratio = np.sqrt(found / expected) if expected else 1.0
    if not low / (4 if means else 1) <= ratio <= high:
        return f"the vectors lie {ratio:.2g} times as far from the model's mean as those that it was trained on"
    # Vectors about another centre can lie at the right distance, but then all in one direction.
    share = y.var(axis=0).sum() / within
    if len(sample) >= SEVERAL and share < ALIKE < np.square(y.mean(axis=0) - model.mean).sum() / within:
        return f"the vectors vary only {share:.2g} times as much as one speaker's did in training"
    return None
