import csv
import io

from rehear.data_contracts.dialogues import Turn
from rehear.tasks.report.examples import diff_words, select_example_turns
from rehear.tasks.report.tables import MetricCell, Table
from support.factories import make_dialogue, make_turn

TABLE = Table(
    "t",
    "T",
    "95% of it",
    ["System", "WER"],
    [["=1+1 | <b> a_b\\", MetricCell(24.567, (23.01, 25.96), 0.2, 24.11)], ["not run", MetricCell(published=9)]],
)


def test_markdown_and_latex_escape_special_characters():
    assert r"| =1+1 \| \<b\> a\_b\\ | 24.57 ± 0.20 [23.0, 26.0] (24.11) |" in TABLE.format_markdown()
    assert r"=1+1 \textbar{} \textless{}b\textgreater{} a\_b\textbackslash{} & 24.57 $\pm$ 0.20" in TABLE.format_latex()
    assert r"95\% of it" in TABLE.format_latex()


def test_csv_splits_metric_cells_and_escapes_formulas():
    assert list(csv.reader(io.StringIO(TABLE.format_csv()))) == [
        ["System", "WER", "WER low", "WER high", "WER seed deviation", "WER published"],
        ["'=1+1 | <b> a_b\\", "24.57", "23.01", "25.96", "0.20", "24.11"],
        ["not run", "", "", "", "", "9.00"],
    ]


def test_diff_words_labels_spans_with_edit_operations():
    assert diff_words("i want a thai restaurant now", "uh i want a tie restaurant") == [
        ("insert", "uh"),
        ("equal", "i want a"),
        ("substitute", "tie"),
        ("equal", "restaurant"),
        ("delete", "now"),
    ]
    assert diff_words("", "uh") == [("insert", "uh")]


def test_select_example_turns_returns_improved_and_degraded_turns():
    turns = make_turn("tie", user="thai"), make_turn("bye", user="bye"), make_turn("no", user="no"), make_turn("x")
    prediction = make_dialogue(*(Turn(user=text) for text in ("thai", "buy", "no", "y")))
    examples_by_outcome = select_example_turns([make_dialogue(*turns)], {"system": [prediction]})
    locations = {outcome: [e.location for e in examples] for outcome, examples in examples_by_outcome.items()}
    assert locations == {"improved": ["d1, turn 0"], "degraded": ["d1, turn 1"]}
