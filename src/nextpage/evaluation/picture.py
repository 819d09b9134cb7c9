"""Charts as one picture. Importing this needs Matplotlib, which is an extra."""

from collections.abc import Sequence
from pathlib import Path

from nextpage.errors import NextpageError, installing
from nextpage.evaluation.curves import Chart
from nextpage.files import replacing

try:
    from matplotlib.figure import Figure
    from matplotlib.ticker import EngFormatter, MaxNLocator
except ImportError as error:
    raise NextpageError(
        f"A picture needs Matplotlib: {installing('plots')}, or write the curves to a .csv file."
    ) from error

_DASHES = ("-", "--", ":")  # So that lines differ in print, and to those who cannot tell the colours apart.
_INCHES = 4.8, 3.3


def draw(charts: Sequence[Chart], path: Path) -> None:
    """Lay out the charts two to a row, under one legend, in the format that the file's extension names."""
    columns, rows = min(2, len(charts)), (len(charts) + 1) // 2
    figure = Figure(figsize=(_INCHES[0] * columns + 1.6, _INCHES[1] * rows), layout="constrained")
    names = list(dict.fromkeys(name for chart in charts for name in chart.lines))
    legend = {}
    for number, chart in enumerate(charts, 1):
        axes = figure.add_subplot(rows, columns, number, xlabel=chart.x, ylabel=chart.y)
        for name, line in chart.lines.items():
            nth = names.index(name)
            (legend[name],) = axes.plot(*line, color=f"C{nth}", linestyle=_DASHES[nth % len(_DASHES)])
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.yaxis.set_major_formatter(_percent if chart.shares else EngFormatter(sep=""))
        axes.set_ylim(bottom=0)
        axes.grid(alpha=0.3)
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(legend.values(), legend.keys(), loc="outside right upper", frameon=False)
    with replacing(path) as file:
        figure.savefig(file, format=path.suffix[1:].lower(), dpi=90)


def _percent(share: float, position: float) -> str:
    return f"{share * 100:g}%"
