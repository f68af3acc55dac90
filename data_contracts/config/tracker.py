"""The tracker's input and output format."""

from dataclasses import dataclass
from typing import Literal

from .fields import config_field


@dataclass(frozen=True)
class SlotDescription:
    name: str
    description: str
    values: tuple[str, ...] = config_field((), "The values of a categorical slot. The prompt lists the first 26.")


@dataclass(frozen=True)
class TrackerConfig:
    format: Literal["compact", "sentinel", "d3st"] = config_field(
        "compact", "'compact' generates state changes; 'sentinel' follows Jiang et al., and 'd3st' Zhao et al."
    )
    slots: tuple[str, ...] = config_field((), "Slots to track in addition to those in the training data.")
    copied_slots: tuple[str, ...] = config_field(
        (), "Slots whose values are copied from the hypothesis, for name repair to correct."
    )
    quiet_every: int = config_field(1, "Downsampling factor for evident no-change turns, such as goodbyes.", ge=1)
    history: int = config_field(1, "History length for 'compact', in utterances, including the system's.", ge=0)
    input_tokens: int = config_field(512, "Maximum input tokens; the oldest utterances are truncated.", ge=16)
    output_tokens: int = config_field(128, "Maximum generated tokens per turn.", ge=4)
    descriptions: tuple[SlotDescription, ...] = config_field(
        (), "Slot descriptions for 'd3st'. Those of other slots are inferred from the training data."
    )
