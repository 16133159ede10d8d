"""One identification on a page: its spectrum, and the signal of its precursor and fragments."""

import warnings
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc

from tims2parquet.analysis.linking.choosing import best_matches
from tims2parquet.analysis.unmeasured import UnmeasuredWarning
from tims2parquet.core import arguments, chemistry
from tims2parquet.core.traces import POINT_SCAN_TYPE
from tims2parquet.dataset import Dataset
from tims2parquet.plots import figures, ions
from tims2parquet.plots.lines import split_lines
from tims2parquet.plots.spectra import draw_spectrum

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from tims2parquet.spectra.spectrum import Spectrum

Match = dict[str, Any]

_ISOTOPES, _FRAGMENTS = ("M", "M+1", "M+2"), 6
#: Half the windows in seconds: of the traces, and of the frames that a mobilogram sums.
_TRACE_SECONDS, _MOBILOGRAM_SECONDS = 30.0, 5.0
#: Half the windows as shares of the mobility: of the traces, and of the mobilogram's axis.
_TRACE_MOBILITY, _AXIS_MOBILITY = 0.03, 0.15
#: More runs than this share one row of panels.
_MOST_ROWS = 12
#: A shorter trace has its points marked.
_FEW_POINTS = 8
_HEADINGS = ("Precursor isotopes", "Mobilogram", "Fragments")
_TIME_LABEL = "Retention time (s)"


def evidence(
    dataset: Dataset,
    peptide: str | None = None,
    *,
    run: str | None = None,
    spectrum: int | str | None = None,
    all_runs: bool = False,
    ppm: float | None = None,
) -> "Figure":
    """The annotated spectrum of a row of `psms`, with its traces and its mobilogram.

    Of the rows that fit the arguments, that with the lowest q-value is shown, and of several
    such, that with the most intense precursor.

    Args:
        dataset: A dataset that was opened with `psms`.
        peptide: Such as "PEPM[Oxidation]K/2". Without modifications or a charge, any will do.
        run: The run whose spectrum is shown. By default, any.
        spectrum: The spectrum's number or native id, in place of the peptide or beside it.
        all_runs: Show the traces in every run, also where the peptide was not identified.
        ppm: Half the width of each m/z window. By default, 20 on a TOF.

    Example:
        >>> from tims2parquet.simulate import simulate_cohort
        >>> _ = simulate_cohort("digest", runs=1, peaks=100_000, peptides=True)
        >>> _ = t2p.convert("digest", "digest_out")
        >>> found = t2p.open_dataset("digest_out", psms="digest/psms.tsv")
        >>> peptide = found.sql("SELECT peptide FROM psms").fetchall()[0][0]
        >>> figure = t2p.plots.evidence(found, peptide)
    """
    run = None if run is None else dataset.run_name(run)
    best, others = best_matches(dataset.queries(), peptide, run, spectrum)
    names = dataset.runs if arguments.flag("all_runs", all_runs) else [best["run"]]
    shown, part = _spectrum(dataset, best)
    annotated = shown.annotate(ion := f"{best['peptide']}/{best['charge']}", ppm)
    fragments = _traced_fragments(best, annotated)
    # Where a run has no match of its own, the peptide is looked for where the best one is.
    signals = {
        name: _signal(dataset, name, others.get(name, best), fragments, ppm) for name in names
    }
    columns = [
        k for k in range(len(_HEADINGS)) if k == 0 or any(len(s[k]) for s in signals.values())
    ]
    is_overlay = len(names) > _MOST_ROWS
    rows = 1 if is_overlay else len(names)
    heights = (4.6, 0.9 + 1.7 * rows)
    figure = figures.new_figure(11, sum(heights))
    halves = figure.add_gridspec(2, 1, height_ratios=heights)
    top, bottom = (figure.add_subfigure(halves[k]) for k in range(2))
    label = ions.match_label(ion, best["q_value"], best["is_decoy"])
    if best["mz_error_ppm"] is not None:
        label += f", precursor error {best['mz_error_ppm']:+.1f} ppm"
    draw_spectrum(top.add_subplot(), shown, annotated, label + _protein(best) + part)
    grid = bottom.subplots(rows, len(columns), sharex="col", sharey="col", squeeze=False)
    for place, name in enumerate(names):
        for ax, column in zip(grid[0 if is_overlay else place], columns, strict=True):
            keys = (_ISOTOPES, ["M"], list(fragments))[column]
            _draw(ax, signals[name][column], column, keys, name in others, is_overlay)
            if ax.lines and not is_overlay:
                mark = others.get(name, best)["mobility" if column == 1 else "rt"]
                if mark is not None:
                    ax.axvline(mark, color="0.5", linewidth=0.8, linestyle=":")
        if all_runs and not is_overlay:
            note = name + ", not identified" * (name not in others)
            grid[place, 0].set_title(figures.as_typed(note), loc="left", fontsize="small")
    unit = shown.run_row["mobility_unit"]
    for panels, column in zip(grid.T, columns, strict=True):
        # It stands above the name of the first run.
        above = (0, 20 if all_runs and not is_overlay else 6)
        panels[0].annotate(_HEADINGS[column], (0, 1), above, "axes fraction", "offset points")
        panels[-1].set_xlabel(figures.MOBILITY_LABELS.get(unit, "") if column == 1 else _TIME_LABEL)
        _finish(panels, best["mobility"] if column == 1 else None)
    bottom.supylabel(figures.INTENSITY_LABEL, fontsize="medium")
    return figure


def _spectrum(dataset: Dataset, match: Match) -> tuple["Spectrum", str]:
    """The match's spectrum, and a note where it is only a part of that."""
    run, mobility = match["run"], match["mobility"]
    whole = dataset.spectrum(run, match["spectrum"], centroid=True)
    if whole.window_group is None or not mobility or match["linked_by"] != "window":
        return whole, ""
    # A DIA window spans the mobilities of many other precursors, whose fragments would hide these.
    bounds = _around(mobility, _TRACE_MOBILITY)
    times, mz = (whole.rt, whole.rt), match["calculated_mz"]
    part = dataset.summed_spectrum(run, times, bounds, centroid=True, precursor=mz)
    shown = replace(whole, mz=part.mz, intensity=part.intensity, tof=part.tof)
    return shown, ", scans of mobility {:g} to {:g}".format(*bounds)


def _traced_fragments(match: Match, annotated: pa.Table) -> dict[str, float]:
    """The m/z of the strongest ions. Where too few were found, the longest y ions follow."""
    due = {ion.name: ion for ion in chemistry.fragments(match["peptide"], match["charge"])}
    found = annotated.drop_null().sort_by([("intensity", "descending")])["ion"].to_pylist()
    others = [name for name in reversed(due) if name[0] == "y" and "^" not in name]
    return {name: due[name].mz for name in list(dict.fromkeys(found + others))[:_FRAGMENTS]}


def _around(value: float, share: float) -> tuple[float, float]:
    return round(value * (1 - share), 3), round(value * (1 + share), 3)


def _protein(match: Match) -> str:
    first, *others = (match["protein"] or "").split(";")
    return first and f", {first[:40]}" + f" and {len(others):,} more" * bool(others)


def _signal(
    dataset: Dataset, run: str, match: Match, fragments: dict[str, float], ppm: float | None
) -> list[pa.Table]:
    """The rows for each panel."""
    mz, rt, mobility = match["calculated_mz"], match["rt"], match["mobility"]
    has_mobility = dataset.queries(run).snapshot.run(run).row["mobility_unit"] is not None
    window: dict[str, Any] = {"runs": run, "rt": (rt - _TRACE_SECONDS, rt + _TRACE_SECONDS)}
    if mobility and has_mobility:
        window["mobility"] = _around(mobility, _TRACE_MOBILITY)
    step = chemistry.ISOTOPE_STEP / abs(match["charge"])
    isotopes = [{"name": name, "mz": mz + k * step} for k, name in enumerate(_ISOTOPES)]
    transitions = [{"name": k, "precursor_mz": mz, "product_mz": v} for k, v in fragments.items()]
    tables = [pa.table({})] * len(_HEADINGS)
    with warnings.catch_warnings():
        # An empty panel says so itself.
        warnings.simplefilter("ignore", UnmeasuredWarning)
        tables[0] = dataset.xic(targets=isotopes, ppm=ppm, **window)
        if has_mobility:
            near = (rt - _MOBILOGRAM_SECONDS, rt + _MOBILOGRAM_SECONDS)
            tables[1] = dataset.mobilogram(mz, ppm, runs=run, rt=near)
        if transitions:
            rows = dataset.xic(targets=transitions, ppm=ppm, **window)
            # ddaPASEF selects a precursor once or twice, which makes no trace.
            tables[2] = rows.filter(pc.not_equal(rows["scan_type"], POINT_SCAN_TYPE))
    return tables


def _draw(
    ax: "Axes", rows: pa.Table, column: int, keys: Any, is_identified: bool, is_overlay: bool
) -> None:
    if not len(rows) and not is_overlay:
        ax.text(
            0.5, 0.5, "Not measured over time", transform=ax.transAxes, ha="center", color="0.4"
        )
    lines = split_lines(rows, "mobility" if column == 1 else "rt") if len(rows) else []
    # Where two windows overlap, a fragment has a trace in each. The stronger is shown.
    strongest = {
        each.keys.get("name", "M"): each for each in sorted(lines, key=lambda each: each.y.sum())
    }
    for name, line in sorted(strongest.items(), key=lambda item: keys.index(item[0])):
        if not is_overlay:
            label = name if column != 1 else None
            style = f"C{keys.index(name)}" + (".-" if len(line.x) < _FEW_POINTS else "-")
            ax.plot(line.x, line.y, style, linewidth=1, label=label)
        elif name == keys[0]:
            label = f"{name}, {'identified' if is_identified else 'not identified'}"
            ax.plot(line.x, line.y, "C0" if is_identified else "C1", linewidth=0.7, label=label)


def _finish(panels: Any, mobility: float | None) -> None:
    """The panels of a column share their scale, so that runs can be compared."""
    if mobility:
        panels[0].set_xlim(_around(mobility, _AXIS_MOBILITY))
    lower, upper = panels[0].get_xlim()
    points = (line.get_xydata() for ax in panels for line in ax.lines)
    top = max((y for each in points for x, y in each if lower <= x <= upper), default=0)
    for ax in panels:
        figures.style_intensity_axis(ax)
    panels[0].set_ylim(-0.02 * max(top, 1), 1.05 * max(top, 1))
    for ax in panels:
        if labelled := dict(zip(*reversed(ax.get_legend_handles_labels()), strict=True)):
            ax.legend(labelled.values(), labelled, fontsize="x-small", frameon=False)
            return
