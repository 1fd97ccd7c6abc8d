import click

from speakerbox.cli._common import command


@command(example="speakerbox speechocean-prepare corpora/speechocean762 exp/data")
@click.argument("corpus")
@click.argument("data_out", type=click.Path(file_okay=False))
def main(corpus: str, data_out: str) -> None:
    """Turn speechocean762's train and test halves into the Kaldi data folders DATA_OUT/dev and DATA_OUT/eval."""
    from pathlib import Path

    from speakerbox.corpora.speechocean import prepare

    prepare(Path(corpus), Path(data_out))
