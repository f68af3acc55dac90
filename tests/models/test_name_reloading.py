import pytest

from rehear.data_contracts.errors import RehearError
from rehear.data_contracts.name_dictionary import DictionaryEntry, write_dictionary
from rehear.data_contracts.readers.name_lists import read_name_list
from rehear.models.serving.name_reloading import ReloadingPipeline
from support.stubs import make_stub_pipeline

UTTERANCE = "from rose pine to nature eeta"


def create_source(*paths):
    return ReloadingPipeline(lambda names: make_stub_pipeline(listed_names=names), read_name_list, paths)


def reload_and_hear(source):
    for _ in range(2):
        source.reload_names()
    return source.pipeline.start().hear(UTTERANCE).transcript


@pytest.fixture
def path(tmp_path):
    (tmp_path / "names.txt").write_text("Rosepine\n")
    return tmp_path / "names.txt"


def test_changed_list_replaces_previous_names(path):
    source = create_source(path)
    assert reload_and_hear(source) == "from Rosepine to nature eeta"
    path.write_text("Naturita\n\n")
    assert reload_and_hear(source) == "from rose pine to Naturita"


def test_relinked_dictionary_is_reloaded(tmp_path):
    for name in ("Rosepine", "Naturita"):
        write_dictionary([DictionaryEntry(name, "town", "list")], tmp_path / f"{name}.parquet")
    (link := tmp_path / "names.parquet").symlink_to("Rosepine.parquet")
    source = create_source(link)
    link.unlink()
    link.symlink_to("Naturita.parquet")
    assert reload_and_hear(source) == "from rose pine to Naturita"


@pytest.mark.parametrize("content", [b"", b"\xff\xfe\xfd", None], ids=["empty", "not UTF-8", "deleted"])
def test_invalid_list_retains_previous_names_until_it_is_fixed(path, content, caplog):
    source = create_source(path)
    path.unlink() if content is None else path.write_bytes(content)
    assert reload_and_hear(source) == reload_and_hear(source) == "from Rosepine to nature eeta"
    assert source.invalid_paths == {path}
    assert caplog.text.count("reload failed") == 1
    path.write_text("Naturita\n")
    assert reload_and_hear(source) == "from rose pine to Naturita"
    assert not source.invalid_paths


def test_invalid_list_does_not_block_reload_of_another(path):
    (other_path := path.with_name("other.txt")).write_text("Zennor\n")
    source = create_source(path, other_path)
    path.write_text("")
    other_path.write_text("Naturita\n")
    assert reload_and_hear(source) == "from Rosepine to Naturita"


def test_list_is_not_loaded_while_it_is_being_written(path):
    source = create_source(path)
    previous_pipeline = source.pipeline
    for content in ("Nat", "Naturita\nRo"):
        path.write_text(content)
        source.reload_names()
    assert source.pipeline is previous_pipeline


def test_invalid_list_at_startup_raises(path):
    path.write_text("")
    with pytest.raises(RehearError, match="no names found"):
        create_source(path)
