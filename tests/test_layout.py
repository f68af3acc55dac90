"""The import rules between packages and layers, and the libraries that each entry point loads."""

import ast
from importlib.util import resolve_name
from math import inf
from pathlib import Path

import pytest

from support.imports import list_imported_modules

ROOT = Path(__file__).parent.parent
MAY_IMPORT = {
    "data_contracts": set(),
    "crawlers": {"data_contracts"},
    "models": {"data_contracts"},
    "tasks": {"data_contracts", "crawlers", "models"},
    "flows": {"data_contracts", "models", "tasks"},
}
MUST_NOT_IMPORT = {
    "data_contracts": {"torch", "transformers", "prefect"},
    "crawlers": {"prefect"},
    "models": {"prefect"},
}
# A package of models/ imports only from earlier layers.
MODEL_LAYERS = [
    {"hardware", "progress"},
    {"text", "modeling"},
    {"scoring", "decoding", "training", "speech"},
    {"repair"},
    {"preprocessing", "augmentation"},
    {"corrector", "tracker", "multitask"},
    {"pipeline"},
    {"evaluation", "serving"},
]


def find_forbidden_imports(source, package):
    top_package, violations = package.split(".")[1], []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom) and node.level:
            base = resolve_name("." * node.level + (node.module or ""), package)
            imported = {f"{base}.{alias.name}".split(".")[1] for alias in node.names}
            violations += imported - {top_package} - MAY_IMPORT[top_package]
        elif isinstance(node, ast.Import | ast.ImportFrom):
            names = [node.module] if isinstance(node, ast.ImportFrom) else [alias.name for alias in node.names]
            # An absolute import of project code would also bypass the cache's code digest.
            banned = {"rehear", *MAY_IMPORT, *MUST_NOT_IMPORT.get(top_package, ())}
            violations += {name.partition(".")[0] for name in names} & banned
    return violations


@pytest.mark.parametrize("top_package", MAY_IMPORT)
def test_packages_import_only_allowed_packages(top_package):
    files = list((ROOT / top_package).rglob("*.py"))
    assert files
    for file in files:
        assert not find_forbidden_imports(
            file.read_text(), ".".join(["rehear", *file.relative_to(ROOT).parent.parts])
        ), file


def test_import_check_detects_each_violation_type():
    source = "from ... import flows\ndef f():\n from ...tasks.store import Store\n import prefect.x, rehear"
    assert sorted(find_forbidden_imports(source, "rehear.models.scoring")) == ["flows", "prefect", "rehear", "tasks"]


def find_layer_violations(source, package, importer):
    layer_indices = {name: index for index, layer in enumerate(MODEL_LAYERS) for name in layer}
    imported = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom) and node.level:
            base = resolve_name("." * node.level + (node.module or ""), package)
            paths = [f"{base}.{alias.name}".split(".") for alias in node.names]
            imported |= {path[2] for path in paths if path[1] == "models"}
    # A name without a layer is an import through the public facade.
    return {name for name in imported - {importer} if layer_indices.get(name, inf) >= layer_indices[importer]}


def test_model_packages_import_only_earlier_layers():
    files = set((ROOT / "models").rglob("*.py")) - {ROOT / "models/__init__.py"}
    assert files
    for file in files:
        path = file.relative_to(ROOT).with_suffix("")
        assert not find_layer_violations(file.read_text(), ".".join(["rehear", *path.parent.parts]), path.parts[1]), (
            file
        )


def test_layer_check_detects_later_sibling_and_facade_imports():
    source = (
        "from .. import hardware, Pipeline\nfrom ..text import edits\nfrom ..speech import a\nfrom ..repair.b import c"
    )
    assert find_layer_violations(source, "rehear.models.scoring", "scoring") == {"Pipeline", "speech", "repair"}


def test_training_and_decoding_import_without_orchestration_libraries():
    blocked = ["prefect", "datasets", "rapidfuzz", "jiwer", "ctranslate2", "pydantic"]
    modules = [
        "training.trainer",
        "modeling.loading",
        "multitask.dataset",
        "decoding.transformers_engine",
        "training.finetune",
        "modeling.unpadded_t5",
    ]
    code = f"import sys\nsys.modules.update(dict.fromkeys({blocked}))\n"
    assert "accelerate" in list_imported_modules(code + "\n".join(f"import rehear.models.{name}" for name in modules))


def test_ctranslate2_engine_and_flow_do_not_import_torch():
    modules = ["models.decoding.ctranslate2_engine", "models.multitask.inference", "flows.dstc2"]
    assert "torch" not in list_imported_modules("\n".join(f"import rehear.{name}" for name in modules))


def test_help_and_score_do_not_import_torch_or_prefect(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"id": "a", "turns": [{"asr": "to", "user": "two"}]}')
    commands = [["--help"], ["run", "--help"], ["score", str(tmp_path / "a.jsonl")], ["store", "ls"]]
    loaded = list_imported_modules(
        f"from rehear.flows.cli import app\nfor a in {commands}: app(a, standalone_mode=False)"
    )
    assert "jiwer" in loaded
    assert not loaded & {"torch", "prefect", "transformers", "pandas"}


def test_flow_import_disables_telemetry():
    code = """
import os
for name in ("DO_NOT_TRACK", "PREFECT_SERVER_ANALYTICS_ENABLED", "HF_HUB_DISABLE_TELEMETRY", "PREFECT_HOME"):
    del os.environ[name]
import rehear.flows.dstc2
from huggingface_hub.constants import HF_HUB_DISABLE_TELEMETRY
from prefect.settings import get_current_settings
assert HF_HUB_DISABLE_TELEMETRY and os.environ["DO_NOT_TRACK"] == "1"
assert not get_current_settings().server.analytics_enabled
assert get_current_settings().home.is_relative_to(os.environ["REHEAR_HOME"])
"""
    assert "prefect" in list_imported_modules(code)
