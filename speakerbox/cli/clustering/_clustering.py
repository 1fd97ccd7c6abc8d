"""Options and steps that the clustering commands share."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from speakerbox.cli.command import options
from speakerbox.cli.parameters import InputFile
from speakerbox.cli.vectors import load_vectors
from speakerbox.runtime.errors import InputError

if TYPE_CHECKING:
    from speakerbox.clustering.affinity import ApOptions
    from speakerbox.clustering.graph import NeighbourGraph
    from speakerbox.vectors.similarity import AnySimilarity

NEIGHBOURS_KIND = "neighbours"
COUNT = click.IntRange(1)

# None stands for "not given", so that a preset can supply the value. The defaults shown are those of ApOptions.
affinity_options = options(
    click.option("--preference", type=float, help="Higher gives more clusters.  [default: the median similarity]"),
    click.option(
        "--preference-quantile", "quantile", type=click.FloatRange(0, 1), help="Take this quantile of the similarities."
    ),
    click.option("--num-speakers", type=COUNT, help="Search for the preference that gives about this many clusters."),
    click.option(
        "--damping", type=click.FloatRange(0.5, 1, max_open=True), help="Weight of the old messages.  [default: 0.9]"
    ),
    click.option("--max-iter", type=COUNT, help="Most iterations of affinity propagation.  [default: 200]"),
    click.option("--convergence-iter", type=COUNT, help="Stop once the exemplars hold this long.  [default: 50]"),
    click.option("--fitness-patience", type=COUNT, help="Stop this long after the best fitness, and keep that result."),
    click.option(
        "--jitter",
        type=click.FloatRange(0, 0.1),
        help="Relative spread of the preferences, to break ties; 1e-4 settles isolated pairs.  [default: 1e-13]",
    ),
    click.option(
        "--max-memory",
        type=click.FloatRange(0, min_open=True),
        help="GB of extra messages that a low preference may take.  [default: 4]",
    ),
)

similarity_options = options(
    click.option(
        "--transform", type=InputFile("transform"), help="Apply this transform, from whiten, before taking cosines."
    ),
    click.option(
        "--similarity",
        type=InputFile("similarity"),
        help="In place of cosines: a file from similarity-update, or an N x N .npy matrix in the vectors' order.",
    ),
)

neighbours_option = click.option(
    "--neighbours",
    type=InputFile("neighbours"),
    multiple=True,
    help="A job's output from neighbours-find; give one for each job.",
)


def ap_options(**values: Any) -> ApOptions:
    """The options that `affinity_options` collected."""
    from speakerbox.clustering.affinity import ApOptions

    return ApOptions(**{name: value for name, value in values.items() if value is not None})


def load_similarity(vectors: str, transform: str | None, similarity: str | None) -> tuple[list[str], AnySimilarity]:
    """What `similarity_options` name."""
    from speakerbox.io.models.similarity import read_dense_similarity, read_similarity_of
    from speakerbox.vectors.similarity import cosine_similarity

    if similarity and transform:
        raise click.UsageError("give --transform or --similarity: a similarity already holds its transform's effect")
    ids, x = load_vectors(vectors)
    if similarity:
        del x
        if similarity.lower().endswith(".npy"):
            return ids, read_dense_similarity(similarity, len(ids))
        return ids, read_similarity_of(similarity, ids)
    if transform:
        from speakerbox.io.models.plda import read_transform

        model = read_transform(transform)
        try:
            x = model.apply(x)
        except InputError as error:
            raise InputError(f"{transform}: {error}") from None
    return ids, cosine_similarity(x)


def load_graph(s: AnySimilarity, neighbours: tuple[str, ...]) -> NeighbourGraph:
    """Merge the files that `neighbours_option` names, or without any, search."""
    from speakerbox.clustering.graph import neighbour_graph
    from speakerbox.vectors.neighbours import NeighbourPart

    if not neighbours:
        return neighbour_graph(s)
    from speakerbox.io import hdf5

    return neighbour_graph(s, (hdf5.load(path, NEIGHBOURS_KIND, NeighbourPart) for path in neighbours))
