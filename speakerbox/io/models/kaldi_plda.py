"""Kaldi's `plda` files, and the `mean.vec` and `transform.mat` that its recipes apply before them."""

import io
import json
import logging
import os
import re
from dataclasses import replace

import numpy as np

from speakerbox.io.atomic import output_folder
from speakerbox.io.scanner import Malformed, Scanner
from speakerbox.io.streams import Name, describe, open_input, open_output
from speakerbox.io.tables import records
from speakerbox.plda.model import Plda
from speakerbox.runtime.errors import InputError
from speakerbox.vectors.transform import Transform

log = logging.getLogger(__name__)

NORMALIZATION = "normalization.json"  # ours: which of Kaldi's two length normalisations an exported model needs
_ROUNDING = 1e-5  # of the largest psi. ivector-adapt-plda writes a low-rank model's zeros with either sign.
_SPACE = re.compile(rb"\s*")
_DIGITS = 17  # enough to give every double back


def parse_kaldi_plda(content: bytes, name: Name) -> Plda:
    """Parse a binary or text model. It takes vectors as ivector-plda-scoring does, already preprocessed."""
    scanner, binary = _scan(content)

    def token(text: bytes) -> bool:
        scanner.match(_SPACE, len(content))
        return scanner.accept(text + b" " * binary)

    if not token(b"<Plda>"):
        raise InputError(f"{describe(name)}: expected a speakerbox or Kaldi PLDA model, found {content[:16]!r}")
    try:
        mean, transform, psi = (_array(scanner, binary) for _ in range(3))
        if not token(b"</Plda>"):
            raise Malformed("truncated: no closing </Plda>")
        if not mean.size or (mean.ndim, transform.shape, psi.shape) != (1, mean.shape * 2, mean.shape):
            raise Malformed(
                f"the shapes of mean {mean.shape}, transform {transform.shape} and psi {psi.shape} disagree"
            )
        if not all(np.isfinite(part).all() for part in (mean, transform, psi)) or psi.min() < -_ROUNDING * max(
            psi.max(), 1
        ):
            raise Malformed("expected finite values, and no negative psi")
    except Malformed as error:
        raise InputError(f"{describe(name)}: a damaged Kaldi PLDA model: {error}") from None
    order = np.argsort(-psi, kind="stable")
    identity = Transform(np.zeros(len(mean)), None, length_norm=False)
    return Plda(identity, mean, np.ascontiguousarray(transform[order].T), psi[order].clip(0), kaldi_norm=True)


def _scan(content: bytes) -> tuple[Scanner, bool]:
    """A scanner past the file's header, and whether the file is binary."""
    scanner = Scanner(io.BytesIO(content.removeprefix(b"\xef\xbb\xbf")))
    return scanner, scanner.accept(records.BINARY)


def _array(scanner: Scanner, binary: bool) -> np.ndarray:
    return (records.read_binary(scanner) if binary else records.read_text(scanner, np.float64)).astype(np.float64)


def _read(name: Name) -> bytes:
    with open_input(name) as stream:
        return stream.read()


def _read_array(name: Name, ndim: int) -> np.ndarray:
    expected = f"{describe(name)}: expected a Kaldi {'vector' if ndim == 1 else 'matrix'} of finite values"
    try:
        array = _array(*_scan(_read(name).lstrip()))
    except Malformed as error:
        raise InputError(f"{expected}: {error}") from None
    if array.ndim != ndim or not array.size or not np.isfinite(array).all():
        raise InputError(f"{expected}, found shape {array.shape}")
    return array


def with_preprocessing(model: Plda, mean_vec: str | None, transform_mat: str | None, length_norm: bool = True) -> Plda:
    """Put ivector-subtract-global-mean, transform-vec and ivector-normalize-length before a Kaldi model."""
    dim = len(model.mean)
    matrix = _read_array(transform_mat, 2) if transform_mat else None
    rows, columns = (dim, dim) if matrix is None else matrix.shape
    if rows != dim:
        raise InputError(f"{transform_mat} gives {rows} dimensions, but the PLDA model takes {dim}")
    if not mean_vec:
        raise InputError(f"{transform_mat} needs the mean.vec that goes with it; give zeros if there is none")
    mean = _read_array(mean_vec, 1)
    if matrix is not None and columns == len(mean) + 1:
        # The last column is an offset, as ivector-compute-lda writes. It is the same as another mean.
        matrix, offset = matrix[:, :-1], matrix[:, -1]
        shift = np.linalg.lstsq(matrix, offset)[0]
        if not np.allclose(matrix @ shift, offset, atol=1e-6 * np.abs(offset).max()):
            raise InputError(f"{transform_mat}: its offset lies outside the span of its other columns")
        mean = mean - shift
    elif columns != len(mean):
        raise InputError(f"{mean_vec} has {len(mean)} dimensions, but {transform_mat or 'the model'} takes {columns}")
    length = np.sqrt(dim) if length_norm else 1.0  # Kaldi scales to sqrt(d) where we scale to 1
    transform = Transform(mean, None if matrix is None else matrix.T.copy(), length_norm)
    return replace(model, transform=transform, mean=model.mean / length, projection=model.projection * length)


def read_folder(folder: Name, mean_vec: str | None = None, transform_mat: str | None = None) -> Plda:
    """The model in a Kaldi recipe's folder or an exported one. The other arguments replace the folder's own files."""
    plda, mean, matrix, settings = (
        os.path.join(folder, name) for name in ("plda", "mean.vec", "transform.mat", NORMALIZATION)
    )
    model, before, after = parse_kaldi_plda(_read(plda), plda), True, True
    if exported := os.path.exists(settings):
        try:
            values = json.loads(_read(settings))
            before, after = values["ivector-normalize-length"], values["normalize-length"]
        except ValueError, LookupError, TypeError:
            values = None
        if values is None or {type(before), type(after)} != {bool}:
            raise InputError(
                f'{settings}: expected true or false for "ivector-normalize-length" and "normalize-length"'
            )
    transform_mat = transform_mat or (matrix if exported or os.path.exists(matrix) else None)
    log.info("preparing the vectors with %s", " and ".join(filter(None, (mean_vec or mean, transform_mat))))
    return replace(with_preprocessing(model, mean_vec or mean, transform_mat, before), kaldi_norm=after)


def export_kaldi_plda(folder: Name, model: Plda, binary: bool = True) -> None:
    """Write `mean.vec`, `transform.mat`, `plda` and NORMALIZATION into `folder`.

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
    settings = {"ivector-normalize-length": bool(before.length_norm), "normalize-length": bool(model.kaldi_norm)}
    files = {
        "plda": start + b"<Plda> %s</Plda> " % parameters,
        "mean.vec": start + encode(before.mean),
        "transform.mat": start + encode(matrix.T),
        NORMALIZATION: json.dumps(settings).encode() + b"\n",
    }
    with output_folder(folder):
        for name, content in files.items():
            with open_output(os.path.join(folder, name)) as stream:
                stream.write(content)
