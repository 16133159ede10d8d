"""pepXML and mzIdentML as a plain table of text, with a row for each hit."""

from collections.abc import Iterator
from io import BufferedIOBase
from itertools import islice
from xml.etree.ElementTree import Element, ParseError, iterparse

import pyarrow as pa

from tims2parquet.analysis.identifications.peptides import with_modifications
from tims2parquet.core import chemistry
from tims2parquet.core.arrays import arrow
from tims2parquet.errors import QueryError

Row = dict[str, str]
Events = Iterator[tuple[str, str, Element]]

_PART_ROWS = 2**14
#: pepXML gives the mass of a terminus together with its H or OH.
_TERMINI = {"mod_nterm_mass": (0, 1.007825), "mod_cterm_mass": (-1, 17.002740)}
_TIME_TERMS = ("MS:1000016", "MS:1000894", "MS:1001114")
_MINUTE = "UO:0000031"
_OUR_NAMES = {"inverse reduced ion mobility": "mobility"}


def read_markup(name: str, file: BufferedIOBase) -> pa.Table:
    events = (
        (event, element.tag.rpartition("}")[2], element)
        for event, element in iterparse(file, ("start", "end"))
    )
    parts = []
    try:
        root = next(events)[1]
        if root not in ("msms_pipeline_analysis", "MzIdentML"):
            raise QueryError(
                f"{name} is XML, but neither pepXML nor mzIdentML. Give a result file."
            )
        rows = _mzidentml(events) if root == "MzIdentML" else _pepxml(events)
        while part := list(islice(rows, _PART_ROWS)):
            keys = dict.fromkeys(key for row in part for key in row)
            columns = {key: arrow([row.get(key) for row in part], pa.string()) for key in keys}
            parts.append(pa.table(columns))
    except (ParseError, KeyError, ValueError, IndexError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise QueryError(f"{name} is incomplete or damaged ({cause}). Write it again.") from None
    if not parts:
        raise QueryError(f"{name} has no identified spectra. Check the search.")
    return pa.concat_tables(parts, promote_options="default")


def _pepxml(events: Events) -> Iterator[Row]:
    run = ""
    for event, tag, element in events:
        if (event, tag) == ("start", "msms_run_summary"):
            run = element.get("base_name", "")
        elif (event, tag) == ("end", "spectrum_query"):
            query = dict(element.attrib)
            shared = {
                "run": run,
                "spectrum_id": query.pop("spectrumNativeID", "") or query["spectrum"],
                "charge": query.pop("assumed_charge"),
                "rt": query.pop("retention_time_sec", ""),
            }
            for hit in element.iterfind(".//{*}search_hit"):
                yield shared | query | _search_hit(hit)
            element.clear()


def _search_hit(hit: Element) -> Row:
    row = dict(hit.attrib)
    sequence, shifts = row["peptide"], []
    for info in hit.iterfind("{*}modification_info"):
        for key, (site, bare) in _TERMINI.items():
            shifts += [(site, float(info.attrib[key]) - bare)] if key in info.attrib else []
        for each in info.iterfind("{*}mod_aminoacid_mass"):
            site = int(each.attrib["position"])
            bare = chemistry.residue_masses().get(sequence[site - 1], 0.0)
            shifts.append((site, float(each.attrib["mass"]) - bare))
    others = (each.attrib["protein"] for each in hit.iterfind("{*}alternative_protein"))
    row |= {
        "peptide": with_modifications(sequence, [(k, f"{mass:+.4f}") for k, mass in shifts]),
        "protein": ";".join([row.get("protein", ""), *others]),
        "rank": row.pop("hit_rank", ""),
    }
    for score in hit.iterfind("{*}search_score"):
        row.setdefault(score.attrib["name"], score.get("value", ""))
    for tool in ("peptideprophet", "interprophet"):
        for result in hit.iterfind(f".//{{*}}{tool}_result"):
            row[f"{tool}_probability"] = result.attrib["probability"]
    return row


def _mzidentml(events: Events) -> Iterator[Row]:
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
            for item in element.iterfind("{*}SpectrumIdentificationItem"):
                references = item.iterfind("{*}PeptideEvidenceRef")
                found = [evidence[each.attrib["peptideEvidence_ref"]] for each in references]
                row = start | {
                    "peptide": peptides[item.get("peptide_ref") or found[0][0]],
                    "charge": item.attrib["chargeState"],
                    "precursor_mz": item.get("experimentalMassToCharge", ""),
                    "calculated_mz": item.get("calculatedMassToCharge", ""),
                    "rank": item.get("rank", ""),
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
            is_minutes = term.get("unitAccession") == _MINUTE or term.get("unitName") == "minute"
            name, value = "rt", repr(float(value) * 60) if is_minutes else value
        row[_OUR_NAMES.get(name, name)] = value
    return row
