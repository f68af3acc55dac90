"""Fields of dataclass configs. Training uses these without importing pydantic, which enforces their bounds on load."""

from dataclasses import field


def config_field[T](default: T, description: str, **bounds: float) -> T:
    return field(default=default, metadata={"description": description, **bounds})
