"""pepXML, as a row of text for each hit."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from tims2parquet.core.modifications import C_TERMINUS, N_TERMINUS
from tims2parquet.core.proforma import residue_masses
from tims2parquet.inputs.peptides import TERMINUS_MASSES, with_modifications

Row = dict[str, str]

_TERMINI = {
    "mod_nterm_mass": (0, TERMINUS_MASSES[N_TERMINUS]),
    "mod_cterm_mass": (-1, TERMINUS_MASSES[C_TERMINUS]),
}


def pepxml_rows(events: Iterator[tuple[str, str, Element]]) -> Iterator[Row]:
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
            bare = residue_masses().get(sequence[site - 1], 0.0)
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
