from typing import Any

import click

from speakerbox.cli.command import command, job_option
from speakerbox.cli.features._features import audio_options, mfcc_options, pick, recordings
from speakerbox.cli.parameters import DataFolder, OutputTable


@command(example="speakerbox compute-mfcc-feats --config=conf/mfcc-16k.conf scp:data/wav.scp ark,scp:mfcc.ark,mfcc.scp")
@mfcc_options
@audio_options
@job_option
@click.argument("data", type=DataFolder())
@click.argument("feats_out", type=OutputTable("features"))
def main(data: str, feats_out: str, **settings: Any) -> None:
    """Compute MFCCs, with Kaldi's options and defaults.

    DATA is a Kaldi data folder or a wav.scp, whose entries are audio files or commands that end in |.
    """
    from speakerbox.features.mfcc import Mfcc, MfccOptions
    from speakerbox.workflows.utterances import write_table

    mfcc = Mfcc(pick(MfccOptions, settings))
    write_table(
        feats_out, recordings(data, settings).map(lambda _, samples: mfcc(samples), mfcc.options.sample_frequency)
    )
