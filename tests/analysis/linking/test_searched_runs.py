"""Real searches of `dda-hela`: every match links to the precursor whose spectrum was searched."""

import re
import shutil

import pytest
from pyteomics.mass import fast_mass
from support import needs, searching
from support.results import sage_row, vendor_precursors, write_table

import tims2parquet as t2p


@pytest.fixture(scope="module")
def hela(real_dataset):
    return t2p.open_dataset(real_dataset.path, "dda-hela")


@pytest.fixture(scope="module")
def precursors(shared_runs):
    return vendor_precursors(shared_runs / "bruker" / "dda-hela.d")


@pytest.fixture(scope="module")
def proteins(shared_runs):
    return searching.known_proteins(shared_runs)


@pytest.fixture(scope="module")
def index(proteins):
    needs.peer("sagepy")
    return searching.index_proteins(proteins)


@pytest.fixture(scope="module")
def known(shared_runs, precursors):
    """The known matches, each with its precursor as the vendor's database has it."""
    return [
        precursors[int(row["precursor"])]
        | {"peptide": row["peptide"], "charge": int(row["charge"])}
        for row in searching.known_matches(shared_runs)
    ]


def linked(dataset, results, columns):
    with t2p.open_dataset(dataset.path, psms=results) as opened:
        return opened.sql(f"SELECT {columns} FROM psms").fetchall()


@pytest.mark.parametrize("name", ["any.mgf", "any.mzML", "dda-hela.d"])
def test_sage(shared_runs, tmp_path, hela, index, name):
    path = tmp_path / name
    if name.endswith(".d"):
        shutil.copytree(shared_runs / "bruker" / name, path, copy_function=shutil.copyfile)
    else:
        hela.export(path, ms_level=2, refine_precursors=name.endswith(".mgf"))
    # Sage's own reader of a .d is about 200 ppm off on this run.
    hits = searching.sage_hits(path, index, 300 if name.endswith(".d") else 20)[1]
    # sagepy writes no file, so these are its values under the headings of Sage's program.
    rows = [
        sage_row(name, hit.spec_id, index[hit.peptide_idx].to_unimod_sequence(), hit.charge, 0, 0)
        | {"expmass": hit.expmass, "calcmass": hit.calcmass, "rt": hit.rt, "label": hit.label}
        | {"ion_mobility": hit.ims, "spectrum_q": q}
        for hit, q in hits
    ]
    found = linked(hela, write_table(tmp_path / "a.tsv", rows), "scannr, native_id, linked_by")
    assert len(found) == len(rows) > 500
    for scannr, native_id, method in found:
        searched = scannr + 1 if name.endswith(".d") else re.search(r"precursor=(\d+)", scannr)[1]
        assert (native_id, method) == (f"precursor={searched}", "id")


@pytest.mark.parametrize("name", ["any.mgf", "any.mzML"])
def test_comet(tmp_path, hela, proteins, known, name):
    comet = needs.comet()
    (path,) = hela.export(tmp_path / name, ms_level=2, top_n=150)
    settings = {"decoy_search": 1, "output_txtfile": 1, "num_output_lines": 2}
    searching.run_comet(comet, path, proteins, allowed_missed_cleavage=1, **settings)
    columns = "native_id, regexp_replace(peptide, '\\[.*?\\]', '', 'g'), q_value <= 0.01"
    found = linked(hela, tmp_path / "any.pep.xml", f"{columns}, spectrum_id")
    assert all(re.search(r"precursor=\d+", row[3])[0] == row[0] for row in found)
    # Comet's text file has only the scan number, and no time.
    in_text = linked(hela, tmp_path / "any.txt", columns)
    assert [row[:2] for row in in_text] == [row[:2] for row in found]
    of_sage = {(f"precursor={r['id']}", re.sub(r"\[.*?\]", "", r["peptide"])) for r in known}
    assert len(of_sage & {row[:2] for row in found if row[2]}) > 0.8 * len(of_sage)


@pytest.mark.parametrize(("shift", "method"), [(-1, "id"), (0, "id"), (50_000, "values")])
@pytest.mark.filterwarnings("ignore:.*fit no single spectrum")
def test_any_numbering_finds_the_same_precursors(hela, tmp_path, known, shift, method):
    rows = [
        sage_row(
            "D:\\data\\dda-hela.d",
            r["id"] + shift,
            r["peptide"],
            r["charge"],
            r["mz"],
            r["parent_rt"],
        )
        for r in known
    ]
    found = linked(hela, write_table(tmp_path / "a.tsv", rows), "native_id, linked_by")
    due = [(f"precursor={row['id']}", method) for row in known]
    # The instrument picks some m/z twice in one frame. Only a number or a mobility tells which.
    others = [got for got, own in zip(found, due, strict=True) if got != own]
    assert {*others} <= {(None, None)} and len(others) <= 0.05 * len(due) * (method == "values")


@pytest.mark.filterwarnings("ignore:.*fit no single spectrum")
def test_a_precursor_at_a_higher_isotope_is_not_mistaken_for_its_neighbour(hela, precursors):
    # The instrument picked this ion at its second isotope, and a cycle later nearer to its first.
    peptide, ids = "LVQDVANNTNEEAGDGTTTATVLAR", (2345, 2385)
    assert precursors[2345]["mz"] - fast_mass(peptide, charge=2) > 0.9
    times = hela.sql(f"SELECT rt FROM spectra WHERE run = 'dda-hela.d' AND precursor IN {ids}")
    rows = [{"run": "dda-hela", "peptide": f"{peptide}/2", "rt": rt} for (rt,) in times.fetchall()]
    assert linked(hela, rows, "native_id") == [(None,), ("precursor=2385",)]


def test_fragpipe_with_precursors_an_isotope_away(hela, tmp_path, known):
    rows = [
        {
            "Spectrum": f"dda-hela.{r['id']:05}.{r['id']:05}.{r['charge']}",
            "Peptide": re.sub(r"\[.*?\]", "", r["peptide"]),
            "Charge": r["charge"],
            "Retention": r["mean_rt"],
            "Observed M/Z": r["mz"] - 1.00335 / r["charge"] * (k % 30 == 0),
            "Assigned Modifications": "",
        }
        for k, r in enumerate(known)
    ]
    found = linked(hela, write_table(tmp_path / "psm.tsv", rows), "native_id")
    assert found == [(f"precursor={row['id']}",) for row in known]


@pytest.mark.parametrize("has_scan_table", [True, False])
@pytest.mark.filterwarnings("ignore:.*fit no single spectrum")
def test_maxquant(hela, tmp_path, known, has_scan_table):
    keys = [{"Raw file": "dda-hela", "Scan number": 3 * k + 7} for k in range(len(known))]
    rows = [
        key
        | {"Modified sequence": f"_{r['peptide'].replace('[UNIMOD:4]', '(Carbamidomethyl (C))')}_"}
        | {"Charge": r["charge"], "Retention time": f"{r['mean_rt'] / 60:.5g}"}
        for key, r in zip(keys, known, strict=True)
    ]
    if has_scan_table:
        ids = [
            k | {"PASEF precursor IDs": f"9999;{r['id']}"} for k, r in zip(keys, known, strict=True)
        ]
        write_table(tmp_path / "accumulatedMsmsScans.txt", ids)
    found = linked(hela, write_table(tmp_path / "msms.txt", rows), "native_id")
    wrong = [
        got for (got,), row in zip(found, known, strict=True) if got != f"precursor={row['id']}"
    ]
    assert not any(wrong) and len(wrong) <= (0 if has_scan_table else 0.17 * len(known))


def test_the_ions_are_those_that_sage_matched(tmp_path, hela, index):
    (path,) = hela.export(tmp_path / "a.mgf", "FROM spectra WHERE precursor BETWEEN 500 AND 700")
    hits = [hit for hit, _ in searching.sage_hits(path, index)[1][:30]]
    peptides = [index[hit.peptide_idx].to_unimod_sequence() for hit in hits]
    assert any("[" in peptide for peptide in peptides)
    same = []
    for hit, peptide in zip(hits, peptides, strict=True):
        spectrum = hela.spectrum("dda-hela", hit.spec_id.split('"')[1], centroid=True)
        ours = [row for row in spectrum.annotate(f"{peptide}/2").to_pylist() if row["ion"]]
        due = [row["mz"] / (1 + row["error_ppm"] / 1e6) for row in ours]
        same += [any(abs(mz - other) < 1e-3 for other in due) for mz in hit.fragments.mz_calculated]
    # Sage also finds ions among the doubly charged peaks that it has deconvolved.
    assert len(same) > 300 and sum(same) > 0.85 * len(same)


def bare(row):
    return re.sub(r"\[.*?\]", "", row["peptide"])


def calculated_mz(row):
    return (
        fast_mass(bare(row), charge=row["charge"])
        + 57.021464 * bare(row).count("C") / row["charge"]
    )


def assert_completed(found, known):
    """Require that nearly all rows have their own precursor and m/z, and that none has another."""
    pairs = [(got, row) for got, row in zip(found, known, strict=True) if got[0]]
    assert len(pairs) > 0.8 * len(known) and any("C" in bare(row) for _, row in pairs)
    assert [got for got, _ in pairs] == [
        (f"precursor={row['id']}", pytest.approx(calculated_mz(row), abs=1e-4)) for _, row in pairs
    ]


@pytest.mark.parametrize("engine", ["Comet", "Sage"])
@pytest.mark.filterwarnings("ignore:.*fit no single spectrum")
def test_the_run_shows_what_percolator_leaves_out(hela, known, engine):
    rows = [
        {
            "PSMId": f"/x/dda-hela_{r['id']}_{r['charge']}_1",
            "q-value": 0,
            "peptide": f"K.{bare(r)}.A",
        }
        if engine == "Comet"
        else {"SpecId": k, "FileName": "dda-hela.d", "ScanNr": r["id"] - 1, "Label": True}
        | {"Peptide": r["peptide"], "mokapot q-value": 0}
        for k, r in enumerate(known)
    ]
    assert_completed(linked(hela, rows, "native_id, calculated_mz"), known)


@pytest.mark.filterwarnings("ignore:.*fit no single spectrum")
def test_the_run_shows_the_label_of_maxquant(hela, known):
    # The measured ions pass for heavy forms here: a last residue that is lighter by 8 or 10 Da is
    # planted as a mass shift, which the label makes up for.
    known = [row for row in known if sum(map(bare(row).count, "KR")) == 1 and bare(row)[-1] in "KR"]
    rows = [
        {"Raw file": "dda-hela", "Scan number": 10**6 + k, "Charge": r["charge"], "PEP": 0}
        | {"Modified sequence": f"[{-shift}]-{r['peptide']}", "Labeling state": 1}
        | {"Retention time": r["mean_rt"] / 60, "m/z": calculated_mz(r) - shift / r["charge"]}
        for k, r in enumerate(known)
        for shift in [8.014199 if bare(r)[-1] == "K" else 10.008269]
    ]
    assert_completed(linked(hela, rows, "native_id, calculated_mz"), known)
    rows = [rows[0] | {"Labeling state": 0}] + [row | {"Raw file": "other"} for row in rows]
    rows[0] |= {"Modified sequence": known[0]["peptide"], "m/z": calculated_mz(known[0])}
    with pytest.warns(t2p.SheetWarning):
        saved = t2p.open_dataset(hela.path, psms=rows).pandas("psms")
    for targets in (rows, saved):
        with pytest.raises(t2p.QueryError, match="does not give the m/z"):
            hela.quantify(targets=targets)


@pytest.mark.parametrize("seconds", [1, 60])
def test_the_run_shows_the_unit_of_times(hela, known, seconds):
    rows = [
        {"SpecId": f"dda-hela.{r['id']}.{r['id']}.{r['charge']}_1", "Peptide": r["peptide"]}
        | {"mokapot q-value": 0, "ret_time": r["mean_rt"] / seconds}
        for r in known[:50]
    ]
    assert [rt for (rt,) in linked(hela, rows, "rt")] == pytest.approx(
        [r["mean_rt"] for r in known[:50]]
    )
