"""Lists as people save them."""

import gzip
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from speakerbox.io.lists.column_names import COLUMN_NAMES
from speakerbox.io.lists.given_columns import naming_columns
from speakerbox.io.lists.layout import find_layout
from speakerbox.io.lists.text import read_durations, read_lists, read_map, read_rows, read_segments, write_rows
from speakerbox.runtime.errors import InputError

CLEAN = {"007": "1e3", "é/b.wav": "话者", "c": "1e3"}


@pytest.fixture
def saved(tmp_path):
    def save(content, name="list"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


@pytest.mark.parametrize("start", ["", "\ufeff", "\n\n", "# made by hand\n"])
@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("", "{} {}\n"),
        ("", "  {}\t \t{}  \r\n\r\n"),
        ("", "{} {}\r"),
        ("", "{},{}\n,\n"),
        ("", "{}, {},\n"),
        ("", '"{}" "{}"\n'),
        ("sep=;\n", '"{}";"{}"\n'),
        ("utt spk\n", "{} {}\n"),
        ("#utt_id speaker_id\n", "{} {}\n"),
        ("Utterance ID\tSpeaker ID\n", "{}\t{}\n"),
        ("Speaker labels\nfile,speaker\n", "{},{}\n"),
        ("Exported on a Monday\nUTT;SPK\n", "{};{}\n"),
        ("My list\n\nutt spk\n", "{} {}\n"),
        ("speaker,utterance\n", "{1},{0}\n"),
        ("utt,gender,speaker\n", "{},f,{}\n"),
        ("utt spk age2\n", "{} {} 31\n"),
        ("noise level\tfile\tspeaker\tutt\n", "a bit\t\t{1}\t{0}\n"),
        (",ID,duration,wav,spk_id\n", "0,{},1.5,x.wav,{}\n"),
        ("# Speaker labels\n", "{} {}\n"),
        ("utt,spk,Remarks\n", "{},{},\n"),
        ("path\tclient_id\tsentence\tsegment\n", "{}\t{}\tWell, yes.\t\n"),
        ("file_path,speaker_id\n", "{},{}\n"),
        ("Remarks;utt;spk\n", "a bit noisy;{};{}\n"),
    ],
)
def test_every_spelling_gives_the_clean_result(saved, start, header, row):
    assert read_map(saved(start + header + "".join(row.format(*pair) for pair in CLEAN.items()))) == CLEAN


def test_gzip_and_joined_files(saved):
    content = "\ufeffutt spk\na x\n\ufeffutt spk\nb y"
    assert read_map(saved(gzip.compress(content.encode()), "list.gz")) == {"a": "x", "b": "y"}


@pytest.mark.parametrize("line", ["a,1 x,2", "a;1 x", "utt1 spk1", "utt1 utt2", "utt1 speaker", "#a x", "1 2"])
def test_data_is_not_mistaken_for_layout(saved, line):
    assert read_map(saved(line)) == dict([line.split()])


@pytest.mark.parametrize("first", ["intro ann", "Intro s1", "Intro Intro", "test audio/test.wav", "Intro bob"])
def test_one_id_unlike_the_others_is_no_title(saved, first):
    rest = "u1 s2\nu2 s3\n" if first[-1] == "1" else "u1 bob\nu2 cy\n"
    assert len(read_map(saved(f"{first}\n{rest}"))) == 3


@pytest.mark.parametrize(
    "text",
    [
        "u r 1.5 4\n",
        "utterance,recording,start,duration\nu,r,1.5,2.5\n",
        "recording utterance end start words\nr u 4 1.5 7\n",
        "id\tfile\toffset\tduration\nu\tr\t1.5\t2.5\n",
        "seg;rec;onset;offset;length\nu;r;1.5;4;2.5\n",
    ],
)
def test_segments_end_where_the_header_says(saved, text):
    ((_, (utterance, recording, start, end)),) = read_segments(saved(text))
    assert (utterance, recording, float(start), float(end)) == ("u", "r", 1.5, 4)


def test_enrolment_with_a_row_for_each_segment(saved):
    assert read_lists(saved("x a\ny b\nx c\n")) == {"x": ["a", "c"], "y": ["b"]}
    assert read_lists(saved("x a,b\ny c,d\n"), ["a", "b", "c,d"]) == {"x": ["a", "b"], "y": ["c,d"]}
    path = saved("modelid\tsegmentid\tside\tgender\nx\tc1\ta\tf\nx\tc2\ta\tf\ny\tc1\tb\tm\n")
    assert read_lists(path) == {"x": ["c1", "c2"], "y": ["c1-b"]}
    assert read_lists(path, ["c1_A", "c1_B", "c2"]) == {"x": ["c1_A", "c2"], "y": ["c1_B"]}


def test_given_names_go_to_the_list_that_they_fit(saved):
    wide, narrow, headed = saved("x f a\n", "wide"), saved("a x\n", "narrow"), saved("utt spk n\na x 1\n", "headed")
    with naming_columns(["speaker,-,utterance"]):
        assert read_map(wide) == read_map(narrow) == read_map(headed) == {"a": "x"}
    with naming_columns([f"{headed}=utt,-,spk"]):
        assert read_map(headed) == {"a": "1"}
    with pytest.raises(InputError, match="fits no list"), naming_columns(["speaker,-,utterance"]):
        read_map(narrow)
    with pytest.raises(InputError, match="has no speaker column"), naming_columns([f"{wide}=utt,-,-"]):
        read_map(wide)


@pytest.mark.parametrize("header", ["clip,talker", "0,1", "V1,V2", "col1 col2", "column_0\tcolumn_1"])
def test_a_header_of_unknown_names_is_no_row(saved, header):
    mark = next(mark for mark in ", \t" if mark in header)
    path = saved(f"{header}\n" + "s1 u1\ns2 u2\ns2 u3\n".replace(" ", mark))
    with pytest.raises(InputError, match=r"unknown names.*--columns"):
        read_map(path)
    with naming_columns([f"{path}=speaker,utterance"]):
        assert read_map(path) == {"u1": "s1", "u2": "s2", "u3": "s2"}


@pytest.mark.parametrize("stem", ["", "v"])
def test_ids_that_count_up_are_rows(saved, stem):
    assert len(read_map(saved("".join(f"{stem}{n} {stem}{n + 1}\n" for n in range(4))))) == 4


def test_trial_headers_are_told_from_trials():
    assert find_layout(["utt1 utt2 target"], "list").skip == find_layout(["model,a,target"], "list").skip == 0
    assert find_layout(["label,file1,file2", "1,a,b"], "list").positions(["enroll", "test", "label"]) == [1, 2, 0]


def test_the_rest_of_a_line_keeps_its_blanks(saved):
    path = saved('a sox  "my file.wav" -t wav - | \r\nb x.ark:9[0:3,1:2]\n')
    expected = {"a": 'sox  "my file.wav" -t wav - |', "b": "x.ark:9[0:3,1:2]"}
    assert read_map(path, ("recording", "path"), rest=True) == expected


def test_lists_and_durations(saved):
    assert read_lists(saved("speaker utterances\nx a b\ny c\n")) == {"x": ["a", "b"], "y": ["c"]}
    assert read_lists(saved("speaker\tutterances\nx\ta b\ny\tc\n")) == {"x": ["a", "b"], "y": ["c"]}
    assert read_lists(saved("x,a,b\ny,c,\n")) == {"x": ["a", "b"], "y": ["c"]}
    assert read_durations(saved("utt;Duration (s)\na;1.5\nb;2e1\n")) == {"a": 1.5, "b": 20}


@pytest.mark.parametrize(
    ("reader", "content", "message"),
    [
        (read_map, "a x\n\nb\n", "line 3: expected '<utterance> <speaker>', found 1 field: 'b'"),
        (read_map, "a x\nb y z\n", "line 2: .* found 3 fields"),
        (read_map, "a x\nb y\na x\n", "line 3: duplicate id 'a', first seen on line 1"),
        (read_map, "a,x\n,y\n", "line 2: a field is empty"),
        (read_map, "a x\nutt spk\nb y\n", "line 2: a header row below line 1, which may be data"),
        (read_map, "a x\n\nb y\n\nutt spk\nc y\n", "line 5: a header row below line 3, which may be data"),
        (read_map, "a x\n".encode("utf-16"), "not UTF-8"),
        (read_map, "é x\n".encode("latin-1"), "not UTF-8"),
        (read_map, "a x f\nb y m\n", "found 3 fields: 'a x f'; a header or --columns names any others"),
        (read_map, "utt,gender\na,f\n", "line 1: the header 'utt gender' has no speaker column"),
        (read_map, "utt spk person_id model\na x y z\n", "leaves in doubt"),
        (read_map, "Speaker labels\na x\n", "has no utterance column.* if it is a title"),
        (read_map, "Pilot study\nu1 ann\nu2 bob\n", "line 1: 'Pilot study' looks like a title"),
        (read_map, "pilot study\n\nu1 ann\nu2 bob\n", "looks like a title"),
        (read_map, "Corpus2 talkers\n\nu1 s1\nu2 s2\n", "looks like a title"),
        (read_map, "Exported 2024-01-04\nu1 s1\nu2 s2\n", "looks like a title"),
        (read_map, "filename talker\nu1 ann\nu2 bob\n", "a header of unknown names"),
        (read_map, "take,talker\nu1,ann\nu2,bob\n", "a header of unknown names"),
        (read_map, "Aufnahme;Sprecher\nu1;s1\nu2;s2\n", "a header of unknown names"),
        (read_lists, "The people of the pilot study\ns1 u1 u2\ns2 u3\n", "looks like a title"),
        (read_durations, "Aufnahme Dauer\na 1\nb 2\n", "has no utterance or duration column"),
        (read_map, '{"id": "a", "speaker": "x"}\n', "expected '<utterance> <speaker>' lines, found JSON"),
        (read_map, '[\n  {\n    "id": "a"\n  }\n]\n', "found JSON"),
        (read_map, b"RIFF\x24\xf0\0\0WAVEfmt ", "lines, found audio"),
        (read_map, b"RIFF\x24\0\0\0WAVEfmt ", "lines, found audio"),
        (read_map, b"a \0BFV \4\1\0\0\0\0\0\x80?", "found a binary Kaldi archive"),
        (read_lists, "x a b\nx c d\n", "line 2: duplicate id 'x'"),
        (read_lists, "x a b a\n", "line 1: 'a' is listed twice"),
        (read_lists, "x a\ny\n", "line 2: expected"),
        (read_durations, "a 1,5\n", "line 1: .* found '1,5'; write decimals with a point"),
        (read_durations, "a nan\n", "expected a finite number"),
        (read_durations, "a 0\n", "expected a positive duration"),
    ],
)
def test_faults_name_their_line(saved, reader, content, message):
    with pytest.raises(InputError, match=message):
        reader(saved(content))


@given(st.lists(st.tuples(*[st.text("abé1.,/:-", min_size=1).map("x{}y".format)] * 3)))
def test_rows_round_trip(tmp_path_factory, rows):
    path = tmp_path_factory.getbasetemp() / "rows"
    write_rows(path, rows)
    assert list(read_rows(path)) == [(number, list(row)) for number, row in enumerate(rows, 1)]


@given(st.lists(st.sampled_from(["utt", "spk", "a", " ", "\t", ",", ";", '"', "#", "\n", "\r", "\ufeff", "\0"])))
def test_any_text_gives_pairs_or_a_message(tmp_path_factory, pieces):
    path = tmp_path_factory.getbasetemp() / "noise"
    path.write_bytes("".join(pieces).encode())
    try:
        assert all(key and value for key, value in read_map(path).items())
    except InputError as error:
        assert "line" in str(error) or "\0" in pieces


def test_the_manual_lists_every_column_name():
    manual = (Path(__file__).parents[3] / "docs/lists.md").read_text(encoding="utf-8")
    for column, names in COLUMN_NAMES.items():
        assert f"| `{column}` | {' / '.join(f'`{tier.strip()}`' for tier in names.split('|'))} |" in manual
