"""Builds the `rehear-runtime` wheel from the source and the metadata of `rehear`."""

import ast
import re
import shutil
import tomllib
from importlib import metadata
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from ftfy.fixes import uncurl_quotes
from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.metadata.plugin.interface import MetadataHookInterface
from packaging.requirements import Requirement

ROOT = Path(__file__).resolve().parent.parent
PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
VENDORED_WORDFREQ = "rehear._vendor.wordfreq"
WORDFREQ_REFERENCE = re.compile(r'(?m)(^ *from |\bfiles\(")wordfreq\b')


class RuntimeMetadataHook(MetadataHookInterface):
    def update(self, fields: dict[str, Any]) -> None:
        project = PYPROJECT["project"]
        requirements = {Requirement(line).name: line for line in project["dependencies"]}
        wordfreq_requirements = [
            line for line in metadata.requires("wordfreq") or () if "extra ==" not in line and "ftfy" not in line
        ]
        fields |= {key: project[key] for key in ("version", "requires-python", "scripts")}
        # The additions are for wordfreq's code and data, and for the lexicon.
        fields["license"] = f"{project['license']} AND Apache-2.0 AND CC-BY-SA-4.0 AND BSD-2-Clause"
        fields["dependencies"] = [requirements[name] for name in self.config["dependencies"]] + wordfreq_requirements
        fields["optional-dependencies"] = {
            **{extra: project["optional-dependencies"][extra] for extra in self.config["inherited-extras"]},
            **{extra: [requirements[name] for name in names] for extra, names in self.config["new-extras"].items()},
        }


class RuntimeBuildHook(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._staging_directory = Path(mkdtemp())
        for package, directory in PYPROJECT["tool"]["setuptools"]["package-dir"].items():
            target = self._staging_directory.joinpath(*package.split("."))
            shutil.copytree(ROOT / directory, target, ignore=shutil.ignore_patterns("__pycache__", ".*"))
        vendor_wordfreq(self._staging_directory)
        shutil.copy(ROOT / "LICENSE", self._staging_directory / "rehear")
        build_data["force_include"][str(self._staging_directory / "rehear")] = "rehear"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        shutil.rmtree(self._staging_directory)


def vendor_wordfreq(staging_directory: Path) -> None:
    """Copy wordfreq with only the word lists that rehear reads, which saves 56 MB, and redirect references to it."""
    target = staging_directory.joinpath(*VENDORED_WORDFREQ.split("."))
    (target / "data").mkdir(parents=True)
    word_lists = {"large_en.msgpack.gz", *(f"small_{code}.msgpack.gz" for code in ("en", *read_detected_languages()))}
    for file in metadata.files("wordfreq") or ():
        if file.match("wordfreq/*.py") or file.name in word_lists:
            shutil.copy(str(file.locate()), target.parent / file)
        elif file.name in ("LICENSE.txt", "METADATA"):  # METADATA credits the sources of the data
            shutil.copy(str(file.locate()), target)
    inline_ftfy(target / "tokens.py")
    for path in staging_directory.rglob("*.py"):
        source = path.read_text(encoding="utf-8")
        path.write_text(WORDFREQ_REFERENCE.sub(rf"\1{VENDORED_WORDFREQ}", source), encoding="utf-8")


def read_detected_languages() -> list[str]:
    source = (ROOT / "models/text/language_detection.py").read_text(encoding="utf-8")
    [languages] = re.findall(r"(?m)^_LANGUAGES = (\([^)]*\))", source)
    return list(ast.literal_eval(languages))


def inline_ftfy(path: Path) -> None:
    """Replace wordfreq's only import from ftfy, a character mapping, with its table. That saves 7 MB."""
    table = {code: text for code in range(0x10000) if (text := uncurl_quotes(chr(code))) != chr(code)}
    before, after = path.read_text(encoding="utf-8").split("from ftfy.fixes import uncurl_quotes")
    definition = f"uncurl_quotes = lambda text: text.translate({table})  # modified for rehear-runtime"
    path.write_text(before + definition + after, encoding="utf-8")
