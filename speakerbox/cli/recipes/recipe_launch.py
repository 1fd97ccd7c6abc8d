import click

from speakerbox.cli.command import flag
from speakerbox.cli.recipes._plumbing import launcher, launcher_options, plumbing, words_argument


@plumbing(
    example="speakerbox recipe-launch exp/log/whiten speakerbox whiten --train=dev.ark --write-transform=exp/w.h5"
)
@launcher_options
@click.option("--jobs", type=click.IntRange(1), help="Run this many jobs.")
@click.option("--mem", metavar="SIZE", help="Ask the launcher for this much memory.")
@flag("--always", False, "Run it even if it has finished before.")
@click.argument("log")
@words_argument("COMMAND...")
def main(cmd: str, nj: int, jobs: int | None, mem: str | None, always: bool, log: str, words: tuple[str, ...]) -> None:
    """Run one step of a recipe, unless it has finished before and its files are unchanged.

    This is `launch` in recipes/lib.sh.
    """
    from speakerbox.workflows.recipes.experiment import is_outdated
    from speakerbox.workflows.recipes.stamps import Stamp
    from speakerbox.workflows.recipes.steps import for_all_jobs

    stamp = Stamp(log, for_all_jobs(words, jobs or nj))
    if always or is_outdated(stamp):
        launcher(cmd, nj).run(log, words if jobs else stamp.words, jobs or 0, ["--mem", mem] if mem else [])
        if not always:
            stamp.write()
