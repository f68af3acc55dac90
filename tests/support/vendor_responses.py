"""Builds a small response in each vendor's format. Word `i` lasts from `i` to `i + 0.5` seconds."""

import json
from math import log

from rehear.models.text.normalization import normalize_text


def list_words(text):
    """Return (token, start, end, confidence) tuples. The confidences are 0.9, 0.8, ..."""
    return [(token, index, index + 0.5, round(0.9 - index % 8 / 10, 1)) for index, token in enumerate(text.split())]


def make_deepgram_alternative(text, speakers=None, offset=0):
    words = [
        {"word": normalize_text(token), "start": start + offset, "end": end + offset, "confidence": confidence}
        | {"punctuated_word": token}
        | ({"speaker": speakers[start]} if speakers else {})
        for token, start, end, confidence in list_words(text)
    ]
    return {"transcript": text, "confidence": 0.5, "words": words}


def make_deepgram_batch(text):
    best, end = make_deepgram_alternative(text), len(text.split()) - 0.5
    paragraph = {"sentences": [{"text": text, "start": 0, "end": end}], "start": 0, "end": end}
    best["paragraphs"] = {"transcript": f"\n{text}", "paragraphs": [paragraph | {"num_words": len(text.split())}]}
    utterance = make_deepgram_alternative(text) | {"channel": 0, "start": 0, "end": end}
    return {"metadata": {"id": "a"}, "results": {"channels": [{"alternatives": [best]}], "utterances": [utterance]}}


def make_deepgram_message(text, is_final=True, speech_final=True):
    channel = {"alternatives": [make_deepgram_alternative(text)]}
    return {"type": "Results", "channel": channel, "is_final": is_final, "speech_final": speech_final}


def make_assemblyai(text):
    words = [{"text": t, "start": s * 1000, "end": e * 1000, "confidence": c} for t, s, e, c in list_words(text)]
    utterance = {"text": text, "speaker": "A", "words": json.loads(json.dumps(words))}
    return {"id": "a", "status": "completed", "text": text, "words": words, "utterances": [utterance]}


def make_whisper(text):
    words = [{"word": f" {t}", "start": s, "end": e, "probability": c} for t, s, e, c in list_words(text)]
    return {"text": f" {text}", "segments": [{"id": 0, "text": f" {text}", "words": words}], "language": "en"}


def make_openai(text):
    tokens = [
        {"token": token, "logprob": log(confidence) / 2}
        for word, _, _, confidence in list_words(text)
        for token in (" ", word)
    ]
    return {"text": text, "logprobs": tokens}


def make_google(text):
    words = [{"startTime": f"{s}s", "endTime": f"{e}s", "word": t, "confidence": c} for t, s, e, c in list_words(text)]
    return {"results": [{"alternatives": [{"transcript": text, "confidence": 0.5, "words": words}]}]}


def make_aws_batch(text):
    items = []
    for token, start, end, confidence in list_words(text):
        content = {"confidence": str(confidence), "content": token.rstrip(".,")}
        items.append({"start_time": str(start), "end_time": str(end), "alternatives": [content]})
        if token[-1] in ".,":
            items.append({"alternatives": [{"confidence": "0.0", "content": token[-1]}], "type": "punctuation"})
    return {"results": {"transcripts": [{"transcript": text}], "items": items}, "status": "COMPLETED"}


def make_aws_call_analytics(text):
    items = [
        {"Content": t, "Confidence": c, "BeginOffsetMillis": s * 1000, "EndOffsetMillis": e * 1000}
        for t, s, e, c in list_words(text)
    ]
    agent = {"Content": "Where to?", "ParticipantRole": "AGENT"}
    customer = {"Content": text, "Items": items, "ParticipantRole": "CUSTOMER"}
    return {"JobStatus": "COMPLETED", "Transcript": [agent, customer]}


def make_aws_message(text):
    items = [{"Content": t, "Confidence": c, "StartTime": s, "EndTime": e} for t, s, e, c in list_words(text)]
    return {"Transcript": {"Results": [{"Alternatives": [{"Transcript": text, "Items": items}], "IsPartial": False}]}}


def make_azure_realtime(text):
    lexical = normalize_text(text)
    words = [
        {"Word": t, "Offset": s * 10**7, "Duration": 5 * 10**6, "Confidence": c} for t, s, _, c in list_words(lexical)
    ]
    best = {"Confidence": 0.5, "Lexical": lexical, "ITN": lexical, "Display": text, "Words": words}
    return {"RecognitionStatus": "Success", "DisplayText": text, "NBest": [best]}


def make_azure_batch(text):
    lexical = normalize_text(text)
    words = [
        {"word": t, "offset": f"PT{s}S", "duration": "PT0.5S", "confidence": c} for t, s, _, c in list_words(lexical)
    ]
    phrase = {"channel": 0, "nBest": [{"confidence": 0.5, "lexical": lexical, "display": text, "words": words}]}
    combined = {"channel": 0, "lexical": lexical, "display": text}
    return {"combinedRecognizedPhrases": [combined], "recognizedPhrases": [phrase]}


RESPONSE_FACTORIES = [
    make_deepgram_batch,
    make_deepgram_message,
    make_assemblyai,
    make_whisper,
    make_openai,
    make_google,
    make_aws_batch,
    make_aws_call_analytics,
    make_aws_message,
    make_azure_realtime,
    make_azure_batch,
]


def format_openai_stream(deltas):
    events = [{"type": "transcript.text.delta", "delta": delta} for delta in deltas]
    events.append({"type": "transcript.text.done", "text": "".join(deltas)})
    return "".join(f"data: {json.dumps(event)}\n\n" for event in events) + "data: [DONE]\n\n"
