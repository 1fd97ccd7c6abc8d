"""What the commands around the within-speaker covariance share."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from speakerbox.cli.command import options
from speakerbox.cli.parameters import InputFile, InputTable, OutputFile
from speakerbox.cli.vectors import load_vectors

if TYPE_CHECKING:
    import numpy as np

    from speakerbox.ehu.within import Within
    from speakerbox.io.tables.access import Vectors

KIND = "within-covariance"

search_option = click.option(
    "--transform", type=InputFile("transform"), help="Compare the vectors after this transform."
)
class_options = options(
    click.option("--classes", type=click.IntRange(1), required=True, help="The number of classes."),
    click.option("--seed", type=click.IntRange(0), default=0, help="Seed of the k-means++ start."),
)
transform_parameters = options(
    click.option(
        "--utt2spk", type=InputFile("utt2spk"), help="Measure the within-speaker covariance with these labels."
    ),
    click.option(
        "--within",
        type=InputFile("within-covariance"),
        help="Or take it from within-from-gmm or within-from-neighbours.",
    ),
    click.option("--smoothing", type=click.FloatRange(0, 1), default=0.0, help="Share of total covariance mixed in."),
    click.argument("vectors", type=InputTable("vectors")),
    click.argument("output", type=OutputFile("transform"), metavar="TRANSFORM-OUT"),
)


def read_search_space(vectors: str, transform: str | None) -> tuple[Vectors, np.ndarray]:
    """The vectors as they are, and as they are to be compared."""
    raw = load_vectors(vectors)
    if transform is None:
        return raw, raw.data
    from speakerbox.io.models.plda import read_transform

    return raw, read_transform(transform).apply(raw.data)


def write_within(name: str, within: Within) -> None:
    from speakerbox.io import hdf5

    hdf5.save(name, KIND, within)


def read_training(vectors: str, utt2spk: str | None, within: str | None) -> tuple[np.ndarray, Within]:
    """The vectors, and their within-speaker covariance from whichever source was given."""
    from speakerbox.ehu.within import Within, within_from_labels
    from speakerbox.io import hdf5
    from speakerbox.io.lists.speakers import read_speakers

    if (utt2spk is None) == (within is None):
        raise click.UsageError("give either --utt2spk or --within")
    ids, x = load_vectors(vectors)
    if utt2spk is not None:
        return x, within_from_labels(x, read_speakers(utt2spk, ids))
    return x, hdf5.load(str(within), KIND, Within)
