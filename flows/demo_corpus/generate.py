"""Writes the demo's list page and dialogues. `make demo-corpus` then synthesizes and transcribes them."""

# ruff: noqa: SIM905 (a string is more readable than a list of words)

import sys
from collections.abc import Iterator, Sequence
from datetime import time
from itertools import product
from pathlib import Path
from random import Random

from ...data_contracts.acts import Act, Slot, format_acts
from ...data_contracts.dialogues import Dialogue, Turn
from ...data_contracts.readers.corpus import write_corpus
from ...models.text.time_normalization import TimeStyle
from . import DEMO_PAGE_PATH

DIALOGUE_COUNTS = {"train": 90, "dev": 35, "test": 50}
HARBOUR_COUNTS = {"train": 60, "dev": 30, "test": 40}

_STEMS = "Aver Bram Corra Dun Esk Farra Glen Halla Inver Kessa Lorna".split()
_STEMS += "Mull Nor Orma Pella Quen Rosk Skel Tarra Ulver Varra Wen".split()
_ENDINGS = "dale ness wick holm mere ford by stow garth voe combe thorpe".split()
_SUFFIXES = ["", "", "", " Quay", " Pier", " Sound"]
_DAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday".split()
_VEHICLES = ["car", "van", "bicycle", "motorbike", "caravan"]
_STYLE = TimeStyle((" am", " pm"), padded=False)

_QUESTIONS = {
    "from": ["Which harbour are you leaving from?", "Where will you board?"],
    "to": ["Where are you sailing to?", "And your destination?"],
    "day": ["Which day would you like to travel?", "What day is that for?"],
    "time": ["What time would you like to leave?", "When do you want to sail?"],
    "passengers": ["How many passengers?", "How many of you are travelling?"],
    "vehicle": ["Are you bringing a vehicle?", "Will you take a vehicle on board?"],
}
_ANSWERS = {
    "from": ["From {}", "We're leaving from {}", "I'll board at {}", "We start at {}"],
    "to": ["To {}", "I'm going to {}", "We need to get to {}", "Over to {}"],
    "day": ["On {}", "This {}", "{} would be best", "We'd like to go on {}"],
    "time": ["At {}", "Around {}", "I'd like to leave at {}", "The one at {}"],
    "passengers": ["{} passengers", "There are {} of us", "It's for {} people", "We need {} tickets"],
    "vehicle": ["Yes, a {}", "We have a {}", "I'm bringing my {}", "Just one {}"],
}
_PHRASES = {
    "from": "from {}",
    "to": "to {}",
    "day": "on {}",
    "time": "at {}",
    "passengers": "for {} people",
    "vehicle": "with a {}",
}
_OPENINGS = ["I need a ferry", "I'd like to book a crossing", "Hello, I'm looking for a boat", "Can I get a ticket"]
_CHANGES = ["Sorry, make that {}", "Actually, can we go {} instead", "No, I meant {}"]
_REQUESTS = {"fare": "How much is the fare?", "duration": "How long does the crossing take?"}
_REPLIES = {"fare": "The fare is 18 pounds each.", "duration": "It takes about 50 minutes."}
_GOODBYES = [
    "No, that's all, thank you.",
    "That's everything. Goodbye.",
    "Great, thanks a lot.",
    "Yes, that's right. Thanks.",
]


def generate_corpus(output_path: Path) -> None:
    rng = Random(0)
    pool = [stem + ending + rng.choice(_SUFFIXES) for stem, ending in product(_STEMS, _ENDINGS)]
    rng.shuffle(pool)
    harbours = {split: [pool.pop() for _ in range(count)] for split, count in HARBOUR_COUNTS.items()}
    DEMO_PAGE_PATH.write_text(
        _render_page({"In service": harbours["train"], "Opening soon": harbours["dev"] + harbours["test"]})
    )
    dialogues = (
        Dialogue(f"{split}-{index}", tuple(_generate_turns(harbours[split], rng)), split)
        for split, count in DIALOGUE_COUNTS.items()
        for index in range(1, count + 1)
    )
    write_corpus(dialogues, output_path)


def _generate_turns(harbours: Sequence[str], rng: Random) -> Iterator[Turn]:
    def sample_value(slot: str) -> str:
        time_text = _STYLE.format_time(time(rng.randrange(5, 23), 5 * rng.randrange(12)))
        options = {"day": _DAYS, "time": [time_text], "passengers": list("23456789"), "vehicle": _VEHICLES}
        return rng.choice(
            [option for option in options.get(slot, harbours) if option not in state.values()] or [time_text]
        )

    def make_inform_turn(system: str, templates: dict[str, str], opening: str = "") -> Turn:
        for slot in templates:
            state[slot] = sample_value(slot)
        text = " ".join([opening, *(template.format(state[slot]) for slot, template in templates.items())]).strip()
        acts = format_acts([Act("inform", tuple(Slot(slot, "=", state[slot]) for slot in templates))])
        return Turn(system, user=text + rng.choice([".", ".", ", please."]), acts=acts, state=dict(state))

    state: dict[str, str] = {}
    goal_slots = [slot for slot in _QUESTIONS if slot in ("from", "to", "time") or rng.random() < 0.6]
    opening_slots = [slot for slot in goal_slots if rng.random() < 0.4][:3] or ["to"]
    yield make_inform_turn(
        "Ferry bookings, how can I help?", {s: _PHRASES[s] for s in opening_slots}, rng.choice(_OPENINGS)
    )
    while missing := [slot for slot in goal_slots if slot not in state]:
        requested_slot, *extra_slots = rng.sample(missing, min(len(missing), rng.choice([1, 2])))
        templates = {requested_slot: rng.choice(_ANSWERS[requested_slot])} | {
            slot: _PHRASES[slot] for slot in extra_slots
        }
        yield make_inform_turn(rng.choice(_QUESTIONS[requested_slot]), templates)
    system = f"That's a crossing at {state['time']}. Anything else?"
    if (random_value := rng.random()) < 0.35:
        slot = rng.choice(goal_slots)
        yield make_inform_turn(system, {slot: rng.choice(_CHANGES).format(_PHRASES[slot])})
        system = "I've changed that. Anything else?"
    elif random_value < 0.55:
        topic = rng.choice(list(_REQUESTS))
        yield Turn(system, user=_REQUESTS[topic], acts=f"request({topic})", state=dict(state))
        system = f"{_REPLIES[topic]} Anything else?"
    yield Turn(system, user=rng.choice(_GOODBYES), acts="bye()", state=dict(state))


def _render_page(sections: dict[str, list[str]]) -> str:
    lines = ['<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n<title>Harbours</title>\n<h1>Harbours</h1>']
    lines.append("<p>The harbours of the demo's ferry line. The line and the names are made up.</p>")
    for heading, names in sections.items():
        lines.append(f"<h2>{heading}</h2>\n<table>\n<tr><th>Harbour</th><th>Berths</th></tr>")
        lines += [f"<tr><td>{name}</td><td>{1 + len(name) % 3}</td></tr>" for name in sorted(names)]
        lines.append("</table>")
    return "\n".join([*lines, "</html>\n"])


if __name__ == "__main__":
    generate_corpus(Path(sys.argv[1]))
