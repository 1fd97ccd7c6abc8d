"""Compiled parsing and formatting of trial lines, many bytes at a time.

The kernels take regular lines only. `columns.py` gives anything else to Python, which also words the errors. They work
on addresses, because numba counts references to each array that a helper is given, and they may touch up to `PADDING`
bytes past the end of a text. Words are little-endian.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from speakerbox.jit import kernel

ID, LABEL, NUMBER, SKIP = range(4)
IRREGULAR, FULL = -1, -2
PADDING = 64

_U = np.uint64  # numba turns a mix of signed and unsigned into floats, so constants are cast
_I: Any = np.int64
_ZEROS = _U(0x3030303030303030)
_LOWER_CASE = _U(0x2020202020202020)
_GOLDEN = _U(0x9E3779B97F4A7C15)
_MASKS = np.array([(1 << 8 * n) - 1 for n in range(9)], np.uint64)
_POWERS = np.array([float(f"1e{n}") for n in range(-64, 65)])
_UNIT = 64  # where _POWERS holds 1
_TWO_DIGITS = np.frombuffer(b"".join(b"%02d" % n for n in range(100)), np.uint16).astype(np.uint32)
_FOUR_DIGITS = (_TWO_DIGITS[:, None] | _TWO_DIGITS << 16).ravel()
_NEWLINE, _BLANK, _PLUS, _MINUS, _POINT, _ZERO, _E = b"\n +-.0e"


def _memory(kind: Any) -> tuple[Any, Any]:
    """Unaligned load and store of one integer type."""
    pointer = ir.IntType(kind.bitwidth).as_pointer()

    def load(typing_context: Any, address: Any) -> Any:
        return kind(types.int64), lambda c, b, s, args: b.load(b.inttoptr(args[0], pointer), align=1)

    def store(typing_context: Any, address: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
            builder.store(args[1], builder.inttoptr(args[0], pointer), align=1)

        return types.void(types.int64, kind), generate

    return intrinsic(load), intrinsic(store)


def _bit_count(instruction: str) -> Any:
    def count(typing_context: Any, word: Any) -> Any:
        return types.int64(types.uint64), lambda c, b, s, args: getattr(b, instruction)(args[0], ir.IntType(1)(0))

    return intrinsic(count)


def _find_field_ends(typing_context: Any, address: Any, separator: Any) -> Any:
    """A bit for each of the next PADDING bytes that is a control byte, a blank or the separator."""
    byte = ir.IntType(8)
    vector = ir.VectorType(byte, PADDING)

    def generate(context: Any, b: Any, signature: Any, args: Any) -> Any:
        text = b.load(b.inttoptr(args[0], vector.as_pointer()), align=1)
        separators = b.insert_element(vector(None), b.trunc(args[1], byte), byte(0))
        separators = b.shuffle_vector(separators, separators, ir.VectorType(ir.IntType(32), PADDING)(None))
        ends = b.or_(b.icmp_unsigned("<=", text, vector([_BLANK] * PADDING)), b.icmp_unsigned("==", text, separators))
        return b.bitcast(ends, ir.IntType(PADDING))

    return types.uint64(types.int64, types.int64), generate


_field_ends: Any = intrinsic(_find_field_ends)
_trailing_zeros, _leading_zeros = _bit_count("cttz"), _bit_count("ctlz")
_word, _put_word = _memory(types.uint64)
_byte, _put_byte = _memory(types.uint8)


@kernel
def _skip_blanks(at: int) -> int:
    while _byte(at) == _BLANK or _byte(at) == 9 or _byte(at) == 13:
        at += 1
    return at


@kernel
def _mix(word: np.uint64) -> np.uint64:
    product = word * _GOLDEN
    return product ^ product >> _U(32)


@kernel
def _field_length(at: int, separator: int) -> int:
    length = 0
    while not _field_ends(at + length, separator):
        length += PADDING
    return length + _trailing_zeros(_field_ends(at + length, separator))


@kernel
def _hash(at: int, length: int, last: np.uint64) -> int:
    """The hash of an id whose last, partial word is `last`."""
    digest = last
    for k in range(length >> 3):
        digest = _mix(digest) + _word(at + 8 * k)
    return _I(_mix(digest) * _GOLDEN >> _U(32))


@kernel
def _holds(record: int, at: int, length: int, last: np.uint64) -> bool:
    """Whether the record at this address is that of the id at `at`."""
    whole = length & ~7
    if _I(_word(record) & _MASKS[4]) != length or _word(record + 8 + whole) != last:
        return False
    k = 0
    while k < whole and _word(record + 8 + k) == _word(at + k):
        k += 8
    return k == whole


@kernel
def _digits(at: int, value: np.uint64) -> tuple[int, np.uint64]:
    """Append the digits at `at` to `value`."""
    while _U(_byte(at) - _ZERO) < _U(10):
        value = value * _U(10) + _U(_byte(at) - _ZERO)
        at += 1
    return at, value


@kernel
def _number(at: int) -> tuple[int, float]:
    """The end and value of a decimal: exact up to 15 digits, within two ulps beyond. NaN leaves it to Python."""
    sign = -1.0 if _byte(at) == _MINUS else 1.0
    start = at + (_byte(at) == _MINUS) + (_byte(at) == _PLUS)
    at, mantissa = _digits(start, _U(0))
    count, exponent = at - start, 0
    if _byte(at) == _POINT:
        point = at
        at, mantissa = _digits(at + 1, mantissa)
        exponent = point + 1 - at
        count -= exponent
    if count > 19:  # the mantissa has overflowed, unless the surplus is leading zeros
        while _byte(start) == _ZERO or _byte(start) == _POINT:
            count -= _byte(start) == _ZERO
            start += 1
    if _byte(at) | 32 == _E:
        direction = -1 if _byte(at + 1) == _MINUS else 1
        start = at + 1 + (_byte(at + 1) == _MINUS) + (_byte(at + 1) == _PLUS)
        at, power = _digits(start, _U(0))
        if not 0 < at - start < 4:
            return at, np.nan
        exponent += direction * _I(power)
    if not 0 < count <= 19 or abs(exponent) > _UNIT:
        return at, np.nan
    scale = _POWERS[_UNIT + abs(exponent)]
    return at, sign * (np.float64(mantissa) / scale if exponent < 0 else np.float64(mantissa) * scale)


@kernel
def parse(
    text: np.ndarray,
    kinds: np.ndarray,
    separator: int,
    spellings: np.ndarray,
    slots: np.ndarray,
    records: np.ndarray,
    used: np.ndarray,
    ids: np.ndarray,
    labels: np.ndarray,
    numbers: np.ndarray,
    new: np.ndarray,
) -> tuple[int, int]:
    """Parse padded whole lines into `ids`, `labels` and `numbers`. Returns the rows, or a failure, and the lines.

    Ids are numbered through a hash table. A slot points at a record: one word of number and length, then the id's
    words. `used` counts the ids, the words of `records`, and the bytes of `new`, which lists the ids first met here.
    A row of `spellings` holds a label's two words and its value.
    """
    at = _I(text.ctypes.data)
    end = at + len(text) - PADDING
    mask, base = len(slots) - 1, _I(records.ctypes.data)
    row = lines = 0
    while at < end:
        lines += 1
        at = _skip_blanks(at)
        if _byte(at) == _NEWLINE:
            at += 1
            continue
        side, line, ends = 0, at, _field_ends(at, separator)
        for column in range(len(kinds)):
            if column:
                if _byte(at) != separator and (separator != _BLANK or _byte(at) != 9):
                    return IRREGULAR, 0
                at = _skip_blanks(at + 1)
            if kinds[column] == NUMBER:
                at, numbers[row] = _number(at)
                if np.isnan(numbers[row]):
                    return IRREGULAR, 0
                continue
            ahead = ends >> _U(at - line) if at - line < PADDING else _U(0)
            length = _trailing_zeros(ahead) if ahead else _field_length(at, separator)
            whole = length >> 3
            last = _word(at + 8 * whole) & _MASKS[length & 7]
            if length == 0:
                return IRREGULAR, 0
            if kinds[column] == LABEL:
                first = (_word(at) if whole else last) | _LOWER_CASE
                second = (last if whole else _U(0)) | _LOWER_CASE
                k = 0
                while spellings[k, 0] != first or spellings[k, 1] != second or whole > 1:
                    k += 1
                    if k == len(spellings):
                        return IRREGULAR, 0
                labels[row] = spellings[k, 2]
            elif kinds[column] == ID:
                slot = _hash(at, length, last) & mask
                while slots[_U(slot)] and not _holds(base + 8 * _I(slots[_U(slot)]), at, length, last):
                    slot = (slot + 1) & mask
                record = _I(slots[_U(slot)])
                if record == 0:
                    record = used[1]
                    if 4 * used[0] >= len(slots) or record + whole + 4 > len(records):
                        return FULL, 0
                    slots[slot] = record
                    records[record] = used[0] << 32 | length
                    _copy(at, length, base + 8 * record + 8)
                    records[record + 1 + whole] = last
                    _put_byte(_copy(at, length, _I(new.ctypes.data) + used[2]), _NEWLINE)
                    used[0] += 1
                    used[1] += whole + 2
                    used[2] += length + 1
                ids[_U(side), _U(row)] = records[_U(record)] >> _U(32)
                side += 1
            at += length
        at = _skip_blanks(at)
        if _byte(at) != _NEWLINE:
            return IRREGULAR, 0
        at += 1
        row += 1
    return row, lines


@kernel
def _copy(source: int, length: int, to: int) -> int:
    k = 0
    while True:
        _put_word(to + k, _word(source + k))
        _put_word(to + k + 8, _word(source + k + 8))
        k += 16
        if k >= length:
            return to + length


@kernel
def _put_number(to: int, value: float) -> int:
    """Write a finite single-precision value as printf's %.7g does."""
    bits = _I(np.float64(value).view(np.int64))
    _put_byte(to, _MINUS)
    to += bits < 0
    value = abs(value)
    if value == 0:
        _put_byte(to, _ZERO)
        return to + 1
    exponent = ((bits >> 52 & 2047) - 1023) * 1233 >> 12  # 1233 / 4096 is log10(2)
    exponent += value >= _POWERS[_UNIT + exponent + 1]
    scale = _POWERS[_UNIT + abs(6 - exponent)]
    mantissa = np.uint32(np.rint(value * scale if exponent <= 6 else value / scale))
    if mantissa == 10_000_000:
        mantissa, exponent = np.uint32(1_000_000), exponent + 1
    high = _U(mantissa) // _U(10_000)
    digits = _U(_FOUR_DIGITS[high]) | _U(_FOUR_DIGITS[_U(mantissa) - high * _U(10_000)]) << _U(32)
    count = 7 - (_leading_zeros(digits ^ _ZEROS) >> 3)  # without trailing zeros
    digits >>= _U(8)
    if -4 <= exponent < 0:
        _put_word(to, _ZEROS)
        _put_byte(to + 1, _POINT)
        _put_word(to + 1 - exponent, digits)
        return to + 1 - exponent + count
    plain = 0 <= exponent < 7
    before = exponent + 1 if plain else 1
    _put_word(to, digits)
    _put_byte(to + before, _POINT)
    _put_word(to + before + 1, digits >> _U(8 * before))
    to += count + 1 if count > before else before
    if plain:
        return to
    _put_byte(to, _E)
    _put_byte(to + 1, _MINUS if exponent < 0 else _PLUS)
    _put_word(to + 2, _U(_TWO_DIGITS[abs(exponent)]))
    return to + 4


@kernel
def format_scores(
    names: np.ndarray, starts: np.ndarray, enroll: np.ndarray, test: np.ndarray, scores: np.ndarray, out: np.ndarray
) -> int:
    """Write `enroll test score` lines into `out`, and return their size. Id i and a blank begin at names[starts[i]]."""
    base = _I(names.ctypes.data)
    to = first = _I(out.ctypes.data)
    for row in range(len(scores)):
        for i in (_U(enroll[row]), _U(test[row])):
            to = _copy(base + starts[i], starts[i + _U(1)] - starts[i], to)
        to = _put_number(to, np.float64(scores[row]))
        _put_byte(to, _NEWLINE)
        to += 1
    return to - first
