from typing import Any

import click

from speakerbox.cli.command import command, job_option, unused
from speakerbox.cli.ivectors._ivectors import feature_options
from speakerbox.cli.parameters import InputFile, InputTable, OutputFile, OutputTable


@command(
    example="extract-ivectors --write-utt2dur=utt2dur extractor.h5 scp:feats.scp ark,scp:ivectors.ark,ivectors.scp"
)
@click.option("--write-utt2dur", type=OutputFile("utt2dur"), help="Also write each utterance's seconds of speech.")
@click.option(
    "--frame-shift", type=click.FloatRange(0, 1e6, min_open=True), default=10.0, help="In ms, for --write-utt2dur."
)
@feature_options
@job_option
@click.argument("extractor", type=InputFile("ivector-extractor"))
@click.argument("features", type=InputTable("features"))
@click.argument("vectors_out", type=OutputTable("vectors"))
def main(extractor: str, features: str, vectors_out: str, write_utt2dur: str | None, **settings: Any) -> None:
    """Write one i-vector for each utterance of FEATURES, which should hold speech frames only.

    The i-vectors are raw: a back-end model carries its own centring and length normalisation.
    """
    from speakerbox.workflows.ivectors import extract_ivectors

    if not write_utt2dur:
        unused("without --write-utt2dur", "frame-shift")
    extract_ivectors(extractor, features, vectors_out, utt2dur_out=write_utt2dur, **settings)
