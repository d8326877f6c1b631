"""Line plots, saved beside a study's results. They need matplotlib, from the extra `report`."""

from collections.abc import Sequence

from _study import Study
from matplotlib.figure import Figure


def plot(
    study: Study, title: str, lines: dict[str, tuple[Sequence, Sequence]], x: str, y: str
) -> None:
    figure = Figure((6, 4), layout="constrained")
    axes = figure.add_subplot(xlabel=x, ylabel=y)
    for name, points in lines.items():
        axes.plot(*points, "o-", markersize=3, label=name)
    axes.legend(frameon=False)
    figure.savefig(file := study.folder / f"{study.name}-{title}.png", dpi=120)
    print(f"\nWrote {file}")
