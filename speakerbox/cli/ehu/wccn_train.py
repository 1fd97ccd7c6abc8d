from speakerbox.cli.command import command
from speakerbox.cli.ehu._within import read_training, transform_parameters


@command(example="speakerbox wccn-train --utt2spk=dev.utt2spk dev.ark wccn.h5")
@transform_parameters
def main(vectors: str, output: str, utt2spk: str | None, within: str | None, smoothing: float) -> None:
    """Estimate a within-class covariance normalisation.

    The transform centres, makes the within-speaker covariance the identity without turning the axes, and normalises
    the length. Any --transform option takes it.
    """
    from speakerbox.ehu.within import estimate_wccn
    from speakerbox.io.models.plda import write_transform

    write_transform(output, estimate_wccn(*read_training(vectors, utt2spk, within), smoothing))
