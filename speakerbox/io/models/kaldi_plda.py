"""Kaldi's `plda` files, and the `mean.vec` and `transform.mat` that its recipes apply before them."""

import io
import os
import re

import numpy as np

from speakerbox.io.scanner import Malformed, Scanner
from speakerbox.io.streams import Name, describe, open_output, together
from speakerbox.io.tables import records
from speakerbox.plda.model import Plda
from speakerbox.runtime.errors import InputError
from speakerbox.vectors.transform import Transform

_SPACE = re.compile(rb"\s*")
_DIGITS = 17  # enough to give every double back


def parse_kaldi_plda(content: bytes, name: Name) -> Plda:
    """Parse a binary or text model. It takes vectors as ivector-plda-scoring does, already preprocessed."""
    scanner = Scanner(io.BytesIO(content.removeprefix(b"\xef\xbb\xbf")))
    binary = scanner.accept(records.BINARY)

    def token(text: bytes) -> bool:
        scanner.match(_SPACE, len(content))
        return scanner.accept(text + b" " * binary)

    def array() -> np.ndarray:
        return (records.read_binary(scanner) if binary else records.read_text(scanner, np.float64)).astype(np.float64)

    if not token(b"<Plda>"):
        raise InputError(f"{describe(name)}: expected a speakerbox or Kaldi PLDA model, found {content[:16]!r}")
    try:
        mean, transform, psi = array(), array(), array()
        if not token(b"</Plda>"):
            raise Malformed("truncated: no closing </Plda>")
        if not mean.size or (mean.ndim, transform.shape, psi.shape) != (1, mean.shape * 2, mean.shape):
            raise Malformed(
                f"the shapes of mean {mean.shape}, transform {transform.shape} and psi {psi.shape} disagree"
            )
        if not all(np.isfinite(part).all() for part in (mean, transform, psi)) or psi.min() < 0:
            raise Malformed("expected finite values, and no negative psi")
    except Malformed as error:
        raise InputError(f"{describe(name)}: a damaged Kaldi PLDA model: {error}") from None
    order = np.argsort(-psi, kind="stable")
    identity = Transform(np.zeros(len(mean)), None, length_norm=False)
    return Plda(identity, mean, np.ascontiguousarray(transform[order].T), psi[order], kaldi_norm=True)


def export_kaldi_plda(folder: Name, model: Plda, binary: bool = True) -> None:
    """Write `mean.vec`, `transform.mat` and `plda` into `folder`.

    Kaldi subtracts the first, multiplies by the second, runs ivector-normalize-length if the model normalises
    lengths, and scores with the third.
    """
    before = model.transform
    matrix = np.eye(before.output_dim) if before.matrix is None else before.matrix
    length = np.sqrt(before.output_dim) if before.length_norm else 1.0  # Kaldi scales to sqrt(d) where we scale to 1
    start = records.BINARY if binary else b""

    def encode(array: np.ndarray) -> bytes:
        array = array.astype(np.float64)
        return records.encode_binary(array)[len(start) :] if binary else records.encode_text(array, _DIGITS)

    parameters = encode(model.mean * length) + encode(model.projection.T / length) + encode(model.psi)
    files = {
        "plda": b"<Plda> %s</Plda> " % parameters,
        "mean.vec": encode(before.mean),
        "transform.mat": encode(matrix.T),
    }
    os.makedirs(folder, exist_ok=True)
    with together():
        for name, content in files.items():
            with open_output(os.path.join(folder, name)) as stream:
                stream.write(start + content)
