import click

from speakerbox.cli.command import command
from speakerbox.cli.parameters import DataFolder, OutputFile


@command(example="speakerbox front-end-size data/train -")
@click.argument("data", type=DataFolder())
@click.argument("sizes_out", type=OutputFile("sizes"))
def main(data: str, sizes_out: str) -> None:
    """Choose the band, the normalisation and the model sizes that suit a data folder's audio.

    Reads a sample of the utterances, and writes `name value` lines.
    """
    from speakerbox.io.lists.text import write_rows
    from speakerbox.workflows.recipes.front_end import choose_sizes, sample_audio

    write_rows(sizes_out, choose_sizes(*sample_audio(data)).items())
