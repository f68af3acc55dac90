"""Reading speech vendors' responses as dialogues and as the input of `hear`."""

import json
from contextlib import suppress
from math import log

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rehear.data_contracts.errors import RehearError
from rehear.data_contracts.readers.corpus import read_corpus, write_corpus
from support import vendor_responses as vendors
from support.stubs import make_stub_pipeline

TEXT = "To rose pine, please."


@pytest.fixture
def read_records(tmp_path):
    def read(*records, name="call.jsonl"):
        (tmp_path / name).write_text("\n".join(map(json.dumps, records)))
        return list(read_corpus([tmp_path / name]))

    return read


def list_speech(dialogue):
    return [(turn.hypotheses[0].speaker, turn.one_best) for turn in dialogue.turns]


@pytest.mark.parametrize("make_response", vendors.RESPONSE_FACTORIES)
def test_reader_returns_transcript_and_word_confidences(make_response, read_records):
    [dialogue] = read_records(make_response(TEXT), name="call.json")
    assert (dialogue.id, [turn.one_best for turn in dialogue.turns]) == ("call", [TEXT])
    assert dialogue.turns[0].hypotheses[0].word_confidences == pytest.approx((0.9, 0.8, 0.7, 0.6))


@pytest.mark.parametrize("make_response", vendors.RESPONSE_FACTORIES)
def test_hear_repairs_a_response_alone_or_under_a_recogniser_name(make_response):
    conversation = make_stub_pipeline(listed_names=["Rosepine"]).start()
    for asr in (make_response(TEXT), {"vendor": make_response(TEXT)}):
        assert conversation.hear(asr).transcript == "To Rosepine, please."


@pytest.mark.parametrize(
    "asr",
    [
        {"RecognitionStatus": "Success", "DisplayText": TEXT, "Offset": 1},
        {"confidence": 0.9, "transcript": TEXT},
        [{"confidence": 0.9, "transcript": TEXT}, {"transcript": "two"}],
        {"Alternatives": [{"Transcript": TEXT}], "IsPartial": True},
        {"alternatives": [{"transcript": TEXT, "confidence": 0.0}], "is_final": False},
        {"type": "transcript.text.done", "text": TEXT},
    ],
)
def test_hear_accepts_parts_of_responses(asr):
    assert make_stub_pipeline().start().hear(asr).transcript == TEXT


@pytest.mark.parametrize(
    "record", [{"RecognitionStatus": "NoMatch"}, {"totalBilledTime": "1s"}, vendors.make_deepgram_batch("")]
)
def test_response_without_speech_is_a_silent_turn(record, read_records):
    assert list_speech(read_records(record)[0]) == [(None, "")]
    assert make_stub_pipeline().start().hear(record).transcript == ""


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"RecognitionStatus": "Error"}, "RecognitionStatus: expected a finished"),
        ({"status": "error", "audio_url": "a", "text": None}, "status: expected a finished"),
        ({"results": [{"alternatives": [{"transcript": 5}]}]}, r"results\.0\.alternatives\.0\.transcript: .*got 5"),
        ({"channel": {"alternatives": [{"words": [{"word": "a"}]}]}}, "channel.alternatives.0.transcript: .*got None"),
        ({"status": "completed", "text": None, "words": [{"text": "a"}]}, "text: expected a string, got None"),
        ({"transcript": "a", "confidence": 90}, "confidence: expected a confidence from 0 to 1, got 90"),
        ({"transcript": "\ud800"}, "transcript: expected a string of valid Unicode"),
    ],
)
def test_failed_or_malformed_response_is_rejected_with_its_field(record, message, read_records):
    with pytest.raises(RehearError, match=f"call.jsonl, line 2: {message}"):
        read_records(vendors.make_google(TEXT), record)
    with pytest.raises(RehearError, match=f"^hear: .*{message}"):
        make_stub_pipeline().start().hear(record)


def test_alternatives_keep_vendor_order_with_log_scores(read_records):
    record = vendors.make_azure_realtime("Hello.")
    record["NBest"].append({"Confidence": 0.75, "Lexical": "hullo", "Display": "hullo"})
    hypotheses = read_records(record)[0].turns[0].hypotheses
    assert [(h.text, h.score) for h in hypotheses] == [("Hello.", log(0.5)), ("hullo", log(0.75))]


def test_formatted_word_takes_the_lowest_confidence_of_its_spoken_words(read_records):
    record = vendors.make_azure_realtime("at seven twenty five please")
    record["NBest"][0]["Display"] = "At 7:25, please."
    assert read_records(record)[0].turns[0].hypotheses[0].word_confidences == (0.9, 0.6, 0.5)


def test_speaker_change_splits_every_alternative(read_records):
    best = vendors.make_deepgram_alternative("Where to? To rose pine.", [0, 0, 1, 1, 1])
    [dialogue] = read_records(
        {"results": {"channels": [{"alternatives": [best, {"transcript": "wear to to roscine"}]}]}}
    )
    assert list_speech(dialogue) == [("0", "Where to?"), ("1", "To rose pine.")]
    assert [turn.hypotheses[1].text for turn in dialogue.turns] == ["wear to", "to roscine"]


def test_channels_are_interleaved_by_time(read_records):
    first = vendors.make_deepgram_alternative("Hello. Thanks.")
    first["words"][1] |= {"start": 9, "end": 10}
    channels = [{"alternatives": [first]}, {"alternatives": [vendors.make_deepgram_alternative("A ferry.", offset=3)]}]
    [dialogue] = read_records({"results": {"channels": channels}})
    assert list_speech(dialogue) == [("channel 0", "Hello."), ("channel 1", "A ferry."), ("channel 0", "Thanks.")]


def test_google_speakers_come_from_the_cumulative_last_result(read_records):
    record = vendors.make_google("Hello there")
    words = [{"word": word, "speakerTag": tag} for word, tag in [("Hello", 1), ("there", 2), ("again", 2)]]
    record["results"] += [*vendors.make_google("again")["results"], {"alternatives": [{"words": words}]}]
    assert list_speech(read_records(record)[0]) == [("1", "Hello"), ("2", "there"), ("2", "again")]


def test_aws_speakers_come_from_speaker_labels(read_records):
    record = vendors.make_aws_batch("Hello. Hi.")
    entries = [{"start_time": str(index), "speaker_label": f"spk_{index}"} for index in range(2)]
    record["results"]["speaker_labels"] = {"segments": [{"items": entries}]}
    assert list_speech(read_records(record)[0]) == [("spk_0", "Hello."), ("spk_1", "Hi.")]


def test_agent_role_is_the_system_utterance(read_records):
    [turn] = read_records(vendors.make_aws_call_analytics(TEXT))[0].turns
    assert (turn.system, turn.one_best) == ("Where to?", TEXT)


def test_stream_joins_final_results_up_to_each_endpoint(read_records):
    message = vendors.make_deepgram_message
    [dialogue] = read_records(
        {"type": "SpeechStarted"},
        message("to rows", is_final=False, speech_final=False),
        message("to rose", speech_final=False),
        message("pine"),
        message("thanks", speech_final=False),
        {"type": "UtteranceEnd"},
        message("bye", is_final=False, speech_final=False),
        {"type": "Metadata"},
    )
    assert [turn.one_best for turn in dialogue.turns] == ["to rose pine", "thanks", "bye"]


def test_each_whole_response_is_a_dialogue(read_records):
    dialogues = read_records([vendors.make_google("one"), vendors.make_whisper("two")], name="calls.json")
    assert [(d.id, d.turns[0].one_best) for d in dialogues] == [("calls-1", "one"), ("calls-2", "two")]


def test_long_transcript_is_split_at_sentence_ends(read_records):
    text = " ".join(["This is one sentence."] * 100)
    texts = [turn.one_best for turn in read_records(vendors.make_deepgram_batch(text))[0].turns]
    assert " ".join(texts) == text
    assert all(len(part) < 600 and part.endswith(".") for part in texts)


def test_event_stream_is_read_from_its_done_event_and_rejected_without_it(tmp_path):
    stream = vendors.format_openai_stream(["To", " rose"])
    (path := tmp_path / "call.sse").write_text(stream)
    assert list_speech(next(read_corpus([path]))) == [(None, "To rose")]
    path.write_text(stream.splitlines()[0])
    with pytest.raises(RehearError, match="line 1: the stream is truncated"):
        list(read_corpus([path]))


def test_asr_field_of_a_log_may_hold_a_response(read_records, tmp_path):
    response = vendors.make_deepgram_batch(TEXT)
    turn = {"asr": response, "user": "to rosepine"}
    [dialogue] = read_records({"id": "a", "turns": [turn]})
    assert dialogue.turns[0].hypotheses[0].word_confidences == (0.9, 0.8, 0.7, 0.6)
    assert read_records({"dialogue_id": "a", **turn}) == [dialogue]
    cell = json.dumps(response).replace('"', '""')
    (tmp_path / "a.csv").write_text(f'dialogue_id,asr,user\na,"{cell}",to rosepine\n')
    assert list(read_corpus([tmp_path / "a.csv"])) == [dialogue]


@pytest.mark.parametrize("suffix", [".jsonl", ".parquet", ".csv", ".tsv"])
def test_word_confidences_and_speakers_survive_a_round_trip(suffix, read_records, tmp_path):
    record = vendors.make_assemblyai(TEXT)
    del record["utterances"][0]["words"][1]["confidence"]
    dialogues = read_records(record)
    [hypothesis] = dialogues[0].turns[0].hypotheses
    assert (hypothesis.word_confidences, hypothesis.speaker) == ((0.9, None, 0.7, 0.6), "A")
    write_corpus(dialogues, tmp_path / f"out{suffix}")
    assert list(read_corpus([tmp_path / f"out{suffix}"])) == dialogues


def test_word_confidence_count_must_equal_the_word_count():
    with pytest.raises(RehearError, match="word_confidences has 1 items, expected 2"):
        make_stub_pipeline().start().hear({"text": "to rosepine", "word_confidences": [0.5]})


def list_fields(value):
    items = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    return [field for key, child in items for field in [(value, key), *list_fields(child)]]


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(vendors.RESPONSE_FACTORIES), st.data())
def test_hear_raises_only_rehear_errors_for_corrupt_responses(make_response, data):
    response = make_response(TEXT)
    fields = list_fields(response)
    container, key = fields[data.draw(st.integers(0, len(fields) - 1))]
    container[key] = data.draw(st.sampled_from([None, -1, 1e400, 10**400, "x", [], [1], {}, [{}], True]))
    with suppress(RehearError):
        assert "completed" not in make_stub_pipeline().start().hear(response).transcript.lower()


def test_recorded_samples_give_their_transcripts(corpus_directory):
    expected_starts = {
        "assemblyai-batch": "Yeah. As much as",
        "aws-batch": "There was a day about ten",
        "aws-call-analytics": "Hi um Okay so",
        "azure-batch": "Run Alabama",
        "azure-realtime": "Hello.",
        "deepgram-batch": "Yep. I said it",
        "deepgram-stream": "For the United",
        "google-v1": "There was a day about 10",
        "openai-stream": "I see skies",
        "whisper-timestamped": "Yeah, as much as",
    }
    dialogues = {dialogue.id: dialogue for dialogue in read_corpus([corpus_directory / "vendors"])}
    assert {id: d.turns[0].one_best[: len(expected_starts[id])] for id, d in dialogues.items()} == expected_starts
    for path in corpus_directory.glob("vendors/*.json"):
        transcript = make_stub_pipeline().start().hear(json.loads(path.read_bytes())).transcript
        assert transcript == " ".join(turn.one_best for turn in dialogues[path.stem].turns)
