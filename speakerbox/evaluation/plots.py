"""DET plots."""

from collections.abc import Mapping
from typing import BinaryIO

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from scipy.special import ndtri

from speakerbox.evaluation.metrics import Roc

TICKS = (0.001, 0.01, 0.1, 0.5, 2, 5, 10, 20, 40, 60, 80, 95)  # percent
EDGE = 1e-9  # rates of 0 and 1 lie at infinity


def probit(p: np.ndarray) -> np.ndarray:
    return ndtri(np.clip(p, EDGE, 1 - EDGE))


def det_points(curve: Roc, most: int = 2000) -> tuple[np.ndarray, np.ndarray]:
    """False-alarm and miss rates at the curve's corners, thinned evenly along its length in log odds."""
    rates = np.clip([curve.p_fa, curve.p_miss], EDGE, 1 - EDGE)
    length = np.append(0, np.abs(np.diff(np.log(rates / (1 - rates)))).sum(axis=0).cumsum())
    after = length.searchsorted(np.linspace(0, length[-1], most))
    keep = np.unique(np.append(after, np.maximum(after - 1, 0)))
    return curve.p_fa[keep], curve.p_miss[keep]


def plot_det(curves: Mapping[str, Roc], stream: BinaryIO, file_format: str = "png", title: str | None = None) -> None:
    """Draw each system's miss rate against its false-alarm rate on normal-deviate axes, with a dot at its EER."""
    eers = [curve.eer().value for curve in curves.values()]
    # Show no rates that rest on fewer than a few errors.
    least_fa = min(3 / curve.nontargets.sum() for curve in curves.values())
    least_miss = min(3 / curve.targets.sum() for curve in curves.values())
    high = min(0.97, max(0.5, 3 * max(eers)))
    near = max(min(eers), 1e-4)
    lows = [min(max(least, near / span), near / 2) for least, span in ((least_fa, 500), (least_miss, 50))]

    # Names are text, not TeX; the fixed salt and missing dates make equal plots equal files.
    with rc_context({"text.parse_math": False, "svg.hashsalt": "det"}):
        figure = Figure(figsize=(6.4, 6), dpi=120)
        figure.subplots_adjust(left=0.11, right=0.97, bottom=0.09, top=0.94 if title else 0.98)
        axes = figure.add_subplot(xlabel="False-alarm rate (%)", ylabel="Miss rate (%)", title=title or "")
        lines = []
        for i, (curve, eer) in enumerate(zip(curves.values(), eers, strict=True)):
            style = ("-", "--", ":", "-.")[i // 10 % 4]  # the colours repeat after ten
            lines += axes.plot(*map(probit, det_points(curve)), style, color=f"C{i}", linewidth=1.3)
            axes.plot(*probit(np.array([eer, eer])), "o", color=f"C{i}", markersize=4)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_ticks(probit(np.array(TICKS) / 100), [f"{tick:g}" for tick in TICKS])
        axes.set(xlim=probit(np.array([lows[0], high])), ylim=probit(np.array([lows[1], high])))
        axes.grid(color="0.88")
        labels = [f"{name} (EER {100 * eer:.2f}%)" for name, eer in zip(curves, eers, strict=True)]
        legend = axes.legend(lines, ["x"] * len(lines), loc="lower left", fontsize=9)
        for text, label in zip(legend.get_texts(), labels, strict=True):
            text.set_text(label)  # given to legend(), a name that starts with an underscore would be hidden
        undated = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}
        figure.savefig(stream, format=file_format, metadata=undated.get(file_format))
