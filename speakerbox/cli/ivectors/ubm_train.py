from typing import Any

import click

from speakerbox.cli.command import command
from speakerbox.cli.ivectors._ivectors import (
    feature_options,
    natural,
    subsample_option,
    ubm_init_options,
    ubm_start,
)
from speakerbox.cli.parameters import InputTable, OutputFile


@command(example="speakerbox ubm-train --num-gauss=1024 --num-full-iters=4 --subsample=5 scp:feats.scp ubm.h5")
@ubm_init_options
@click.option("--num-iters", type=natural, default=4, help="EM iterations on all frames, with diagonal covariances.")
@click.option("--num-full-iters", type=natural, default=0, help="Further iterations, with full covariances.")
@subsample_option
@feature_options
@click.argument("features", type=InputTable("features"))
@click.argument("ubm_out", type=OutputFile("ubm"))
def main(features: str, ubm_out: str, **settings: Any) -> None:
    """Train a universal background model in one process.

    FEATURES are read once, and the frames in use are kept in a temporary file beside UBM_OUT. If training is
    interrupted, the same command continues from the last finished iteration.
    """
    from speakerbox.workflows.ivectors import train_ubm

    start = ubm_start(settings)
    train_ubm(features, ubm_out, start, **settings)
