"""Trial lists, keys and score files, each read by the Python parser and by the compiled one."""

import gzip
import itertools

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from speakerbox.io.lists import columns, scores
from speakerbox.io.lists.columns import Vocabulary
from speakerbox.io.lists.scores import read_labelled_scores, read_scores, read_scores_for, write_scores
from speakerbox.io.lists.trials import Trials, read_key, write_all_pairs
from speakerbox.runtime.errors import InputError
from speakerbox.runtime.jobs import Job
from speakerbox.workflows.trial_lists import score_trials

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
    "conditions": "modelid\tsegmentid\tside\ttargettype\tnum_segs2\tset\n" + lines("{e}\t{t}\ta\t{label}\t1\teval\n"),
    "free text": "enroll\tremarks\ttest\tlabel\tage\n" + lines("{e}\ta bit noisy\t{t}\t{label}\t\n"),
    "named like a header": lines("{e} {t} {label} eval audio\n"),
    "label after others": lines("{e} {t} alaw bonafide {label} notrim\n"),
    "a second flag": lines("{e} {t} {label} 1\n", "01"),
    "floats": lines(labels=("0.0", "1.0")),
    "a score file": lines("{e} {t} {label} 0.25\n", "01"),
    "subset column": lines("{e}\t{t}\t{label}\teval\n"),
}


@pytest.mark.parametrize("form", FORMS)
def test_keys_as_people_save_them(write, form):
    key = read_key(write(FORMS[form]))
    assert [(*pair, target) for pair, target in zip(pairs(key), key.is_target, strict=True)] == ROWS


@pytest.mark.parametrize(
    "form", ["clean", "tabs", "blanks", "crlf", "header", "capitals", "voxceleb", "csv", "conditions"]
)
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
        ("enroll,test,score,predicted_label\na,b,0.5,1\n", "has no label column"),
        ("bonafide target 1.5\nA07 spoof 0.5\n", "there are not two ids"),
        ("1 a 0\n0 b 1\n", "labels could be in the first column or a later one"),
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


@pytest.mark.parametrize(
    "form",
    [
        "{e} {t} 0.5\n",
        "0.5 {e} {t}\n",
        "{e} {t} +.5 {label}\n",
        "{e},{t},5E-1\n",
        "{e} {t} {label} 0.5\n",
        "{e} {t} 1 0.500000\n",
        "1 {e} {t} 0.5\n",
        "0.5 {label} {e} {t}\n",
        "{e} {t} a 0.5\n",
        "core core f {e} {t} a t 0.5\n",
        "{e} {t} 0.5 {label} 21.3 19.9 0.1 0.2\n",
        "{e} {t} bonafide {label} 0.5\n",
    ],
)
def test_score_layouts(write, form):
    trials, values = read_scores(write(lines(form)))
    assert pairs(trials) == [row[:2] for row in ROWS] and set(values) == {0.5}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b,10,849\n", "decimals have a comma"),
        ("a,b,0,849\na,c,0,12\n", "decimals after a comma"),
        ("a b 0.5 3.25\n", "more than one column could hold the scores"),
        (lines(labels="01"), "every score is 1 or 0, so this looks like a key"),
        (lines(labels=["-1", "1"]), "looks like a key"),
        (lines(labels=["0.00", "1.00"]), "looks like a key"),
        (lines(), "labels but no scores"),
        (lines("{label} {e} {t}\n", "01"), "labels but no scores"),
        ("enroll,test,label\n" + lines("{e},{t},{label}\n", "01"), "line 1: the header .* has no score column"),
        ("links rechts wert\na b 1.5\na c 2.5\n", "use the names enroll, test, score there or in --columns"),
    ],
    ids=itertools.count(),
)
def test_nothing_else_is_taken_for_the_score(write, text, message):
    with pytest.raises(InputError, match=message):
        read_scores(write(text))


def test_labelled_scores(write):
    for text in ("1.5 target\n-2 nontarget\n", "a b 1.5 target\na c -2 nontarget\n", "label,score\n1,1.5\n0,-2\n"):
        values, is_target = read_labelled_scores(write(text))
        assert (values.tolist(), is_target.tolist()) == ([1.5, -2], [True, False])
    for form in ("%f", "%.18e", "%+g"):
        values, is_target = read_labelled_scores(write(f"{form} {form}\n" * 2 % (1.5, 1, -2, -1)))
        assert (values.tolist(), is_target.tolist()) == ([1.5, -2], [True, False])
    text = "y_score,predicted_label,true_label\n1.5,1,0\n-2,0,1\n"
    assert read_labelled_scores(write(text))[1].tolist() == [False, True]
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
    write_scores(tmp_path / "out", trials, np.arange(2, len(rows) + 2))
    found, values = read_scores(tmp_path / "out")
    assert pairs(found) == rows and values.tolist() == list(range(2, len(rows) + 2))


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


def test_of_three_scores_that_of_speaker_verification_is_read(write):
    header = "spk\tfilename\tcm-score\tasv-score\tsasv-score\n"
    assert read_scores(write(header + "a\tb\t1.5\t2.5\t3.5\n"))[1].tolist() == [2.5]
    assert read_scores(write(header + "a\tb\t-\t-\t3.5\n"))[1].tolist() == [3.5]


@pytest.mark.parametrize("scored", ["a x 9\na b 2\na c 3\n", "a b 2\na c 3\n"])
def test_spoofed_trials_are_left_out_and_counted(write, caplog, scored):
    key = read_key(write("a x A07 spoof\na b bonafide target\na c bonafide nontarget\n", "key"))
    assert "left out 1 spoofed" in caplog.text and key.is_target.tolist() == [True, False]
    assert read_scores_for(write(scored), key).tolist() == [2, 3]
    values, is_target = read_labelled_scores(write("A07 spoof 9.5\nbonafide target 2.5\nbonafide nontarget 1.5\n"))
    assert (values.tolist(), is_target.tolist()) == ([2.5, 1.5], [True, False])


@pytest.mark.parametrize("calls", [["c", "c-b"], ["c_A", "c_B"], ["c:a", "c:b"]])
@pytest.mark.parametrize("header", ["modelid segmentid side targettype\n", ""])
def test_the_sides_of_a_call_never_share_a_score(write, tmp_path, calls, header):
    key = write(header + "m c b nontarget\nm c a target\n", "key")
    score_trials(lambda e, t: t + 5, ["m"], calls, key, tmp_path / "out")
    assert read_scores_for(tmp_path / "out", read_key(key)).tolist() == [6, 5]
    assert read_scores_for(write("model segment side LLR\nm c A 5\nm c B 6\n"), read_key(key)).tolist() == [6, 5]
    with pytest.raises(InputError, match=r"c-b.*side b of the call"):
        score_trials(np.add, ["m"], ["c"], key, tmp_path / "out")


def test_all_pairs_without_those_of_one_recording(tmp_path):
    speakers, recordings = {"a": "x", "b": "y", "c": "x", "d": "x"}, {"a": "r", "b": "r", "d": "r"}
    assert write_all_pairs(tmp_path / "key", speakers, recordings) == (3, 2)
    assert (tmp_path / "key").read_text() == "a c target\nb c nontarget\nc d target\n"
