from pathlib import Path

import click

from speakerbox.cli.command import command
from speakerbox.cli.parameters import InputFolder, OutputFolder


@command(example="speakerbox challenge-prepare /corpora/ivec14 data")
@click.argument("corpus", type=InputFolder("corpus"))
@click.argument("directory", metavar="DIR", type=OutputFolder("data"))
def main(corpus: Path, directory: Path) -> None:
    """Convert the files of NIST's 2014 i-vector challenge to archives and lists.

    DIR gets dev, model and test archives with durations, the speakers' maps, the official trials, and the validation
    protocol of Liu, Yu and Li. The trial key and the development labels are converted where CORPUS has them.
    """
    from speakerbox.corpora.challenge.layout import prepare

    prepare(corpus, directory)
