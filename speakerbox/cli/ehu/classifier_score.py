import click

from speakerbox.cli.command import command
from speakerbox.cli.parameters import InputFile, InputTable, OutputFile
from speakerbox.cli.scoring._scoring import list_options
from speakerbox.cli.vectors import load_vectors
from speakerbox.runtime.jobs import Job


@command(example="speakerbox classifier-score models.h5 test.ark trials scores.txt")
@list_options
@click.argument("models", type=InputFile("speaker-models"))
@click.argument("test", type=InputTable("vectors"), metavar="TEST-VECTORS")
@click.argument("trials", type=InputFile("trials"))
@click.argument("output", type=OutputFile("scores"), metavar="SCORES-OUT")
def main(models: str, test: str, trials: str, output: str, job: Job, skip_missing: bool) -> None:
    """Score trials with the models of logistic-train or network-train.

    A score is the model's log odds. The models carry their preprocessing, so give raw test vectors.
    """
    from speakerbox.io.lists.scores import score_trials
    from speakerbox.io.models.speaker_models import read_speaker_models
    from speakerbox.scoring.scorers import TileCache

    speakers, tests = read_speaker_models(models), load_vectors(test)
    ids = [name.decode() for name in speakers.ids]
    scorer = TileCache(speakers.scorer(tests.data))
    score_trials(scorer, ids, tests.ids, trials, output, job=job, skip_missing=skip_missing)
