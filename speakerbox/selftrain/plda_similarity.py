"""Steps 1, 4 and 5 of the loop: the similarity that each round clusters."""

import numpy as np

from speakerbox.plda.model import Plda, pair_factors
from speakerbox.plda.training import PldaOptions
from speakerbox.vectors.duplicates import keep_twins_equal
from speakerbox.vectors.similarity import Similarity, cosine_similarity, fuse, rescale
from speakerbox.vectors.transform import Transform


def initial_similarity(raw: np.ndarray, transform: Transform, options: PldaOptions) -> Similarity:
    """Step 1."""
    if options.paper:
        return cosine_similarity(transform.apply(raw))
    from speakerbox.selftrain.evidence import first_similarity  # loads numba

    return first_similarity(transform.apply(raw))


def update_similarity(previous: Similarity, model: Plda, raw: np.ndarray, beta: float) -> Similarity:
    """Score every pair of the raw vectors (Eq. 4), normalise the scores (Eq. 2) and fuse them in (Eq. 3)."""
    fused = fuse(previous, rescale(Similarity(*pair_factors(model.project(raw), model.speaker_psi))), beta)
    if fused is not previous:
        keep_twins_equal(raw, fused.u, fused.q)
    return fused
