import shlex
from contextlib import suppress
from itertools import dropwhile

import click

from speakerbox.cli.command import command
from speakerbox.launcher.cores import job_threads
from speakerbox.launcher.options import parse_options


@command(example="export OMP_NUM_THREADS=$(speakerbox job-threads --jobs=4)")
@click.option("--jobs", type=click.IntRange(1), default=1, help="Jobs that were launched together.")
@click.option("--submitter", metavar="ID", help="The scheduler's job from which they were launched; empty if none.")
@click.option("--cmd", metavar="CMD", default="", help="Their launcher, for its --num-threads and --max-jobs-run.")
def main(jobs: int, submitter: str | None, cmd: str) -> None:
    """Print the number of threads that this job should use.

    A job that a scheduler started takes the CPUs that it was given. Jobs on one machine divide the cores that they
    may use. Recipes call this inside the jobs of Kaldi's launchers, which set no thread count.
    """
    asked = None
    with suppress(ValueError):  # a site's own launcher need not take Kaldi's options
        options, _ = parse_options(list(dropwhile(lambda word: not word.startswith("-"), shlex.split(cmd))))
        jobs, asked = min(jobs, options.number("max_jobs_run") or jobs), options.number("num_threads")
    click.echo(job_threads(jobs, submitter, asked))
