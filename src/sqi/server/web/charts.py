"""The bar charts of what each frame took, for the frames on one sheet of the job's page."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean

from sqi.formatting import duration, some_of
from sqi.server.service.results.frames import Frame
from sqi.server.web.wording import memory


@dataclass(frozen=True, slots=True)
class Bar:
    place: int
    percent: int  # of the highest
    text: str
    is_failure: bool


@dataclass(frozen=True, slots=True)
class Chart:
    id: str
    title: str
    summary: str
    warning: str
    bars: list[Bar]


@dataclass(frozen=True, slots=True)
class _Measure:
    id: str
    title: str
    value_of: Callable[[Frame], float | None]
    spell: Callable[[float], str]
    extremes: tuple[str, str] = ("least", "most")


_MEASURES = (
    _Measure("times", "Time per frame", lambda it: it.seconds, duration, ("shortest", "longest")),
    _Measure("cpu-times", "CPU time per frame", lambda it: it.cpu_seconds, duration),
    _Measure("peak-memory", "Peak memory", lambda it: it.peak_memory_mb, memory),
    _Measure("gpu-memory", "Peak GPU memory", lambda it: it.peak_gpu_memory_mb, memory),
)


def charts_of(frames: Sequence[Frame]) -> list[Chart]:
    """Only those that have something to show."""
    if len(frames) < 2:
        return []
    return [chart for measure in _MEASURES if (chart := _chart(measure, frames))]


def _chart(measure: _Measure, frames: Sequence[Frame]) -> Chart | None:
    values = {
        place: value
        for place, frame in enumerate(frames)
        if (value := measure.value_of(frame)) is not None
    }
    if not values:
        return None
    least, most, spell = min(values.values()), max(values.values()), measure.spell
    bars = []
    for place, value in values.items():
        frame = frames[place]
        text = f"{frame.label}: {spell(value)}{', out of memory' * frame.is_out_of_memory}"
        percent = max(1, round(100 * value / most)) if most else 1
        bars.append(Bar(place, percent, text, frame.is_out_of_memory))
    low, high = measure.extremes
    summary = f"mean {spell(fmean(values.values()))} · {low} {spell(least)} · {high} {spell(most)}"
    failed = [frames[bar.place].label for bar in bars if bar.is_failure]
    warning = f"Out of memory: {some_of(failed)}" if failed else ""
    return Chart(measure.id, measure.title, summary, warning, bars)
