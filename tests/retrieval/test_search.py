"""Tests of `textloc.search` and its command on small results with known words."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
from result_builders import build_result, build_words
from typer.testing import CliRunner

import textloc
from textloc.cli import app
from textloc.core.geometry import boxes_to_quads


@pytest.fixture
def search_texts(tmp_path):
    """Search images that hold these texts, and give (image, text, match) of each hit."""

    def run_search(query, *texts, **options):
        output_directory = build_result(tmp_path / "out", {f"{index}.jpg": text for index, text in enumerate(texts)})
        hits = textloc.search(output_directory, query, **options)
        return [(int(hit.image[:-4]), hit.text, hit.match) for hit in hits.itertuples()]

    return run_search


def test_complete_plate_ranks_above_similar_plate(search_texts):
    plates = "KT41 WZP", "KT41 WZR"
    assert search_texts("KT41", *plates) == [(0, "KT41", "exact"), (1, "KT41", "exact")]
    assert search_texts("KT41 WZP", *plates) == [(0, "KT41 WZP", "exact"), (1, "KT41 WZR", "fuzzy")]
    assert search_texts("KT41 WZR", *plates) == [(1, "KT41 WZR", "exact"), (0, "KT41 WZP", "fuzzy")]


def test_match_types_are_ordered_by_cost(search_texts):
    texts = "PARC", "Parking", "PA RK", "park!", "Park", "sparkle", "P.A.R.K.", "РАRК"
    assert search_texts("park", *texts) == [
        (4, "Park", "exact"),
        (3, "park!", "exact"),
        (2, "PA RK", "respaced"),
        (6, "P.A.R.K.", "punctuation"),
        (7, "РАRК", "lookalike"),
        (1, "Parking", "prefix"),
        (0, "PARC", "fuzzy"),
        (5, "sparkle", "part"),
    ]
    assert [image for image, *_ in search_texts("park", *texts, exact=True)] == [4, 3]
    assert [image for image, *_ in search_texts("park", *texts, limit=1)] == [4]


@pytest.mark.parametrize(
    ("query", "text"),
    [
        ("cafe", "CAFÉ"),
        ("Cafe\N{COMBINING ACUTE ACCENT}", "cafe"),
        ("strasse", "Straße"),
        ("lodz", "Łódź"),
        ("joe's", "Joe\N{RIGHT SINGLE QUOTATION MARK}s"),
        ("example", "www.example.com"),
        ("3.50", "£3.50"),
        ("北京", "欢迎北京市"),
        ("жди", "ЖДИ"),
    ],
)
def test_search_ignores_case_accents_and_surrounding_punctuation(search_texts, query, text):
    assert search_texts(query, "other words", text) == [(1, text, "exact")]


@pytest.mark.parametrize("recognized_text", ["Rakery", "Bak3ry", "Bakerv", "Bakry", "akery", "Bakeery", "IBakery"])
def test_fuzzy_match_allows_one_edit(search_texts, recognized_text):
    assert search_texts("bakery", f"the {recognized_text} shop", "Bxkxry") == [(0, recognized_text, "fuzzy")]


def test_short_queries_match_no_unrelated_words(search_texts):
    assert search_texts("cat", "car", "sc atter") == []
    assert search_texts("at", "scatter") == []
    assert search_texts("нет", "whether") == []
    assert search_texts("cart", "ca rtop") == []
    assert search_texts("ガス", "カス") == []


def test_phrase_spans_lines_but_not_barriers(search_texts):
    far_apart = build_words("NO\nPARKING", boxes_to_quads(np.array([[0, 0, 50, 20], [0, 400, 90, 420]])))
    texts = "please NO\nPARKING here", "say no", "parking", "no _ parking", far_apart, "NOPARKING"
    assert search_texts("no parking", *texts) == [
        (0, "NO PARKING", "exact"),
        (5, "NOPARKING", "respaced"),
        *[(3, "no", "scattered"), (3, "parking", "scattered")],
        *[(4, "NO", "scattered"), (4, "PARKING", "scattered")],
    ]


def test_phrase_leaves_block_only_through_hyphenation(search_texts):
    labels, columns = build_words("Visitor Centre\nPicnic Area"), build_words("the old light-\nhouse stands")
    labels.block[2:] = columns.block[3:] = 1
    assert search_texts("centre picnic", labels, exact=True) == []
    assert search_texts("old lighthouse", columns) == [(0, "old light- house", "respaced")]
    assert search_texts("lightho", columns) == [(0, "light- house", "part")]
    assert search_texts("light", columns, exact=True) == [(0, "light-", "exact")]


SIGN = "Hauptbahnhof Fish & Chips\nFree Wi-Fi at St. Anne's\nINV20210457 B-QZ 1107\nTel (202) 555-0147 B00K5"


@pytest.mark.parametrize(
    ("query", "texts", "match"),
    [
        ("fish chips", ["Fish & Chips"], "punctuation"),
        ("fish chi", ["Fish & Chips"], "part"),
        ("& chips", ["& Chips"], "exact"),
        ("BQZ1107", ["B-QZ 1107"], "punctuation"),
        ("2025550147", ["(202) 555-0147"], "punctuation"),
        ("st annes", ["St. Anne's"], "punctuation"),
        ("BOOK5", ["B00K5"], "lookalike"),
        ("bqz llo7", ["B-QZ 1107"], "lookalike"),
        ("bahnhof", ["Hauptbahnhof"], "part"),
        ("20210457", ["INV20210457"], "part"),
        ("2O21O457", ["INV20210457"], "part"),
        ("chips fish", ["Fish & Chips"], "near"),
        ("tel at hauptbahnhof", ["Hauptbahnhof", "at", "Tel"], "scattered"),
    ],
)
def test_query_variants_have_expected_match_type(search_texts, query, texts, match):
    assert search_texts(query, SIGN, "fish market") == [(0, text, match) for text in texts]
    assert bool(search_texts(query, SIGN, exact=True)) == (match == "exact")


def test_scattered_words_must_share_page(tmp_path):
    output_directory = build_result(
        tmp_path, {("a.pdf", 0): "fish", ("a.pdf", 1): "chips", "b.jpg": "fish or else chips", "c.jpg": "chips fish"}
    )
    assert textloc.search(output_directory, "chips fish")[["image", "match"]].to_numpy().tolist() == [
        ["c.jpg", "exact"],
        *[["b.jpg", "scattered"]] * 2,
    ]


@pytest.mark.parametrize(
    ("query", "text"),
    [
        ("京", "欢迎北京市"),
        ("京市朝", "欢迎北京市 朝阳区"),
        ("4小", "24小时"),
        ("4小时营", "24小时 营业"),
        ("ーメン屋", "東京ラーメン 屋台"),
        ("𠮷野", "新𠮷野家"),
        ("เทพมหา", "กรุงเทพ มหานคร"),
        ("울역", "서울역에서"),
        ("שלום עולם", "שָׁלוֹם עולם"),
        ("احمد", "أحمد"),
        ("كتاب", "والكتاب"),
        ("दिल्ली", "दिल्ली"),
        ("οδος", "ΕΞΟΔΟΣ"),
        ("ресторан", "PECTOPAH"),
    ],
)
def test_substring_is_found_in_any_script(search_texts, query, text):
    assert [hit[:2] for hit in search_texts(query, "other words", text)] == [(1, text)]


def test_lookalike_ranks_first_in_series_of_codes(search_texts):
    hits = search_texts("KX41O5", *(f"KX41{digit}5" for digit in (1, 2, 3, 4, 5, 0, 6)))
    assert hits[0] == (5, "KX4105", "lookalike")
    assert {match for *_, match in hits[1:]} == {"fuzzy"}


@pytest.mark.parametrize("text_score", [0.5, 1])
@pytest.mark.parametrize(
    ("query", "text", "expected"),
    [
        ("univeristy", "University", [("University", "fuzzy")]),
        ("essex libary", "Essex Library", [("Essex Library", "fuzzy")]),
        ("essex libary", "Essex\nAlbert Sloman Library", [("Essex", "scattered"), ("Library", "scattered")]),
        ("Victor Haloran", "Viktor Halloran", [("Viktor Halloran", "fuzzy")]),
        ("Victor Haloran", "HALLORAN, Viktor", [("HALLORAN, Viktor", "near")]),
        ("June King", "looking back on June", []),
        ("William Williams", "WILLIAMSON", []),
        ("William Williams", "WILLIAMS", []),
        ("William Williams", "Williams, William", [("Williams, William", "near")]),
        ("bora bora", "Bora", []),
        ("John Smith", "John A. Smith", [("John A. Smith", "near")]),
        ("John Smith", "Smith, John", [("Smith, John", "near")]),
        ("John Smith", "John Smith, John", [("John Smith,", "exact")]),
        ("123", "١٢٣", [("١٢٣", "exact")]),
        ("۱۲۳", "123", [("123", "exact")]),
        ("كتاب", "والكتاب", [("والكتاب", "part")]),
        ("KX-4105", "KY-4105", [("KY-4105", "fuzzy")]),
        ("KX-4105", "KX-1405", [("KX-1405", "fuzzy")]),
        ("O'Brien", "OBRIAN", [("OBRIAN", "fuzzy")]),
        ("北京大学生", "此京大学生", [("此京大学生", "fuzzy")]),
        ("Li Chen", "Li Chan", [("Li Chan", "fuzzy")]),
        ("&", "fish & chips", [("&", "exact")]),
    ],
)
def test_typing_errors_and_name_variants(search_texts, query, text, expected, text_score):
    words = build_words(text)
    words.text_score[:] = text_score
    assert [hit[1:] for hit in search_texts(query, words)] == expected


def test_hits_are_ordered_by_cost(search_texts):
    texts = "Smith sent it to John", "John Smyth", "John Simth", "Smith, John", "J0hn Smith", "John Smith"
    assert [image for image, *_ in search_texts("john smith", *texts)] == [5, 4, 3, 2, 1, 0, 0]


def test_short_word_has_edit_only_if_recognition_is_uncertain(search_texts):
    confident_words = build_words("PARC")
    confident_words.text_score[:] = 0.99
    assert search_texts("park", confident_words, "PARC") == [(1, "PARC", "fuzzy")]


def test_hits_in_adjacent_video_pages_are_merged(tmp_path):
    pages = {("talk.mp4", page): text for page, text in enumerate(["x Agenda", "Agenda", "other", "Agenda Agenda"])}
    intervals = {
        ("talk.mp4", page): {"video_start": 2000.0 * page, "video_end": 2000.0 * (page + 1)} for page in range(4)
    }
    output_directory = build_result(tmp_path, pages | {"a.jpg": "Agenda"}, extra_columns=intervals)
    hits = textloc.search(output_directory, "agenda").fillna(-1)[["page", "video_start", "video_end"]]
    assert hits.to_numpy().tolist() == [[0, -1, -1], [0, 0, 4000], [3, 6000, 8000], [3, 6000, 8000]]
    outcome = CliRunner().invoke(app, ["search", str(output_directory), "agenda"])
    assert outcome.stdout.splitlines()[-1].startswith("talk.mp4 1:40:00\tAgenda")
    assert "4 hits in 3 images" in outcome.stderr


def test_search_without_hits_counts_skipped_and_failed_files(tmp_path, caplog):
    output_directory = build_result(
        tmp_path, {"a.jpg": "sign", ("b.pdf", 0): OSError("corrupt"), ("b.pdf", 1): OSError("corrupt")}
    )
    run_search = json.loads((output_directory / "run.json").read_text())
    (output_directory / "run.json").write_text(json.dumps(run_search | {"summary": {"passed_over": 3}}))
    assert len(textloc.search(output_directory, "sign")) == 1
    assert not caplog.text
    assert textloc.search(output_directory, "absent").empty
    assert "3 skipped and 1 failed" in caplog.text
    assert "3 skipped and 1 failed" in CliRunner().invoke(app, ["search", str(output_directory), "absent"]).stderr


@pytest.mark.parametrize(
    ("parameter", "value"),
    [
        ("out", 5),
        ("query", 5),
        ("query", None),
        ("query", b"a"),
        ("query", {"a": 1}),
        ("query", ["a", 5]),
        ("limit", "3"),
        ("exact", "no"),
    ],
)
def test_wrong_type_is_rejected_by_parameter_name(tmp_path, parameter, value):
    with pytest.raises(textloc.TextlocError, match=f"^{parameter} must"):
        textloc.search(**{"out": build_result(tmp_path, {"a.jpg": "a"}), "query": "a", parameter: value})


def test_text_with_spaces_matches_as_several_words(search_texts):
    words = build_words("a b")
    words.text[:] = "Gare du", "Nord"
    assert search_texts("du nord", words) == [(0, "Gare du Nord", "exact")]


def test_hit_has_bounding_box_of_its_words(tmp_path):
    output_directory = build_result(tmp_path, {}, {"a.jpg": "x"}, {("b.tif", 1): "fresh rye bread"})
    (hit,) = textloc.search(output_directory, "rye br").to_dict("records")
    assert hit == {
        **{
            "image": "b.tif",
            "page": 1,
            "text": "rye bread",
            "match": "prefix",
            "word": 1,
            "n_words": 2,
            "gone": False,
            "video_start": pytest.approx(np.nan, nan_ok=True),
            "video_end": pytest.approx(np.nan, nan_ok=True),
        },
        **{"x0": 110, "y0": 10, "x1": 300, "y1": 40, "score": pytest.approx(0.6), "text_score": pytest.approx(0.8)},
    }
    assert list(textloc.search(output_directory, "absent").columns) == list(hit)


def test_query_is_literal_without_regex(search_texts):
    texts = "abc", "A.C", "C++", "(50%)", "_"
    assert search_texts("a.c", *texts) == [(1, "A.C", "exact")]
    assert search_texts(".*", *texts) == []
    assert search_texts("c++", *texts) == [(2, "C++", "exact")]
    assert search_texts("(50%", *texts) == [(3, "(50%)", "exact")]
    assert [text for _, text, _ in search_texts("^a.c$", *texts, regex=True)] == ["abc", "A.C"]


@pytest.mark.parametrize(
    ("query", "options"), [(" ", {}), ("x" * 201, {}), ("(", {"regex": True}), ("a", {"limit": -1})]
)
def test_invalid_query_is_rejected(search_texts, query, options):
    with pytest.raises(textloc.TextlocError):
        search_texts(query, "a", **options)


def test_unfinished_job_returns_latest_rows_with_warning(tmp_path, caplog):
    output_directory = build_result(
        tmp_path, {"a.jpg": "old sign", "b.jpg": "sign"}, {"a.jpg": "new sign"}, finished=False
    )
    assert list(textloc.search(output_directory, "sign")["image"]) == ["a.jpg", "b.jpg"]
    assert textloc.search(output_directory, "old").empty
    assert "has not finished" in caplog.text


def test_command_prints_json_or_sanitized_lines(tmp_path):
    output_directory = str(build_result(tmp_path, {"a\x1b[2J\n.jpg": "exit\x07", "b.jpg": "EXIT"}))
    hits = json.loads(CliRunner().invoke(app, ["search", output_directory, "exit", "--json"]).stdout)
    assert [(hit["image"], hit["text"]) for hit in hits] == [("b.jpg", "EXIT"), ("a\x1b[2J\n.jpg", "exit\x07")]
    assert json.loads(CliRunner().invoke(app, ["search", output_directory, "absent", "--json"]).stdout) == []
    assert CliRunner().invoke(app, ["search", output_directory, "exit"]).stdout.splitlines() == [
        "b.jpg\tEXIT\texact\t10,10,100,40",
        "a\ufffd[2J\ufffd.jpg\texit\ufffd\texact\t10,10,100,40",
    ]


def test_limit_preserves_order_and_total(tmp_path):
    partitions = [
        {f"{name}{partition_index}.jpg": text for name, text in (("b", "sign"), ("a", "signs"))}
        for partition_index in range(3)
    ]
    output_directory = build_result(tmp_path, *partitions[::-1])
    for limit in range(7):
        assert textloc.search(output_directory, "sign", limit=limit).equals(
            textloc.search(output_directory, "sign").head(limit)
        )
    assert (
        "6 hits in 6 images; these are the best 1"
        in CliRunner().invoke(app, ["search", str(output_directory), "sign", "--limit=1"]).stderr
    )


def test_hit_reports_deleted_file(tmp_path):
    output_directory = build_result(
        tmp_path, {"a.jpg": "sign", "b.jpg": "sign"}, extra_columns={"b.jpg": {"gone": True}}
    )
    assert list(textloc.search(output_directory, "sign")["gone"]) == [False, True]
    lines = CliRunner().invoke(app, ["search", str(output_directory), "sign"]).stdout.splitlines()
    assert [line.split("\t")[4:] for line in lines] == [[], ["gone"]]


def test_result_without_recognition_explains_empty_search(tmp_path, caplog):
    output_directory = build_result(tmp_path, {"a.jpg": "_ _"}, read=False)
    assert textloc.search(output_directory, "sign").empty
    assert "--no-read" in caplog.text
    assert (
        "--no-read"
        in CliRunner()
        .invoke(app, ["search", str(output_directory), "sign", "--html", str(output_directory / "a.html")])
        .stderr
    )
    assert "--no-read" in (output_directory / "a.html").read_text("utf-8")


@pytest.mark.parametrize("seed", range(3))
def test_scattered_pages_equal_intersection_of_word_searches(tmp_path, seed):
    random = np.random.default_rng(seed)
    vocabulary, weights = ["harbour", "H.arbour", "ferry", "ferry.", "t0p", "_", "x"], [1, 1, 10, 10, 20, 8, 250]
    texts = (" xx xx ".join(random.choice(vocabulary, 3, p=np.divide(weights, 300))) for _ in range(400))
    pages = {f"{index}.jpg": text for index, text in enumerate(texts)} | {"last.jpg": "t0p xx xx ferry xx xx harbour"}
    output_directory = build_result(tmp_path, pages, row_group_size=1000)
    for terms in ["harbour", "ferry"], ["top", "ferry", "harbour"], ["top", "ferry"]:
        expected = set.intersection(*(set(textloc.search(output_directory, term)["image"]) for term in terms))
        assert set(textloc.search(output_directory, " ".join(terms))["image"]) == expected


def test_unencodable_hit_is_escaped(tmp_path):
    build_result(tmp_path, {"a.jpg": "Café"})
    command = [sys.executable, "-m", "textloc", "search", tmp_path, "cafe"]
    assert rb"Caf\xe9" in subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "ascii"})
