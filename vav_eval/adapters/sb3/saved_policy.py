"""What ``policy.save`` wrote, in a form that needs no SB3."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True, eq=False)
class SavedPolicy:
    path: Path
    settings: dict[str, Any]
    weights: dict[str, Any]
