"""How well clusters match true speakers."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class ClusterGrades:
    utterances: int
    clusters: int
    speakers: int
    purity: float  # share of utterances that are by their cluster's commonest speaker; merging speakers lowers it
    inverse_purity: float  # share that are in their speaker's commonest cluster; splitting a speaker lowers it
    ari: float  # adjusted Rand index: agreement over pairs of utterances, 0 by chance
    nmi: float  # mutual information over the arithmetic mean of the two entropies


def grade_clusters(clusters: np.ndarray, speakers: np.ndarray) -> ClusterGrades:
    """Both arrays hold one label, of any type, for each utterance."""
    n = len(clusters)
    _, c, cluster_sizes = np.unique(clusters, return_inverse=True, return_counts=True)
    _, s, speaker_sizes = np.unique(speakers, return_inverse=True, return_counts=True)
    cells, cell_sizes = np.unique(c * len(speaker_sizes) + s, return_counts=True)  # the non-empty ones only

    def commonest_share(groups: np.ndarray) -> float:
        most = np.zeros(n, np.int64)
        np.maximum.at(most, groups, cell_sizes)
        return float(most.sum() / n)

    sizes = cell_sizes, cluster_sizes, speaker_sizes
    if len(cells) == len(cluster_sizes) == len(speaker_sizes):  # the same partition, where the ratios may be 0 / 0
        ari = nmi = 1.0
    else:
        both, in_cluster, in_speaker = (int(k @ (k - 1)) // 2 for k in sizes)
        by_chance = in_cluster * in_speaker / (n * (n - 1) // 2)
        ari = (both - by_chance) / ((in_cluster + in_speaker) / 2 - by_chance)
        joint, of_clusters, of_speakers = (float(k @ np.log(n / k)) for k in sizes)
        nmi = max(2 - 2 * joint / (of_clusters + of_speakers), 0.0)
    purities = map(commonest_share, np.divmod(cells, len(speaker_sizes)))
    return ClusterGrades(n, len(cluster_sizes), len(speaker_sizes), next(purities), next(purities), ari, nmi)
