from typing import Any

import click

from speakerbox.cli.command import command
from speakerbox.cli.ivectors._ivectors import extractor_init_options, feature_options, positive
from speakerbox.cli.parameters import InputFile, InputTable, OutputFile


@command(example="speakerbox extractor-train --ivector-dim=500 ubm.h5 scp:feats.scp extractor.h5")
@extractor_init_options
@click.option("--num-iters", type=positive, default=5, help="EM iterations.")
@feature_options
@click.argument("ubm", type=InputFile("ubm"))
@click.argument("features", type=InputTable("features"))
@click.argument("extractor_out", type=OutputFile("ivector-extractor"))
def main(ubm: str, features: str, extractor_out: str, **settings: Any) -> None:
    """Train an i-vector extractor in one process, by EM with minimum divergence.

    FEATURES are read once, and their statistics are kept in a temporary file beside EXTRACTOR_OUT. If training is
    interrupted, the same command continues from the last finished iteration.
    """
    from speakerbox.workflows.ivectors import train_extractor

    train_extractor(ubm, features, extractor_out, **settings)
