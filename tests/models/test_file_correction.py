"""`rehear correct`: edits reach every copy of the text, and nothing else changes."""

import gzip
import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rehear.data_contracts.errors import RehearError
from rehear.data_contracts.readers.corpus import read_corpus
from rehear.data_contracts.readers.vendors.files import split_json_values
from rehear.models import Pipeline
from rehear.models.serving.correction.files import correct_file, plan_correction
from rehear.models.serving.correction.response_formats import correct_responses
from rehear.models.serving.correction.text_formats import correct_text
from rehear.models.serving.correction.transcript_edits import diff_transcripts
from rehear.models.text.edits import apply_edits
from support import vendor_responses as vendors

TEXT, CORRECTED = "To rose pine, please.", "To Rosepine, please."
TIMING = "00:00:01.000 --> 00:00:02.000"
PIPELINE = Pipeline.from_names(["Rosepine", "Zürich"])


def make_replacer(old="rose pine", new="Rosepine"):
    def correct_segments(segments):
        return {s: s.hypotheses[0].text.replace(old, new) for s in segments if old in s.hypotheses[0].text}

    return correct_segments


def correct_record(record, *replacement):
    text = json.dumps(record)
    return json.loads(correct_responses(text, split_json_values(text, "a.json"), make_replacer(*replacement)))


def correct_bytes(directory, name, content, encoding=None):
    (directory / name).write_bytes(content)
    correct_file(PIPELINE, directory / name, directory / f"out-{name}", encoding)
    return (directory / f"out-{name}").read_bytes()


@pytest.mark.parametrize("make_response", vendors.RESPONSE_FACTORIES)
def test_edit_reaches_every_copy_of_the_transcript(make_response, tmp_path):
    output = json.loads(correct_bytes(tmp_path, "a.json", json.dumps(make_response(TEXT)).encode()))
    assert [turn.one_best for turn in next(read_corpus([tmp_path / "out-a.json"])).turns] == [CORRECTED]
    assert output.pop("logprobs", None) == make_response(TEXT).get("logprobs")
    assert not re.search(r"\b(rose|pine)\b", json.dumps(output))


@pytest.mark.parametrize("make_response", [f for f in vendors.RESPONSE_FACTORIES if f != vendors.make_openai])
def test_substitution_changes_no_other_field(make_response):
    assert correct_record(make_response("To Lerwik, please."), "Lerwik", "Lerwick") == make_response(
        "To Lerwick, please."
    )


def test_merged_word_spans_both_words_with_the_lowest_confidence():
    expected = vendors.make_deepgram_message(TEXT)
    [best] = expected["channel"]["alternatives"]
    best["transcript"] = CORRECTED
    best["words"][1:3] = [
        {"word": "rosepine", "start": 1, "end": 2.5, "confidence": 0.7, "punctuated_word": "Rosepine,"}
    ]
    assert correct_record(vendors.make_deepgram_message(TEXT)) == expected


def test_merged_azure_word_is_lexical_and_spans_both_durations():
    [best] = correct_record(vendors.make_azure_realtime(TEXT))["NBest"]
    assert (best["Lexical"], best["Display"]) == ("to rosepine please", CORRECTED)
    assert best["Words"][1] == {"Word": "rosepine", "Offset": 10**7, "Duration": 15 * 10**6, "Confidence": 0.7}
    [phrase] = correct_record(vendors.make_azure_batch(TEXT))["recognizedPhrases"]
    assert phrase["nBest"][0]["words"][1]["duration"] == "PT1.5S"


@pytest.mark.parametrize(
    ("text", "corrected", "expected"),
    [
        ("to newyork now", "to New York now", [("to", 0, 500), ("New York", 1000, 1500), ("now", 2000, 2500)]),
        ("new yolk", "New York", [("New", 0, 500), ("York", 1000, 1500)]),
        ("rose pine tarra stow", "Rosepine Tarrastow", [("Rosepine", 0, 1500), ("Tarrastow", 2000, 3500)]),
        ("a um ferry", "a ferry", [("a", 0, 500), ("ferry", 2000, 2500)]),
        (
            "at 7 p.m. today",
            "at 7:00 pm today",
            [("at", 0, 500), ("7:00", 1000, 1500), ("pm", 2000, 2500), ("today", 3000, 3500)],
        ),
    ],
)
def test_word_times_are_never_invented(text, corrected, expected):
    words = correct_record(vendors.make_assemblyai(text), text, corrected)["words"]
    assert [(word["text"], word["start"], word["end"]) for word in words] == expected


def test_edit_changes_only_its_own_channel_and_the_first_alternative():
    texts = [["a rose pine", "a rose pine b"], ["a rose pines"]]
    channels = [{"alternatives": list(map(vendors.make_deepgram_alternative, nbest))} for nbest in texts]
    output = correct_record({"results": {"channels": channels}}, "rose pines", "Rosepines")["results"]["channels"]
    assert (output[0], output[1]["alternatives"][0]["transcript"]) == (channels[0], "a Rosepines")
    assert (
        correct_record({"results": {"channels": channels[:1]}})["results"]["channels"][0]["alternatives"][1:]
        == channels[0]["alternatives"][1:]
    )


def test_deepgram_word_indices_follow_a_merge():
    record = vendors.make_deepgram_batch(TEXT)
    record["results"]["topics"] = {"segments": [{"start_word": 1, "end_word": 3}]}
    results = correct_record(record)["results"]
    assert results["topics"] == {"segments": [{"start_word": 1, "end_word": 2}]}
    assert results["channels"][0]["alternatives"][0]["paragraphs"]["paragraphs"][0]["num_words"] == 3


def test_aws_item_references_follow_a_merge():
    record = vendors.make_aws_batch("rose pine now")
    results = record["results"]
    entries = [{"start_time": item["start_time"], "end_time": item["end_time"]} for item in results["items"]]
    results["items"] = [item | {"id": index} for index, item in enumerate(results["items"])]
    results["audio_segments"] = [{"transcript": "rose pine now", "items": [0, 1, 2]}]
    results["speaker_labels"] = {"segments": [{"items": entries}]}
    results = correct_record(record)["results"]
    assert results["audio_segments"] == [{"transcript": "Rosepine now", "items": [0, 2]}]
    assert results["speaker_labels"]["segments"][0]["items"] == [{"start_time": "0", "end_time": "1.5"}, entries[2]]


def test_call_analytics_character_offsets_follow_an_edit():
    record = vendors.make_aws_call_analytics(TEXT)
    record["Transcript"][1]["IssuesDetected"] = [{"CharacterOffsets": {"Begin": 3, "End": 20}}]
    turn = correct_record(record)["Transcript"][1]
    assert turn["Content"][slice(*turn["IssuesDetected"][0]["CharacterOffsets"].values())] == "Rosepine, please"


def test_event_stream_deltas_spell_the_corrected_text(tmp_path):
    output = correct_bytes(tmp_path, "a.sse", vendors.format_openai_stream(["To", " rose", " pi", "ne", "."]).encode())
    assert output.decode() == vendors.format_openai_stream(["To", " Rosepine", "", "", "."])


@pytest.mark.parametrize("layout", [{}, {"indent": 1}, {"indent": "\t"}, {"separators": (",", ":")}])
def test_json_layout_is_preserved(layout, tmp_path):
    def serialize(text):
        record = {"RecognitionStatus": "Success", "DisplayText": text, "Note": "é"}
        return (json.dumps(record, ensure_ascii=False, **layout) + "\n").replace("\n", "\r\n").encode("utf-8-sig")

    assert correct_bytes(tmp_path, "a.json", serialize(TEXT)) == serialize(CORRECTED)


@pytest.mark.parametrize(
    ("cue", "expected"),
    [
        ("To <i>rose pine</i>, please", "To <i>Rosepine</i>, please"),
        ("<b>rose</b> pine.", "<b>Rosepine</b>."),
        ("<v rose pine>To rose<00:00:01.500><c> pine</c>", "<v rose pine>To Rosepine<00:00:01.500><c></c>"),
        ("{\\an8}To rose\npine, on Monday", "{\\an8}To Rosepine,\non Monday"),
        ("To rose\npine. \nThanks", "To Rosepine.\nThanks"),
        ("To rose\npine.", "To Rosepine."),
        ("- A rose\n- pine", "- A rose\n- pine"),
        ("<v A>A rose\n<v B>pine", "<v A>A rose\n<v B>pine"),
        ("-rose&nbsp;pine &amp; 1 < 2", "-Rosepine &amp; 1 < 2"),
    ],
)
@pytest.mark.parametrize("text_format", ["srt", "vtt"])
def test_cue_keeps_markup_and_line_breaks(cue, expected, text_format):
    template = ("WEBVTT\n\n" if text_format == "vtt" else "") + f"7\n{TIMING} align:start\n%s\n\n8\n{TIMING}\npine\n"
    for newline in ("\n", "\r\n"):
        output = correct_text((template % cue).replace("\n", newline), text_format, make_replacer())
        assert output == (template % expected).replace("\n", newline)


def test_webvtt_escapes_names_and_keeps_comments_and_identifiers():
    template = f"WEBVTT rose pine\n\nNOTE rose pine\n\nrose pine\n{TIMING}\n%s\n\nNOTE\nrose pine\n"
    assert correct_text(template % "rose pine", "vtt", make_replacer(new="R&P")) == template % "R&amp;P"


@pytest.mark.parametrize(("codec", "encoding"), [("utf-8", None), ("utf-16", None), ("cp1252", "cp1252")])
def test_text_keeps_whitespace_and_encoding(codec, encoding, tmp_path):
    template = "  Café:\ta train to %s,  please.\r\n\r\nThanks"
    output = correct_bytes(tmp_path, "a.txt", (template % "rose pine").encode(codec), encoding)
    assert output == (template % "Rosepine").encode(codec)


def test_gzipped_file_stays_gzipped(tmp_path):
    assert gzip.decompress(correct_bytes(tmp_path, "a.txt.gz", gzip.compress(TEXT.encode()))).decode() == CORRECTED


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.json", '{ "text":"Hello.",\n "duration": 1.50}'), ("a.srt", ""), ("a.txt", "Hi  there \n")],
)
def test_file_without_edits_is_copied(name, content, tmp_path):
    assert correct_bytes(tmp_path, name, content.encode()) == content.encode()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.json", '{"id": "a", "turns": []}', "not a response of Deepgram"),
        ("a.json", '{"text": ', "not valid JSON"),
        ("a.srt", "Hello", "no cue found"),
        ("a.vtt", f"{TIMING}\nHello", "expected the header WEBVTT"),
    ],
)
def test_invalid_file_is_rejected_without_output(name, content, message, tmp_path):
    with pytest.raises(RehearError, match=f"{name}.*{message}"):
        correct_bytes(tmp_path, name, content.encode())
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_inputs_with_the_same_name_are_rejected_unless_their_parent_is_the_input(tmp_path):
    paths = [tmp_path / "in" / day / "call.txt" for day in ("monday", "tuesday")]
    for path in paths:
        path.parent.mkdir(parents=True)
        path.touch()
    with pytest.raises(RehearError, match="have the same output"):
        plan_correction(paths, tmp_path / "out")
    assert (
        plan_correction([tmp_path / "in"], tmp_path / "out").output_paths[paths[0]] == tmp_path / "out/monday/call.txt"
    )


TOKENS = st.lists(st.sampled_from(["a", "b", "ab", "A", "b,", "a.b.", "c's", "(c)"]), min_size=1, max_size=7)


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(TOKENS, TOKENS)
def test_every_format_spells_any_correction(old_tokens, new_tokens):
    old, new = " ".join(old_tokens), " ".join(new_tokens)
    assert apply_edits(old, diff_transcripts(old, new)) == new
    cue = f"{TIMING}\n<i>" + "</i>\n<i>".join(old_tokens) + "</i>"
    output = correct_text(cue, "srt", make_replacer(old, new))
    assert re.sub("</?i>", "", output).split()[3:] == new_tokens
    assert re.findall("</?i>|\n\n", output) == re.findall("</?i>", cue)
    output = correct_record(vendors.make_assemblyai(old), old, new)
    assert output["text"] == " ".join(word["text"] for word in output["words"]) == new
    times = [word[key] for word in output["words"] for key in ("start", "end")]
    assert times == sorted(set(times))


def test_recorded_samples_keep_their_content_or_take_an_edit(corpus_directory, tmp_path):
    paths = [path for path in corpus_directory.glob("vendors/*") if path.suffix != ".md"]
    assert paths
    for path in paths:
        assert correct_bytes(tmp_path, path.name, path.read_bytes()) == path.read_bytes()
        text, old = path.read_text(), next(read_corpus([path])).turns[0].one_best
        new = re.sub(r"\w+( \w+)?(?=\W*$)", "Rosepine", old, count=1)
        (tmp_path / path.name).write_text(
            correct_responses(text, split_json_values(text, path), make_replacer(old, new))
        )
        assert next(read_corpus([tmp_path / path.name])).turns[0].one_best == new
