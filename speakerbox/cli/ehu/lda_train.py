import click

from speakerbox.cli.command import command
from speakerbox.cli.ehu._ehu import transform_parameters
from speakerbox.cli.vectors import skip_bad


@command(
    example="""
    speakerbox lda-train --dim=200 --utt2spk=dev.utt2spk dev.ark lda.h5
    speakerbox lda-train --dim=300 --within=within.h5 dev.ark lda.h5
    """
)
@click.option("--dim", type=click.IntRange(1), help="Directions to keep.  [default: all]")
@transform_parameters
def main(vectors: str, output: str, utt2spk: str | None, within: str | None, dim: int | None, smoothing: float) -> None:
    """Estimate a linear discriminant analysis, to use in place of whitening.

    The transform centres, projects so that the within-speaker covariance is the identity, and normalises the length.
    Any --transform option takes it.
    """
    from speakerbox.ehu.within import estimate_lda
    from speakerbox.io.models.plda import write_transform
    from speakerbox.workflows.ehu import read_with_within

    write_transform(output, estimate_lda(*read_with_within(vectors, utt2spk, within, skip_bad()), dim, smoothing))
