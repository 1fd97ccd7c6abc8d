from contextlib import ExitStack
from typing import Any

import click

from speakerbox.cli.command import command, job_option
from speakerbox.cli.features._features import AudioInput, audio_options
from speakerbox.cli.parameters import DataFolder, OutputFile, OutputTable
from speakerbox.runtime.jobs import Job


@command(example="speakerbox phones-recognise data/dev phones.ctm ark,scp:posteriors.ark,posteriors.scp")
@audio_options
@job_option
@click.argument("data", type=DataFolder())
@click.argument("ctm_out", type=OutputFile("labels"))
@click.argument("posteriors_out", type=OutputTable("posteriors"), required=False)
def main(data: str, ctm_out: str, posteriors_out: str | None, job: Job, **settings: Any) -> None:
    """Label phones, and give their states' posteriors.

    Uses the 16 kHz US English model of pocketsphinx, which the `phones` extra installs. DATA is a Kaldi data folder or
    a wav.scp. The posteriors have a row every 10 ms and 126 columns: three states for each of 42 labels.
    """
    from speakerbox.features.phones.recogniser import Recogniser
    from speakerbox.features.phones.sphinx_cepstra import RATE
    from speakerbox.io.audio.labels import ctm_lines
    from speakerbox.io.models.sphinx import read_phone_model
    from speakerbox.io.streams import open_output
    from speakerbox.io.tables.access import table_writer

    audio, recogniser = AudioInput(data, job, settings), Recogniser(read_phone_model())
    with ExitStack() as stack:
        ctm = stack.enter_context(open_output(ctm_out))
        writer = stack.enter_context(table_writer(posteriors_out)) if posteriors_out else None
        for key, posteriors in audio.map(lambda _, samples: recogniser.posteriors(samples), RATE):
            ctm.write(ctm_lines(key, recogniser.phones(posteriors)).encode())
            if writer is not None:
                writer.write(key, posteriors)
