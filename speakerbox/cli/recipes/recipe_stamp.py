import click

from speakerbox.cli.command import flag
from speakerbox.cli.recipes._plumbing import plumbing, words_argument


@plumbing(example="speakerbox recipe-stamp --write exp/log/iteration2 exp/1.h5 exp/2.h5")
@flag("--write", False, "Record that the work has finished.")
@click.argument("log")
@words_argument("WORD...")
def main(write: bool, log: str, words: tuple[str, ...]) -> None:
    """Print true if a recipe's work on these files and settings must be done again, or else false.

    This is `outdated` and `up_to_date` in recipes/lib.sh.
    """
    from speakerbox.workflows.recipes.experiment import is_outdated
    from speakerbox.workflows.recipes.stamps import Stamp

    stamp = Stamp(log, words)
    outdated = is_outdated(stamp)
    if write:
        stamp.write()
    else:
        click.echo(str(outdated).lower())
