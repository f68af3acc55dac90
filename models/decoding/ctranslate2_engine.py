"""Generates with a CTranslate2 export, whose vocabulary consists of token IDs with type offsets, as strings."""

import ctypes
import json
import mmap
import os
from collections.abc import Hashable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Lock
from typing import Any
from weakref import WeakSet

import ctranslate2

from ...data_contracts.config.decoding import SearchConfig
from .. import hardware
from ..modeling.tokenization import Tokens
from .engine import GenerationOutput

VOCABULARY_MAP_FILE = "vmap.txt"

_CAN_FORK = hasattr(os, "fork")
_engines: WeakSet["CTranslate2Engine"] = WeakSet()


def write_vocabulary_map(tokens: Iterable[int], vocabulary_size: int, path: Path) -> None:
    """Write a CTranslate2 vocabulary map that allows `tokens` always, and any other token only if the prompt has it."""
    allowed_tokens = set(tokens)
    copy_rules = (f"{token}\t{token}" for token in range(vocabulary_size) if token not in allowed_tokens)
    path.write_text("\n".join(["\t" + " ".join(map(str, sorted(allowed_tokens))), *copy_rules, ""]))


class CTranslate2Engine:
    """Implements a thread-safe `Engine`. Except in sampling, a prompt's output does not depend on its batch.

    A vocabulary map restricts the output layer to the allowed tokens plus the prompt's tokens, so an unseen name can
    always be copied.

    CTranslate2's worker threads do not exist in a forked child, so the child loads its own model on first use.
    """

    def __init__(self, export_directory: Path, threads: int | None = None) -> None:
        self._directory, self._thread_count = export_directory, threads or hardware.get_thread_count()
        self._is_seq2seq = "decoder_start_token" in json.loads((export_directory / "config.json").read_text())
        map_path = export_directory / VOCABULARY_MAP_FILE
        vocabulary_map = map_path.read_text() if map_path.exists() else ""
        self._allowed_tokens = frozenset(map(int, vocabulary_map.partition("\n")[0].split()))
        self._model, self._lock = self._load_model(), Lock()
        # A mapping pins a file's inode, so a child loads these weights even if the directory has been replaced.
        paths = filter(_has_content, export_directory.iterdir()) if _CAN_FORK else ()
        self._mappings = {path.name: _map_file(path) for path in paths}
        _engines.add(self)

    def set_seed(self, seed: int) -> None:
        if self._is_seq2seq:
            self._thread_count = 1  # Otherwise the samples would depend on the assignment of batches to workers.
        # A worker thread reads the seed only when it first samples, so reload the model to start new workers.
        ctranslate2.set_random_seed(seed)
        self._model = self._load_model()

    def generate(
        self, prompts: Sequence[Tokens], search: SearchConfig, max_new_tokens: int, end_id: int
    ) -> list[GenerationOutput]:
        options = {
            "beam_size": search.width if search.method == "beam" else 1,
            "num_hypotheses": search.width if search.consensus else 1,
            "sampling_topk": search.width if search.method == "top-k" else 1,
            "length_penalty": 0,
            "end_token": [end_id],
            "return_end_token": True,
            "return_scores": True,
        }
        if self._is_seq2seq:
            options |= {"max_input_length": 0, "min_decoding_length": 0, "max_decoding_length": max_new_tokens}
        else:
            options |= {"max_length": max_new_tokens, "include_prompt_in_result": False}
        keys = [self._get_batch_key(prompt, search) for prompt in prompts]
        futures = {
            key: iter(self._submit_batch([p for p, k in zip(prompts, keys, strict=True) if k == key], options))
            for key in dict.fromkeys(keys)
        }
        outputs = [self._collect_output(next(futures[key])) for key in keys]
        for index, prompt in enumerate(prompts if self._allowed_tokens and len(prompts) > 1 else ()):
            # A batch allows the tokens of all its prompts. Regenerate an output that used another prompt's token.
            if not self._allowed_tokens.issuperset(set(outputs[index].tokens).difference(prompt)):
                outputs[index] = self._collect_output(self._submit_batch([prompt], options)[0])
        return outputs

    def score_outputs(self, prompt: Tokens, outputs: Sequence[Tokens]) -> list[float]:
        source, targets = list(map(str, prompt)), [list(map(str, output)) for output in outputs]
        if self._is_seq2seq:
            # CTranslate2 appends the export's placeholder EOS token to each target, and scores it too.
            results = self._model.score_batch([source] * len(targets), targets, max_input_length=0)
            return [sum(result.log_probs[:-1]) for result in results]
        results = self._model.score_batch([source + target for target in targets], max_input_length=0)
        return [sum(result.log_probs[len(source) - 1 :]) for result in results]

    def _get_batch_key(self, prompt: Tokens, search: SearchConfig) -> Hashable:
        """Return a key such that prompts with equal keys yield the same tokens batched as unbatched.

        Padding changes the last bit of a sum, which int8 rounding can amplify into a different token, and it can make
        a causal model's beam search miss an immediate EOS. Beam scores also depend on the set of allowed tokens.
        """
        if search.method == "top-k":
            return None
        has_restricted_beams = self._allowed_tokens and search.method == "beam"
        return len(prompt), frozenset(prompt) - self._allowed_tokens if has_restricted_beams else None

    def _submit_batch(self, prompts: Sequence[Tokens], options: dict[str, Any]) -> Any:
        model, batch = self._get_model(), [list(map(str, prompt)) for prompt in prompts]
        if self._is_seq2seq:
            return model.translate_batch(batch, use_vmap=bool(self._allowed_tokens), asynchronous=True, **options)
        return model.generate_batch(batch, asynchronous=True, **options)

    def _collect_output(self, future: Any) -> GenerationOutput:
        result = future.result()
        hypotheses = result.hypotheses if self._is_seq2seq else result.sequences_ids
        best, *alternatives = zip((tuple(map(int, tokens)) for tokens in hypotheses), result.scores, strict=True)
        return GenerationOutput(*best, tuple(alternatives))

    def _get_model(self) -> Any:
        with self._lock:
            if self._model is None:
                files = {name: mapping[: mapping.size()] for name, mapping in self._mappings.items()}
                # The thread that forked refers to the parent's OpenMP thread pool, so load in a new thread.
                with ThreadPoolExecutor(1) as executor:
                    self._model = executor.submit(self._load_model, files).result()
            return self._model

    def _load_model(self, files: dict[str, bytes] | None = None) -> Any:
        if not self._is_seq2seq:
            return ctranslate2.Generator(str(self._directory), intra_threads=self._thread_count, files=files)
        # T5-small's matrix products are slower on two threads than on one, so parallelize across batches instead.
        return ctranslate2.Translator(
            str(self._directory), inter_threads=self._thread_count, intra_threads=1, max_queued_batches=-1, files=files
        )


def _has_content(path: Path) -> bool:
    return path.is_file() and path.stat().st_size > 0


def _map_file(path: Path) -> mmap.mmap:
    with path.open("rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def _discard_inherited_models() -> None:
    for engine in _engines:
        # The destructor would block on the parent's worker threads, also at interpreter exit, so leak a reference.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(engine._model))
        engine._model, engine._lock = None, Lock()


if _CAN_FORK:
    os.register_at_fork(after_in_child=_discard_inherited_models)
