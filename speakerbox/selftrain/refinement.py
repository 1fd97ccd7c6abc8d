"""The default's Step 3: treat clusters as a first guess, and estimate memberships and the model together."""

import logging

import numpy as np

from speakerbox.clustering.graph import describe_clusters
from speakerbox.plda.model import Covariances, diagonalise
from speakerbox.plda.shrinkage import MIN_SPEAKERS, Shrinkage, cautious, choose_shrinkage, first_guess
from speakerbox.plda.statistics import number_speakers, speaker_stats
from speakerbox.runtime.progress import progress
from speakerbox.selftrain.memberships import Memberships

log = logging.getLogger(__name__)

PASSES = 3  # searches for each vector's candidate clusters
UPDATES = 3  # of the memberships and the model, after each search
SESSION_SHARE = 0.2  # of what clusters differ in, put down to sessions while memberships are judged


def refine(
    x: np.ndarray,
    total: np.ndarray,
    labels: np.ndarray,
    fixed: np.ndarray,
    seconds: np.ndarray | None = None,
    prior: Covariances | None = None,
    given: Shrinkage | None = None,
) -> tuple[Covariances, Shrinkage, np.ndarray]:
    """Covariances, their shrinkage and new labels, for centred x of covariance `total`. `fixed` rows keep theirs."""
    counts = np.bincount(labels)
    # A vector's precision, if half the noise of a recording of median length falls as 1 / duration.
    reliability = np.ones(len(x)) if seconds is None else 2 / (1 + np.median(seconds) / seconds)
    memberships = Memberships.from_labels(labels, reliability)

    def give_up() -> tuple[Covariances, Shrinkage, np.ndarray]:
        log.warning("too few vectors can be seen to share a speaker; chose %s", cautious(prior is not None))
        return Covariances(total / 2, total / 2), cautious(prior is not None), labels

    if np.sum(counts > 1) < MIN_SPEAKERS or not (covariances := memberships.covariances(x, total)):
        return give_up()
    shrinkage = given or first_guess(total, counts, prior is not None)
    for search in progress(range(PASSES), "refining clusters"):
        if search == PASSES - 1 and not given:
            # Not earlier: clusters favour the scorer that made them, so cosine's clusters would choose cosine.
            shrinkage, reason = choose_shrinkage(x, labels, speaker_stats(x, labels), prior)
            log.info("chose %s: %s", shrinkage, reason)
        for update in range(UPDATES):
            between, within = shrinkage.apply(covariances, prior)
            projection, psi = diagonalise(Covariances((1 - SESSION_SHARE) * between, within + SESSION_SHARE * between))
            z, psi = x @ projection[:, psi > 0].astype(np.float32), psi[psi > 0]
            if update == 0:
                memberships = memberships.with_candidates(z, psi, fixed)
            memberships = memberships.updated(z, psi, fixed, int(np.sum(counts == 1)))
            last = (search, update) == (PASSES - 1, UPDATES - 1)
            if not (covariances := memberships.covariances(x, total, tell=last)):
                return give_up()
        labels = number_speakers(memberships.labels())
    log.info("refined to %s", describe_clusters(labels))
    return covariances, shrinkage, labels
