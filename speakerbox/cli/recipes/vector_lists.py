from pathlib import Path

import click

from speakerbox.cli.command import command
from speakerbox.cli.parameters import InputFile, InputFolder


@command(example="speakerbox vector-lists data/dev exp/ivectors/dev.scp exp/ivectors/dev")
@click.argument("data", type=InputFolder("data"))
@click.argument("scp", type=InputFile("scp"))
@click.argument("prefix")
def main(data: Path, scp: str, prefix: str) -> None:
    """Write PREFIX.utt2spk and PREFIX.utt2reco for the vectors in SCP, from their Kaldi data folder.

    Recordings come from its utt2reco or its segments. An utterance that is its own speaker has no label. A list that
    would say nothing is removed.
    """
    from speakerbox.workflows.recipes.vector_lists import write_vector_lists

    write_vector_lists(data, scp, prefix)
