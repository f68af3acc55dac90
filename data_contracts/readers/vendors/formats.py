"""One function per vendor's response format."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice

from .nodes import Node
from .records import Field, Response, Segment, TranscriptCopy, Word
from .segments import SPEAKER_KEYS, Alternative, build_segments, parse_token_words, parse_word, parse_words

_Copies = list[TranscriptCopy]

_CHANNEL_PAUSE_SECONDS = 1.0
_AZURE_STATUSES = ("success", "nomatch", "initialsilencetimeout", "babbletimeout", "endofdictation")


def parse_deepgram_batch(root: Node) -> Response:
    results = root.get_child("results")
    channels, utterances = results.list_children("channels"), results.list_children("utterances")
    segments: list[Segment] = []
    copies: _Copies = []
    for index, channel in enumerate(channels):
        nodes = channel.list_children("alternatives")
        alternatives = list(map(_parse_alternative, nodes))
        if len(channels) > 1:
            if not (nodes and alternatives[0].text.strip()):
                continue
            alternatives[0] = alternatives[0]._replace(words=_parse_channel_words(nodes[0], f"channel {index}"))
        segments += (current := build_segments(alternatives))
        paragraphs = nodes[0].get_child("paragraphs") if nodes else Node({})
        copies += _list_copies(current, nodes[:1], "transcript")
        copies += _list_deepgram_paragraph_copies(current, paragraphs)
        channel_utterances = [node for node in utterances if (node.get_number("channel") or 0) == index]
        copies += _list_copies(current, channel_utterances, "transcript")
    segments.sort(key=lambda segment: segment.start or 0)
    return Response(segments, copies + _list_deepgram_paragraph_copies(segments, results.get_child("paragraphs")))


def parse_deepgram_message(root: Node) -> Response:
    response = parse_result(root.get_child("channel"))
    is_final, is_endpoint = root.get_value("isfinal") is not False, root.get_value("speechfinal") is not False
    return replace(response, is_final=is_final, is_endpoint=is_endpoint)


def parse_result(root: Node) -> Response:
    """Parse an object with `alternatives`: a result of Google or of AWS streaming, or a Deepgram channel."""
    nodes = root.list_children("alternatives")
    segments = build_segments(list(map(_parse_alternative, nodes)), root.get_label("channelid"))
    is_final = root.get_value("isfinal") is not False and not root.get_value("ispartial")
    return Response(segments, _list_copies(segments, nodes[:1], "transcript"), is_message=True, is_final=is_final)


def parse_alternative(root: Node) -> Response:
    """Parse one item of Deepgram's, Google's or AWS's `alternatives`."""
    segments = build_segments([_parse_alternative(root)])
    return Response(segments, _list_copies(segments, [root], "transcript"))


def parse_google(root: Node) -> Response:
    results = [result for result in root.list_children("results") if result.list_children("alternatives")]
    best_nodes = [result.list_children("alternatives")[0] for result in results]
    nbest_lists = [list(map(_parse_alternative, result.list_children("alternatives"))) for result in results]
    # With diarization, v1 repeats all words in the last result, and only those have speakers.
    has_speakers = [any(word.speaker for word in nbest[0].words) for nbest in nbest_lists]
    is_cumulative = len(results) > 1 and has_speakers[-1] and not any(has_speakers[:-1])
    if is_cumulative:
        words = iter(nbest_lists[-1][0].words)
        for nbest in nbest_lists:
            nbest[0] = nbest[0]._replace(words=list(islice(words, len(nbest[0].text.split()))))
    channel_tags = [result.get_label("channeltag") for result in results]
    is_multichannel = len(set(channel_tags)) > 1
    segments: list[Segment] = []
    copies: _Copies = []
    for node, nbest, channel_tag in zip(best_nodes, nbest_lists, channel_tags, strict=True):
        current = build_segments(nbest, f"channel {channel_tag}" if is_multichannel else None)
        segments += current
        copies += _list_text_copies(current, [node], "transcript")
        copies += _list_word_copies(segments if is_cumulative and node is best_nodes[-1] else current, [node])
    final_flags = [result.get_value("isfinal") for result in results if result.find_key("isfinal")]
    return Response(segments, copies, is_message=bool(final_flags), is_final=all(final_flags))


def parse_assemblyai(root: Node) -> Response:
    _check_status(root, "status", ["completed"])
    utterances = root.list_children("utterances")
    if not utterances:
        segments = build_segments([_parse_root_text(root, *_parse_confidences(root))])
        return Response(segments, _list_copies(segments, [root], "text"))
    segments, copies = _parse_spans(utterances)
    return Response(segments, copies + _list_copies(segments, [root], "text"))


def parse_whisper(root: Node) -> Response:
    """Parse the output of Whisper or of a derivative, or the `json`, `verbose_json` or `diarized_json` of OpenAI."""
    if spans := root.list_children("segments"):
        segments, copies = _parse_spans(spans)
    else:
        words = parse_words(root) or parse_token_words(root)
        segments, copies = build_segments([_parse_root_text(root, None, words)]), []
    copies += _list_word_copies(segments, [root], "wordsegments")
    return Response(segments, copies + _list_copies(segments, [root], "text"))


def parse_openai_events(events: Sequence[Node]) -> Response:
    """Parse the events of one streamed transcription. The last is `transcript.text.done` and has the whole text."""
    deltas = [event for event in events if event.get_value("type") == "transcript.text.delta"]
    spans = [event for event in events if event.get_value("type") == "transcript.text.segment"]
    if spans:
        segments, copies = _parse_spans(spans)
    else:
        alternative = Alternative(events[-1].require_text("text"), None, parse_token_words(events[-1]))
        segments, copies = build_segments([alternative]), []
    copies += _list_text_copies(segments, events[-1:], "text")
    copies += (replace(copy, kind="tokens") for copy in _list_text_copies(segments, deltas, "delta"))
    return Response(segments, copies, is_message=True)


def parse_aws_batch(root: Node) -> Response:
    _check_status(root, "status", ["completed"])
    results = root.get_child("results")
    transcripts, channels = results.list_children("transcripts"), results.get_child("channellabels")
    channel_nodes = channels.list_children("channels")
    items = results.list_children("items") or [item for node in channel_nodes for item in node.list_children("items")]
    # Older jobs label speakers only in `speaker_labels`, whose entries identify a word by its start time.
    speakers = {
        entry.get_number("starttime"): entry.get_label("speakerlabel")
        for segment in results.get_child("speakerlabels").list_children("segments")
        for entry in segment.list_children("items")
    }
    words = [
        word._replace(speaker=word.speaker or speakers.get(item.get_number("starttime")))
        for item, word in zip(items, map(parse_word, items), strict=True)
    ]
    text = " ".join(node.require_text("transcript") for node in transcripts)
    segments = build_segments([Alternative(text, None, words)])
    copies = _list_text_copies(segments, transcripts, "transcript") + _list_word_copies(segments, [results])
    copies += _list_text_copies(segments, results.list_children("audiosegments"), "transcript")
    best_nodes = [best for span in results.list_children("segments") for best in span.list_children("alternatives")[:1]]
    copies += _list_copies(segments, best_nodes, "transcript")
    for node in channel_nodes:
        label = node.get_label("channellabel")
        copies += _list_word_copies([segment for segment in segments if segment.channel in (label, None)], [node])
    return Response(segments, copies)


def parse_aws_message(root: Node) -> Response:
    results = list(map(parse_result, root.get_child("transcript").list_children("results")))
    segments = [segment for result in results for segment in result.segments]
    copies = [copy for result in results for copy in result.copies]
    return Response(segments, copies, is_message=True, is_final=all(result.is_final for result in results))


def parse_aws_call_analytics(root: Node) -> Response:
    _check_status(root, "jobstatus", ["completed"])
    segments: list[Segment] = []
    copies: _Copies = []
    for node in root.list_children("transcript"):
        role = node.get_label("participantrole")
        alternative = Alternative(node.require_text("content"), None, parse_words(node))
        segments += (current := build_segments([alternative], role, is_system=role == "AGENT"))
        copies += _list_copies(current, [node], "content")
    return Response(segments, copies)


def parse_azure_phrase(root: Node, *, is_multichannel: bool = False) -> Response:
    """Parse a real-time result, simple or detailed, or one phrase of a batch. `NBest` keeps the vendor's order."""
    _check_status(root, "recognitionstatus", _AZURE_STATUSES)
    nodes = root.list_children("nbest")
    alternatives = [Alternative(node.require_text("display", "lexical"), *_parse_confidences(node)) for node in nodes]
    alternatives = alternatives or [Alternative(root.get_text("displaytext") or "")]
    channel = root.get_label("channel")
    speaker = root.get_label(*SPEAKER_KEYS) or (f"channel {channel}" if is_multichannel else None)
    segments = [replace(segment, channel=channel) for segment in build_segments(alternatives, speaker)]
    copies = _list_text_copies(segments, [root], "displaytext") + _list_azure_text_copies(segments, nodes[:1])
    copies += _list_word_copies(segments, nodes[:1], "displaywords")
    copies += (replace(copy, is_lexical=True) for copy in _list_word_copies(segments, nodes[:1]))
    return Response(segments, copies, is_message=True)


def parse_azure_batch(root: Node) -> Response:
    phrases = sorted(root.list_children("recognizedphrases"), key=lambda node: node.get_number("offsetinticks") or 0)
    is_multichannel = len({phrase.get_label("channel") for phrase in phrases}) > 1
    segments: list[Segment] = []
    copies: _Copies = []
    for phrase in phrases:
        response = parse_azure_phrase(phrase, is_multichannel=is_multichannel)
        segments += response.segments
        copies += response.copies
    for node in root.list_children("combinedrecognizedphrases"):
        label = node.get_label("channel")
        copies += _list_azure_text_copies([segment for segment in segments if label in (segment.channel, None)], [node])
    return Response(segments, copies)


def _check_status(root: Node, name: str, expected: Sequence[str]) -> None:
    # Azure's SDKs can serialize the status as an enumeration's number.
    if isinstance(status := root.get_value(name), str) and status.lower() not in expected:
        root.reject_value((name,), f"a finished transcription ('{expected[0]}')")


def _parse_confidences(node: Node) -> tuple[float | None, list[Word]]:
    return node.get_confidence("confidence"), parse_words(node)


def _parse_alternative(node: Node) -> Alternative:
    # Google omits the `transcript` of silence, and of the last result, which only adds speaker tags.
    is_optional = node.keys.keys() <= {"transcript", "confidence", "words"} and all(
        word.find_key("speakertag", "speakerlabel") for word in node.list_children("words")
    )
    text = node.get_text("transcript") if is_optional else node.require_text("transcript")
    return Alternative(text or "", *_parse_confidences(node))


def _parse_root_text(root: Node, confidence: float | None, words: Sequence[Word]) -> Alternative:
    """Read `text`, which may be null only for silence."""
    return Alternative(root.require_text("text") if words else root.get_text("text") or "", confidence, words)


def _parse_spans(nodes: Iterable[Node]) -> tuple[list[Segment], _Copies]:
    """Parse objects with `text` and, optionally, `words`, `confidence` and `speaker`."""
    segments: list[Segment] = []
    copies: _Copies = []
    for node in nodes:
        alternative = Alternative(node.require_text("text"), *_parse_confidences(node))
        segments += (current := build_segments([alternative], node.get_label(*SPEAKER_KEYS)))
        copies += _list_copies(current, [node], "text")
    return segments, copies


def _parse_channel_words(alternative: Node, channel: str) -> list[Word]:
    """Return the words of one of several channels. Those between two pauses share the `start` of the first."""
    words, start, previous_end = [], None, 0.0
    for item in alternative.list_children("words"):
        word_start = item.get_number("start") or 0.0
        if start is None or word_start - previous_end >= _CHANNEL_PAUSE_SECONDS:
            start = word_start
        previous_end, word = item.get_number("end") or word_start, parse_word(item)
        # Each channel numbers its speakers from 0.
        speaker = word.speaker and f"{channel}, speaker {word.speaker}"
        words.append(word._replace(speaker=speaker, channel=channel, start=start))
    return words


def _list_copies(segments: Sequence[Segment], nodes: Sequence[Node], name: str) -> _Copies:
    """Return the copies in the field `name` of `nodes` and in their word lists."""
    return _list_text_copies(segments, nodes, name) + _list_word_copies(segments, nodes)


def _list_text_copies(segments: Sequence[Segment], nodes: Sequence[Node], name: str) -> _Copies:
    fields = [Field(node.record, node.find_key(name)) for node in nodes if node.get_text(name)]
    return [TranscriptCopy(segments, fields)] if fields else []


def _list_word_copies(segments: Sequence[Segment], nodes: Sequence[Node], *names: str) -> _Copies:
    names = names or ("words", "items")
    fields = [Field(node.record, node.find_key(*names)) for node in nodes if node.list_children(*names)]
    return [TranscriptCopy(segments, fields, "words")] if fields else []


def _list_deepgram_paragraph_copies(segments: Sequence[Segment], paragraphs: Node) -> _Copies:
    sentences = [node for item in paragraphs.list_children("paragraphs") for node in item.list_children("sentences")]
    return _list_text_copies(segments, [paragraphs], "transcript") + _list_text_copies(segments, sentences, "text")


def _list_azure_text_copies(segments: Sequence[Segment], nodes: Sequence[Node]) -> _Copies:
    copies = _list_text_copies(segments, nodes, "display")
    for name in ("lexical", "itn", "maskeditn"):
        copies += (replace(copy, is_lexical=True) for copy in _list_text_copies(segments, nodes, name))
    return copies
