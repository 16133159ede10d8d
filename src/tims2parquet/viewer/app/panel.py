"""What the panels share: loading beside the server's loop, a status, and axes that follow."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import pyarrow as pa
from bokeh.document import Document
from bokeh.models import BoxZoomTool, WheelZoomTool

from tims2parquet.dataset import Dataset
from tims2parquet.viewer.app.frames import Frames
from tims2parquet.viewer.app.state import Span, State
from tims2parquet.viewer.app.work import Worker, explained


@dataclass
class Context:
    """What the panels of one page have in common."""

    dataset: Dataset
    document: Document
    #: Takes new values for fields of the state.
    change: Callable[..., None]


class Panel(ABC):
    """A subclass makes `plot`. The page reads the panel's status from that plot's tags."""

    name: ClassVar[str]
    #: The fields of the state that its data depends on.
    needs: ClassVar[tuple[str, ...]]
    plot: Any

    def __init__(self, context: Context) -> None:
        self.change = context.change
        self.worker = Worker(self.name, context.dataset, context.document)
        self.state = State()
        self.data: Any = None
        self._asked: object = None
        self._status: dict[str, Any] = {"busy": False, "answers": 0}
        self._zoomed: dict[str, Span] = {}

    @abstractmethod
    def load(self, dataset: Dataset, state: State, frames: Frames) -> Any:
        """Query the data. This runs on another thread, and leaves the plots alone."""

    @abstractmethod
    def draw(self) -> None:
        """Draw `data`, which has just come."""

    @abstractmethod
    def table(self) -> pa.Table:
        """The values behind the picture, within its axes."""

    def follow(self, before: State) -> None:  # noqa: B027
        """Adapt the picture to a state that needs no other data."""

    def applies(self, frames: Frames) -> bool:
        return True

    def show(self, state: State, frames: Frames) -> None:
        before, self.state, self.frames = self.state, state, frames
        wanted = [getattr(state, name) for name in self.needs] if self.applies(frames) else None
        if wanted == self._asked:
            if self.data is not None and not self._status["busy"]:
                self.follow(before)
            return
        self._asked = wanted
        self.report(busy=wanted is not None)
        if wanted is None:
            self.worker.stop()
            self.data = None
        else:
            self.worker.ask(
                lambda dataset: self.load(dataset, state, frames), self._loaded, self._failed
            )

    def report(self, **status: Any) -> None:
        self._status |= status
        self.plot.tags = [json.dumps(self._status)]

    def _loaded(self, data: Any) -> None:
        self.data = data
        try:
            self.draw()
        except Exception as error:
            self._failed(explained(error))
        else:
            self.report(busy=False, message="", answers=self._status["answers"] + 1)

    def _failed(self, message: str) -> None:
        self.data, answers = None, self._status["answers"] + 1
        self.report(busy=False, message=message, caption="", key=[], answers=answers)

    def add_zoom(self, dimensions: str, by_dragging: bool = True) -> None:
        wheel = WheelZoomTool(dimensions=dimensions, maintain_focus=False, speed=1 / 400)
        self.plot.add_tools(wheel)
        self.plot.toolbar.active_scroll = wheel
        if by_dragging:
            self.plot.add_tools(BoxZoomTool(dimensions=dimensions))

    def zoomed(self, axis: str, lower: float, upper: float, unit: float = 1) -> Span | None:
        """Note where the user has put an axis, and give that as a span of the state."""
        self._zoomed[axis] = span = round(lower * unit, 5), round(upper * unit, 5)
        return span if span[0] < span[1] else None

    def set_axis(self, axis: str, span: Span, unit: float = 1) -> None:
        """An axis that the user has put there is left alone, since the wheel may have moved on."""
        if self._zoomed.get(axis) != span:
            self._zoomed.pop(axis, None)
            getattr(self.plot, f"{axis}_range").update(start=span[0] / unit, end=span[1] / unit)


def spelled_time(seconds: float) -> str:
    return f"{seconds:.1f} s ({seconds / 60:.2f} min)" if seconds >= 120 else f"{seconds:.2f} s"
