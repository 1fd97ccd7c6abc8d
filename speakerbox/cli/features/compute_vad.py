from typing import Any

import click

from speakerbox.cli.command import command, job_option
from speakerbox.cli.features._features import pick, skip_options, skipping, vad_options
from speakerbox.cli.parameters import InputTable, OutputTable
from speakerbox.runtime.jobs import Job


@command(example="speakerbox compute-vad --config=conf/vad.conf scp:mfcc.scp ark:vad.ark")
@vad_options
@skip_options
@job_option
@click.argument("feats", type=InputTable("features"))
@click.argument("vad_out", type=OutputTable("vad"))
def main(feats: str, vad_out: str, job: Job, **settings: Any) -> None:
    """Mark speech frames by their energy.

    The first column of FEATS is the log energy. Writes a vector for each utterance: 1 for speech, 0 for the rest.
    """
    import numpy as np

    from speakerbox.features.vad import VadOptions, energy_vad, require_speech
    from speakerbox.workflows.utterances import map_matrices

    options = pick(VadOptions, settings)

    def detect(key: str, x: np.ndarray) -> np.ndarray:
        return require_speech(energy_vad(x[:, :1].ravel(), options)).astype(np.float32)

    map_matrices(detect, feats, vad_out, job, skipping(settings))
