from pathlib import Path

import click

from speakerbox.cli.command import command
from speakerbox.cli.parameters import DataFolder, OutputFolder


@command(example="speakerbox own-prepare recordings exp/data/train")
@click.option(
    "--role",
    type=click.Choice(["train", "test"]),
    default="train",
    help="Of several tables in a folder, take the one called train or dev, or the one called test or eval.",
)
@click.argument("corpus", type=DataFolder())
@click.argument("data_out", type=OutputFolder("data"))
def main(role: str, corpus: str, data_out: Path) -> None:
    """Turn a tree of audio into a Kaldi data folder, or find the embeddings in a folder.

    An utterance's id is its file's path below CORPUS, without the extension. CORPUS may also be a Kaldi data folder or
    a table of embeddings. For embeddings, DATA_OUT/table names them.
    """
    from speakerbox.corpora.own import prepare

    prepare(corpus, data_out, role)
