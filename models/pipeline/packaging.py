"""Assembles a model directory, its name dictionary and its vocabulary maps."""

import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from string import ascii_lowercase, digits, punctuation
from tempfile import TemporaryDirectory

from ...data_contracts.atomic_files import restrict_to_owner
from ...data_contracts.dialogues import Dialogue
from ...data_contracts.model_directory import CORRECTOR, CTRANSLATE2_DIRECTORY, TRACKER, ModelNames
from ...data_contracts.output_paths import MODEL_DIRECTORY
from ...data_contracts.slot_values import group_values_by_slot, list_turn_slot_values
from ..decoding.ctranslate2_engine import VOCABULARY_MAP_FILE, write_vocabulary_map
from ..modeling.act_serialization import linearize_acts
from ..modeling.tokenization import LosslessTokenizer
from ..text.normalization import normalize_text, split_words
from ..text.private_data import has_private_data, is_common_word, is_private_slot, is_private_value
from ..tracker.prompts import fold_value, load_prompts
from .integrity import write_checksums

ModelPaths = Mapping[str, tuple[Path, Path]]
"""Maps each model's name to its training output directory and its CTranslate2 export."""

_TRAINING_FILES = ("manifest.json", "history.json")
_MAX_VOCABULARY_TURNS = 50_000


def assemble_model_directory(
    model_paths: ModelPaths, overlays: Iterable[Path], output_directory: Path, copy_file: Callable[[str, str], object]
) -> None:
    """Copy the weights to `output_directory`, then the contents of each directory in `overlays`."""
    directories = [
        (path, output_directory / name / subdirectory)
        for name, paths in model_paths.items()
        for path, subdirectory in zip(paths, ("", CTRANSLATE2_DIRECTORY), strict=True)
    ]
    ignore = shutil.ignore_patterns(*_TRAINING_FILES)
    for source, target in [*directories, *((overlay, output_directory) for overlay in overlays)]:
        shutil.copytree(source, target, ignore=ignore, copy_function=copy_file, dirs_exist_ok=True)


@contextmanager
def replace_model_directory(output_directory: Path) -> Iterator[Path]:
    """Yield a staging directory, then add checksums and rename it, so that readers see a complete version.

    Unrelated files in `output_directory` are preserved. An exception leaves it unchanged.
    """
    output_directory = output_directory.resolve()
    with TemporaryDirectory(dir=output_directory.parent, prefix=f".{output_directory.name}-") as temporary_directory:
        staging_directory, old_directory = Path(temporary_directory, "new"), Path(temporary_directory, "old")
        staging_directory.mkdir()
        yield staging_directory
        for network_directory in filter(Path.is_dir, staging_directory.iterdir()):
            write_checksums(network_directory)
        restrict_to_owner(staging_directory)  # its names and weights derive from dialogue logs
        try:
            if output_directory.exists():
                _copy_user_files(output_directory, staging_directory)
                output_directory.rename(old_directory)
            staging_directory.rename(output_directory)
        finally:
            # After an interrupt between the two renames, the cleanup would otherwise delete both versions.
            if old_directory.exists() and not output_directory.exists():
                old_directory.rename(output_directory)


def _copy_user_files(model_directory: Path, target_directory: Path) -> None:
    for path in (path for path in model_directory.iterdir() if not MODEL_DIRECTORY.is_entry_name(path.name)):
        path.copy_into(target_directory, follow_symlinks=False, preserve_metadata=True)


def collect_model_names(
    listed_names: Mapping[str, Sequence[str]], dialogues: Sequence[Dialogue], name_slots: Mapping[str, Sequence[str]]
) -> ModelNames:
    """Return the listed names, and the values of `name_slots` that are listed or contain no private data."""
    values, labels = group_values_by_slot(dialogues), dict[str, list[str]]()
    listed = {normalize_text(name) for names in listed_names.values() for name in names}
    for slot, (entity_type, *_) in name_slots.items():
        public = (v for v in values.get(slot, ()) if not is_private_value(slot, v) or normalize_text(v) in listed)
        labels[entity_type] = list(dict.fromkeys([*labels.get(entity_type, ()), *public]))
    return ModelNames(listed={entity_type: list(names) for entity_type, names in listed_names.items()}, labels=labels)


def write_vocabulary_maps(
    model_paths: ModelPaths, dialogues: Sequence[Dialogue], uses_beam_search: bool, output_directory: Path
) -> None:
    """Write the tokens that each exported model may generate in addition to those of its prompt.

    A map lists every single character, and the tokens of the training transcripts and annotations except those of
    private data. Beam searches share a batch only if their prompts add the same tokens, so `uses_beam_search` also
    lists the training inputs.
    """
    turns = [turn for dialogue in dialogues for turn in dialogue.turns][:_MAX_VOCABULARY_TURNS]
    targets = {text for turn in turns for text in (normalize_text(turn.user or ""), linearize_acts(turn.acts or ""))}
    targets |= {fold_value(value) for d in dialogues for turn in d.turns for _, value in list_turn_slot_values(turn)}
    targets |= {f"{character} q{character}" for character in ascii_lowercase + digits + punctuation}
    targets |= {f"system: user: {hour}:{minute:02} am pm" for hour in range(24) for minute in range(60)}
    inputs = (text for turn in turns if uses_beam_search for text in (turn.system, *(h.text for h in turn.hypotheses)))
    corrector_texts = targets | set(map(normalize_text, inputs))
    values = group_values_by_slot(dialogues)
    private_value_words = {w for slot in values if is_private_slot(slot) for v in values[slot] for w in split_words(v)}
    for name, (model_directory, export_directory) in model_paths.items():
        if any((export_directory / file).exists() for file in ("source_vocabulary.json", "shared_vocabulary.json")):
            tokenizer = LosslessTokenizer.load(model_directory)
            words = {word for text in (corrector_texts if name == CORRECTOR else targets) for word in text.split()}
            private_words = {word for word in words if _is_private_word(word, private_value_words)}
            tokens = {token for word in words - private_words for token in tokenizer.encode(word)}
            if any(character.isdigit() for word in private_words for character in word):
                # Spoken digits are not in the prompt. Listing every numeric token reveals none of the numbers.
                tokens.update(t for t in range(tokenizer.spec.vocabulary) if tokenizer.decode((t,)).isdecimal())
            if name == TRACKER:
                prompts = load_prompts(model_directory)
                tokens.update(prompts.build_target({}, dict.fromkeys(prompts.config.slots, "none")))
            if name == TRACKER or tokenizer.has_delimiter_tokens:
                tokens.update(tokenizer.special_token_ids.values())
            map_path = output_directory / name / CTRANSLATE2_DIRECTORY / VOCABULARY_MAP_FILE
            map_path.parent.mkdir(parents=True)
            write_vocabulary_map([*tokens, *tokenizer.add_special_tokens(())], tokenizer.spec.vocabulary, map_path)


def _is_private_word(word: str, private_value_words: set[str]) -> bool:
    if word in private_value_words and len(word) > 2:
        return not is_common_word(word, dialogue_count=2)
    return has_private_data(word)
