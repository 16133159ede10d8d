"""What a result file says of each match, in our units and terms. The rows wait on disk."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tims2parquet.core import chemistry
from tims2parquet.core.arrays import arrow, joined, numbers, scalar
from tims2parquet.core.row_files import RowFile
from tims2parquet.core.schema import build_table
from tims2parquet.core.threads import read_ahead
from tims2parquet.inputs import labels
from tims2parquet.inputs.columns import Cells
from tims2parquet.inputs.confidence import decoys_in, is_confident
from tims2parquet.inputs.files import Table
from tims2parquet.inputs.headings import Roles
from tims2parquet.inputs.messages import warn
from tims2parquet.inputs.search_results import q_values
from tims2parquet.inputs.search_results.column_types import ColumnTypes
from tims2parquet.inputs.search_results.engines import open_results
from tims2parquet.inputs.search_results.layout import Layout
from tims2parquet.inputs.search_results.maxquant import MAXQUANT, summed_precursors
from tims2parquet.inputs.search_results.plain import PLAIN, SAVED
from tims2parquet.inputs.search_results.pointers import pointers_in
from tims2parquet.inputs.search_results.weights import Basis, Weights
from tims2parquet.inputs.values import TOTALS, Flags, Floats, charge_of, is_filled, matches

_TEXT, _REAL, _FLAG = pa.string(), pa.float64(), pa.bool_()
#: A value that a row lacks is NULL.
MATCHES = pa.schema(
    {
        "row": pa.int64(),
        # The place of the searched file among `Results.sources`.
        "source": pa.int32(),
        "native_id": _TEXT,
        "number": pa.int64(),
        # The ids of the precursors that MaxQuant summed, with semicolons between them.
        "precursors": _TEXT,
        "peptide": _TEXT,
        "protein": _TEXT,
        "charge": pa.int32(),
        **dict.fromkeys(["q_value", "global_q_value", "badness"], _REAL),
        **dict.fromkeys(["is_best", "is_decoy"], _FLAG),
        **dict.fromkeys(["rt", "bare_time", "mobility", "observed_mz", "calculated_mz"], _REAL),
        # A row that has these two may be completed from its run's precursors.
        "open_mass": _REAL,
        "label": _TEXT,
        # Saved rows of the view have these two.
        "linked_by": _TEXT,
        "is_confident": _FLAG,
    }
)

#: Tools write 0 or nearly 0 where there is no mobility.
_LEAST_MOBILITY = 0.01
_MOST_MZ = 1e9
_REMEMBERED_PEPTIDES = 2**20
_WITH_PRECURSORS = """
SELECT matches.* REPLACE (scans.precursors AS precursors) FROM matches
LEFT JOIN (SELECT source, number, min(precursors) AS precursors FROM scans GROUP BY ALL) scans
USING (source, number) ORDER BY "row"
"""


@dataclass(frozen=True)
class Results:
    table: Table
    layout: Layout
    roles: Roles
    types: ColumnTypes
    #: The names of the searched files, and how many rows each has.
    sources: list[str]
    counts: NDArray[np.int64]
    #: With the columns of `MATCHES`, in the order of the file.
    matches: RowFile
    has_q_values: bool
    #: Whether some peptides can be weighed only with the help of their run.
    has_open_rows: bool

    def is_confident(self, batch: pa.Table) -> pa.Array:
        """Tell which of some `matches` are identifications."""
        if "is_confident" in self.roles:
            return batch["is_confident"]
        is_search = self.layout not in (PLAIN, SAVED) or self.roles.keys() & {"rank", "expectation"}
        passes = is_confident(
            numbers(batch["is_decoy"], np.bool_),
            numbers(batch["is_best"], np.bool_),
            numbers(batch["q_value"], np.float64, np.nan if self.has_q_values else 0),
            numbers(batch["global_q_value"], np.float64, np.nan),
        )
        # Without q-values, a user's own table has the rows that they chose. A search cannot tell.
        return arrow(passes, mask=passes if is_search and not self.has_q_values else None)


def read_results(source: Any) -> Results:
    return read_matches(*open_results(source))


def read_matches(table: Table, layout: Layout, rt_unit: str | None = None) -> Results:
    """Read a table once. `rt_unit` is for times whose unit neither table nor layout states."""
    reader = _Reader(table, layout, rt_unit)
    if layout is not PLAIN:
        table.require_last_row(max(each.place for own in reader.roles.values() for each in own) + 1)
    rows, sources = RowFile.of_batches(MATCHES, reader.batches()), list(reader.sources)
    if reader.unclear_rows:
        warn(
            f"{table.name}: {reader.unclear_rows:,} peptides, such as {reader.unclear_peptide}, "
            "have a residue or a modification that is unknown or not written out, so their "
            "fragments cannot all be labelled."
        )
    has_q_values = reader.has_q_values
    if not has_q_values and reader.has_scores and (reader.has_probabilities or reader.has_decoys):
        if "rank" not in reader.roles and not reader.has_probabilities:
            rows = q_values.with_ranks(rows)
        rows, has_q_values = q_values.with_estimated_q_values(rows, reader.has_probabilities), True
    if layout is MAXQUANT and table.path and (scans := summed_precursors(table.path, sources)):
        rows = RowFile.of_query(_WITH_PRECURSORS, matches=rows, scans=scans)
    return Results(
        table,
        layout,
        reader.roles,
        reader.types,
        sources,
        reader.counts,
        rows,
        has_q_values,
        reader.has_open_rows,
    )


class _Reader:
    """One pass over a table, and what it has seen so far."""

    def __init__(self, table: Table, layout: Layout, rt_unit: str | None) -> None:
        self.table, self.layout, self.rt_unit = table, layout, rt_unit
        self.roles = layout.roles(table.header)
        runs = [each.place for role in ("run", "engine_run") for each in self.roles.get(role, ())]
        self.types = ColumnTypes(table, runs)
        self.sources: dict[str, int] = {}
        self.counts = np.zeros(0, np.int64)
        self.has_q_values = self.has_scores = self.has_probabilities = self.has_decoys = False
        self.has_open_rows = False
        self.unclear_rows, self.unclear_peptide = 0, ""
        self._weights = Weights(layout)

    def batches(self) -> Iterator[pa.Table]:
        first = 0
        for batch in read_ahead(map(self.types.seen, self.table.batches())):
            cells = Cells(self.table, batch, self.roles)
            derived = self.layout.derived(cells)
            columns = {"row": np.arange(first, first + len(batch))}
            for part in (self._pointers, self._ions, self._places, self._scores):
                columns |= part(cells, derived)
            yield build_table(MATCHES, columns)
            first += len(batch)

    def _pointers(self, cells: Cells, derived: dict[str, pa.Array]) -> dict[str, Any]:
        ids, runs = (derived.get(role) or cells.text(role) for role in ("spectrum", "run"))
        source, native_id, number = pointers_in(ids, runs)
        encoded = pc.dictionary_encode(source)
        known, names = self.sources, encoded.dictionary.to_pylist()
        codes = np.array([known.setdefault(name, len(known)) for name in names])
        codes = codes[numbers(encoded.indices, np.int64)]
        counts = np.bincount(codes, minlength=len(known))
        counts[: len(self.counts)] += self.counts
        self.counts = counts
        return {
            "source": codes,
            "native_id": native_id,
            "number": arrow(number, mask=number < 0),
            "linked_by": _or_null(derived.get("linked_by") or cells.words("linked_by")),
        }

    def _ions(self, cells: Cells, derived: dict[str, pa.Array]) -> dict[str, Any]:
        charge = self._charges(cells, derived)

        def is_marked(role: str) -> Flags:
            return is_filled(derived.get(role) or cells.text(role))

        def mz(kind: str, protons: Flags | int = 0) -> Floats:
            mass = cells.numbers(f"{kind}_mass") - protons * chemistry.PROTON
            of_mass = chemistry.protonated_mz(mass, charge)
            value = np.where(np.isnan(of_mass), cells.numbers(f"{kind}_mz"), of_mass)
            if any(column.may_hold_ids for column in cells.roles.get(f"{kind}_mz", ())):
                value[value == value.round()] = np.nan
            return np.where((value > 2 * chemistry.PROTON) & (value < _MOST_MZ), value, np.nan)

        stated_mz, observed = mz("calculated", is_marked("has_proton")), mz("observed")
        stated = np.where(
            np.isnan(charge),
            cells.numbers("calculated_mass"),
            chemistry.neutral_mass(stated_mz, charge),
        )
        label = derived.get("label") or self._labels(cells)
        # A user's own table may state the exact m/z of a label that its peptide leaves out.
        is_clue = is_filled(label) & np.isnan(stated) & (self.layout is PLAIN)
        clue = np.where(is_clue, chemistry.neutral_mass(observed, charge), np.nan)
        peptide, mass, basis = self._peptides(cells, derived, label, [stated, clue])
        calculated = np.where(
            basis == Basis.ENGINE,
            np.where(is_marked("may_have_proton"), np.nan, stated_mz),
            chemistry.protonated_mz(mass, charge),
        )
        calculated[basis == Basis.RUN] = np.nan
        if self.layout is SAVED:
            # The view has no error where nothing was observed, and no m/z where that is unknown.
            observed[np.isnan(cells.numbers("mz_error_ppm")) & (observed == stated_mz)] = np.nan
            calculated[np.isnan(stated_mz) & ("calculated_mz" in cells)] = np.nan
        is_open = (basis >= Basis.PROBABLY_PEPTIDE) | np.isnan(charge)
        self.has_open_rows |= bool((is_open & np.isnan(calculated)).any())
        return {
            "peptide": peptide,
            "protein": _or_null(cells.text("protein")),
            "charge": arrow(charge, pa.int32()),
            "observed_mz": observed,
            "calculated_mz": calculated,
            "open_mass": np.where(is_open, mass, np.nan),
            "label": pc.if_else(arrow(is_open), label, scalar(None, _TEXT)),
        }

    def _charges(self, cells: Cells, derived: dict[str, pa.Array]) -> Floats:
        """Return each row's charge. Only where a precursor can tell it may it be NaN."""
        values, codes = cells.meanings([derived.get("charge") or cells.words("charge")], charge_of)
        charge = np.array(values, np.float64)[codes]
        if pc.match_substring(peptides := cells.text("peptide"), "/").true_count:
            attached = pc.replace_substring_regex(peptides, r"^.*/([+-]?\d{1,3})$|.*", r"\1")
            values, codes = cells.meanings([attached], charge_of)
            own = np.array(values, np.float64)[codes]
            cells.refuse(
                (own * charge != 0) & (own != charge),
                "the charge contradicts the peptide's own. Correct one.",
            )
            charge = np.where(charge == 0, own, charge)
        can_be_found = is_filled(derived["spectrum"]) if "is_partial" in derived else False
        cells.refuse(
            (charge == 0) > can_be_found, "the charge is missing. Give it in a column `charge`."
        )
        return np.where(charge == 0, np.nan, charge)

    def _labels(self, cells: Cells) -> pa.Array:
        if self.layout.hides_labels and (has_label := cells.has("label")).any():
            # Among rows with labels, an empty cell is as unknown as MaxQuant's own -1.
            return pc.if_else(arrow(has_label), cells.words("label"), scalar("-1"))
        if "label_hint" not in cells or "label" in cells:
            return cells.words("label")
        is_heavy = cells.mapped("label_hint", labels.sounds_heavy) > 0
        return pc.if_else(arrow(is_heavy), cells.words("label_hint"), scalar(""))

    def _peptides(
        self, cells: Cells, derived: dict[str, pa.Array], label: pa.Array, masses: list[Floats]
    ) -> tuple[pa.Array, Floats, NDArray[np.int64]]:
        typed = cells.words("peptide")
        cells.refuse(~is_filled(typed), "the peptide is missing. Fill it in, or remove the row.")
        cells.refuse(matches(typed, TOTALS), "this looks like a row of totals. Remove it.")
        texts = [typed, cells.words("modifications"), cells.words("sites"), label]
        texts += [
            derived.get(role) or cells.text(role) for role in ("is_partial", "may_have_proton")
        ]
        texts += [arrow(each.round(4)).cast(_TEXT).fill_null(scalar("")) for each in masses]
        if len(self._weights) > _REMEMBERED_PEPTIDES:
            self._weights = Weights(self.layout)
        places, codes = cells.meanings_of_joined(texts, self._weights.__getitem__)
        weights = self._weights.table().take(arrow(np.array(places)[codes]))
        peptides, basis = joined(weights["peptide"]), numbers(weights["basis"], np.int64)
        if (is_unclear := basis == Basis.ENGINE).any():
            self.unclear_rows += int(is_unclear.sum())
            self.unclear_peptide = self.unclear_peptide or peptides[is_unclear.argmax()].as_py()
        return peptides, numbers(weights["mass"], np.float64, np.nan), basis

    def _places(self, cells: Cells, _: dict[str, pa.Array]) -> dict[str, Any]:
        rt, mobility = cells.seconds("rt", self.rt_unit or "s"), cells.numbers("mobility")
        if self.rt_unit:
            rt = np.where(np.isnan(rt), cells.seconds("bare_time", self.rt_unit), rt)
        return {
            "rt": np.where(np.isfinite(rt), rt, np.nan),
            "bare_time": np.where(np.isnan(rt), cells.numbers("bare_time"), np.nan),
            "mobility": np.where(mobility > _LEAST_MOBILITY, mobility, np.nan),
        }

    def _scores(self, cells: Cells, derived: dict[str, pa.Array]) -> dict[str, Any]:
        is_decoy: Flags = is_filled(derived["decoy"]) if "decoy" in derived else decoys_in(cells)
        is_best = ~(cells.numbers("rank") > 1)
        q_value, badness = cells.numbers("q_value"), np.full(len(cells), np.nan)
        # Some programs write -1 where they have no q-value.
        q_value[q_value < 0] = np.nan
        if "channel_q_value" in cells:
            has_channel = is_filled(derived["label"])
            q_value = np.fmax(
                q_value, np.where(has_channel, cells.numbers("channel_q_value"), np.nan)
            )
        if "q_value" not in cells:
            errors = q_values.error_probabilities(cells)
            self.has_probabilities |= not np.isnan(errors).all()
            badness = errors if self.has_probabilities else q_values.badness_of_scores(cells)
        self.has_q_values |= not np.isnan(q_value).all()
        self.has_scores |= not np.isnan(badness).all()
        self.has_decoys |= bool(is_decoy.any())
        across_runs = np.fmax(cells.numbers("global_q_value"), cells.numbers("library_q_value"))
        return {
            "q_value": q_value,
            "global_q_value": across_runs,
            "badness": badness,
            "is_best": is_best,
            "is_decoy": is_decoy,
            "is_confident": arrow(cells.flags("is_confident"), mask=~cells.has("is_confident")),
        }


def _or_null(cells: pa.Array) -> pa.Array:
    return pc.if_else(pc.equal(cells, scalar("")), scalar(None, _TEXT), cells)
