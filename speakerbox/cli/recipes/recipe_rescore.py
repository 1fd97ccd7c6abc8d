import json
from pathlib import Path

import click

from speakerbox.cli.recipes._plumbing import launcher, launcher_options, plumbing


@plumbing(example="speakerbox recipe-rescore exp/demo male.trials female.trials")
@launcher_options
@click.option("--settings", default="{}", metavar="JSON", help="Options that the experiment must have had.")
@click.argument("exp", type=click.Path(path_type=Path, resolve_path=True))
@click.argument("trials", nargs=-1, required=True, type=click.Path(exists=True, dir_okay=False))
def main(cmd: str, nj: int, settings: str, exp: Path, trials: tuple[str, ...]) -> None:
    """Score more trial lists with every system of a finished experiment.

    This is a recipe's --trials.
    """
    from speakerbox.workflows.recipes.experiment import Experiment

    experiment = Experiment(exp)
    experiment.check_finished(json.loads(settings))
    for name in trials:
        experiment.rescore(name, launcher(cmd, nj))
