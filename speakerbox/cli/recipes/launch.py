import logging
import os
from typing import Any

import click

from speakerbox.cli.command import Command, flag
from speakerbox.launcher.options import Options, parse_options, sbatch_options
from speakerbox.launcher.tasks import expand
from speakerbox.runtime.errors import InputError

log = logging.getLogger(__name__)


class Launch(Command):
    """Kaldi's launchers take any option, on either side of the range. click checks and describes only our own."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            options, words = parse_options(args)
            if _holds_our_options(config := options.named.get("config", "")):
                options, words = parse_options([*self.read_config(config), *args])
                del options.named["config"]
        except InputError as error:
            raise click.UsageError(str(error), ctx) from None
        ctx.meta["launch"] = options
        known, ours = self.options(), []
        for name, value in options.named.items():
            option = "--" + name.replace("_", "-")
            if option == "--help":
                ours.append(option)
            elif option not in known:
                _refuse_misspelling(option, list(known))
            elif option != "--config":
                ours.append(f"{option}={value}")
        return super().parse_args(ctx, [*ours, "--", *words])


def _holds_our_options(config: str) -> bool:
    """Whether it has --name=value lines, and not the rules of Kaldi's queue.conf or slurm.conf."""
    if not os.path.isfile(config):
        return False
    from speakerbox.io.lists.text import read_lines

    return any(line.lstrip().startswith("--") for line in read_lines(config))


def _refuse_misspelling(option: str, known: list[str]) -> None:
    from difflib import get_close_matches

    if meant := get_close_matches(option, known, cutoff=0.8):
        raise click.NoSuchOption(option, possibilities=meant)


@click.command(
    "launch",
    cls=Launch,
    example=r"""
    speakerbox launch JOB=1:4 log/count.JOB.log sort part.JOB.txt \| uniq -c \> counts.JOB.txt
    ./run.sh --nj 40 --cmd "speakerbox launch --slurm --partition short --mem 4G"
    """,
)
@flag("--slurm", False, "Submit to Slurm instead of running on this machine.")
@click.option("--max-jobs-run", type=click.IntRange(1), help="The most jobs that run at once. Also written -tc.")
@click.option("--mem", metavar="SIZE", help="Memory of each job, such as 4G. Slurm only.")
@click.option("--gpu", type=click.IntRange(0), help="GPUs of each job. Slurm only.")
@click.option("--time", metavar="LIMIT", help="Time limit of each job, such as 2:00:00. Slurm only.")
@click.option("--partition", metavar="NAME", help="The Slurm partition.")
@click.option("--sbatch", metavar="OPTION", multiple=True, help="Any other sbatch option, as in --sbatch=--qos=low.")
@click.argument("words", nargs=-1, type=click.UNPROCESSED, metavar="[JOB=1:N] LOG COMMAND...")
def main(slurm: bool, max_jobs_run: int | None, words: tuple[str, ...], **_: Any) -> None:
    """Run numbered jobs here or on Slurm, as Kaldi's run.pl and slurm.pl do.

    JOB in the log's name and in the command becomes each job's number. The first job to fail stops the others, and
    the last lines of its log are shown. --num-threads is for each job: by default the jobs share this machine's cores,
    or have one CPU each on Slurm. --config may also be a Kaldi slurm.conf. Without --slurm, options that are meant for
    a scheduler are ignored.
    """
    options: Options = click.get_current_context().meta["launch"]
    tasks, threads, config = expand(words), options.number("num_threads"), options.named.get("config")
    if slurm:
        from speakerbox.launcher.slurm import run_slurm

        rules: list[str] = []
        if config:
            from speakerbox.io.lists.text import read_lines

            rules = list(read_lines(config))
        run_slurm(tasks, threads, max_jobs_run, sbatch_options(options, rules))
    else:
        from speakerbox.launcher.local import run_local

        if config and not os.path.exists(config):
            log.warning("there is no file %s; running on this machine without it", config)
        run_local(tasks, threads, max_jobs_run)
