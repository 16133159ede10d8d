"""The `psms` view, on simulated peptides whose spectra are known."""

import shutil

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from support import needs, searching
from support.results import sage_row, write_table

import tims2parquet as t2p
from tims2parquet.simulate import simulate_bruker


@pytest.fixture
def opened(digest):
    return lambda psms, **options: t2p.open_dataset(digest[0] / "out", psms=psms, **options)


def planted(run, name=None):
    """A row for each precursor, numbered as Sage numbers a .d."""
    analytes, times = run.analytes, dict(run.frames[["id", "time"]].tolist())
    return [
        sage_row(
            name or run.path.name,
            number - 1,
            str(analytes.peptide[k]),
            int(analytes.charge[k]),
            analytes.mz[k],
            times[parent],
        )
        for number, k, parent in run.precursors[["id", "analyte", "parent"]].tolist()
    ]


def test_the_columns(digest, opened, tmp_path):
    run = digest[1][0]
    rows = planted(run)[:30]
    rows = [
        row | {"label": -1 if k == 1 else 1, "scan": 7, "hyperscore": k / 2}
        for k, row in enumerate(rows)
    ]
    table = opened(write_table(tmp_path / "a.tsv", rows)).pandas("psms")
    assert table["native_id"].tolist() == [f"precursor={k + 1}" for k in range(30)]
    assert table["is_decoy"].tolist() == [k == 1 for k in range(30)]
    analytes = run.analytes[run.precursors["analyte"][:30]]
    assert table["calculated_mz"].tolist() == pytest.approx(analytes.mz, abs=1e-5)
    assert table["mobility"].tolist() == pytest.approx(analytes.mobility, abs=0.003)
    assert table["rt"].tolist() == pytest.approx(table["engine_rt"] * 60)
    assert table["mz_error_ppm"].abs().max() < 1
    assert (table["hyperscore"][3], table["engine_scan"][0], table["q_value"][0]) == (1.5, 7, 0.001)


def test_rows_that_fit_nothing_are_counted(digest, opened, tmp_path, command):
    rows = planted(digest[1][0])[:40] + planted(digest[1][0], "elsewhere.d")[:5]
    rows[3]["expmass"], rows[9]["rt"] = 5000.2, 1.9
    path = write_table(tmp_path / "a.tsv", rows)
    query = "SELECT count(*), count(run), count(spectrum) FROM psms"
    status, out, errors = command(
        "sql", digest[0] / "out", "--psms", path, query, "--format", "csv"
    )
    assert (status, out.split()[-1]) == (0, "45,40,38")
    assert "2 of 40 rows fit no single spectrum" in errors and "5 rows are of runs" in errors
    with pytest.warns(t2p.SheetWarning):
        assert len(opened(path).tokens("FROM psms", top_n=5).read_all()) == 38


def test_results_of_other_runs_are_refused(digest, opened, tmp_path, shared_runs):
    for path in (shared_runs / "results").iterdir():
        with pytest.raises(t2p.QueryError, match=f"{path.name} is from other runs"):
            opened(path)
    other = simulate_bruker(tmp_path / "a.d", peaks=50_000, sample_seed=5, peptides=True)
    with pytest.raises(t2p.QueryError, match="do not agree with the spectra of control_dda_1"):
        opened(planted(other, "control_dda_1.d"))
    # The right rows under the name of another .d are not taken for this one.
    with pytest.raises(t2p.QueryError, match=r"it names b\.d"):
        opened(planted(digest[1][0], "b.d"))


def test_dia_results_link_to_the_nearest_window(digest, opened, tmp_path):
    truth = pd.read_csv(digest[0] / "raw" / "psms.tsv", sep="\t").query("run == 'control_dia_1.d'")
    report = {"Run": "control_dia_1", "Modified.Sequence": truth["peptide"], "RT": truth["rt"] / 60}
    report |= {"Precursor.Charge": truth["charge"], "IM": truth["mobility"], "Q.Value": 0.0}
    pd.DataFrame(report).to_parquet(path := tmp_path / "report.parquet")
    gaps = (
        opened(path)
        .sql("""
        SELECT any_value(abs(own.rt - p.rt)), min(abs(s.rt - p.rt)), bool_or(s.spectrum =
        p.spectrum) FROM psms p JOIN spectra own USING (run, spectrum) JOIN spectra s ON s.run =
        p.run     AND abs(calculated_mz - s.isolation_mz) <= s.isolation_width / 2
            AND p.mobility BETWEEN s.mobility_lower AND s.mobility_upper
        GROUP BY peptide
    """)
        .fetchall()
    )
    assert len(gaps) > 0.98 * len(truth) > 200
    assert all(own == nearest and holds for own, nearest, holds in gaps)


@pytest.mark.parametrize("mode", ["prm", "diagonal"])
@pytest.mark.filterwarnings("ignore:.*fit no single spectrum")
def test_the_linked_window_has_the_peptides_fragments(tmp_path, mode):
    run = simulate_bruker(tmp_path / "a.d", mode, peaks=400_000, frames=90, peptides=True)
    t2p.convert(run.path, tmp_path / "out")
    own = run.analytes[run.analytes.rt < run.frames["time"][-1]]
    own = own[np.argsort(-own.abundance)[:8]]
    rows = {"peptide": own.peptide, "charge": own.charge, "rt": own.rt, "mobility": own.mobility}
    dataset = t2p.open_dataset(tmp_path / "out", psms=rows)
    found = dataset.sql("SELECT spectrum, peptide FROM psms WHERE spectrum IS NOT NULL").fetchall()
    assert len(found) >= 4
    for number, peptide in found:
        ions = dataset.spectrum("a", number, centroid=True).annotate(peptide)["ion"]
        assert len(ions.drop_null()) >= 6


def test_several_files_and_chosen_runs(digest, opened, tmp_path):
    paths = [write_table(tmp_path / f"{k}.tsv", planted(digest[1][k])[:20]) for k in (0, 1)]
    query = "SELECT run, count(spectrum) FROM psms GROUP BY run ORDER BY run"
    assert opened(paths).sql(query).fetchall() == [("control_dda_1.d", 20), ("treated_dda_1.d", 20)]
    chosen = opened(digest[0] / "raw" / "psms.tsv", runs="treated_dia_1")
    assert [run for run, _ in chosen.sql(query).fetchall()] == ["treated_dia_1.d"]


def test_saved_rows_link_again(digest, opened, tmp_path, command):
    source = write_table(tmp_path / "a.tsv", planted(digest[1][0])[:20])
    query = "SELECT run, spectrum, peptide, rt, q_value FROM psms"
    for name in ("saved.parquet", "saved.csv"):
        command("sql", digest[0] / "out", "--psms", source, "FROM psms", "-o", tmp_path / name)
        assert opened(tmp_path / name).sql(query).fetchall() == opened(source).sql(query).fetchall()
    status, _, errors = command("sql", digest[0] / "out", "--psms", source, "--definitions")
    assert status == 1 and "psms.parquet" in errors


def test_a_run_that_finishes_later_is_linked(digest, tmp_path):
    first, second = digest[1][:2]
    t2p.convert(first.path, tmp_path / "out")
    with pytest.warns(t2p.SheetWarning, match="not in the dataset"):
        dataset = t2p.open_dataset(tmp_path / "out", psms=planted(first)[:5] + planted(second)[:5])
    t2p.convert(second.path, tmp_path / "out")
    assert dataset.sql("SELECT count(spectrum) FROM psms").fetchall() == [(10,)]


def test_a_result_as_targets(digest, tmp_path):
    run, dataset = digest[1][0], t2p.open_dataset(digest[0] / "out")
    analytes = run.analytes
    is_clear = (analytes.rt > 20) & (analytes.rt < 100) & analytes.responds
    sure, doubtful, decoy = analytes.peptide[np.argsort(-analytes.abundance * is_clear)[:3]]
    rows = [
        row
        | {
            "spectrum_q": 0.02 if row["peptide"] == doubtful else 0.01,
            "label": -1 if row["peptide"] == decoy else 1,
        }
        for row in planted(run)
        if row["peptide"] in (sure, doubtful, decoy)
    ]
    assert len({row["peptide"] for row in rows}) == 3 < len(rows)
    areas = dataset.quantify(targets=write_table(tmp_path / "a.tsv", rows)).to_pandas()
    truth = analytes[analytes.peptide == sure]
    assert areas["name"].tolist() == [f"{sure}/{truth.charge[0]}"] * 4
    assert areas["apex_rt"].tolist() == pytest.approx([truth.rt[0]] * 4, abs=2.5)
    area = areas.set_index("run")["area"]
    assert area["treated_dia_1.d"] / area["control_dia_1.d"] == pytest.approx(4, rel=0.25)


def test_sage_finds_the_planted_peptides(digest, tmp_path):
    needs.peer("sagepy")
    folder, (run, *_) = digest
    (path,) = t2p.open_dataset(folder / "out", run.path.name).export(tmp_path / "a.mgf")
    index = searching.index_proteins((folder / "raw" / "proteins.fasta").read_text())
    truth = {f"precursor={row['scannr'] + 1}": row["peptide"] for row in planted(run)}
    is_right = [
        truth[hit.spec_id.split('"')[1]].replace("[Carbamidomethyl]", "")
        == index[hit.peptide_idx].sequence
        for hit, q in searching.sage_hits(path, index)[1]
        if q <= 0.01
    ]
    assert len(is_right) > 100 and np.mean(is_right) > 0.97


def test_results_of_a_dia_run_that_is_not_there_are_given_to_no_other(digest, opened):
    whole = opened(digest[0] / "raw" / "psms.tsv", runs="treated_dia_1")
    query = """
        SELECT {} AS filename, 'scan=' || spectrum + 1 || ' ' || s.native_id AS scannr, peptide,
               charge, s.rt / 60 AS rt FROM psms JOIN spectra s USING (run, spectrum)"""
    with pytest.raises(t2p.QueryError, match="is from other runs"):
        opened(whole.sql(query.format("'third.mzML'")).df())
    folders = "if(spectrum % 2 = 0, 'day1', 'day2') || '/treated_dia_1.mzML'"
    with pytest.raises(t2p.QueryError, match="from other runs"):
        opened(whole.sql(query.format(folders)).df())
    report = """
        SELECT 'treated_dia_1' AS Run, {} AS "File.Name", peptide AS "Modified.Sequence",
               0 AS "Q.Value", charge AS "Precursor.Charge", rt / 60 AS RT
        FROM psms WHERE spectrum IS NOT NULL"""
    with pytest.raises(t2p.QueryError, match="several folders"):
        opened(whole.sql(report.format(folders)).df())
    assert len(opened(whole.sql(report.format("'D:/a/treated_dia_1.d'")).df()).pandas("psms")) > 200
    named = opened(whole.sql(query.format("'treated_dia_1_diatracer.mzML'")).df())
    assert named.sql("SELECT DISTINCT run FROM psms").fetchall() == [("treated_dia_1.d",)]


def test_one_rule_says_what_is_identified(digest, opened):
    rows = list(
        {row["peptide"]: row | {"peptide_q": 0.01} for row in planted(digest[1][0])}.values()
    )
    changes = [{"rank": 2}, {"label": -1}, {"spectrum_q": 0.011}, {"peptide_q": 0.011}, {}, {}]
    rows = [row | change for row, change in zip(rows, changes, strict=False)]
    dataset = opened(rows, runs="control_dda_1")
    assert dataset.pandas("psms")["is_confident"].tolist() == [False] * 4 + [True] * 2
    assert dataset.qc()["psm_count"].to_pylist() == [2]
    assert dataset.quantify(targets=rows)["peptide"].to_pylist() == [r["peptide"] for r in rows[4:]]
    unjudged = [{k: v for k, v in row.items() if "_q" not in k} for row in rows[4:]]
    assert opened(unjudged, runs="control_dda_1").qc()["psm_count"].to_pylist() == [None]
    with pytest.raises(t2p.QueryError, match="neither q-values nor decoys"):
        dataset.quantify(targets=unjudged)
    with pytest.raises(t2p.QueryError, match="'ppm' cannot be applied"):
        dataset.quantify(targets=[row | {"ppm": 5} for row in rows])


@pytest.mark.filterwarnings("ignore::tims2parquet.SheetWarning")
def test_batches_do_not_show(digest, opened, monkeypatch):
    rows = planted(digest[1][0]) + planted(digest[1][1]) + planted(digest[1][0], "other.d")[:50]
    rows = pd.DataFrame(rows).sample(frac=1, random_state=1)

    def answers():
        dataset = opened(rows)
        return pa.table(dataset.sql("FROM psms")), dataset.quantify(
            targets=rows, runs=dataset.runs[0]
        )

    whole = answers()
    for name in ("inputs.files.BATCH_ROWS", "core.row_files._BATCH_ROWS"):
        monkeypatch.setattr(f"tims2parquet.{name}", 97)
    monkeypatch.setattr("tims2parquet.inputs.search_results.matches._REMEMBERED_PEPTIDES", 150)
    assert answers() == whole


def test_a_match_that_two_files_spell_differently_counts_once(digest, opened):
    first = pd.DataFrame(planted(digest[1][0])).drop_duplicates("peptide")
    first.loc[first.index[0], "rt"] = "1.9"
    second = first.assign(peptide=first["peptide"].str.replace("Carbamidomethyl", "+57.0215"))
    assert not first.equals(second)
    with pytest.warns(t2p.SheetWarning, match="1 of .* rows fit no single spectrum"):
        dataset = opened([first, second], runs="control_dda_1")
    counts = dataset.qc().select(["psm_count", "peptide_count"]).to_pylist()
    assert counts == [{"psm_count": len(first), "peptide_count": len(first)}]
    assert len(dataset.quantify(targets=[first, second])) == len(first)
    assert len(dataset.tokens("FROM psms", top_n=1).read_all()) == len(first) - 1
    with pytest.raises(t2p.QueryError, match="'RT offset' cannot be applied"):
        dataset.quantify(targets=first.assign(**{"RT offset": 30}))


@pytest.mark.filterwarnings("ignore::tims2parquet.SheetWarning")
def test_a_match_counts_once_if_only_one_file_finds_its_spectrum(digest, opened):
    linked = pd.DataFrame(planted(digest[1][0])).drop_duplicates("peptide")[:30]
    own = opened(linked, runs="control_dda_1").pandas("psms")
    own = own[["run", "peptide", "charge", "rt", "mobility"]]
    # Five rows get a mobility that no precursor has, and two of them another time as well.
    own.loc[:4, "mobility"] += 0.3
    own.loc[:1, "rt"] += 5
    own["rt"] += 0.04
    dataset = opened([linked, own], runs="control_dda_1")
    assert dataset.pandas("psms")["spectrum"].isna().sum() >= 5
    assert dataset.qc()["psm_count"].to_pylist() == [32]
    assert opened(dataset.pandas("psms"), runs="control_dda_1").qc() == dataset.qc()
    assert dataset.pandas("psms")["result_number"].tolist() == [1] * 30 + [2] * 30
    # Within one file, two rows without a spectrum are two matches, even at the same time.
    twice = pd.concat([own, own[2:4]])
    assert opened(twice, runs="control_dda_1").qc()["psm_count"].to_pylist() == [32]
    assert opened([linked, twice], runs="control_dda_1").qc()["psm_count"].to_pylist() == [34]


def test_matches_that_were_joined_with_their_spectra_read_back(digest, opened):
    rows = pd.DataFrame(planted(digest[1][0])).drop_duplicates("peptide")[:20]
    dataset = opened(rows, runs="control_dda_1")
    joined = dataset.sql("FROM psms JOIN spectra USING (run, spectrum) ORDER BY peptide").df()
    assert dataset.quantify(targets=joined) == dataset.quantify(targets=rows.sort_values("peptide"))
    own = joined[["peptide", "charge", "native_id", "precursor"]]
    assert opened(own, runs="control_dda_1").pandas("psms")["spectrum"].equals(joined["spectrum"])


@pytest.mark.filterwarnings("ignore::tims2parquet.SheetWarning")
def test_a_form_whose_label_is_unknown_is_not_counted_as_the_light_one(digest, opened):
    rows = pd.DataFrame(planted(digest[1][0])).drop_duplicates("peptide")[:10]
    light = opened(rows, runs="control_dda_1").pandas("psms")[["run", "peptide", "charge", "rt"]]
    both = pd.concat([light.assign(label="light"), light[:2].assign(label="heavy")])
    counts = opened(both, runs="control_dda_1").qc().select(["psm_count", "peptide_count"])
    assert counts.to_pylist() == [{"psm_count": 12, "peptide_count": 12}]


def test_a_file_that_fits_two_runs_is_not_linked_by_elimination(digest, tmp_path):
    run = digest[1][0]
    copies = [shutil.copytree(run.path, tmp_path / name) for name in ("a.d", "b.d")]
    t2p.convert(copies, tmp_path / "out")
    rows = planted(run, "a.mgf") + planted(run, "c.mgf")
    with pytest.warns(t2p.SheetWarning, match="not in the dataset"):
        dataset = t2p.open_dataset(tmp_path / "out", psms=rows)
    assert {*dataset.sql("SELECT run FROM psms").fetchall()} == {("a.d",), (None,)}


def test_a_heavy_row_is_not_linked_to_a_light_precursor(digest, opened):
    rows = [
        {"run": "control_dda_1", "native_id": f"precursor={row['scannr'] + 1}", "label": "heavy"}
        | {"peptide": row["peptide"], "charge": row["charge"]}
        for row in planted(digest[1][0])[:30]
    ]
    with pytest.raises(t2p.QueryError, match="may have to be written into the peptides"):
        opened(rows)


def test_a_peptide_that_its_precursor_contradicts_gives_no_target(digest, opened):
    rows = pd.DataFrame(planted(digest[1][0])).drop_duplicates("peptide")[:40]
    is_wrong = np.arange(40) < 3
    rows = rows[["peptide", "charge"]].assign(run="control_dda_1", spectrum=rows["scannr"] + 1)
    rows.loc[is_wrong, "peptide"] += "G"
    with pytest.warns(t2p.SheetWarning) as caught:
        dataset = opened(rows, runs="control_dda_1")
        assert dataset.quantify(targets=rows)["peptide"].to_pylist() == [*rows["peptide"][3:]]
    assert "3 rows give no target, since their precursors" in str(caught[-1].message)
    assert dataset.qc()["psm_count"].to_pylist() == [40]


def test_a_study_has_files_that_add_nothing(digest, opened, tmp_path):
    rows = pd.DataFrame(planted(digest[1][0])).drop_duplicates("peptide")[:20]
    files = {"good": rows, "blank": rows[:0], "poor": rows.assign(spectrum_q=0.5)}
    files["elsewhere"] = rows.assign(filename="elsewhere.d")
    for name, own in files.items():
        own.to_csv(tmp_path / name, sep="\t", index=False)
    with pytest.warns(t2p.SheetWarning):
        dataset = opened(paths := [tmp_path / name for name in files])
        assert len(dataset.quantify(targets=paths, runs="control_dda_1")) == 20
    assert dataset.sql("SELECT count(*), count(spectrum) FROM psms").fetchall() == [(60, 40)]
