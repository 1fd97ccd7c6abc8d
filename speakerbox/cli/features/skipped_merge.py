import re

import click

from speakerbox.cli.command import command
from speakerbox.cli.parameters import DataFolder, InputFile, OutputFile
from speakerbox.cli.reruns import output_may_be_input


@command(example="speakerbox skipped-merge --max-bad-share=0.05 data/dev skipped.*.txt skipped.txt")
@click.option("--max-bad-share", type=click.FloatRange(0, 1), default=1.0, help="Fail if more of DATA was skipped.")
@click.argument("data", type=DataFolder())
@click.argument("skipped", type=InputFile("skipped"), nargs=-1, required=True)
@click.argument("skipped_out", type=OutputFile("skipped"))
def main(data: str, skipped: tuple[str, ...], skipped_out: str, max_bad_share: float) -> None:
    """Join the jobs' lists of bad utterances, and check their share.

    SKIPPED are the files of --write-skipped, and DATA is the data folder or wav.scp that the jobs read.
    """
    from speakerbox.io.audio.datadir import read_utterances
    from speakerbox.workflows.utterances import merge_skipped

    if output_may_be_input() and re.sub(r"\d+", "", skipped_out) == re.sub(r"\d+", "", skipped[-1]):
        raise click.UsageError(f"{skipped_out} is named like a job's list; name the output last, or remove the file")
    merge_skipped(skipped, skipped_out, len(read_utterances(data)), max_bad_share)
