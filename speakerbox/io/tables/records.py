"""Kaldi's vectors and matrices, binary and text. The only module that imports kaldiio.

kaldiio encodes binary matrices, and decodes linearly compressed ones once their header and length are checked.
It never sees a file, a pipe or an unknown header: it would unpickle some and cut others short.
"""

import io
import math
import re
import struct
from typing import NamedTuple

import numpy as np

from speakerbox.io.scanner import Malformed, Scanner

BINARY = b"\0B"
MAX_RECORD_BYTES = 1 << 32

_PLAIN = {b"FV ": ("<f4", 1), b"DV ": ("<f8", 1), b"FM ": ("<f4", 2), b"DM ": ("<f8", 2)}
_SIZES = {1: struct.Struct("<3xbi"), 2: struct.Struct("<3xbibi")}
_COMPRESSED = struct.Struct("<ffii")  # minimum, range, rows, columns
_INTEGER = np.dtype([("size", "i1"), ("value", "<i4")])
_FOREIGN = {
    b"PKL": "a pickled record, which is never loaded because it could run code",
    b"NPY": "a NumPy record",
    b"RIFF": "audio",
    b"fLaC": "audio",
    b"AUDIO": "audio",
}
_BLANKS = re.compile(rb"[ \t]*(\s*\[)?")
_TO_BRACKET = re.compile(rb"([^][\0]*)(\]?)")
_TO_LINE_END = re.compile(rb"[^\r\n]*")

# A `CM` byte stands for a point on the broken line through four quantiles, at codes 0, 64, 192 and 255.
_QUANTILE_WEIGHTS = np.array([np.interp(range(256), (0, 64, 192, 255), row) for row in np.eye(4)], np.float32)


class Header(NamedTuple):
    token: bytes
    shape: tuple[int, ...]
    raw: bytes  # the header as stored
    payload: int  # bytes that follow it


def read_record(scanner: Scanner) -> np.ndarray:
    """The value of a table entry: text gives float32, and an integer gives a vector of one."""
    if not scanner.accept(BINARY):
        return read_text(scanner, np.float32)
    return _read_integers(scanner) if scanner.peek(1) == b"\4" else read_binary(scanner)


def skip_record(scanner: Scanner) -> None:
    """Pass over a table entry in a regular file, without decoding it where that can be helped."""
    if not scanner.accept(BINARY):
        _text_body(scanner)
    elif scanner.peek(1) == b"\4":
        _read_integers(scanner)
    else:
        payload = _read_header(scanner).payload
        scanner.seek(scanner.tell() + payload)


def read_binary(scanner: Scanner) -> np.ndarray:
    header = _read_header(scanner)
    payload = scanner.take(header.payload)
    if header.token in _PLAIN:
        return payload.view(_PLAIN[header.token][0]).reshape(header.shape)
    if not header.payload:
        if header.token == b"CM " and header.shape == (0, 0):
            scanner.accept(bytes(4))  # Kaldi writes an empty matrix's header with four spare bytes
        return np.empty(header.shape, np.float32)
    with np.errstate(all="ignore"):  # the caller reports values that are not finite
        if header.token == b"CM ":
            return _decode_quantiles(header, payload)
        from kaldiio.matio import read_matrix_or_vector

        return read_matrix_or_vector(io.BytesIO(BINARY + header.raw + payload.tobytes()))


def _read_header(scanner: Scanner) -> Header:
    start = scanner.peek(4 + _COMPRESSED.size)
    token = start[: start.find(b" ") + 1]
    try:
        if token in _PLAIN:
            dtype, ndim = _PLAIN[token]
            fields, length = _SIZES[ndim].unpack_from(start), _SIZES[ndim].size
            if fields[::2] != (4,) * ndim:
                raise Malformed("a damaged header: its sizes are not 4-byte integers")
            shape = fields[1::2]
            payload = math.prod(shape) * int(dtype[-1])
        elif token in (b"CM ", b"CM2 ", b"CM3 "):
            shape, length = _COMPRESSED.unpack_from(start, len(token))[2:], len(token) + _COMPRESSED.size
            payload = math.prod(shape) * (2 if token == b"CM2 " else 1) + (8 * shape[1] if token == b"CM " else 0)
        elif len(start) < 4:
            raise Malformed("truncated inside a header")
        else:
            raise Malformed(f"expected a vector or a matrix, found {start[:12]!r}")
    except struct.error:
        raise Malformed("truncated inside a header") from None
    if min(shape) < 0 or payload > MAX_RECORD_BYTES:
        raise Malformed(f"the header claims {' x '.join(map(str, shape))} values; a record holds 0 to 4 GiB")
    scanner.position += length
    return Header(token, shape, start[:length], payload)


def _decode_quantiles(header: Header, payload: np.ndarray) -> np.ndarray:
    """Decode `CM`, the usual form of Kaldi's features, by table: several times faster than kaldiio's masks."""
    minimum, span, rows, columns = _COMPRESSED.unpack_from(header.raw, 3)
    quantiles = payload[: 8 * columns].view("<u2").reshape(columns, 4) * np.float32(span / 65535) + np.float32(minimum)
    codes = payload[8 * columns :].reshape(columns, rows)
    places = np.add(codes.T, np.arange(0, 256 * columns, 256), order="C")
    return (quantiles @ _QUANTILE_WEIGHTS).take(places, mode="wrap")


def _read_integers(scanner: Scanner) -> np.ndarray:
    first = scanner.take(_INTEGER.itemsize).view(_INTEGER)["value"]
    if first[0] <= 0 or scanner.peek(1) != b"\4":  # no key starts with that byte, so this is a lone integer
        return first.copy()
    items = scanner.take(int(first[0]) * _INTEGER.itemsize).view(_INTEGER)
    if (items["size"] != 4).any():
        raise Malformed("a damaged vector of integers")
    return items["value"].copy()


def read_text(scanner: Scanner, dtype: type) -> np.ndarray:
    """`[ 1 2 ]` is a vector, and so are bare numbers up to the end of the line; a line break makes a matrix."""
    body = _text_body(scanner).replace(b"\r", b"\n")
    rows = [row for line in body.split(b"\n") if (row := line.strip())]
    matrix = parse_numbers(rows, dtype)
    return matrix if b"\n" in body else matrix.reshape(-1)


def _text_body(scanner: Scanner) -> bytes:
    start = scanner.peek(64)
    if start == BINARY[:1]:
        raise Malformed("truncated inside a header")
    for mark, what in _FOREIGN.items():
        if start.startswith(mark):
            raise Malformed(f"expected a vector or a matrix, found {what}")
    if scanner.match(_BLANKS, MAX_RECORD_BYTES)[1]:
        body, bracket = scanner.match(_TO_BRACKET, MAX_RECORD_BYTES).groups()
        if not bracket:
            raise Malformed("truncated: no closing ']'")
    elif not (body := scanner.match(_TO_LINE_END, 1 << 26)[0].strip()):
        raise Malformed("truncated: no value follows the key")
    return body


def parse_numbers(rows: list[bytes], dtype: type) -> np.ndarray:
    """Rows of blank-separated numbers, stripped and none empty, as a matrix."""
    if not rows:
        return np.empty((0, 0), dtype)
    try:
        return np.loadtxt(rows, dtype, comments=None, ndmin=2, encoding="latin-1")
    except ValueError:
        raise Malformed(_fault_in(rows)) from None


def _fault_in(rows: list[bytes]) -> str:
    width = len(rows[0].split())
    for number, row in enumerate(rows, 1):
        for word in row.split():
            try:
                float(word)
            except ValueError:
                hint = "; an scp file is read with scp:" if re.search(rb":\d+$", word) else ""
                hint = "; separate numbers with blanks, and write decimals with a point" if b"," in word else hint
                return f"expected a number, found {word[:60].decode(errors='replace')!r}{hint}"
        if len(row.split()) != width:
            return f"row {number} has {len(row.split())} values, but row 1 has {width}"
    return "expected rows of numbers"


def vector_header(vector: np.ndarray) -> bytes:
    """The bytes between the key's blank and the values, for any binary vector of this length and type."""
    return BINARY + (b"FV " if vector.dtype == np.float32 else b"DV ") + struct.pack("<bi", 4, len(vector))


def encode_binary(array: np.ndarray, compress: bool = False) -> bytes:
    """A float32 or float64 vector or matrix, starting with BINARY."""
    from kaldiio.matio import write_array

    if array.ndim == 2 and not array.size:
        array = np.empty((0, 0), array.dtype)  # the only empty shape that Kaldi reads
    encoded = io.BytesIO()
    write_array(encoded, array, compression_method=1 if compress and array.ndim == 2 and array.size else None)
    return encoded.getvalue()


def encode_text(array: np.ndarray, digits: int = 7) -> bytes:
    """A vector or matrix as Kaldi prints it."""
    row = f"%.{digits}g " * array.shape[-1]
    template = " " if not array.size else f" {row}" if array.ndim == 1 else f"\n  {row}" * len(array)
    return f" [{template % tuple(array.ravel().tolist())}]\n".encode()
