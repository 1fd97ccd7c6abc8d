import click

from speakerbox.cli.command import command
from speakerbox.cli.parameters import InputFile


@command(example="speakerbox challenge-eval scores.txt data/key.h5")
@click.argument("scores", type=InputFile("scores"))
@click.argument("key", type=InputFile("challenge-key"))
def main(scores: str, key: str) -> None:
    """Measure the i-vector challenge's progress and evaluation subsets.

    KEY is the key.h5 of challenge-prepare. Prints a row for each subset: its name, the least Pmiss + 100 Pfa, and the
    EER in percent.
    """
    from speakerbox.corpora.challenge.trials import read_subset_scores
    from speakerbox.evaluation.metrics import CHALLENGE, roc

    curves = {subset: roc(*trials) for subset, trials in read_subset_scores(key, scores).items()}
    click.echo("subset min_dcf eer_percent")
    for subset, curve in curves.items():
        click.echo(f"{subset} {curve.min_dcf(CHALLENGE).value:.4f} {100 * curve.eer().value:.2f}")
