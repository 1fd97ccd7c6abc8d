"""The error rate that follows a clustering, against that clustering's fitness (Liu, Yu and Li, Figure 2)."""

from collections.abc import Sequence
from typing import BinaryIO, NamedTuple

from matplotlib.figure import Figure


class FitnessPoint(NamedTuple):
    iterations: int
    clusters: int
    fitness: float
    eer_percent: float


def fitness_table(points: Sequence[FitnessPoint]) -> str:
    rows = [f"| {p.iterations} | {p.clusters} | {p.fitness:.6g} | {p.eer_percent:.2f} |" for p in points]
    return "\n".join(["| Iterations run | Clusters | Fitness | EER (%) |", "|--:|--:|--:|--:|", *rows])


def plot_fitness(points: Sequence[FitnessPoint], stream: BinaryIO, file_format: str = "png") -> None:
    """Both against the iterations, and one against the other."""
    iterations, _, fitness, eer = zip(*sorted(points), strict=True)
    figure = Figure(figsize=(9, 4.5), dpi=120)
    figure.subplots_adjust(left=0.1, right=0.98, bottom=0.11, top=0.96, wspace=0.25)
    top = figure.add_subplot(2, 2, 1, ylabel="EER (%)")
    top.plot(iterations, eer, "o-")
    bottom = figure.add_subplot(2, 2, 3, sharex=top, xlabel="Clustering iterations", ylabel="Fitness")
    bottom.plot(iterations, fitness, "o-", color="C1")
    figure.add_subplot(1, 2, 2, xlabel="Fitness", ylabel="EER (%)").plot(fitness, eer, "o", color="C2")
    for axes in figure.axes:
        axes.grid(color="0.88")
    figure.savefig(stream, format=file_format)
