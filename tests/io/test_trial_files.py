"""Trial lists, keys and score files, each read by the Python parser and by the compiled one."""

import gzip
import itertools

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from speakerbox.io.lists import columns, scores
from speakerbox.io.lists.columns import Vocabulary
from speakerbox.io.lists.scores import read_labelled_scores, read_scores, read_scores_for, score_trials, write_scores
from speakerbox.io.lists.trials import Trials, read_key
from speakerbox.runtime.errors import InputError
from speakerbox.runtime.jobs import Job

ROWS = [("007", "é/ü.wav", True), ("7", "x" * 70, False), ("007", "1e3", False), ("name-of-sixteen!", "7", True)] + [
    (f"m{i}", f"t{i}", False) for i in range(40)
]
with_fixtures = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


@pytest.fixture(params=["python", "compiled"], autouse=True)
def parser(request, monkeypatch):
    limit = 0 if request.param == "compiled" else 10**9
    monkeypatch.setattr(columns, "LONG_LIST", limit)
    monkeypatch.setattr(scores, "LONG_LIST", limit)
    monkeypatch.setattr(columns, "BLOCK_BYTES", 200)
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    return request.param


@pytest.fixture
def write(tmp_path):
    def write(text, name="list"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return write


def lines(form="{e} {t} {label}\n", labels=("nontarget", "target"), rows=ROWS):
    return "".join(form.format(e=e, t=t, label=labels[target]) for e, t, target in rows)


def pairs(trials):
    ids = trials.vocabulary.ids
    return [(ids[e], ids[t]) for e, t in zip(trials.enroll, trials.test, strict=True)]


FORMS = {
    "clean": lines(),
    "no final newline": lines().rstrip(),
    "tabs": lines("{e}\t{t}\t{label}\n"),
    "blanks": lines("  {e}   {t} \t {label} \n"),
    "crlf": lines("{e} {t} {label}\r\n"),
    "cr": lines("{e} {t} {label}\r"),
    "no-break spaces": lines("{e}\xa0 {t} {label}\n"),
    "bom": "\ufeff" + lines(),
    "blank lines": "\n" + lines("{e} {t} {label}\n \n"),
    "header": "modelid segmentid targettype\n" + lines(),
    "title": "Trials of the pilot study\n\nenroll test label\n" + lines(),
    "joined with cat": "".join("\ufeffenroll test label\n" + lines(rows=part) for part in (ROWS[:30], ROWS[30:])),
    "reordered": "test label enroll\n" + lines("{t} {label} {e}\n"),
    "capitals": lines(labels=("NONTARGET", "Target")),
    "digits": lines(labels="01"),
    "voxceleb": lines("{label} {e} {t}\n", "01"),
    "csv": "enroll,test,label\n" + lines("{e},{t},{label}\n"),
    "semicolons": lines("{e}; {t}; {label};\n"),
    "quoted": lines('"{e}","{t}","{label}"\n'),
    "subset column": lines("{e}\t{t}\t{label}\teval\n"),
}


@pytest.mark.parametrize("form", FORMS)
def test_keys_as_people_save_them(write, form):
    key = read_key(write(FORMS[form]))
    assert [(*pair, target) for pair, target in zip(pairs(key), key.is_target, strict=True)] == ROWS


@pytest.mark.parametrize("form", ["clean", "tabs", "blanks", "crlf", "header", "capitals", "voxceleb", "csv"])
def test_common_forms_stay_on_the_compiled_path(write, form, parser, monkeypatch):
    if parser == "compiled":
        monkeypatch.delattr(columns.ListReader, "_parse")
    assert len(read_key(write(FORMS[form]))) == len(ROWS)


def test_gzip_and_pipes(write):
    packed = write(gzip.compress(lines().encode()), "key.gz")
    assert pairs(read_key(packed)) == pairs(read_key(f"gunzip -c '{packed}' |")) == [row[:2] for row in ROWS]
    with pytest.raises(InputError, match="status 3"):
        read_key(f"gunzip -c '{packed}'; exit 3 |")
    with pytest.raises(InputError, match="not a complete gzip"):
        read_key(write(packed.read_bytes()[:-20], "cut.gz"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no trials"),
        ("a b\n", "a key needs labels"),
        (lines() + "a b\nc d target target\n", "line 45: expected '<enroll> <test> <label>', found 'a b'"),
        ("enroll test label\n\n" + lines() + "a b maybe\n", "line 47: expected target, nontarget, 1 or 0"),
        (lines() + "a b nontargetnontarget\n", "line 45: expected target"),
        (lines("{e},{t},{label}\n") + "a,,target\n", "line 45"),
        ("1 a 0\n0 b 1\n", "could both be the labels"),
        (lines() + "m3 t3 target\n", "1 trials are both target and nontarget: 'm3 t3'"),
        (lines().encode("utf-16"), "not UTF-8"),
        (lines().encode() + b"caf\xe9 b target\n", "not UTF-8"),
    ],
    ids=itertools.count(),
)
def test_bad_keys_name_the_cause(write, text, message):
    with pytest.raises(InputError, match=message):
        read_key(write(text))


def test_numeric_ids_are_told_from_numeric_labels(write):
    rows = [(str(i), str(j), j % 2 == 0) for i in range(3) for j in range(2, 4)]
    for form in ("{e} {t} {label}\n", "{label} {e} {t}\n"):
        assert pairs(read_key(write(lines(form, "01", rows)))) == [row[:2] for row in rows]


@pytest.mark.parametrize("value", ["nan", "inf", "1e999", "1,5", "1.2.3", "-", "1e", "0x10", "."])
def test_bad_scores_name_the_line(write, value):
    with pytest.raises(InputError, match="line 45: expected a finite number"):
        read_scores(write(lines("{e} {t} 0.5\n") + f"a b {value}\n"))


@pytest.mark.parametrize("form", ["{e} {t} 0.5\n", "0.5 {e} {t}\n", "{e} {t} +.5 {label}\n", "{e},{t},5E-1\n"])
def test_score_layouts(write, form):
    trials, values = read_scores(write(lines(form)))
    assert pairs(trials) == [row[:2] for row in ROWS] and set(values) == {0.5}


@pytest.mark.parametrize("text", ["a b 1 -3.5\n", "a,b,10,849\n"])
def test_a_label_or_half_a_decimal_is_not_taken_for_the_score(write, text):
    with pytest.raises(InputError, match="line 1: expected target"):
        read_scores(write(text))


def test_labelled_scores(write):
    for text in ("1.5 target\n-2 nontarget\n", "a b 1.5 target\na c -2 nontarget\n", "label,score\n1,1.5\n0,-2\n"):
        values, is_target = read_labelled_scores(write(text))
        assert (values.tolist(), is_target.tolist()) == ([1.5, -2], [True, False])
    with pytest.raises(InputError, match="give the key too"):
        read_labelled_scores(write("a b 1.5\n"))


@with_fixtures
@given(st.lists(st.floats(-1e300, 1e300), min_size=1), st.sampled_from(["r", ".18e", ".7g", ".5f", ".25f"]))
def test_numbers_are_read_as_python_reads_them(write, values, form):
    texts = [repr(value) if form == "r" else format(value, form) for value in values]
    _, found = read_scores(write("".join(f"a b {text}\n" for text in texts)))
    np.testing.assert_allclose(found, [float(text) for text in texts], rtol=5e-16, atol=0)


def test_scores_are_written_as_printf_writes_them(tmp_path):
    rng = np.random.default_rng(0)
    anything = rng.integers(2**32, size=20_000, dtype=np.uint32).view(np.float32)
    tens = np.float32(10.0 ** np.arange(-44, 39))
    edges = [0, -0.0, 0.5, 1234567.5, 1234568.5, 9999999.5, 0.99999996, 120, 1e-4, 9.9999999e-5]
    parts = anything[np.isfinite(anything)], 30 * rng.standard_normal(20_000), tens, np.nextafter(tens, 0), edges
    values = np.concatenate(parts, dtype=np.float32)
    vocabulary = Vocabulary()
    codes = vocabulary.encode(["a"] * len(values))
    write_scores(tmp_path / "out", Trials("", vocabulary, codes, codes), values)
    assert (tmp_path / "out").read_text().splitlines() == [f"a a {value:.7g}" for value in values.tolist()]


@with_fixtures
@given(st.lists(st.tuples(*[st.text("aé0/:'\\%=-", max_size=90).map("_{}.".format)] * 2), min_size=1))
def test_any_ids_survive_a_round_trip(tmp_path, rows):
    vocabulary = Vocabulary()
    trials = Trials("", vocabulary, *map(vocabulary.encode, zip(*rows, strict=True)))
    write_scores(tmp_path / "out", trials, np.arange(len(rows)))
    found, values = read_scores(tmp_path / "out")
    assert pairs(found) == rows and values.tolist() == list(range(len(rows)))


def test_more_ids_than_the_first_table_holds(write, monkeypatch):
    monkeypatch.setattr(columns, "BLOCK_BYTES", 100_000)
    rows = [(f"speaker-{i}", f"{i % 7}", False) for i in range(40_000)]
    assert pairs(read_key(write(lines(rows=rows)))) == [row[:2] for row in rows]


@pytest.mark.parametrize("start", [0, 30, 44])
def test_scores_join_the_key_in_any_order(write, start):
    order = [*range(start), *np.random.default_rng(0).permutation(np.arange(start, len(ROWS)))]
    text = "".join(f"{ROWS[i][0]} {ROWS[i][1]} {i}\n" for i in order)
    assert read_scores_for(write(text, "scores"), read_key(write(lines()))).tolist() == list(range(len(ROWS)))


def test_a_trial_missing_on_either_side_is_an_error(write):
    key = read_key(write("a b target\na c nontarget\n", "key"))
    with pytest.raises(InputError, match=r"no score for 1 of the trials in .*key: 'a c'$"):
        read_scores_for(write("a b 1\n"), key)
    with pytest.raises(InputError, match=r"'a c'; no trial in .*key for 1 of the scores: 'c a'$"):
        read_scores_for(write("a b 1\nc a 2\n"), key)
    with pytest.raises(InputError, match="equally often"):
        read_scores_for(write("a b 1\na c 2\na b 3\n"), key)
    assert read_scores_for(write("x y 0\na c 2\na b 1\n"), key, allow_extra=True).tolist() == [1, 2]


def test_a_repeated_trial_counts_each_time_with_a_warning(write, caplog):
    key = read_key(write("a b target\na c nontarget\na b target\n", "key"))
    assert "1 lines repeat a trial" in caplog.text
    assert read_scores_for(write("a c 2\na b 1\na b 1\n"), key).tolist() == [1, 2, 1]


@pytest.mark.parametrize("form", ["clean", "title", "crlf", "no final newline", "gzip"])
@pytest.mark.parametrize("count", [1, 2, 7, 60])
def test_jobs_cover_the_list_once_in_order(write, tmp_path, form, count):
    name = write(gzip.compress(lines().encode()), "list.gz") if form == "gzip" else write(FORMS[form])
    enroll, test = sorted({row[0] for row in ROWS}), sorted({row[1] for row in ROWS})
    text = ""
    for index in range(1, count + 1):
        score_trials(lambda e, t: 100 * e + t, enroll, test, name, tmp_path / "out", job=Job(index, count))
        text += (tmp_path / "out").read_text()
    assert text == "".join(f"{e} {t} {100 * enroll.index(e) + test.index(t)}\n" for e, t, _ in ROWS)


def test_a_job_reports_the_line_in_the_whole_file(write, tmp_path):
    with pytest.raises(InputError, match="line 45:"):
        score_trials(np.add, ["a"], ["b"], write(lines() + "a\n"), tmp_path / "out", job=Job(3, 3))
