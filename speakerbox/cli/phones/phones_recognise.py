from typing import Any

import click

from speakerbox.cli.command import command, job_option
from speakerbox.cli.features._features import audio_options, recordings
from speakerbox.cli.parameters import DataFolder, OutputFile, OutputTable


@command(example="speakerbox phones-recognise data/dev phones.ctm ark,scp:posteriors.ark,posteriors.scp")
@audio_options
@job_option
@click.argument("data", type=DataFolder())
@click.argument("ctm_out", type=OutputFile("labels"))
@click.argument("posteriors_out", type=OutputTable("posteriors"), required=False)
def main(data: str, ctm_out: str, posteriors_out: str | None, **settings: Any) -> None:
    """Label phones, and give their states' posteriors.

    Uses the 16 kHz US English model of pocketsphinx, which the `phones` extra installs. DATA is a Kaldi data folder or
    a wav.scp. The posteriors have a row every 10 ms and 126 columns: three states for each of 42 labels.
    """
    from speakerbox.workflows.features import recognise_phones

    recognise_phones(recordings(data, settings), ctm_out, posteriors_out)
