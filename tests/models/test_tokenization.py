from functools import cache

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from tokenizers import Tokenizer

from rehear.data_contracts.errors import RehearError
from rehear.models.modeling.tokenization import SPECIAL_TOKENS, LosslessTokenizer, TokenizerSpec

EDGE_CASES = ["<|end|>", "</s>", "<|endoftext|>", "<extra_id_0>", "[SEP]", "%41", "%", " ", "▁", "e\u0301", " .", "n't"]


@cache
def load_tokenizer(name):
    tokenizer = Tokenizer.from_pretrained(name)
    tokenizer.add_special_tokens(list(SPECIAL_TOKENS))
    spec = TokenizerSpec(tokenizer.get_vocab_size(), positions=512, opening=(), end=tokenizer.token_to_id("<|end|>"))
    return LosslessTokenizer(tokenizer, spec)


@pytest.mark.parametrize("name", ["openai-community/gpt2", "google-t5/t5-small"])
@given(text=st.lists(st.sampled_from(EDGE_CASES) | st.text(max_size=6), max_size=6).map("".join))
@example(text="café münchen {łódź} <sep> ½ ﬁ 東京 🙂 100%")
def test_text_round_trips_without_producing_delimiter_tokens(name, text):
    tokenizer = load_tokenizer(name)
    tokens = tokenizer.encode(text)
    assert tokenizer.decode(tokens) == " ".join(text.split())
    assert tokenizer.delimiter_ids.isdisjoint(tokens)


@pytest.mark.parametrize("name", ["openai-community/gpt2", "google-t5/t5-small"])
def test_ascii_sentence_matches_pretrained_tokenization(name):
    text = "Hello , what's the price range? It is 5:30."
    expected = Tokenizer.from_pretrained(name).encode(" " + text, add_special_tokens=False).ids
    assert load_tokenizer(name).encode(text) == tuple(expected)


def test_load_rejects_newer_format_version(tmp_path):
    load_tokenizer("openai-community/gpt2").save(tmp_path)
    assert LosslessTokenizer.load(tmp_path).spec == load_tokenizer("openai-community/gpt2").spec
    (tmp_path / "rehear.json").write_text('{"format_version": 2}')
    with pytest.raises(RehearError, match="unsupported format version 2, expected 1"):
        LosslessTokenizer.load(tmp_path)
