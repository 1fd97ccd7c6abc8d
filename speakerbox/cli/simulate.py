from typing import Any

import click

from speakerbox.cli._common import command, options

COUNT, STRENGTH = click.IntRange(1), click.FloatRange(0, 1e6)

population_options = options(
    click.option("--dim", type=click.IntRange(1, 10_000), default=100, help="Dimension of the vectors."),
    click.option("--speaker-rank", type=COUNT, help="Dimension of the speaker subspace.  [default: 1.7 dim^0.83]"),
    click.option("--separation", type=STRENGTH, default=3.0, help="How far apart speakers are; about cosine's d'."),
    click.option("--session-strength", type=STRENGTH, default=0.6, help="Correlated session variance, over noise's."),
    click.option("--channels", type=COUNT, default=20, help="Channels, each shared by all speakers."),
    click.option("--channel-strength", type=STRENGTH, default=0.02, help="Variance between channels, over noise's."),
    click.option("--duration-spread", type=click.FloatRange(0, 3), default=0.7, help="Deviation of the log duration."),
    click.option("--mismatch", type=STRENGTH, default=0.0, help="Above 0, draw from another domain; 1 is far."),
    click.option("--seed", type=click.IntRange(0), default=0, help="Same seed and options, same files."),
    click.option("--skew", type=click.FloatRange(0, 10), default=0.8, help="Deviation of the log dev speaker size."),
    click.option("--dev-vectors", type=COUNT, default=4000, help="Vectors in the development set."),
    click.option("--dev-speakers", type=COUNT, default=400, help="Speakers in the development set."),
    click.option("--eval-vectors", type=COUNT, default=1500, help="Vectors in the evaluation set."),
    click.option("--eval-speakers", type=COUNT, default=300, help="Speakers, of equal size, in the evaluation set."),
)


@command(
    example="""
    speakerbox simulate corpus
    speakerbox simulate --dim=600 --dev-vectors=36572 --dev-speakers=4700 --eval-vectors=6530 --eval-speakers=1306 big
    """
)
@population_options
@click.argument("directory", metavar="DIR")
def main(
    directory: str, skew: float, dev_vectors: int, dev_speakers: int, eval_vectors: int, eval_speakers: int, **rest: Any
) -> None:
    """Write a simulated corpus of labelled i-vectors.

    DIR gets dev.ark and eval.ark, each with an utt2spk and an utt2dur. No speaker is in both sets. Neither ids nor
    row order say anything about speakers.
    """
    from pathlib import Path

    from speakerbox.corpora.simulate import Population, simulate, write_corpus

    population = Population(**rest)
    corpora = [
        simulate(population, dev_vectors, dev_speakers, skew=skew, name="dev"),
        simulate(population, eval_vectors, eval_speakers, skew=0, name="eval"),
    ]
    for corpus in corpora:
        write_corpus(Path(directory), corpus)
