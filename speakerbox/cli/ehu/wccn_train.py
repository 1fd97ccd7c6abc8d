from speakerbox.cli.command import command
from speakerbox.cli.ehu._ehu import transform_parameters
from speakerbox.cli.vectors import skip_bad


@command(example="speakerbox wccn-train --utt2spk=dev.utt2spk dev.ark wccn.h5")
@transform_parameters
def main(vectors: str, output: str, utt2spk: str | None, within: str | None, smoothing: float) -> None:
    """Estimate a within-class covariance normalisation.

    The transform centres, makes the within-speaker covariance the identity without turning the axes, and normalises
    the length. Any --transform option takes it.
    """
    from speakerbox.ehu.within import estimate_wccn
    from speakerbox.io.models.plda import write_transform
    from speakerbox.workflows.ehu import read_with_within

    write_transform(output, estimate_wccn(*read_with_within(vectors, utt2spk, within, skip_bad()), smoothing))
