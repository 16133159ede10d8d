"""What a result file says of each match, in our units and terms."""

import warnings
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tims2parquet.analysis.identifications import confidence, files, peptides
from tims2parquet.analysis.identifications.cells import Cells, ColumnTypes, Floats
from tims2parquet.analysis.identifications.engines import MAXQUANT, PLAIN
from tims2parquet.analysis.identifications.files import ResultFile
from tims2parquet.analysis.identifications.pointers import Pointers, pointers_in, precursor_lists
from tims2parquet.analysis.sheets import SheetWarning, matches
from tims2parquet.core import chemistry
from tims2parquet.core.arrays import arrow, numbers, scalar

#: Tools write 0 or nearly 0 where there is no mobility.
_LEAST_MOBILITY = 0.01
_DECOY = r"(?:decoy|rev|reverse|reversed|xxx)[_-][^;,]*"


@dataclass(frozen=True)
class Results:
    """An element for each row of the file. Numbers that a row lacks are NaN."""

    file: ResultFile
    types: ColumnTypes
    pointers: Pointers
    peptide: pa.Array
    protein: pa.Array
    charge: NDArray[np.int32]
    q_value: Floats
    is_decoy: NDArray[np.bool_]
    rt: Floats
    mobility: Floats
    observed_mz: Floats
    calculated_mz: Floats

    def __len__(self) -> int:
        return len(self.charge)


def read_results(source: Any, file: ResultFile | None = None) -> Results:
    """`file` is the source as it was opened already."""
    try:
        return _read(file or files.open_results(source))
    except files.UnusualTextError:
        return _read(replace(files.of_any_sheet(source), run=file.run if file else ""))


def _read(file: ResultFile) -> Results:
    cells = Cells(file)
    charge = _charges(cells)

    def mz(kind: str) -> Floats:
        of_mass = chemistry.protonated_mz(cells.numbers(f"{kind}_mass"), charge)
        given = cells.numbers(f"{kind}_mz")
        value = np.where(np.isnan(of_mass), given, of_mass)
        return np.where(value > 2 * chemistry.PROTON, value, np.nan)

    stated = mz("calculated") * np.abs(charge) - charge * chemistry.PROTON
    peptide, mass = _peptides(cells, stated)
    pointers = pointers_in(cells.text("id"), cells.text("run") if "run" in cells else file.run)
    if file.engine is MAXQUANT:
        pointers = replace(pointers, precursors=precursor_lists(Path(file.name), pointers))
    protein = cells.text("protein")
    is_decoy = _decoys(cells, protein)
    seconds, mobility = cells.numbers("seconds"), cells.numbers("mobility")
    return Results(
        file,
        cells.types,
        pointers,
        peptide,
        pc.if_else(pc.equal(protein, scalar("")), scalar(None, pa.string()), protein),
        charge,
        confidence.q_values(cells, is_decoy),
        is_decoy,
        np.where(np.isnan(seconds), cells.numbers("minutes") * 60, seconds),
        np.where(mobility > _LEAST_MOBILITY, mobility, np.nan),
        mz("observed"),
        chemistry.protonated_mz(mass, charge),
    )


def _charges(cells: Cells) -> NDArray[np.int32]:
    if cells.file.engine is PLAIN:
        # People write 2+, or put the charge after the peptide as ProForma does.
        typed = pc.replace_substring_regex(cells.text("charge"), r"^(\d+)([+-])$", r"\2\1")
        attached = pc.replace_substring_regex(cells.text("peptide"), r"^.*/([+-]?\d+)$|.*", r"\1")
        charge = cells.numbers("charge", pc.if_else(pc.equal(typed, scalar("")), attached, typed))
    else:
        charge = cells.numbers("charge")
    cells.refuse(
        (charge != charge.round()) | (charge == 0) | (np.abs(charge) > 1000),
        "the charge is missing, or is no whole number. Give it in a column `charge`.",
    )
    return charge.astype(np.int32)


def _decoys(cells: Cells, protein: pa.Array) -> NDArray[np.bool_]:
    if "decoy" not in cells:
        return matches(protein, f"(?i)^{_DECOY}([;,] ?{_DECOY})*$")
    words = pc.utf8_lower(cells.text("decoy"))
    if cells.heading("decoy").lower() == "label":
        return matches(words, "^-1")
    is_decoy = matches(words, r"^(\+|1(\.0*)?|true|t|yes|y|decoy)$")
    cells.refuse(
        ~is_decoy & ~matches(words, r"^(|0(\.0*)?|false|f|no|n|target|na|nan)$"),
        f"{cells.heading('decoy')} is neither true nor false. Correct it.",
    )
    return is_decoy


def _peptides(cells: Cells, stated_mass: Floats) -> tuple[pa.Array, Floats]:
    """Each row's peptide and its mass. Most peptides repeat, so each is worked out once."""
    parts = [cells.text(role) for role in ("peptide", "modifications", "sites")]
    cells.refuse(matches(parts[0], "^$"), "the peptide is missing. Fill it in, or remove the row.")
    encoded = pc.dictionary_encode(pc.binary_join_element_wise(*parts, scalar("\t")))
    codes = numbers(encoded.indices, np.int64)
    stated = np.full(len(encoded.dictionary), np.nan)
    stated[codes] = stated_mass
    spelled, masses = [], np.full(len(stated), np.nan)
    for code, text in enumerate(encoded.dictionary.to_pylist()):
        try:
            peptide = peptides.proforma(*text.split("\t", 2))
        except ValueError as error:
            cells.refuse(codes == code, f"the peptide {text.strip()!r} {error}. Correct it.")
        # A peptide that we cannot weigh still has its spectrum.
        with suppress(ValueError):
            mass = chemistry.peptide_mass(peptide)
            if (missing := stated[code] - mass) > peptides.MASS_TOLERANCE:
                peptide = peptides.with_fixed_modifications(peptide, missing)
                mass = chemistry.peptide_mass(peptide)
            masses[code] = mass
        spelled.append(peptide)
    is_unclear = np.isnan(masses) | (np.abs(masses - stated) > peptides.MASS_TOLERANCE)
    if is_unclear.any():
        warnings.warn(
            f"{cells.file.name}: {is_unclear.sum():,} peptides, such as "
            f"{spelled[is_unclear.argmax()]}, have a residue or a modification that is unknown or "
            "not written out, so their fragments cannot all be labelled.",
            SheetWarning,
            stacklevel=2,
        )
    mass_of_rows = np.where(is_unclear[codes], stated_mass, masses[codes])
    return arrow(spelled).take(encoded.indices), mass_of_rows
