"""imzML in its processed mode: the XML, and the arrays in an `.ibd` file beside it."""

import uuid
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from tims2parquet import spectrl
from tims2parquet.core import schema
from tims2parquet.core.arrays import numbers
from tims2parquet.errors import QueryError
from tims2parquet.export import markup
from tims2parquet.export.markup import element, listed, term
from tims2parquet.export.mzml import Digesting
from tims2parquet.export.templates import Column, Text, interleaved, render
from tims2parquet.spectra.batches import Batch
from tims2parquet.spectra.pipeline import Stream

_GROUPS = ("mzArray", "intensityArray", "mobilityArray")
# A file has one precision for each array, and it must be stated before the first is known.
_PRECISION = np.zeros(0, np.float64)


def pixels(stream: Stream) -> dict[str, NDArray[np.int64]]:
    """Each spectrum's `x` and `y` in the image, which starts at 1."""
    found = {}
    for axis in "xy":
        if stream.frames[axis].null_count:
            raise QueryError(
                f"{stream.run} has spectra without a pixel, so it is no image. Export it as mzML."
            )
        values = numbers(stream.frames[axis], np.int64)[stream.first_rows]
        found[axis] = values + 1 - values.min()
    if len(np.unique(found["x"] << 32 | found["y"])) < len(stream):
        raise QueryError(
            f"{stream.run} has several spectra for one pixel, and imzML holds one. Choose among "
            "them with a query or an MS level, or export it as mzML."
        )
    return found


def write_imzml(
    stream: Stream, file: BinaryIO, ibd: BinaryIO, threads: int, advance: Callable[[int], None]
) -> None:
    places, identity = pixels(stream), uuid.uuid4()
    head = partial(_head, stream, places, identity)
    data = Digesting(ibd)
    data.write(identity.bytes)
    file.write(head(data.digest.hexdigest()))

    def complete(batch: Batch) -> Batch:
        own = {axis: values[batch.start :][: len(batch)] for axis, values in places.items()}
        batch = replace(batch, frames=schema.with_columns(batch.frames, **own))
        return batch if stream.options.drops_points else batch.with_zeros()

    for batch in stream.map(complete, threads):
        spectra = batch.arrays
        own = markup.summaries(spectra) | {"index": batch.start + np.arange(len(batch))}
        own["bytes"] = spectra.counts * _PRECISION.itemsize
        for group, values in zip(
            _GROUPS, (spectra.mz, spectra.intensity, spectra.mobility), strict=True
        ):
            if values is not None:
                own[group] = data.size + spectra.offsets[:-1] * _PRECISION.itemsize
                data.write(values.tobytes())
        file.write(interleaved(*render(batch, _spectrum, markup.escape, own)))
        advance(len(batch))
    file.write(b"</spectrumList>\n</run>\n</mzML>\n")
    # The head is as long with the final checksum as with any other.
    file.seek(0)
    file.write(head(data.digest.hexdigest()))


def _spectrum(spectrum: spectrl.Spectrum, own: Mapping[str, Column], text: Text) -> list[str]:
    arrays = [
        element(
            "binaryDataArray",
            f'<referenceableParamGroupRef ref="{group}"/>\n'
            + term("external array length", own["length"], None, text)
            + term("external encoded length", own["bytes"], None, text)
            + term("external offset", own[group], None, text)
            + "<binary/>\n",
            'encodedLength="0"',
        )
        for group in _GROUPS
        if group in own
    ]
    start = markup.spectrum_start(spectrum, own, text)
    return [f"{start}{listed('binaryDataArrayList', arrays)}</spectrum>\n"]


def _head(
    stream: Stream, places: dict[str, NDArray[np.int64]], identity: uuid.UUID, checksum: str
) -> bytes:
    content = [
        *markup.spectrum_kinds(stream, stream.first_rows),
        term("processed"),
        term("universally unique identifier", f"{{{identity}}}".upper()),
        term("ibd SHA-1", checksum.upper()),
    ]
    groups = [
        element(
            "referenceableParamGroup",
            markup.array_terms(kind, _PRECISION) + term("external data", "true"),
            f'id="{group}"',
        )
        for group, kind in zip(_GROUPS, markup.array_kinds(stream), strict=False)
    ]
    settings = "".join(term(f"max count of pixels {axis}", places[axis].max()) for axis in "xy")
    for axis, name in (("x", "pixel size (x)"), ("y", "pixel size y")):
        stage = numbers(stream.frames[f"stage_{axis}"], np.float64, null=np.nan)[stream.first_rows]
        if np.ptp(places[axis]) and np.ptp(stage) > 0:
            size = round(float(np.ptp(stage) / np.ptp(places[axis])), 2)
            settings += term(name, size, "micrometer")
    for axis in "xy":
        first = numbers(stream.frames[axis], np.int64).min()
        settings += f'<userParam name="instrument\'s {axis} of the first pixel" value="{first}"/>\n'
    return (
        markup.DECLARATION
        + markup.head(
            stream,
            content,
            listed("referenceableParamGroupList", groups),
            listed("scanSettingsList", [element("scanSettings", settings, 'id="scans"')]),
        )
        + f'<spectrumList count="{len(stream)}" defaultDataProcessingRef="export">\n'
    ).encode()
