"""Indexed mzML 1.1."""

import hashlib
from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pybase64 import b64encode

from tims2parquet import spectrl
from tims2parquet.core.arrays import arrow, offsets_of
from tims2parquet.export import markup
from tims2parquet.export.chromatograms import Chromatogram, chromatograms, transition_points
from tims2parquet.export.markup import term
from tims2parquet.export.templates import Column, Text, interleaved, render
from tims2parquet.spectra.batches import Batch
from tims2parquet.spectra.pipeline import Stream
from tims2parquet.spectra.source import is_among

_ARRAY_END = "</binary>\n</binaryDataArray>\n"


class _Part(NamedTuple):
    """What one batch adds to the file."""

    spectra_read: int
    text: bytes
    #: The ids of its spectra, escaped, and the bytes that each spectrum takes.
    ids: pa.Array
    sizes: NDArray[np.int64]
    transitions: NDArray[np.float64]


class Digesting:
    """A file that knows how much was written to it, and its SHA-1."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self.size, self.digest = file, 0, hashlib.sha1(usedforsecurity=False)

    def write(self, content: str | bytes) -> None:
        data = content.encode() if isinstance(content, str) else content
        self._file.write(data)
        self.digest.update(data)
        self.size += len(data)


def write_mzml(
    stream: Stream, file: BinaryIO, threads: int, advance: Callable[[int], None]
) -> None:
    """As in ProteoWizard's files, MRM and SIM scans become chromatograms and not spectra."""
    is_spectrum = ~is_among(stream.frames["scan_type"], "mrm", "sim")[stream.first_rows]
    indices, kinds, out = offsets_of(is_spectrum), markup.array_kinds(stream), Digesting(file)

    def encode(batch: Batch) -> _Part:
        count, kept = len(batch), is_spectrum[batch.start : batch.start + len(batch)]
        transitions = transition_points(batch, np.flatnonzero(~kept))
        if not kept.any():
            return _Part(count, b"", pa.nulls(0, pa.string()), np.zeros(0, np.int64), transitions)
        batch = batch if kept.all() else batch.take(np.flatnonzero(kept))
        batch = batch if stream.options.drops_points else batch.with_zeros()
        return _Part(count, *_spectra(batch, indices[batch.start], kinds), transitions)

    content = markup.spectrum_kinds(stream, stream.first_rows[is_spectrum])
    content.append(term("total ion current chromatogram"))
    for scan_type, name in (("mrm", "reaction"), ("sim", "ion")):
        if is_among(stream.frames["scan_type"], scan_type).any():
            content.append(term(f"selected {name} monitoring chromatogram"))
    out.write(
        f'{markup.DECLARATION}<indexedmzML {markup.NAMESPACES} xsi:schemaLocation="http://psi.hupo.'
        'org/ms/mzml http://psidev.info/files/ms/mzML/xsd/mzML1.1.2_idx.xsd">\n'
        + markup.head(stream, content)
    )
    if indices[-1]:
        out.write(f'<spectrumList count="{indices[-1]}" defaultDataProcessingRef="export">\n')
    index: dict[str, list[tuple[pa.Array, NDArray[np.int64]]]] = {
        "spectrum": [],
        "chromatogram": [],
    }
    transitions = []
    for part in stream.map(encode, threads):
        if len(part.ids):
            index["spectrum"].append((part.ids, out.size + offsets_of(part.sizes)[:-1]))
        transitions.append(part.transitions)
        out.write(part.text)
        advance(part.spectra_read)
    traces = chromatograms(stream, np.concatenate(transitions))
    out.write("</spectrumList>\n" if indices[-1] else "")
    out.write(f'<chromatogramList count="{len(traces)}" defaultDataProcessingRef="export">\n')
    for number, trace in enumerate(traces):
        index["chromatogram"].append((arrow([trace.id]), np.array([out.size])))
        out.write(_chromatogram(number, trace))
    out.write("</chromatogramList>\n</run>\n</mzML>\n")
    _write_index(out, {name: parts for name, parts in index.items() if parts})


def _write_index(
    out: Digesting, index: dict[str, list[tuple[pa.Array, NDArray[np.int64]]]]
) -> None:
    start = out.size
    before, between, after, nothing = arrow(['<offset idRef="', '">', "</offset>\n", ""])
    out.write(f'<indexList count="{len(index)}">\n')
    for name, parts in index.items():
        out.write(f'<index name="{name}">\n')
        for ids, offsets in parts:
            places = arrow(offsets, pa.string())
            lines = pc.binary_join_element_wise(before, ids, between, places, after, nothing)
            out.write("".join(lines.to_pylist()))
        out.write("</index>\n")
    out.write(f"</indexList>\n<indexListOffset>{start}</indexListOffset>\n<fileChecksum>")
    out.write(f"{out.digest.hexdigest()}</fileChecksum>\n</indexedmzML>\n")


def _spectra(
    batch: Batch, first: int, kinds: list[tuple[str, str]]
) -> tuple[bytes, pa.Array, NDArray[np.int64]]:
    spectra = batch.arrays
    single = spectra.intensity.astype(np.float32)
    arrays = [
        spectra.mz,
        single if np.array_equal(single, spectra.intensity) else spectra.intensity,
    ]
    arrays += [] if spectra.mobility is None else [spectra.mobility]
    own = markup.summaries(spectra) | {"index": first + np.arange(len(batch))}
    lengths = [(spectra.counts * values.itemsize + 2) // 3 * 4 for values in arrays]

    def template(spectrum: spectrl.Spectrum, own: Mapping[str, Column], text: Text) -> list[str]:
        pieces = [markup.spectrum_start(spectrum, own, text)]
        pieces[0] += f'<binaryDataArrayList count="{len(arrays)}">\n'
        for (name, unit), values in zip(kinds, arrays, strict=True):
            pieces[-1] += _array_start((name, unit), values, text(own[name]))
            pieces.append(_ARRAY_END)
        pieces[-1] += "</binaryDataArrayList>\n</spectrum>\n"
        return [markup.spectrum_id(spectrum, own, text), *pieces]

    own |= {kind[0]: length for kind, length in zip(kinds, lengths, strict=True)}
    ids, *texts = render(batch, template, markup.escape, own)
    bounds, pieces = list(pairwise(spectra.offsets.tolist())), [texts[0]]
    for values, after in zip(arrays, texts[1:], strict=True):
        data = values.data
        pieces += [[b64encode(data[begin:end]) for begin, end in bounds], after]
    sizes = sum(lengths) + sum(np.fromiter(map(len, each), np.int64) for each in texts)
    return interleaved(*pieces), arrow(ids).view(pa.string()), np.asarray(sizes)


def _array_start(kind: tuple[str, str], values: NDArray[Any], length: object) -> str:
    return f'<binaryDataArray encodedLength="{length}">\n{markup.array_terms(kind, values)}<binary>'


def _chromatogram(number: int, trace: Chromatogram) -> str:
    arrays = []
    for kind, values in (
        (("time array", "second"), trace.rt),
        (("intensity array", "number of detector counts"), trace.intensity),
    ):
        encoded = b64encode(values.tobytes()).decode()
        arrays.append(_array_start(kind, values, len(encoded)) + encoded + _ARRAY_END)
    return markup.element(
        "chromatogram",
        trace.description + markup.listed("binaryDataArrayList", arrays),
        f'index="{number}" id="{trace.id}" defaultArrayLength="{len(trace.rt)}"',
    )
