import logging

import click

from speakerbox.cli.command import command, flag
from speakerbox.cli.parameters import InputFile, OutputFile


@command(example="speakerbox tandem-train --dim=52 tandem.*.h5 tandem.h5")
@click.option("--dim", type=click.IntRange(1), default=52, help="Principal directions to keep.")
@flag("--per-utterance", True, "Normalise mean and variance in each utterance, not only over the training frames.")
@click.argument("stats", type=InputFile("tandem-stats"), nargs=-1, required=True)
@click.argument("tandem_out", type=OutputFile("tandem"))
def main(stats: tuple[str, ...], tandem_out: str, dim: int, per_utterance: bool) -> None:
    """Estimate the PCA of tandem features from the files of tandem-acc-stats."""
    from speakerbox.features.tandem import sum_stats, train_tandem
    from speakerbox.io.tables.posteriors import read_tandem_stats, write_tandem

    total = sum_stats((name, read_tandem_stats(name)) for name in stats)
    write_tandem(tandem_out, train_tandem(total, dim, per_utterance))
    logging.getLogger(__name__).info("kept %d of %d directions, from %d frames", dim, len(total.first), total.count)
