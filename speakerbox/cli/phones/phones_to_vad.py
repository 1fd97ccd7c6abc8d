from typing import Any

import click

from speakerbox.cli.command import command, job_option
from speakerbox.cli.features._features import frame_shift_option, non_speech_option, skip_options, skipping
from speakerbox.cli.parameters import InputTable, OutputTable
from speakerbox.runtime.jobs import Job


@command(example="speakerbox phones-to-vad --non-speech=pau,int,spk phones.mlf scp:mfcc.scp ark:vad.ark")
@non_speech_option
@frame_shift_option
@skip_options
@job_option
@click.argument("labels", type=InputTable("labels"))
@click.argument("feats", type=InputTable("features"))
@click.argument("vad_out", type=OutputTable("vad"))
def main(
    labels: str,
    feats: str,
    vad_out: str,
    non_speech: frozenset[str] | None,
    frame_shift: float,
    job: Job,
    **settings: Any,
) -> None:
    """Mark speech frames by a phone recogniser's labels.

    LABELS is ctm:FILE, mlf:FILE, htk:FOLDER (of ID.rec or ID.lab files) or htk:LIST (an id and a file on each line).
    FEATS gives the utterances and their lengths. Frames with no label are not speech.
    """
    import numpy as np

    from speakerbox.features.vad import require_speech
    from speakerbox.io.audio.datadir import Utterance
    from speakerbox.io.audio.labels import SpeechLabels
    from speakerbox.workflows.utterances import map_matrices

    phones = SpeechLabels(labels, non_speech)

    def detect(key: str, x: np.ndarray) -> np.ndarray:
        return require_speech(phones.vad(Utterance(key, key, ""), len(x), frame_shift / 1000)).astype(np.float32)

    map_matrices(detect, feats, vad_out, job, skipping(settings))
