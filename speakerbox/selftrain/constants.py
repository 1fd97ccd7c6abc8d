"""The default method's constants. docs/method.md gives the equations that they stand in."""

from dataclasses import dataclass


@dataclass
class Constants:
    """Cosines are those of speaker factors, and a deviation is the standard deviation of one between strangers."""

    neighbours: int = 16  # of each cluster, that it may merge with or give units to
    rounds: int = 10  # at most, at each level

    # Units
    junk: float = 0.1  # the squared distances within a blob, over those between any two vectors
    copies: float = 0.8  # the least cosine between copies of one vector
    one_voice: float = 0.6  # the least cosine of one voice within a recording, over the usual nearest one there

    # Clusters
    false_discoveries: float = 0.5  # the share of the accepted nearest neighbours that chance may explain
    merge: float = 0.48  # kappa: clusters merge above this share of the cosine that one speaker would give
    merge_recordings: float = 0.6  # the same where units are recordings, and so truly independent
    voice: float = 0.35  # the least share of a recording's own variance that is the voice
    stay: float = 0.35  # a unit stays in a cluster above this share of the cosine that its speaker would give
    trust: float = 0.6  # the share of psi that moves rely on, since clusters that were searched for overstate it
    clear: float = 2.5  # the margin, in deviations, at which groups of clusters are a level of their own

    # The model
    even_odds: float = 10.0  # the log odds at which a vector has about half its weight and confidence
    apart: float = 3.0  # how fast a cluster's weight falls as its nearest neighbour comes closer
    scarce: float = 0.4  # its least weight, where there are as many clusters as dimensions
    matched: float = 2.0  # how far recordings that were matched by likeness understate how recordings differ
    unmerged: float = 0.5  # once more of the first round's clusters stay apart, they may be recordings
    caution: float = 5.0  # the extra shrinkage for each unit of doubt about the clusters
    evidence: float = 2.0  # PLDA needs the first round to join so many vectors for each dimension


CONSTANTS = Constants()
