import json
from pathlib import Path

import click

from speakerbox.cli.command import flag
from speakerbox.cli.recipes._plumbing import assign, plumbing, words_argument


@plumbing(example="speakerbox recipe-stage --first=2 /work/exp/demo 1 Cosine dev.ark eval.ark")
@click.option("--first", default=0, help="Check a stage before this one, and do not start it.")
@flag("--optional", False, "Later stages do without this one.")
@click.option("--settings", default="{}", metavar="JSON", help="The recipe's options, to record.")
@click.argument("exp", type=click.Path(path_type=Path))
@click.argument("number", type=click.IntRange(0), required=False)
@click.argument("title", required=False)
@words_argument("[INPUT]...", required=False)
def main(
    first: int, optional: bool, settings: str, exp: Path, number: int | None, title: str, words: tuple[str, ...]
) -> None:
    """End a recipe's open stage, and start stage NUMBER or check that it is still good.

    This is `stage` in recipes/recipe.sh. It prints the score files made so far, as an array for bash.
    """
    from speakerbox.workflows.recipes.experiment import Experiment, open_stage

    experiment = Experiment(exp)
    if stage := open_stage():
        stage[0].close(stage[1])
    if number is not None and number < first:
        experiment.pass_over(number, title, words, optional)
    elif number is not None:
        experiment.enter(number, words, json.loads(settings))
    assign(systems=[str(experiment.scores(name)) for name in experiment.systems(before=number)])
