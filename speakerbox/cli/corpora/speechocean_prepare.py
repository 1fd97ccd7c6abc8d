from pathlib import Path

import click

from speakerbox.cli.command import command
from speakerbox.cli.parameters import InputFolder, OutputFolder


@command(example="speakerbox speechocean-prepare corpora/speechocean762 exp/data")
@click.argument("corpus", type=InputFolder("corpus"))
@click.argument("data_out", type=OutputFolder("data"))
def main(corpus: Path, data_out: Path) -> None:
    """Turn speechocean762's train and test halves into the Kaldi data folders DATA_OUT/dev and DATA_OUT/eval."""
    from speakerbox.corpora.speechocean import prepare

    prepare(corpus, data_out)
