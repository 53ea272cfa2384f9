"""One result of the benchmark."""

import enum
from dataclasses import dataclass

from .node import MIB


class Unit(enum.Enum):
    SECONDS = "seconds"
    BYTES = "bytes"

    def format(self, value: float) -> str:
        if self is Unit.SECONDS:
            return f"{value:.2f} s" if value >= 0.9995 else f"{value * 1e3:.3g} ms" if value >= 1e-4 else f"{value * 1e6:.3g} us"
        return f"{value / MIB:.1f} MiB" if value >= MIB else f"{value / 1024:.1f} KiB"


@dataclass(frozen=True)
class Figure:
    """`target` limits the ratio to the floor or, where there is no floor, the value."""

    name: str
    value: float
    unit: Unit = Unit.SECONDS
    floor: float | None = None
    floor_name: str = ""
    target: float | None = None

    @property
    def score(self) -> float:
        return self.value / self.floor if self.floor else self.value

    @property
    def met(self) -> bool | None:
        return None if self.target is None else self.score <= self.target

    def describe(self) -> str:
        return self.unit.format(self.value) + (f" ({self.score:.2f}x)" if self.floor else "")

    def describe_floor(self) -> str:
        return f"{self.floor_name}: {self.unit.format(self.floor)}" if self.floor else ""

    def describe_target(self) -> str:
        if self.target is None:
            return ""
        return (f"{self.target:g}x" if self.floor else self.unit.format(self.target)) + ("" if self.met else " MISSED")
