from typing import Any

import click

from speakerbox.cli.command import command, job_option
from speakerbox.cli.features._features import cmn_options, pick
from speakerbox.cli.parameters import InputTable, OutputTable
from speakerbox.runtime.jobs import Job


@command(example="speakerbox apply-cmvn-sliding --center --cmn-window=300 ark:deltas.ark ark:normalised.ark")
@cmn_options
@job_option
@click.argument("feats", type=InputTable("features"))
@click.argument("feats_out", type=OutputTable("features", rewrites="feats"))
def main(feats: str, feats_out: str, job: Job, **settings: Any) -> None:
    """Subtract a sliding mean from features."""
    from speakerbox.features.normalise import CmnOptions, subtract_sliding_mean
    from speakerbox.workflows.utterances import map_matrices

    options = pick(CmnOptions, settings)
    map_matrices(lambda _, x: subtract_sliding_mean(x, options), feats, feats_out, job)
