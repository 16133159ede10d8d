"""A description as the XML that mzML and imzML share."""

import re
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tims2parquet import spectrl
from tims2parquet.core.arrays import arrow
from tims2parquet.core.kernels import kernel
from tims2parquet.core.vocabulary import TERMS
from tims2parquet.export.peak_lists import run_stem
from tims2parquet.export.templates import Column, Text
from tims2parquet.readers.opening import origin_of
from tims2parquet.spectra.arrays import Spectra
from tims2parquet.spectra.describing import NAMES, describe_instrument, mobility_array
from tims2parquet.spectra.pipeline import Stream
from tims2parquet.spectra.processing import step
from tims2parquet.spectrl import Param

DECLARATION = '<?xml version="1.0" encoding="utf-8"?>\n'
NAMESPACES = (
    'xmlns="http://psi.hupo.org/ms/mzml" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"'
)
_ONTOLOGIES = {
    "MS": ("PSI Mass Spectrometry Ontology", "http://purl.obolibrary.org/obo/ms.obo"),
    "UO": ("Unit Ontology", "http://purl.obolibrary.org/obo/uo.obo"),
    "IMS": (
        "Mass Spectrometry Imaging Ontology",
        "https://raw.githubusercontent.com/imzML/imzML/master/imagingMS.obo",
    ),
}
_COUNTS = "number of detector counts"
_SPECIAL = re.compile('[&<>"\t\n\r]')
_NOT_IN_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;"}


def escape(text: str) -> str:
    text = _NOT_IN_XML.sub("\ufffd", text)
    return _SPECIAL.sub(lambda found: _ENTITIES.get(found[0], f"&#{ord(found[0])};"), text)


def element(tag: str, content: str, attributes: str = "") -> str:
    return f"<{tag}{attributes and ' '}{attributes}>\n{content}</{tag}>\n"


def listed(tag: str, items: list[str]) -> str:
    return element(tag, "".join(items), f'count="{len(items)}"') if items else ""


def term(name: str, value: Any = None, unit: str | None = None, text: Text | None = None) -> str:
    return _param(Param(TERMS[name], value, unit and TERMS[unit]), text or Text(escape))


def _param(param: Param | spectrl.UserParam, text: Text) -> str:
    rest = f'value="{"" if param.value is None else text(param.value)}"'
    if unit := param.unit:
        rest += f' unitCvRef="{unit[:2]}" unitAccession="{unit}" unitName="{NAMES[unit]}"'
    if isinstance(param, spectrl.UserParam):
        # Without a type, OpenMS takes a number for text.
        kind = ' type="xsd:double"' if unit else ""
        return f'<userParam name="{escape(param.name)}"{kind} {rest}/>\n'
    source, name = param.accession.partition(":")[0], NAMES[param.accession]
    return f'<cvParam cvRef="{source}" accession="{param.accession}" name="{name}" {rest}/>\n'


def params(group: Any, text: Text) -> str:
    return "".join(_param(each, text) for each in (*group.params, *group.user_params))


def array_kinds(stream: Stream) -> list[tuple[str, str]]:
    """The names of each array and its unit. Readers know only the mean mobility array."""
    kinds = [("m/z array", "m/z"), ("intensity array", _COUNTS)]
    return kinds + [mobility_array(stream.run_row, "mean")] * stream.options.mobility


def array_terms(kind: tuple[str, str], values: NDArray[Any]) -> str:
    precision = term(f"{8 * values.itemsize}-bit float")
    return precision + term("no compression") + term(kind[0], None, kind[1])


def summaries(spectra: Spectra) -> dict[str, NDArray[Any]]:
    """The columns that `spectrum_start` needs, but for `index`."""
    counts = spectra.counts
    columns = {name: np.zeros(len(counts)) for name in ("total", "top_mz", "top")}
    _summarise(spectra.offsets, spectra.mz, spectra.intensity, *columns.values())
    return columns | {"length": counts}


@kernel
def _summarise(
    offsets: NDArray[np.int64],
    mz: NDArray[np.float64],
    intensity: NDArray[np.float64],
    totals: NDArray[np.float64],
    top_mz: NDArray[np.float64],
    tops: NDArray[np.float64],
) -> None:
    for k in range(len(totals)):
        total = top = 0.0
        for i in range(np.uint64(offsets[k]), np.uint64(offsets[k + 1])):
            total += intensity[i]
            if intensity[i] > top:
                top, top_mz[k] = intensity[i], mz[i]
        totals[k], tops[k] = total, top


def spectrum_id(spectrum: spectrl.Spectrum, own: Mapping[str, Column], text: Text) -> str:
    return f"scan={text(own['scan_number'])} {text(spectrum.id)}"


def spectrum_start(spectrum: spectrl.Spectrum, own: Mapping[str, Column], text: Text) -> str:
    """A spectrum's element, up to its arrays."""
    (scan,) = spectrum.scans
    totals = [
        Param(TERMS["total ion current"], own["total"]),  # type: ignore[arg-type]
        Param(TERMS["base peak m/z"], own["top_mz"], TERMS["m/z"]),  # type: ignore[arg-type]
        Param(TERMS["base peak intensity"], own["top"], TERMS[_COUNTS]),  # type: ignore[arg-type]
    ]
    # OpenSWATH and Skyline look for the limits of mobility here, and not in the scan.
    whole = spectrl.ParamGroup(spectrum.params + totals, spectrum.user_params + scan.user_params)
    windows = [element("scanWindow", params(window, text)) for window in scan.windows]
    scans = _param(Param(spectrum.scan_combination or TERMS["no combination"]), text) + element(
        "scan", params(spectrl.ParamGroup(scan.params), text) + listed("scanWindowList", windows)
    )
    return (
        f'<spectrum index="{text(own["index"])}" id="{spectrum_id(spectrum, own, text)}" '
        f'defaultArrayLength="{text(own["length"])}">\n'
        + params(whole, text)
        + element("scanList", scans, 'count="1"')
        + listed("precursorList", [_precursor(each, text) for each in spectrum.precursors])
    )


def _precursor(precursor: spectrl.Precursor, text: Text) -> str:
    window, ions = precursor.isolation_window, [params(i, text) for i in precursor.selected_ions]
    target = window and window.params[0]
    is_named = any(
        i.params[0].accession == TERMS["selected ion m/z"] for i in precursor.selected_ions
    )
    if target and target.accession == TERMS["isolation window target m/z"] and not is_named:
        # Most readers take a precursor's m/z only from here, also for a DIA window.
        ions = [term("selected ion m/z", target.value, "m/z", text) + "".join(ions)]
    return element(
        "precursor",
        (element("isolationWindow", params(window, text)) if window else "")
        + listed("selectedIonList", [element("selectedIon", ion) for ion in ions])
        + element("activation", params(precursor.activation, text)),
    )


def head(stream: Stream, content: Iterable[str], groups: str = "", settings: str = "") -> str:
    """From `<mzML>` to `<run>`. `groups` and `settings` are whole lists of those."""
    text, origin = Text(escape), origin_of(stream.run_row, "")
    instrument = describe_instrument(stream.run_row, origin)
    assert instrument.software
    ontologies = [
        f'<cv id="{key}" fullName="{name}" URI="{address}"/>\n'
        for key, (name, address) in _ONTOLOGIES.items()
    ]
    source = element(
        "sourceFile",
        _param(Param(origin.file_format), text) + term("scan number only nativeID format"),
        f'id="source" name="{escape(stream.run)}" location="file:///"',
    )
    steps = [step("Conversion to mzML")]
    for each in (each for own in stream.steps.values() for each in own):
        steps += [each] * (each not in steps)
    software = [
        element(
            "software",
            params(each, text) + _named("software name", each.name),
            f'id="{key}" version="{escape(each.version or "")}"',
        )
        for key, each in (("acquisition", instrument.software), ("tims2parquet", steps[0].software))
        if each
    ]
    configuration = params(instrument, text) + _named("instrument name", instrument.name)
    configuration += '<softwareRef ref="acquisition"/>\n'
    methods = "".join(
        element("processingMethod", params(each, text), f'order="{k}" softwareRef="tims2parquet"')
        for k, each in enumerate(steps)
    )
    return (
        f'<mzML {NAMESPACES} xsi:schemaLocation="http://psi.hupo.org/ms/mzml '
        'http://psidev.info/files/ms/mzML/xsd/mzML1.1.0.xsd" version="1.1.0">\n'
        + listed("cvList", ontologies)
        + element(
            "fileDescription",
            element("fileContent", "".join(content)) + listed("sourceFileList", [source]),
        )
        + groups
        + listed("softwareList", software)
        + settings
        + listed(
            "instrumentConfigurationList",
            [element("instrumentConfiguration", configuration, 'id="instrument"')],
        )
        + listed("dataProcessingList", [element("dataProcessing", methods, 'id="export"')])
        + f'<run id="{_identifier(run_stem(stream.run))}" defaultSourceFileRef="source" '
        f'defaultInstrumentConfigurationRef="instrument"{_start_time(stream)}>\n'
    )


def spectrum_kinds(stream: Stream, rows: NDArray[np.int64]) -> list[str]:
    """For `fileContent`, what the spectra with these first frames are."""
    frames = stream.frames.select(["ms_level", "representation"]).take(arrow(rows))
    names = ["MS1" if n == 1 else "MSn" for n in sorted(frames["ms_level"].unique().to_pylist())]
    stored = frames["representation"].unique().to_pylist()
    names += ["centroid"] if stream.options.centroid and stored else sorted(stored)
    return [term(f"{name} spectrum") for name in names]


def _named(label: str, name: str | None) -> str:
    return _param(spectrl.UserParam(label, name), Text(escape)) if name else ""


def _identifier(name: str) -> str:
    """As an XML id, which is unique in its file. Other characters are coded as in ProteoWizard."""
    taken = "source|acquisition|tims2parquet|instrument|export|scans|[a-z]+Array"
    first = rf"^[^A-Za-z_]|^(?=(?:{taken})$)."
    return re.sub(rf"{first}|[^A-Za-z0-9_.-]", lambda c: f"_x{ord(c[0]):04x}_", name) or "_"


def _start_time(stream: Stream) -> str:
    try:
        moment = datetime.fromisoformat(stream.run_row["acquired_at_text"] or "")
    except ValueError:
        return ""
    return f' startTimeStamp="{moment.isoformat(timespec="seconds")}"'
