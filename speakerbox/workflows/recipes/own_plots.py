"""The pictures in the own recipe's report."""

from collections.abc import Mapping, Sequence
from typing import BinaryIO

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

CLUSTERS_SHOWN = 16
MEMBERS_SHOWN = 12


def plot_clusters(x: np.ndarray, labels: np.ndarray, sizes: Sequence[int], stream: BinaryIO) -> None:
    """The clusters' sizes, and the centred cosines within a sample of clusters, which owe nothing to the model."""
    figure = Figure(figsize=(10, 4.2), dpi=110, layout="constrained")
    left, right = figure.subplots(1, 2)
    left.stairs(sizes, np.arange(len(sizes) + 1) + 0.5, fill=True)
    left.set(title="Cluster sizes", xlabel="Cluster, largest first", ylabel="Utterances", xlim=(0.5, len(sizes) + 0.5))
    for axis in (left.xaxis, left.yaxis):
        axis.set_major_locator(MaxNLocator("auto", integer=True))

    rng, (_, codes, counts) = np.random.default_rng(0), np.unique(labels, return_inverse=True, return_counts=True)
    shown = rng.choice(len(counts), min(CLUSTERS_SHOWN, len(counts)), replace=False, p=counts / counts.sum())
    members = [rng.permutation(np.flatnonzero(codes == code))[:MEMBERS_SHOWN] for code in shown]
    sample = x[np.concatenate(members)] - x.mean(axis=0)
    sample /= np.maximum(np.linalg.norm(sample, axis=1, keepdims=True), 1e-30)
    cosines = sample @ sample.T
    np.fill_diagonal(cosines, np.nan)
    image = right.imshow(cosines, cmap="Blues", vmin=0, vmax=max(0.1, np.nanquantile(cosines, 0.99)))
    edges = np.cumsum([0, *map(len, members)]) - 0.5
    right.set(title=f"Utterances of {len(shown)} clusters", xticks=edges, yticks=edges)
    right.tick_params(labelbottom=False, labelleft=False)
    figure.colorbar(image, label="Cosine similarity")
    figure.savefig(stream, format="png")


def plot_scores(histogram: Mapping[str, Sequence[float]], thresholds: Mapping[str, float], stream: BinaryIO) -> None:
    figure = Figure(figsize=(7.5, 4), dpi=110, layout="constrained")
    axes = figure.add_subplot(xlabel="Score", ylabel="Share of the pairs (%)")
    for key, label in (("different_speakers", "Different clusters"), ("same_speaker", "Same cluster")):
        counts = np.array(histogram[key], float)
        axes.stairs(100 * counts / max(counts.sum(), 1), histogram["edges"], fill=True, alpha=0.6, label=label)
    for (rate, threshold), style in zip(thresholds.items(), ("--", ":"), strict=False):
        axes.axvline(threshold, color="0.2", linestyle=style, label=f"Threshold for {float(rate):.1%}")
    axes.legend()
    figure.savefig(stream, format="png")
