"""Vectors for the commands that compute with them. Each that has an `InputTable("vectors")` also gets --skip-bad."""

from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from speakerbox.workflows.vectors import UsableVectors


def note_skip_bad(ctx: click.Context, param: click.Parameter, value: bool) -> None:
    """Keep the option's value here, so that no command need pass it on."""
    ctx.meta["skip_bad"] = value


def skip_bad() -> bool:
    """The running command's --skip-bad."""
    return click.get_current_context().meta.get("skip_bad", False)


def load_vectors(rspecifier: str) -> UsableVectors:
    from speakerbox.workflows import vectors

    return vectors.load_vectors(rspecifier, skip_bad())
