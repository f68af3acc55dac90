"""Factories for small corpora and tiny real models."""

import inspect
import json
import random
import string
import tarfile
from dataclasses import replace

from rehear.data_contracts.acts import parse_acts
from rehear.data_contracts.dialogues import Dialogue, Hypothesis, Turn

FOODS = {"thai": "tie", "greek": "creek", "korean": "career", "indian": "in the end"}
TOWNS = {"rosepine": "rose pine", "naturita": "natur eater", "uvalde": "you valdy"}
TIMES = {"0:47 am": "twelve forty seven a m", "3:08 pm": "three oh eight p m"}
ARCHITECTURES = {
    "gpt2": {"n_embd": 32, "n_layer": 2, "n_head": 2, "n_positions": 256},
    "gpt_neox": {"intermediate_size": 64},
    "llama": {"intermediate_size": 64},
    "qwen2": {"intermediate_size": 64, "num_key_value_heads": 2},
    "qwen3": {"intermediate_size": 64, "num_key_value_heads": 2, "head_dim": 16},
    "mistral": {"intermediate_size": 64, "num_key_value_heads": 2, "sliding_window": 6},
    "bloom": {},
    "t5": {"d_ff": 64, "d_kv": 16, "num_decoder_layers": 2, "decoder_start_token_id": 0},
    "bart": {"decoder_layers": 2, "decoder_attention_heads": 2, "encoder_ffn_dim": 64, "decoder_ffn_dim": 64},
}


def make_turn(*hypotheses, system="", user=None, acts=None, state=None):
    return Turn(system, {"live": tuple(Hypothesis(text) for text in hypotheses)}, user, acts, state)


def make_dialogue(*turns, id="d1", split=None):
    return Dialogue(id, turns, split)


def make_restaurant_dialogues(count, split=None, seed=0):
    """Return restaurant dialogues with deterministic ASR errors, which a tiny model can learn."""
    rng = random.Random(f"{split}{seed}")

    def make_asr_turn(system, user, acts, corrupted):
        texts = [corrupted, user, f"{corrupted} uh"] if rng.random() < 0.7 else [user, corrupted, ""]
        hypotheses = tuple(Hypothesis(text, -0.5 - rank) for rank, text in enumerate(texts))
        return Turn(system, {"live": hypotheses}, user, acts, {})

    dialogues = []
    for number in range(count):
        food, misrecognized = rng.choice(list(FOODS.items()))
        turns = (
            make_asr_turn("what food?", f"{food} food", f"inform(food={food})", f"{misrecognized} food"),
            make_asr_turn(f"it serves {food}", "whats the address", "request(addr)", "what's the dress"),
            make_asr_turn("it is on mill road", "thank you", "thankyou()|bye()", "thank ewe"),
        )
        dialogues.append(Dialogue(f"{split or 'call'}-{number}", turns, split))
    return dialogues


def add_states(dialogues):
    """Return restaurant dialogues with the food as their state."""

    def get_state(dialogue):
        return {"venue-food": dialogue.turns[0].user.split()[0]}

    return [d.with_turns(replace(t, state=get_state(d)) for t in d.turns) for d in dialogues]


def make_train_booking_dialogues(count, split=None, seed=0):
    """Return train bookings with a name, a time and the hypotheses of two recognisers."""
    rng = random.Random(f"{split}{seed}")

    def make_asr_turn(system, user, wav2vec2_text, whisper_text, state):
        return Turn(
            system,
            {"wav2vec2": (Hypothesis(wav2vec2_text),), "whisper": (Hypothesis(whisper_text),)},
            user,
            None,
            state,
        )

    dialogues = []
    for number in range(count):
        (town, misrecognized), (at, words) = rng.choice(list(TOWNS.items())), rng.choice(list(TIMES.items()))
        first, second = {"train-destination": town}, {"train-destination": town, "train-leaveat": at}
        turns = (
            make_asr_turn(
                "", f"a train to {town}", f"a tray to {misrecognized}", f"A train to {misrecognized.title()}.", first
            ),
            make_asr_turn("when?", f"at {at}", f"at {words}", f"At {at.replace(':', '.')}.", second),
            make_asr_turn("booked", "thank you", "thank ewe", "Thank you.", second),
        )
        dialogues.append(Dialogue(f"{split or 'trip'}-{number}", turns, split))
    return dialogues


def write_dstc11_experiment(directory, base_model):
    """Write `data/` in the preset's layout, and `tiny.toml`, which adapts the quick preset to it, without Table 3."""
    from rehear.data_contracts.readers.corpus import write_corpus

    for split, count in (("train", 20), ("dev", 4), ("test", 5)):
        write_corpus(make_train_booking_dialogues(count, split), directory / f"data/spoken/{split}.jsonl.gz")
    text_only = [
        d.with_turns(replace(t, asr={}) for t in d.turns) for d in make_train_booking_dialogues(15, "train", 1)
    ]
    write_corpus(text_only, directory / "data/multiwoz/mwoz21-train.jsonl.gz")
    (directory / "data/names").mkdir()
    (directory / "data/names/towns.txt").write_text("\n".join(TOWNS))
    training = "training = {learning_rate=1e-2, relative_rate=false, train_embeddings=true, batch_tokens=300}"
    lists = (
        f'{name} = {{kind="place", path="names/towns.txt", column=[]}}'
        for name in ("us-places", "towns", "hotels", "restaurants")
    )
    (directory / "tiny.toml").write_text(
        f"""
precision = "float32"
best = {{base_model="{base_model}", tokens=20000, skip="only where a test asks"}}
first_stage = {{base_model="{base_model}", copies=3, turns=90, {training}}}
corrector = {{epochs=12, {training}}}
tracker = {{base_model="{base_model}", copies=2, turns=90, epochs=8, model={{output_tokens=40}}, {training}}}
rows = {{d3st.skip="slow", d3st-100x.skip="slow", trippy.skip="slow"}}
[names]
"""
        + "\n".join(lists)
    )
    return directory


def write_hdf5(path, name, hypotheses, turn_ids=None):
    """Write one dialogue in the DSTC11 HDF5 format, with silent audio."""
    import h5py
    import numpy

    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        for index, (text, number) in enumerate(zip(hypotheses, turn_ids or range(1, 99, 2), strict=False)):
            group = file.create_group(f"tpe_line_nr: {index} dialog_id: {name}.json turn_id: {number}")
            group["audio"], group.attrs["hyp"] = numpy.zeros(1600, "int16"), text
    return path


def format_challenge_text(dialogues, states=True):
    lines = []
    for dialogue in dialogues:
        for index, turn in enumerate(dialogue.turns):
            start = f"line_nr: {len(lines)} dialog_id: {dialogue.id}.json turn_id:"
            state = "; ".join(f"{slot}={value}" for slot, value in turn.state.items()) if states else ""
            if index:
                lines.append(f"{start} {2 * index} text: agent: {turn.system} state:")
            lines.append(f"{start} {2 * index + 1} text: user: {turn.user} state: {state}")
        if states:
            lines.append("END_OF_DIALOG")
    return "\n".join(lines) + "\n"


def run_step(step, *arguments):
    """Run a step without Prefect and return its artifact."""
    from rehear.tasks.store.artifact_store import Store

    names = list(inspect.signature(step.function).parameters)[1:]
    keyword_arguments = dict(zip(names, arguments, strict=False))
    return (
        Store()
        .build_artifact(
            step.build_cache_key_inputs(keyword_arguments),
            lambda workspace: step.function(workspace, **keyword_arguments),
        )
        .artifact
    )


def _serialize_acts(acts):
    return acts and [
        {"act": act.name, "slots": [[s.name, s.value] if s.relation else ["slot", s.name] for s in act.slots]}
        for act in parse_acts(acts)
    ]


def write_dstc2(dialogues, directory):
    for dialogue in dialogues:
        dialogue_directory = directory / "data" / "set" / dialogue.id
        dialogue_directory.mkdir(parents=True)
        log = [
            {
                "output": {"transcript": t.system},
                "input": {
                    name: {"asr-hyps": [{"asr-hyp": h.text, "score": h.score} for h in hypotheses]}
                    for name, hypotheses in (("live", t.hypotheses), ("batch", t.hypotheses[::-1]))
                },
            }
            for t in dialogue.turns
        ]
        label = [
            {
                "transcription": t.user,
                "semantics": {"cam": t.acts, "json": _serialize_acts(t.acts)},
                "goal-labels": t.state,
            }
            for t in dialogue.turns
        ]
        (dialogue_directory / "log.json").write_text(json.dumps({"turns": log}))
        (dialogue_directory / "label.json").write_text(json.dumps({"turns": label}))
        if dialogue.split:
            list_path = directory / "scripts" / "config" / f"dstc2_{dialogue.split}.flist"
            list_path.parent.mkdir(parents=True, exist_ok=True)
            with list_path.open("a") as file:
                file.write(f"set/{dialogue.id}\n")
    return directory


def write_archive(directory, path):
    with tarfile.open(path, "w:gz") as file:
        for child in sorted(directory.iterdir()):
            file.add(child, child.name)
    return path


def write_encoder(directory):
    """Write a BERT with random weights, and a vocabulary of letters, digits and the train bookings' common words."""
    import torch
    import transformers

    pieces = [prefix + character for prefix in ("", "##") for character in string.ascii_lowercase + string.digits]
    words = ["train", "to", "at", "am", "pm", "when", "booked", "thank", "you", ":", *TOWNS]
    vocabulary = {token: id for id, token in enumerate(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *pieces, *words])}
    transformers.BertTokenizer(vocab=vocabulary).save_pretrained(directory)
    size = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 64}
    torch.manual_seed(0)
    transformers.BertModel(transformers.BertConfig(vocab_size=len(vocabulary), **size)).save_pretrained(directory)
    return directory


def write_base_model(architecture, directory):
    """Write random weights and a byte-level tokenizer trained on the factories' dialogues."""
    import torch
    import transformers
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    turns = [
        turn for dialogue in make_restaurant_dialogues(30) + make_train_booking_dialogues(9) for turn in dialogue.turns
    ]
    texts = [
        f" {t.system} {t.user} {t.one_best} inform request addr thankyou bye venue system user destination leaveat"
        for t in turns
    ]
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(special_tokens=["<|endoftext|>"], initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator(texts, trainer)
    special_tokens = dict.fromkeys(("bos_token", "eos_token", "unk_token", "pad_token"), "<|endoftext|>")
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, **special_tokens).save_pretrained(directory)

    size = {} if architecture == "gpt2" else {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    ids = {"bos_token_id": 0, "eos_token_id": 0, "vocab_size": tokenizer.get_vocab_size()}
    config = transformers.AutoConfig.for_model(architecture, **size, **ids, **ARCHITECTURES[architecture])
    model_class = transformers.AutoModelForSeq2SeqLM if config.is_encoder_decoder else transformers.AutoModelForCausalLM
    torch.manual_seed(0)
    model_class.from_config(config).save_pretrained(directory)
    return directory
