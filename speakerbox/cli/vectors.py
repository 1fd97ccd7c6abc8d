"""Vectors for the commands that compute with them. Each that has an `InputTable("vectors")` also gets --skip-bad."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from speakerbox.workflows.vectors import UsableVectors


def skip_bad() -> bool:
    """The running command's --skip-bad."""
    ctx = click.get_current_context()
    return bool(ctx.meta.get("skip_bad") or ctx.params.get("skip_bad"))


def load_vectors(rspecifier: str) -> UsableVectors:
    from speakerbox.workflows import vectors

    return vectors.load_vectors(rspecifier, skip_bad())
