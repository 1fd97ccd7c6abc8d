from typing import Any

import click

from speakerbox.cli.command import command, job_option
from speakerbox.cli.features._features import delta_options, pick
from speakerbox.cli.parameters import InputTable, OutputTable
from speakerbox.runtime.jobs import Job


@command(example="speakerbox add-deltas --delta-order=1 scp:mfcc.scp ark:deltas.ark")
@delta_options
@click.option("--truncate", type=click.IntRange(0), default=0, help="First keep only so many columns; 0 keeps all.")
@job_option
@click.argument("feats", type=InputTable("features"))
@click.argument("feats_out", type=OutputTable("features", rewrites="feats"))
def main(feats: str, feats_out: str, truncate: int, job: Job, **settings: Any) -> None:
    """Append time derivatives to features."""
    from speakerbox.features.normalise import DeltaOptions, add_deltas
    from speakerbox.workflows.utterances import map_matrices

    options = pick(DeltaOptions, settings)
    map_matrices(lambda _, x: add_deltas(x[:, : truncate or None], options), feats, feats_out, job)
