"""The paths of the demo corpus: ferry booking dialogues, which `generate.py` generates with their labels."""

from pathlib import Path

DEMO_DIRECTORY = Path(__file__).parent
DEMO_DIALOGUES_PATH = DEMO_DIRECTORY / "calls.jsonl.gz"
DEMO_PAGE_PATH = DEMO_DIRECTORY / "harbours.html"
