"""Compiled parsing and formatting of trial lines, many bytes at a time.

The kernels take regular lines only. `columns.py` gives anything else to Python, which also words the errors. They work
on addresses, because numba counts references to each array that a helper is given, and they may touch up to `PADDING`
bytes past the end of a text. Words are little-endian.
"""

from typing import Any

import numpy as np

from speakerbox.runtime.intrinsics import (
    WINDOW,
    byte,
    field_ends,
    leading_zeros,
    prefetch,
    put_byte,
    put_word,
    trailing_zeros,
    word,
)
from speakerbox.runtime.jit import kernel

ID, LABEL, NUMBER, SKIP = range(4)
IRREGULAR = -1
PADDING = WINDOW

_U = np.uint64  # numba turns a mix of signed and unsigned into floats, so constants are cast
_I: Any = np.int64
_ZEROS = _U(0x3030303030303030)
_LOWER_CASE = _U(0x2020202020202020)
_GOLDEN = _U(0x9E3779B97F4A7C15)
_MASKS = np.array([(1 << 8 * n) - 1 for n in range(9)], np.uint64)
_TENS = 10 ** np.arange(9, dtype=np.uint64)
_POWERS = np.array([float(f"1e{n}") for n in range(-64, 65)])
_MANY = 16_000  # ids from which a table no longer stays in the cache
_AHEAD = 16  # how many items early a place in a large table is fetched
_UNIT = 64  # where _POWERS holds 1
_TWO_DIGITS = np.frombuffer(b"".join(b"%02d" % n for n in range(100)), np.uint16).astype(np.uint32)
_FOUR_DIGITS = (_TWO_DIGITS[:, None] | _TWO_DIGITS << 16).ravel()
_TAB, _RETURN, _NEWLINE, _BLANK, _PLUS, _MINUS, _POINT, _ZERO, _E = b"\t\r\n +-.0e"


@kernel
def _skip_blanks(at: int, tab: int) -> int:
    while byte(at) == _BLANK or byte(at) == tab:
        at += 1
    return at


@kernel
def _mix(x: np.uint64) -> np.uint64:
    product = x * _GOLDEN
    return product ^ product >> _U(32)


@kernel
def _field_length(at: int, separator: int) -> int:
    length = 0
    while not field_ends(at + length, separator):
        length += WINDOW
    return length + trailing_zeros(field_ends(at + length, separator))


@kernel
def _last_word(at: int, length: int) -> np.uint64:
    """What is left of a field after its whole words."""
    return word(at + (length & ~7)) & _MASKS[length & 7]


@kernel
def _hash(at: int, length: int) -> int:
    digest = _last_word(at, length)
    for k in range(length >> 3):
        digest = _mix(digest) + word(at + 8 * k)
    return _I(_mix(digest) * _GOLDEN >> _U(32))


@kernel
def _holds(record: int, at: int, length: int) -> bool:
    """Whether the record at this address is that of the id at `at`."""
    whole = length & ~7
    if _I(word(record) & _MASKS[4]) != length or word(record + 8 + whole) != _last_word(at, length):
        return False
    k = 0
    while k < whole and word(record + 8 + k) == word(at + k):
        k += 8
    return k == whole


@kernel
def _digits(at: int, value: np.uint64) -> tuple[int, np.uint64]:
    """Append the digits at `at` to `value`, eight at a time: a loop over single digits mispredicts its end."""
    while True:
        x = word(at) ^ _ZEROS
        count = trailing_zeros((x + _U(0x7676767676767676) | x) & _U(0x8080808080808080)) >> 3  # bytes below 10
        x = x << _U(32 - 4 * count) << _U(32 - 4 * count)  # drops what follows the digits
        x = x * _U(10) + (x >> _U(8)) & _U(0x00FF00FF00FF00FF)  # pairs of digits
        x = x * _U(100) + (x >> _U(16)) & _U(0x0000FFFF0000FFFF)  # fours
        value = value * _TENS[count] + (x * _U(10_000) + (x >> _U(32)) & _MASKS[4])
        at += count
        if count < 8:
            return at, value


@kernel
def _number(at: int) -> tuple[int, float]:
    """The end and value of a decimal: exact up to 15 digits, within two ulps beyond. NaN leaves it to Python."""
    sign = -1.0 if byte(at) == _MINUS else 1.0
    start = at + (byte(at) == _MINUS) + (byte(at) == _PLUS)
    at, mantissa = _digits(start, _U(0))
    count, exponent = at - start, 0
    if byte(at) == _POINT:
        point = at
        at, mantissa = _digits(at + 1, mantissa)
        exponent = point + 1 - at
        count -= exponent
    if count > 19:  # the mantissa has overflowed, unless the surplus is leading zeros
        while byte(start) == _ZERO or byte(start) == _POINT:
            count -= byte(start) == _ZERO
            start += 1
    if byte(at) | 32 == _E:
        direction = -1 if byte(at + 1) == _MINUS else 1
        start = at + 1 + (byte(at + 1) == _MINUS) + (byte(at + 1) == _PLUS)
        at, power = _digits(start, _U(0))
        if not 0 < at - start < 4:
            return at, np.nan
        exponent += direction * _I(power)
    if not 0 < count <= 19 or abs(exponent) > _UNIT:
        return at, np.nan
    scale = _POWERS[_UNIT + abs(exponent)]
    return at, sign * (np.float64(mantissa) / scale if exponent < 0 else np.float64(mantissa) * scale)


@kernel
def split_lines(
    text: np.ndarray,
    kinds: np.ndarray,
    separator: int,
    spellings: np.ndarray,
    spans: np.ndarray,
    labels: np.ndarray,
    numbers: np.ndarray,
) -> tuple[int, int]:
    """Parse padded whole lines. Returns the number of rows, or IRREGULAR, and the number of lines.

    Each id gets a row of `spans`: offset, length and hash. A row of `spellings` is a label's two words and its value.
    """
    at = start = _I(text.ctypes.data)
    row = lines = count = 0
    tab = _BLANK if separator == _TAB else _TAB  # a tab that separates is not a blank
    while at < start + len(text) - PADDING:
        lines += 1
        at = _skip_blanks(at, tab)
        if byte(at + (byte(at) == _RETURN)) == _NEWLINE:
            at += 1 + (byte(at) == _RETURN)
            continue
        line, ends = at, field_ends(at, separator)
        for column in range(len(kinds)):
            if column:
                if byte(at) != separator and (separator != _BLANK or byte(at) != _TAB):
                    return IRREGULAR, 0
                at = _skip_blanks(at + 1, tab)
            if kinds[column] == NUMBER:
                at, numbers[row] = _number(at)
                if np.isnan(numbers[row]):
                    return IRREGULAR, 0
                continue
            ahead = ends >> _U(at - line) if at - line < WINDOW else _U(0)
            length = trailing_zeros(ahead) if ahead else _field_length(at, separator)
            if length == 0:
                return IRREGULAR, 0
            if kinds[column] == ID:
                spans[count, 0], spans[count, 1], spans[count, 2] = at - start, length, _hash(at, length)
                count += 1
            elif kinds[column] == LABEL:
                last = _last_word(at, length)
                first = (word(at) if length > 7 else last) | _LOWER_CASE
                second = (last if length > 7 else _U(0)) | _LOWER_CASE
                k = 0
                while spellings[k, 0] != first or spellings[k, 1] != second or length > 15:
                    k += 1
                    if k == len(spellings):
                        return IRREGULAR, 0
                labels[row] = spellings[k, 2]
            at += length
        at = _skip_blanks(at, tab)
        at += byte(at) == _RETURN
        if byte(at) != _NEWLINE:
            return IRREGULAR, 0
        at += 1
        row += 1
    return row, lines


@kernel
def number_ids(
    text: np.ndarray,
    spans: np.ndarray,
    slots: np.ndarray,
    records: np.ndarray,
    used: np.ndarray,
    ids: np.ndarray,
    new: np.ndarray,
) -> bool:
    """Put the number of each span's id in `ids`, by a hash table. Returns False if the table is too small.

    A slot points at a record: one word of number and length, then the id's words. `used` counts the ids, the words of
    `records`, and the bytes of `new`, which lists the ids first met here.
    """
    start, base, mask = _I(text.ctypes.data), _I(records.ctypes.data), len(slots) - 1
    for i in range(len(spans)):
        if used[0] > _MANY and i + 2 * _AHEAD < len(spans):
            prefetch(_I(slots.ctypes.data) + 4 * (spans[i + 2 * _AHEAD, 2] & mask))
            soon = base + 8 * _I(slots[spans[i + _AHEAD, 2] & mask])
            prefetch(soon)
            prefetch(soon + 8 + spans[i + _AHEAD, 1])
        at, length, slot = start + spans[i, 0], _I(spans[i, 1]), spans[i, 2] & mask
        while slots[slot] and not _holds(base + 8 * _I(slots[slot]), at, length):
            slot = (slot + 1) & mask
        if not slots[slot]:
            record, whole = used[1], length >> 3
            if 4 * used[0] >= len(slots) or record + whole + 4 > len(records):
                return False
            slots[slot] = record
            records[record] = used[0] << 32 | length
            _copy(at, length, base + 8 * record + 8)
            records[record + 1 + whole] = _last_word(at, length)
            put_byte(_copy(at, length, _I(new.ctypes.data) + used[2]), _NEWLINE)
            used[0] += 1
            used[1] += whole + 2
            used[2] += length + 1
        ids[i] = records[slots[slot]] >> _U(32)
    return True


@kernel
def _copy(source: int, length: int, to: int) -> int:
    k = 0
    while True:
        put_word(to + k, word(source + k))
        put_word(to + k + 8, word(source + k + 8))
        k += 16
        if k >= length:
            return to + length


@kernel
def _put_number(to: int, value: float) -> int:
    """Write a finite single-precision value as printf's %.7g does."""
    bits = _I(np.float64(value).view(np.int64))
    put_byte(to, _MINUS)
    to += bits < 0
    value = abs(value)
    if value == 0:
        put_byte(to, _ZERO)
        return to + 1
    exponent = ((bits >> 52 & 2047) - 1023) * 1233 >> 12  # 1233 / 4096 is log10(2)
    exponent += value >= _POWERS[_UNIT + exponent + 1]
    scale = _POWERS[_UNIT + abs(6 - exponent)]
    mantissa = np.uint32(np.rint(value * scale if exponent <= 6 else value / scale))
    if mantissa == 10_000_000:
        mantissa, exponent = np.uint32(1_000_000), exponent + 1
    high = _U(mantissa) // _U(10_000)
    digits = _U(_FOUR_DIGITS[high]) | _U(_FOUR_DIGITS[_U(mantissa) - high * _U(10_000)]) << _U(32)
    count = 7 - (leading_zeros(digits ^ _ZEROS) >> 3)  # without trailing zeros
    digits >>= _U(8)
    if -4 <= exponent < 0:
        put_word(to, _ZEROS)
        put_byte(to + 1, _POINT)
        put_word(to + 1 - exponent, digits)
        return to + 1 - exponent + count
    plain = 0 <= exponent < 7
    before = exponent + 1 if plain else 1
    put_word(to, digits)
    put_byte(to + before, _POINT)
    put_word(to + before + 1, digits >> _U(8 * before))
    to += count + 1 if count > before else before
    if plain:
        return to
    put_byte(to, _E)
    put_byte(to + 1, _MINUS if exponent < 0 else _PLUS)
    put_word(to + 2, _U(_TWO_DIGITS[abs(exponent)]))
    return to + 4


@kernel
def format_scores(
    names: np.ndarray, starts: np.ndarray, enroll: np.ndarray, test: np.ndarray, scores: np.ndarray, out: np.ndarray
) -> int:
    """Write `enroll test score` lines into `out`, and return their size. Id i and a blank begin at names[starts[i]]."""
    base = _I(names.ctypes.data)
    to = first = _I(out.ctypes.data)
    for row in range(len(scores)):
        if len(starts) > _MANY and row + 2 * _AHEAD < len(scores):
            for later in (enroll[row + 2 * _AHEAD], test[row + 2 * _AHEAD]):
                prefetch(_I(starts.ctypes.data) + 8 * later)
            for soon in (enroll[row + _AHEAD], test[row + _AHEAD]):
                prefetch(base + starts[soon])
                prefetch(base + starts[soon + 1])
        for i in (_U(enroll[row]), _U(test[row])):
            to = _copy(base + starts[i], starts[i + _U(1)] - starts[i], to)
        to = _put_number(to, np.float64(scores[row]))
        put_byte(to, _NEWLINE)
        to += 1
    return to - first
