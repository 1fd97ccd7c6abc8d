"""The compiled parser and formatter against the plain ones."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from speakerbox.io.lists import columns
from speakerbox.io.lists.column_names import LABELS
from speakerbox.io.lists.scores import line_formatter
from speakerbox.runtime.errors import InputError

COLUMNS = ["enroll", "score", "-", "test", "label", "gender"]
ids = st.text("ab0é/:-.", min_size=1, max_size=80)
numbers = st.floats(allow_nan=False, allow_infinity=False).flatmap(
    lambda x: st.sampled_from([repr(x), f"{x:.7g}", f"{x:+.18E}", f"{x % 1000:.5f}"])
)
labels = st.sampled_from([*LABELS, *map(str.upper, LABELS)])
rows = st.lists(st.tuples(ids, numbers, ids, ids, labels, ids), min_size=1, max_size=6)
slips = st.sampled_from([*' \t\r\n,;"\0\x0b\x1f\x85\xa0\ufeff_e.-+1x', "\r\n", "\t\t"])


def read(path, long):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(columns, "LONG_LIST", 0 if long else 10**9)
        vocabulary = columns.Vocabulary()
        try:
            with columns.open_list(path) as reader:
                block = reader.read(COLUMNS, vocabulary)
        except InputError as error:
            return str(error), []
    names = [[vocabulary.ids[code] for code in block.column(name)] for name in ("enroll", "test", "gender")]
    return (names, block.label.tolist()), block.score


@settings(max_examples=300)
@given(rows, st.sampled_from(" \t,;"), st.lists(st.tuples(st.integers(0, 999), slips), max_size=2))
def test_both_parsers_give_the_same_rows_or_the_same_message(tmp_path_factory, rows, separator, damage):
    text = "".join(separator.join(row) + "\n" for row in rows)
    for place, slip in damage:
        text = text[: place % len(text)] + slip + text[place % len(text) :]
    header = ["enroll", "score", "remark", "test", "label", "gender"]
    sound = [["e", "1.5", "r", "t", "1", "f"]] * columns.HEAD_LINES  # the layout is settled before the damage
    path = tmp_path_factory.getbasetemp() / "list"
    path.write_bytes(("".join(separator.join(row) + "\n" for row in [header, *sound]) + text).encode())
    (fast, fast_scores), (plain, plain_scores) = read(path, True), read(path, False)
    assert fast == plain
    np.testing.assert_allclose(fast_scores, plain_scores, rtol=5e-16, atol=0)  # exact up to 15 digits


@settings(max_examples=100)
@given(st.lists(st.tuples(ids, ids, st.floats(width=32, allow_nan=False, allow_infinity=False)), min_size=1))
def test_both_formatters_write_the_same_bytes(rows):
    vocabulary = columns.Vocabulary()
    enroll, test, scores = zip(*rows, strict=True)
    arrays = vocabulary.encode(enroll), vocabulary.encode(test), np.array(scores)
    fast, plain = (bytes(line_formatter(vocabulary.ids, long)(*arrays)) for long in (True, False))
    assert fast == plain
