from pathlib import Path
from typing import Any

import click

from speakerbox.cli.command import command, needs, options, unused
from speakerbox.cli.parameters import OutputFolder

COUNT, STRENGTH = click.IntRange(1, 10**9), click.FloatRange(0, 1e6)

corpus_options = options(
    click.option("--dim", type=click.IntRange(1, 10_000), default=100, help="Dimension of the vectors."),
    click.option("--speaker-rank", type=COUNT, help="Dimension of the speaker subspace.  [default: 1.7 dim^0.83]"),
    click.option("--separation", type=STRENGTH, default=3.0, help="How far apart speakers are; about cosine's d'."),
    click.option("--session-strength", type=STRENGTH, default=0.6, help="Correlated session variance, over noise's."),
    click.option("--channels", type=COUNT, default=20, help="Channels, each shared by all speakers."),
    click.option("--channel-strength", type=STRENGTH, default=0.02, help="Variance between channels, over noise's."),
    click.option("--recordings", type=click.FloatRange(1, 1e6), help="Mean number of recordings of a speaker."),
    click.option("--recording-strength", type=STRENGTH, default=0.3, help="Variance between recordings, over noise's."),
    click.option("--copies", type=click.IntRange(0, 100), default=0, help="Augmented copies of each dev vector."),
    click.option("--copy-strength", type=STRENGTH, default=0.2, help="Variance that a copy adds, over noise's."),
    click.option("--duration-spread", type=click.FloatRange(0, 3), default=0.7, help="Deviation of the log duration."),
    click.option("--mismatch", type=STRENGTH, default=0.0, help="Above 0, draw from another domain; 1 is far."),
    click.option("--seed", type=click.IntRange(0), default=0, help="Same seed and options, same files."),
    click.option("--skew", type=click.FloatRange(0, 10), default=0.8, help="Deviation of the log dev speaker size."),
    click.option("--dev-vectors", type=COUNT, default=4000, help="Vectors in the development set."),
    click.option("--dev-speakers", type=COUNT, default=400, help="Speakers in the development set."),
    click.option("--eval-vectors", type=COUNT, default=1500, help="Vectors in the evaluation set."),
    click.option("--eval-speakers", type=COUNT, default=300, help="Speakers, of equal size, in the evaluation set."),
    click.option("--test-vectors", type=COUNT, default=9634, help="Test vectors, in the challenge's layout only."),
)

CHALLENGE_DEFAULTS = {
    **{"dim": 600, "separation": 2.6, "dev_vectors": 36572, "dev_speakers": 4700},
    **{"eval_vectors": 6530, "eval_speakers": 1306},
}


@command(
    example="""
    speakerbox simulate corpus
    speakerbox simulate --recordings=4 --copies=2 nested
    speakerbox simulate --dim=600 --dev-vectors=36572 --dev-speakers=4700 --eval-vectors=6530 --eval-speakers=1306 big
    speakerbox simulate --layout=challenge stand-in
    """
)
@click.option("--layout", type=click.Choice(["kaldi", "challenge"]), default="kaldi", help="Which files to write.")
@corpus_options
@click.argument("directory", metavar="DIR", type=OutputFolder("corpus"))
def main(directory: Path, layout: str, **given: Any) -> None:
    """Write a simulated corpus of labelled i-vectors.

    DIR gets dev.ark and eval.ark, each with an utt2spk and an utt2dur. No speaker is in both sets. Neither ids nor
    row order say anything about speakers. With --recordings each set also gets an utt2reco. Copies come on top of
    --dev-vectors.

    With --layout=challenge, DIR gets the files of NIST's 2014 i-vector challenge, key and labels included. The
    evaluation set is then its model set, sizes default to the challenge's, and the separation to 2.6.
    """
    from speakerbox.corpora.simulate import Population, simulate, write_corpus
    from speakerbox.io.atomic import output_folder

    needs("recording-strength", "recordings")
    needs("copy-strength", "copies")
    if layout == "kaldi":
        unused("without --layout=challenge", "test-vectors")
    else:
        unused("with --layout=challenge", "recordings", "copies")
        source, default = click.get_current_context().get_parameter_source, click.core.ParameterSource.DEFAULT
        given |= {name: value for name, value in CHALLENGE_DEFAULTS.items() if source(name) is default}
    dev, evaluation = ((given.pop(f"{name}_vectors"), given.pop(f"{name}_speakers")) for name in ("dev", "eval"))
    tests, skew, recordings, copies = map(given.pop, ("test_vectors", "skew", "recordings", "copies"))
    population = Population(**given)
    if layout == "challenge":
        from speakerbox.corpora.challenge.stand_in import write_stand_in

        write_stand_in(directory, population, dev, evaluation, tests, skew)
        return
    with output_folder(directory):
        write_corpus(directory, simulate(population, *dev, skew=skew, recordings=recordings, copies=copies))
        write_corpus(directory, simulate(population, *evaluation, skew=0, name="eval", recordings=recordings))
