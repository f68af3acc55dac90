import importlib
import sys
from itertools import count

import pytest

from rehear.tasks.steps.data import ingest_corpus
from rehear.tasks.steps.scoring import score_predictions
from rehear.tasks.steps.training import train_multitask
from rehear.tasks.store import code_digest

SOURCE_FILES = {
    "tasks/steps.py": """
from ..models.unused import other
from ..models.constants import SIZE
LIMIT = 3

def add_constants():
    return LIMIT + SIZE

def run_step():
    "Return the sum."
    from ..models import lazy
    return add_constants() + lazy.get_inner()

def run_other_step():
    return other + 100
""",
    "models/constants.py": "SIZE = 5\nWIDTH = 9",
    "models/unused.py": "other = 7",
    "models/lazy.py": "from .deep import inner\ndef get_inner():\n    'Return inner.'\n    return inner  # a comment",
    "models/deep/__init__.py": "from .leaf import inner",
    "models/deep/leaf.py": "from ..constants import SIZE\ninner = 11",
}
PACKAGE_INDICES = count()


@pytest.fixture
def code_collector(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)

    def collect_modified_code(old="", new=""):
        package = f"sample{next(PACKAGE_INDICES)}"
        assert any(old in source for source in SOURCE_FILES.values())
        for name, source in SOURCE_FILES.items():
            (tmp_path / package / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / package / name).write_text(source.replace(old, new))
        importlib.invalidate_caches()
        code = code_digest.collect_reachable_code(importlib.import_module(f"{package}.tasks.steps").run_step)
        assert f"{package}.models.lazy" not in sys.modules
        return list(code.values())

    return collect_modified_code


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("add_constants() +", "add_constants() -"),
        ("LIMIT +", "LIMIT *"),
        ("= 3", "= 4"),
        ("= 5", "= 6"),
        ("= 11", "= 12"),
    ],
)
def test_digest_changes_with_reachable_code(code_collector, old, new):
    assert code_collector(old, new) != code_collector()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("a comment", "another comment"),
        ("the sum", "the total"),
        ("Return inner.", "Get inner."),
        (" = 5", "=(5)"),
        ("100", "1"),
        ("= 7", "= 8"),
    ],
)
def test_digest_ignores_comments_formatting_and_unreachable_code(code_collector, old, new):
    assert code_collector(old, new) == code_collector()


def test_digest_changes_with_import_target(code_collector):
    assert code_collector("models.constants import SIZE", "models.constants import WIDTH as SIZE") != code_collector()


def test_training_digest_excludes_decoding_scoring_and_reports():
    modules = set(code_digest.collect_reachable_code(train_multitask.function))
    assert {
        "models/training/trainer.py",
        "models/modeling/batching.py",
        "models/modeling/act_serialization.py",
    } <= modules
    assert not [name for name in modules if name.startswith(("models/decoding", "models/scoring", "tasks/report"))]
    assert "data_contracts/readers/dstc2.py" in code_digest.collect_reachable_code(ingest_corpus.function)
    assert "models/text/normalization.py" in code_digest.collect_reachable_code(score_predictions.function)
