from contextlib import ExitStack, suppress
from typing import Any

import click

from speakerbox.cli.command import command, job_option
from speakerbox.cli.features._features import skip_options, skipping
from speakerbox.cli.parameters import InputTable, OutputTable
from speakerbox.cli.reruns import output_may_be_input
from speakerbox.runtime.errors import InputError
from speakerbox.runtime.jobs import Job


@command(example="speakerbox paste-feats ark:warped.ark ark:tandem.ark ark:hybrid.ark")
@click.option("--length-tolerance", type=click.IntRange(0), default=0, help="Frames that may be cut from the ends.")
@skip_options
@job_option
@click.argument("feats", type=InputTable("features"))
@click.argument("more_feats", type=InputTable("features"), nargs=-1, required=True)
@click.argument("feats_out", type=OutputTable("features", rewrites="feats"))
def main(
    feats: str, more_feats: tuple[str, ...], feats_out: str, length_tolerance: int, job: Job, **settings: Any
) -> None:
    """Join each utterance's features from several tables side by side."""
    import numpy as np

    from speakerbox.io.tables.access import TableReader
    from speakerbox.workflows.utterances import map_matrices

    def paste(key: str, x: np.ndarray) -> np.ndarray:
        parts = [x, *(table[key] for table in tables)]
        lengths = [len(part) for part in parts]
        if max(lengths) - min(lengths) > length_tolerance:
            raise InputError(f"its tables hold {lengths} frames, further apart than --length-tolerance")
        pasted = np.hstack([part[: min(lengths)] for part in parts])
        if old and old[0] == key and old[1] != pasted.shape[1]:
            raise click.UsageError(f"{feats_out} holds other features; name the output last, or remove the file")
        return pasted

    old = _first_entry(feats_out) if output_may_be_input() else None
    with ExitStack() as stack:
        tables = [stack.enter_context(TableReader(spec, ndim=2)) for spec in more_feats]
        map_matrices(paste, feats, feats_out, job, skipping(settings))


def _first_entry(wspecifier: str) -> tuple[str, int] | None:
    """The first id that an output holds already, and its width."""
    from speakerbox.io.atomic import sparing_inputs
    from speakerbox.io.specifiers import parse_wspecifier
    from speakerbox.io.tables.access import read_matrices

    spec = parse_wspecifier(wspecifier)
    with suppress(InputError), sparing_inputs():  # a record of its own, so that this look does not make it an input
        for key, matrix in read_matrices(wspecifier if wspecifier == spec.index else f"{spec.kind}:{spec.name}"):
            return key, matrix.shape[1]
    return None
