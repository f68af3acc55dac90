"""A model with a truncated or corrupt file does not load, with checksums and in format 1."""

import re
import shutil
from pathlib import Path

import pytest

from rehear.data_contracts.errors import RehearError
from rehear.models import Pipeline
from rehear.models.pipeline.integrity import write_checksums

FORMAT_1_DIRECTORY = Path(__file__).parents[1] / "data/format-1"


def copy_model(name, directory, *, has_checksums):
    directory = shutil.copytree(FORMAT_1_DIRECTORY / name, directory / "model")
    for network_directory in filter(Path.is_dir, directory.iterdir()) if has_checksums else ():
        write_checksums(network_directory)
    return directory


def assert_load_names_file(model_directory, path):
    with pytest.raises(RehearError, match=f"^{re.escape(str(path))}: "):
        Pipeline.load(model_directory, threads=1)


@pytest.mark.parametrize("has_checksums", [False, True])
@pytest.mark.parametrize("name", ["t5-model", "gpt2-model"])
def test_load_names_any_truncated_file(tmp_path, name, has_checksums):
    directory = copy_model(name, tmp_path, has_checksums=has_checksums)
    for path in [path for path in directory.rglob("*.*") if path.name != "README.md"]:
        content = path.read_bytes()
        line_end = content.rfind(b"\n", 0, -2) + 1
        for size in {0, len(content) // 2, line_end, len(content) - 2}:
            path.write_bytes(content[:size])
            assert_load_names_file(directory, path)
        path.write_bytes(content)
    Pipeline.load(directory, threads=1)


@pytest.mark.parametrize("file_name", ["tracker/int8/model.bin", "corrector/int8/vmap.txt", "tracker/tracker.json"])
def test_load_names_a_file_with_one_flipped_bit(tmp_path, file_name):
    directory = copy_model("t5-model", tmp_path, has_checksums=True)
    content = bytearray((directory / file_name).read_bytes())
    content[len(content) // 2] ^= 1
    (directory / file_name).write_bytes(content)
    assert_load_names_file(directory, directory / file_name)


def test_load_requires_complete_export_but_no_unused_weights(tmp_path):
    directory = copy_model("t5-model", tmp_path, has_checksums=True)
    (directory / "tracker/model.safetensors").unlink()
    Pipeline.load(directory, threads=1)
    (directory / "tracker/int8/vmap.txt").unlink()
    assert_load_names_file(directory, directory / "tracker/int8/vmap.txt")


def test_load_rejects_names_file_with_other_content(tmp_path):
    directory = copy_model("t5-model", tmp_path, has_checksums=False)
    (directory / "names.json").write_text('{"id": "a", "turns": []}')
    assert_load_names_file(directory, directory / "names.json")
