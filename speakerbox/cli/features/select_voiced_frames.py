from typing import Any

import click

from speakerbox.cli.command import command, job_option
from speakerbox.cli.features._features import skip_options, skipping
from speakerbox.cli.parameters import InputTable, OutputTable
from speakerbox.runtime.errors import InputError
from speakerbox.runtime.jobs import Job


@command(example="speakerbox select-voiced-frames ark:deltas.ark ark:vad.ark ark:speech.ark")
@skip_options
@job_option
@click.argument("feats", type=InputTable("features"))
@click.argument("vad", type=InputTable("vad"))
@click.argument("feats_out", type=OutputTable("features", rewrites="feats"))
def main(feats: str, vad: str, feats_out: str, job: Job, **settings: Any) -> None:
    """Keep the frames that are marked as speech."""
    import numpy as np

    from speakerbox.features.vad import require_speech
    from speakerbox.io.tables.access import TableReader
    from speakerbox.workflows.utterances import map_matrices

    def select(key: str, x: np.ndarray) -> np.ndarray:
        marks = table[key]
        if len(marks) != len(x) or not ((marks == 0) | (marks == 1)).all():
            raise InputError(f"expected a 0 or a 1 in {vad} for each of its {len(x)} frames, found {marks.size} values")
        return x[require_speech(marks == 1)]

    with TableReader(vad, ndim=1) as table:
        map_matrices(select, feats, feats_out, job, skipping(settings))
