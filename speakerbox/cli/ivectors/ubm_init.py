from typing import Any

import click

from speakerbox.cli.command import command
from speakerbox.cli.ivectors._ivectors import feature_options, subsample_option, ubm_init_options, ubm_start
from speakerbox.cli.parameters import InputTable, OutputFile


@command(example="speakerbox ubm-init --num-gauss=1024 scp:feats.scp 0.h5")
@ubm_init_options
@subsample_option
@feature_options
@click.argument("features", type=InputTable("features"))
@click.argument("ubm_out", type=OutputFile("ubm"))
def main(features: str, ubm_out: str, subsample: int, **settings: Any) -> None:
    """Start a diagonal UBM on a random sample of frames.

    ubm-acc-stats and ubm-update then train it in jobs. ubm-train does all three in one process.
    """
    from speakerbox.io.models.ivector_models import write_model
    from speakerbox.ivectors.gmm import frame_chunks
    from speakerbox.ivectors.gmm_init import initial_gmm
    from speakerbox.workflows.ivectors import frames_for_new_ubm

    start = ubm_start(settings)
    utterances = frames_for_new_ubm(features, start, **settings)
    write_model(ubm_out, initial_gmm(frame_chunks(utterances, subsample), start))
    utterances.log_tally()
