from typing import Any

import click

from speakerbox.cli.command import command
from speakerbox.cli.parameters import InputTable, OutputFile
from speakerbox.cli.scoring._scoring import plda_from, plda_options


@command(example="speakerbox plda-search --top=5 --enroll-map=spk2utt plda.h5 gallery.ark queries.ark matches.txt")
@click.option("--top", type=click.IntRange(1), default=10, help="Matches for each query.")
@plda_options
@click.argument("enroll", type=InputTable("vectors"), metavar="GALLERY-VECTORS")
@click.argument("test", type=InputTable("vectors"), metavar="QUERY-VECTORS")
@click.argument("output", type=OutputFile("matches"), metavar="MATCHES-OUT")
def main(top: int, output: str, **values: Any) -> None:
    """Find the enrolled speakers that best match each query.

    MATCHES-OUT gets `query gallery-id score` lines, each query's best first. The scores are those of plda-score with
    the gallery as enrolments and the queries as tests. The search is exact.
    """
    from speakerbox.workflows.scoring import write_matches

    write_matches(*plda_from(**values), top, output)
