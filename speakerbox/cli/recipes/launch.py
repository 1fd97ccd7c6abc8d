import signal
from typing import Any

import click

from speakerbox.cli.command import Command, flag
from speakerbox.launcher.tasks import RANGE, expand


class Launch(Command):
    """Kaldi's launchers take options on both sides of the range, and --num-threads is for the jobs."""

    def spell_out(self, args: list[str]) -> list[str]:
        args = super().spell_out(args)
        end = args.index("--") if "--" in args else len(args)
        if len(args) > end + 2 and RANGE.fullmatch(args[end + 1]) and args[end + 2].startswith("-"):
            more = super().spell_out(args[end + 2 :])
            cut = more.index("--") if "--" in more else len(more)
            return [*args[:end], *more[:cut], "--", args[end + 1], *more[cut + 1 :]]
        return args

    def invoke(self, ctx: click.Context) -> Any:
        ctx.params["threads"] = ctx.params["num_threads"]
        return super().invoke(ctx)


@click.command(
    "launch",
    cls=Launch,
    context_settings={"allow_interspersed_args": False},
    example=r"""
    speakerbox launch JOB=1:4 log/count.JOB.log sort part.JOB.txt \| uniq -c \> counts.JOB.txt
    ./run.sh --nj 40 --cmd "speakerbox launch --slurm --partition short --mem 4G"
    """,
)
@flag("--slurm", False, "Submit a Slurm job array instead of running on this machine.")
@click.option("--max-jobs-run", type=click.IntRange(1), help="The most jobs that run at once.")
@click.option("--mem", metavar="SIZE", help="Memory of each job, such as 4G. Slurm only.")
@click.option("--gpu", type=click.IntRange(0), help="GPUs of each job. Slurm only.")
@click.option("--time", metavar="LIMIT", help="Time limit of each job, such as 2:00:00. Slurm only.")
@click.option("--partition", metavar="NAME", help="The Slurm partition.")
@click.option("--sbatch", metavar="OPTION", multiple=True, help="Any other sbatch option, as in --sbatch=--qos=low.")
@click.argument("words", nargs=-1, type=click.UNPROCESSED, metavar="[JOB=1:N] LOG COMMAND...")
def main(
    slurm: bool,
    max_jobs_run: int | None,
    mem: str | None,
    gpu: int | None,
    time: str | None,
    partition: str | None,
    sbatch: tuple[str, ...],
    threads: int | None,
    words: tuple[str, ...],
) -> None:
    """Run numbered jobs here or on Slurm, as Kaldi's run.pl and slurm.pl do.

    JOB in the log's name and in the command becomes each job's number. The first job to fail stops the others, and
    the last lines of its log are shown. --num-threads is for each job: by default the jobs share this machine's cores,
    or have one CPU each on Slurm.
    """
    tasks = expand(words)
    if signal.getsignal(signal.SIGHUP) == signal.SIG_DFL:  # not under nohup
        signal.signal(signal.SIGHUP, signal.getsignal(signal.SIGTERM))
    if slurm:
        from speakerbox.launcher.slurm import run_slurm

        requests = {"mem": mem, "gpus": gpu, "time": time, "partition": partition}
        options = [f"--{name}={value}" for name, value in requests.items() if value]
        run_slurm(tasks, threads, max_jobs_run, [*options, *sbatch])
    else:
        from speakerbox.launcher.local import run_local

        run_local(tasks, threads, max_jobs_run)
