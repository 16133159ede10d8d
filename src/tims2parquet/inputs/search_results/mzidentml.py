"""mzIdentML, as a row of text for each hit."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from tims2parquet.inputs.headings import SECONDS_IN
from tims2parquet.inputs.peptides import with_modifications

Row = dict[str, str]

_TIME_TERMS = ("MS:1000016", "MS:1000894", "MS:1001114")
_TIME_UNITS = {"UO:0000010": "second", "UO:0000031": "minute"}
_OUR_NAMES = {"inverse reduced ion mobility": "mobility"}


def mzidentml_rows(events: Iterator[tuple[str, str, Element]]) -> Iterator[Row]:
    # The schema puts all that a result refers to before the results.
    proteins, peptides, runs = dict[str, str](), dict[str, str](), dict[str, str]()
    evidence: dict[str, tuple[str, str, bool]] = {}
    for event, tag, element in events:
        if event == "start":
            continue
        own = element.attrib
        if tag == "DBSequence":
            proteins[own["id"]] = own.get("accession", "")
        elif tag == "Peptide":
            peptides[own["id"]] = _peptide(element)
        elif tag == "PeptideEvidence":
            protein = proteins.get(own.get("dBSequence_ref", ""), "")
            evidence[own["id"]] = own["peptide_ref"], protein, own.get("isDecoy") in ("true", "1")
        elif tag == "SpectraData":
            runs[own["id"]] = own.get("location") or own.get("name", "")
        elif tag == "SpectrumIdentificationResult":
            shared = _parameters(element)
            title = shared.pop("spectrum title", "")
            # The id of a spectrum in MGF is only its place in the file. Our titles say more.
            names = (
                [title, own["spectrumID"]] if "NativeID:" in title else [own["spectrumID"], title]
            )
            start = {"run": runs[own["spectraData_ref"]], "spectrum_id": " ".join(names).strip()}
            items = element.findall("{*}SpectrumIdentificationItem")
            # Some programs count their ranks from 0.
            first_rank = 0 if any(item.get("rank") == "0" for item in items) else 1
            for item in items:
                references = item.iterfind("{*}PeptideEvidenceRef")
                found = [evidence[each.attrib["peptideEvidence_ref"]] for each in references]
                row = start | {
                    "peptide": peptides[item.get("peptide_ref") or found[0][0]],
                    "charge": item.attrib["chargeState"],
                    "precursor_mz": item.get("experimentalMassToCharge", ""),
                    "calculated_mz": item.get("calculatedMassToCharge", ""),
                    "rank": str(int(item.get("rank") or first_rank) + 1 - first_rank),
                    "passThreshold": item.get("passThreshold", ""),
                    "protein": ";".join(protein for _, protein, _ in found),
                    "is_decoy": str(bool(found) and all(decoy for _, _, decoy in found)),
                }
                yield row | {k: v for k, v in (shared | _parameters(item)).items() if k not in row}
        else:
            continue
        element.clear()


def _peptide(element: Element) -> str:
    sequence, modifications = (element.findtext("{*}PeptideSequence") or "").strip(), []
    for each in element.iterfind("{*}SubstitutionModification"):
        site = int(each.attrib["location"])
        sequence = sequence[: site - 1] + each.attrib["replacementResidue"] + sequence[site:]
    for each in element.iterfind("{*}Modification"):
        terms = (term.get("accession", "") for term in each.iterfind("{*}cvParam"))
        name = next((term for term in terms if term.startswith("UNIMOD:")), None)
        site = int(each.attrib["location"])
        modifications.append(
            (
                -1 if site > len(sequence) else site,
                name or f"{float(each.attrib['monoisotopicMassDelta']):+.4f}",
            )
        )
    return with_modifications(sequence, modifications)


def _parameters(element: Element) -> Row:
    row = {}
    for term in (*element.iterfind("{*}cvParam"), *element.iterfind("{*}userParam")):
        name, value = term.get("name", ""), term.get("value", "true")
        if term.get("accession") in _TIME_TERMS:
            unit = _TIME_UNITS.get(term.get("unitAccession", ""), term.get("unitName", ""))
            # Programs that state no unit mean minutes or seconds, and only the run can tell which.
            name = "rt" if unit.lower() in SECONDS_IN else "time_without_unit"
            value = repr(float(value) * SECONDS_IN.get(unit.lower(), 1))
        row[_OUR_NAMES.get(name, name)] = value
    return row
