"""MGF and MSP: for each spectrum some named values, and then a line for each peak."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from tims2parquet import spectrl
from tims2parquet.export.decimals import peak_lines
from tims2parquet.export.templates import Column, Text, interleaved, render
from tims2parquet.spectra.batches import Batch
from tims2parquet.spectra.describing import NAMES

_LINE_BREAKING = re.compile("[\0-\x1f\x7f-\x9f\u2028\u2029]")


def run_stem(run: str) -> str:
    """A run's name as search engines know it."""
    return run[:-2]


def mgf(batch: Batch) -> bytes:
    before, after = render(batch, _mgf_entry, _on_one_line, {})
    return interleaved(before, peak_lines(batch.arrays, " "), after)


def msp(batch: Batch) -> bytes:
    before, after = render(batch, _msp_entry, _on_one_line, {"length": batch.arrays.counts})
    return interleaved(before, peak_lines(batch.arrays, "\t"), after)


def _on_one_line(text: str) -> str:
    return _LINE_BREAKING.sub(" ", text)


class _Facts:
    """A description as one list of named values. A format takes those that it has keys for."""

    def __init__(self, spectrum: spectrl.Spectrum, number: Column, text: Text) -> None:
        assert spectrum.source and spectrum.acquisition and spectrum.acquisition.instrument
        self._text, self._values = text, dict(_named(spectrum))
        self.is_negative = "negative scan" in self._values
        self.ion_mode = "negative" if self.is_negative else "positive"
        if not self._values.pop(f"{self.ion_mode} scan", False):
            self.ion_mode = ""
        ion = self._values.get("proforma peptidoform ion notation")
        self.ion, self.peptide = (text(ion), text(ion.without_charge())) if ion else ("", "")
        charge = self._values.pop("charge state", None)
        self.charge = text(abs(charge)) if charge else ""
        window = self._values.get("isolation window target m/z")
        self.precursor = self.take("selected ion m/z") or (text(window) if window else "")
        self.number, run = text(number), spectrum.source.name or ""
        self.title = (
            f"{text(run_stem(run))}.{self.number}.{self.number}.{self.charge} "
            f'NativeID:"{text(spectrum.id)}"'
        )
        instrument = spectrum.acquisition.instrument
        self.instrument = text(instrument.name or NAMES[instrument.params[0].accession])
        software = instrument.software or spectrl.Software()
        self._values |= {
            "source file": run,
            "source format": NAMES[spectrum.source.params[0].accession],
            "acquisition software": " ".join(filter(None, (software.name, software.version))),
            "processing": processing_text(spectrum.processing),
        }

    def take(self, name: str, divisor: int = 1) -> str:
        if (value := self._values.pop(name, None)) is None:
            return ""
        return self._text(value if divisor == 1 else value / divisor)

    def others(self) -> dict[str, str]:
        """What was not taken. Terms without a value come together, under "description"."""
        flags = "; ".join(name for name, value in self._values.items() if value is True)
        valued = {name: value for name, value in self._values.items() if value is not True}
        return {
            re.sub(r"\W+", "_", name.replace("m/z", "mz")): self._text(value)
            for name, value in ({"description": flags} | valued).items()
        }


def _named(spectrum: spectrl.Spectrum) -> Iterator[tuple[str, Any]]:
    groups: list[Any] = [spectrum]
    for scan in spectrum.scans:
        groups += [scan, *scan.windows]
    for precursor in spectrum.precursors:
        groups += [precursor.isolation_window, *precursor.selected_ions, precursor.activation]
    for group in filter(None, groups):
        yield from _terms(group)
    if spectrum.scan_combination:
        yield NAMES[spectrum.scan_combination], True


def _terms(group: Any) -> Iterator[tuple[str, Any]]:
    for term in (*group.params, *group.user_params):
        name = term.name if isinstance(term, spectrl.UserParam) else NAMES[term.accession]
        yield name, True if term.value is None else term.value


def processing_text(steps: list[spectrl.Processing]) -> str:
    """The steps in words, after the name and version of this package."""
    spelled = (
        ", ".join(name if value is True else f"{name} {value}" for name, value in _terms(step))
        for step in steps
    )
    return f"tims2parquet {steps[0].software and steps[0].software.version}: {'; '.join(spelled)}"


def _lines(fields: dict[str, str], separator: str) -> str:
    return "".join(f"{key}{separator}{value}\n" for key, value in fields.items() if value)


def _mgf_entry(spectrum: spectrl.Spectrum, own: Mapping[str, Column], text: Text) -> list[str]:
    facts = _Facts(spectrum, own["scan_number"], text)
    fields = {
        "TITLE": facts.title,
        "PEPMASS": facts.precursor and f"{facts.precursor} {facts.take('peak intensity')}".strip(),
        "CHARGE": facts.charge and facts.charge + "+-"[facts.is_negative],
        "RTINSECONDS": facts.take("scan start time"),
        "SCANS": facts.number,
        "SEQ": facts.peptide,
        "MSLEVEL": facts.take("ms level"),
        "IONMODE": facts.ion_mode,
        "ION_MOBILITY": facts.take("inverse reduced ion mobility"),
        "CCS": facts.take("collisional cross sectional area"),
        "SOURCE_INSTRUMENT": facts.instrument,
    }
    fields |= {name.upper(): value for name, value in facts.others().items()}
    return [f"BEGIN IONS\n{_lines(fields, '=')}", "END IONS\n\n"]


def _msp_entry(spectrum: spectrl.Spectrum, own: Mapping[str, Column], text: Text) -> list[str]:
    facts = _Facts(spectrum, own["scan_number"], text)
    fields = {
        "Name": facts.ion or facts.title,
        "Title": facts.ion and facts.title,
        "PrecursorMZ": facts.precursor,
        "Charge": facts.charge and "-" * facts.is_negative + facts.charge,
        "RetentionTime": facts.take("scan start time", 60),
        "Spectrum_type": f"MS{facts.take('ms level')}",
        "IonMode": facts.ion_mode.title(),
        "IonMobility": facts.take("inverse reduced ion mobility"),
        "CCS": facts.take("collisional cross sectional area"),
        "Instrument": facts.instrument,
    }
    fields |= {name.capitalize(): value for name, value in facts.others().items()}
    return [_lines(fields | {"Num Peaks": text(own["length"])}, ": "), "\n"]
