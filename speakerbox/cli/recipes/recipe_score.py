from pathlib import Path

import click

from speakerbox.cli.command import flag
from speakerbox.cli.recipes._plumbing import launcher, launcher_options, plumbing, words_argument


@plumbing(example="speakerbox recipe-score speakerbox plda-score plda.h5 eval.ark eval.ark key exp/scores/default.txt")
@launcher_options
@flag("--whole", False, "The command has no --job.")
@words_argument("COMMAND... TRIALS SCORES")
def main(cmd: str, nj: int, whole: bool, words: tuple[str, ...]) -> None:
    """Score a recipe's trials in jobs, and keep the command for its --trials.

    This is `score` in recipes/lib.sh. If TRIALS is an empty word, the command is only kept.
    """
    from speakerbox.workflows.recipes.experiment import is_outdated, open_stage
    from speakerbox.workflows.recipes.stamps import Stamp
    from speakerbox.workflows.recipes.steps import log_of

    if len(words) < 3:
        raise click.UsageError("expected a command, a trial list and a score file")
    if words[-2] and is_outdated(stamp := Stamp(log_of(words[-1]), words)):
        launcher(cmd, nj).score(words, whole)
        stamp.write()
    if (stage := open_stage()) and Path(words[-1]).parent == stage[0].folder / "scores":
        stage[0].add_system(stage[1], words, whole)
