import logging

import click

from speakerbox.cli.command import command
from speakerbox.cli.parameters import InputFile, OutputFile

log = logging.getLogger(__name__)


@command(example="speakerbox challenge-submit scores.txt myscores.txt.bz2")
@click.argument("scores", type=InputFile("scores"))
@click.argument("output", type=OutputFile("submission"), metavar="SUBMISSION-OUT")
def main(scores: str, output: str) -> None:
    """Write scores as a submission to NIST's i-vector challenge.

    SCORES must hold every model against every test, in any order. The submission is one score a line, sorted by
    model id and then by test id. A name ending in .bz2 compresses it, as NIST expects.
    """
    from speakerbox.corpora.challenge.trials import write_submission

    log.info("wrote the scores of %d models against %d tests", *write_submission(scores, output))
