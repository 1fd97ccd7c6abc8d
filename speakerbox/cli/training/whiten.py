import logging
from dataclasses import replace

import click

from speakerbox.cli.command import command, flag
from speakerbox.cli.parameters import InputFile, InputTable, OutputFile, OutputTable
from speakerbox.cli.vectors import load_vectors

log = logging.getLogger(__name__)


def _parse_dims(ctx: click.Context, param: click.Parameter, text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    first, _, last = text.partition(":")
    if not (first.isdecimal() and last.isdecimal() and 1 <= int(first) <= int(last)):
        raise click.BadParameter(f"expected X:Y with 1 <= X <= Y, got {text}")
    return int(first), int(last)


@command(
    example="""
    speakerbox whiten --train=ark:dev.ark --dims=1:300 ark:eval.ark ark:eval-white.ark
    speakerbox whiten --train=ark:dev.ark --write-transform=transform.h5
    speakerbox whiten --transform=transform.h5 ark:eval.ark ark,t:-
    """
)
@click.option("--train", type=InputTable("vectors"), metavar="VECTORS", help="Estimate the transform on these vectors.")
@click.option("--transform", type=InputFile("transform"), help="Or apply this saved one.")
@click.option("--dims", metavar="X:Y", callback=_parse_dims, help="Keep eigenvectors X to Y, from 1, strongest first.")
@flag("--whiten", True, "With false, only centre and length-normalise.")
@flag("--drop-channels", False, "Whiten partially: only scale the strong directions, which hold the channels, down.")
@flag("--length-norm", None, "Scale each result to length 1.  [default: true, or as saved]")
@click.option("--write-transform", type=OutputFile("transform"), help="Save the transform.")
@click.argument("vectors_in", type=InputTable("vectors"), required=False)
@click.argument("vectors_out", type=OutputTable("vectors", rewrites="vectors_in"), required=False)
def main(
    vectors_in: str | None,
    vectors_out: str | None,
    train: str | None,
    transform: str | None,
    dims: tuple[int, int] | None,
    whiten: bool,
    drop_channels: bool,
    length_norm: bool | None,
    write_transform: str | None,
) -> None:
    """Centre, whiten and length-normalise vectors.

    Directions without variance are dropped.
    """
    if bool(train) == bool(transform):
        raise click.UsageError("give either --train or --transform")
    if sum(map(bool, (transform, dims, drop_channels or not whiten))) > 1:
        raise click.UsageError("--dims, --whiten=false and --drop-channels need --train, and --dims needs whitening")
    if not vectors_out and (vectors_in or not write_transform):
        raise click.UsageError("give VECTORS_IN and VECTORS_OUT, or --write-transform")
    from speakerbox.io.models import plda as models
    from speakerbox.io.tables.access import write_vectors
    from speakerbox.vectors.transform import estimate_centring, estimate_partial_whitening, estimate_whitening

    if train:
        table = load_vectors(train)
        if drop_channels:
            model = estimate_partial_whitening(table.data)
        else:
            model = estimate_whitening(table.data, dims) if whiten else estimate_centring(table.data)
    else:
        model = models.read_transform(str(transform))
    if length_norm is not None:
        model = replace(model, length_norm=length_norm)
    if vectors_in and vectors_out:
        if vectors_in != train:  # a pipe can be read only once
            table = load_vectors(vectors_in)
        write_vectors(vectors_out, table.ids, model.apply(table.data))
        log.info("wrote %d vectors of %d dimensions", len(table.ids), model.output_dim)
    if write_transform:
        models.write_transform(write_transform, model)
