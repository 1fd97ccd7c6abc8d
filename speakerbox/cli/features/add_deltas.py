from typing import Any

import click

from speakerbox.cli.command import command, job_option
from speakerbox.cli.features._features import delta_options, pick
from speakerbox.cli.parameters import InputTable, OutputTable
from speakerbox.runtime.errors import InputError
from speakerbox.runtime.jobs import Job


@command(example="speakerbox add-deltas --delta-order=1 scp:mfcc.scp ark:deltas.ark")
@delta_options
@click.option("--truncate", type=click.IntRange(0), default=0, help="First keep only so many columns; 0 keeps all.")
@job_option
@click.argument("feats", type=InputTable("features"))
@click.argument("feats_out", type=OutputTable("features", rewrites="feats"))
def main(feats: str, feats_out: str, truncate: int, job: Job, **settings: Any) -> None:
    """Append time derivatives to features."""
    import numpy as np

    from speakerbox.features.normalise import DeltaOptions, add_deltas
    from speakerbox.workflows.utterances import map_matrices

    options = pick(DeltaOptions, settings)

    def extend(key: str, x: np.ndarray) -> np.ndarray:
        if len(x) and truncate > x.shape[1]:
            raise InputError(f"has {x.shape[1]} columns, fewer than --truncate={truncate}")
        return add_deltas(x[:, : truncate or None], options)

    map_matrices(extend, feats, feats_out, job)
