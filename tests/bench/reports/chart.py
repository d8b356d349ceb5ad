"""Each row's cost as a bar from native, on a logarithmic scale, in SVG."""

import math
from dataclasses import dataclass
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from ..platforms.gvisor import GVisor
from ..platforms.liteshield import LiteShield
from ..rounds import Result
from . import Run
from .tables import TIMES

COLOURS = {LiteShield.name: "#0b6bcb", GVisor.name: "#c77700"}
# The other groups vary these rows, or have no native figure to compare with.
CHARTED = ("syscalls", "special-cases", "programs", "files", "files-overlay", "builds", "servers", "recording")
WIDTH, LEFT, RIGHT, TOP, LINE, BAR = 760, 170, 50, 56, 24, 9


@dataclass(frozen=True)
class Axis:
    """From one power of ten to another."""

    first: int
    last: int

    def position(self, cost: float) -> float:
        return round(LEFT + (math.log10(cost) - self.first) / (self.last - self.first) * (WIDTH - LEFT - RIGHT), 1)


def as_svg(run: Run) -> str:
    groups = {group: results for group, results in run.groups.items() if group in CHARTED}
    names = [name for name in COLOURS if name in run.platforms]
    costs = [cost for results in groups.values() for result in results for name in names if (cost := result.cost(name))]
    axis = Axis(math.floor(math.log10(min([0.5, *costs]))), math.ceil(math.log10(max([2, *costs]))))
    height = TOP + LINE * sum(len(results) + 1 for results in groups.values()) + LINE // 2

    svg = Element("svg", xmlns="http://www.w3.org/2000/svg", viewBox=f"0 0 {WIDTH} {height}", width=str(WIDTH))
    svg.set("style", "font: 12px sans-serif")
    _add(svg, "rect", width=WIDTH, height=height, fill="white")
    _add(svg, "text", "Time for the same work, relative to native. Further left is faster.", x=10, y=20)
    for index, name in enumerate(names):
        _add(svg, "text", f"■ {name}", x=WIDTH - 200 + 100 * index, y=20, fill=COLOURS[name])
    for power in range(axis.first, axis.last + 1):
        x = axis.position(10**power)
        _add(svg, "line", x1=x, x2=x, y1=TOP - 6, y2=height, stroke="#ddd" if power else "#333")
        _add(svg, "text", f"{10**power:g}{TIMES}" if power else "native", x=x, y=TOP - 12, text_anchor="middle")

    y = TOP
    for group, results in groups.items():
        _add(svg, "text", group, x=10, y=y + 16, font_weight="bold")
        for result in results:
            y += LINE
            _draw_row(svg, axis, result, names, y)
        y += LINE
    indent(svg)
    return tostring(svg, encoding="unicode") + "\n"


def _draw_row(svg: Element, axis: Axis, result: Result, names: list[str], y: int) -> None:
    _add(svg, "text", result.row.name, x=20, y=y + 14)
    for index, name in enumerate(name for name in names if name in result.row.platforms):
        cost, top = result.cost(name), y + index * (BAR + 1)
        left, right = sorted((axis.position(1), axis.position(cost or 1)))
        label = "failed" if not cost else f"{cost:.2f}" if cost < 10 else f"{cost:.0f}"
        _add(svg, "rect", x=left, y=top, width=round(right - left, 1), height=BAR, fill=COLOURS[name])
        _add(svg, "text", label, x=right + 4, y=top + BAR - 1, fill=COLOURS[name], font_size=10)


def _add(parent: Element, tag: str, text: str | None = None, **attributes: object) -> None:
    SubElement(parent, tag, {name.replace("_", "-"): str(value) for name, value in attributes.items()}).text = text
