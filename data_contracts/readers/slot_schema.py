"""Slot schemas in the format of Schema-Guided Dialogue and MultiWOZ 2.2: a JSON list of services with their slots."""

from pathlib import Path

from pydantic import BaseModel, TypeAdapter, ValidationError

from ..config.tracker import SlotDescription
from ..errors import RehearError
from ..validation import format_validation_error
from .text_files import parse_json, read_json_text


class _Slot(BaseModel):
    name: str
    description: str
    is_categorical: bool = False
    possible_values: list[str] = []


class _Service(BaseModel):
    slots: list[_Slot]


def read_slot_schema(path: Path) -> list[SlotDescription]:
    """Read the slots of all services. A non-categorical slot's `possible_values` are examples, and are ignored."""
    try:
        services = TypeAdapter(list[_Service]).validate_python(parse_json(read_json_text(path), str(path)))
    except ValidationError as error:
        raise RehearError(f"{path}: not a slot schema: {format_validation_error(error)}") from error
    return [
        SlotDescription(slot.name, slot.description, tuple(slot.possible_values) if slot.is_categorical else ())
        for service in services
        for slot in service.slots
    ]
