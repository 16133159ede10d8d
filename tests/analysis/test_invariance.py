"""What must not change a number, tried with seeded lists on the real runs."""

import gzip
import re
import shutil

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import searching
from support.results import sage_row, vendor_precursors

import tims2parquet as t2p
from tims2parquet.viewer.app.frames import transitions

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
SEEDS = st.integers(0, 2**32 - 1)
UNRELATED = {
    "protein": "P1",
    "ISTD": "yes",
    "q_value": 0.001,
    "Molecule List Name": "mix",
    "Precursor.Id": "x",
    "wells": "1,2",
    "area": 1.5,
    "sequence": 3,
}
WRITERS = {
    "csv": lambda rows, path: rows.to_csv(path, index=False),
    "tsv.gz": lambda rows, path: path.write_bytes(
        gzip.compress(rows.to_csv(sep="\t", index=False, quoting=2, na_rep="NA").encode())
    ),
    "txt": lambda rows, path: rows.to_csv(
        path, sep=";", decimal=",", index=False, encoding="utf-16", lineterminator="\r\n"
    ),
    "xlsx": lambda rows, path: rows.to_excel(path, index=False, startrow=2),
    "parquet": lambda rows, path: rows.to_parquet(path),
}


@pytest.fixture(scope="module")
def mixed(real_dataset, shared_runs, tmp_path_factory):
    """A ddaPASEF run beside an MRM run and a drift-tube run."""
    out = tmp_path_factory.mktemp("mixed")
    for table in real_dataset.path.glob("*/run=dda-hela.d"):
        shutil.copytree(table, out / table.parent.name / table.name)
    t2p.convert([shared_runs / "agilent" / name for name in ("qqq-mix.d", "ims-ccs.d")], out)
    return t2p.open_dataset(out)


@pytest.fixture(scope="module")
def matches(shared_runs):
    """Every tenth known match of the HeLa run, as Sage writes it, and some of another run."""
    precursors = vendor_precursors(shared_runs / "bruker" / "dda-hela.d")
    rows = [
        sage_row(
            run, own["id"] - 1, row["peptide"], int(row["charge"]), own["mz"], own["parent_rt"] + k
        )
        | {"expmass": round((own["mz"] - 1.007276) * int(row["charge"]), 4), "peptide_q": 0.001}
        for k, run in enumerate(["dda-hela.d", "b.d", "c.d"])
        for row in searching.known_matches(shared_runs)[:: 10 + 10 * bool(k)]
        for own in [precursors[int(row["precursor"])]]
    ]
    return pd.DataFrame(rows).astype({"rt": float})


@pytest.fixture(scope="module", params=["dda-hela", "qqq-mix"])
def listed(request, mixed, matches):
    """A run, a list for it, and that list's quantities."""
    if request.param == "dda-hela":
        rows = matches[["peptide", "charge", "rt"]][:40].assign(ppm=np.arange(40) % 3 * 10 + 10)
    else:
        rows = transitions(mixed, ["qqq-mix.d"]).to_pandas().rename(columns={"mz": "product_mz"})
        rows = rows.assign(**{"rt tolerance": np.nan})
    rows = rows.assign(name=[f"target {k}" for k in range(len(rows))])
    due = quantities(mixed, request.param, rows)
    assert (due["area"] > 0).sum() > len(rows) / 4
    return request.param, rows, due


def quantities(dataset, run, targets, **options):
    rows = dataset.quantify(targets=targets, runs=run, rt_unit="min", **options).to_pandas()
    own = rows[rows["name"].str.match(r"target|.*/\d$")]
    return own.sort_values("name", kind="stable", ignore_index=True).loc[:, :"precursor_mz"]


@settings(max_examples=6)
@given(seed=SEEDS)
def test_a_list_in_any_order_form_and_company(mixed, listed, tmp_path_factory, seed):
    (run, rows, due), random = listed, np.random.default_rng(seed)
    # Some are the same ions at other times, and their shared name must not regroup the others.
    others = rows.sample(4, random_state=random).assign(name="other", rt=random.uniform(1, 40))
    twice = rows.sample(3, random_state=random).assign(name="again")
    rows = pd.concat([rows, others, twice]).sample(frac=1, random_state=random)
    rows = rows.assign(**{k: v for k, v in UNRELATED.items() if random.random() < 0.6})
    paths, cut = [], random.integers(1, len(rows))
    for part in (rows[:cut], rows[cut:]):
        form = random.choice(list(WRITERS))
        paths.append(tmp_path_factory.mktemp("list") / f"list.{form}")
        WRITERS[form](part[random.permutation(part.columns)], paths[-1])
    pd.testing.assert_frame_equal(quantities(mixed, run, paths), due, check_exact=True)


@pytest.fixture(scope="module")
def of_matches(real_dataset, matches):
    due = quantities(real_dataset, "dda-hela", matches)
    assert (due["area"] > 0).mean() > 0.9
    return due


@pytest.mark.parametrize(("seed", "form"), list(enumerate(WRITERS)))
def test_a_result_in_any_order_and_form(mixed, matches, of_matches, tmp_path, seed, form):
    random = np.random.default_rng(seed)
    unrelated = matches.query("filename == 'dda-hela.d'").assign(filename="d.d", rt=3)
    rows = pd.concat([matches, unrelated]).sample(frac=1, random_state=random).assign(remark="1,2")
    WRITERS[form](rows[random.permutation(rows.columns)], path := tmp_path / f"results.{form}")
    found = quantities(mixed, None, path).query("run == 'dda-hela.d'").reset_index(drop=True)
    pd.testing.assert_frame_equal(found, of_matches, check_exact=True)


@pytest.mark.parametrize("form", ["parquet", "csv", "xlsx"])
def test_saved_rows_read_back(mixed, matches, of_matches, tmp_path, command, form):
    # Comet writes such a column, which lacks the fixed modifications.
    rows = matches.assign(modified_peptide=[re.sub(r"\[.*?\]", "", p) for p in matches["peptide"]])
    rows.to_parquet(source := tmp_path / "results.parquet")
    command("sql", mixed.path, "--psms", source, "FROM psms", "-o", saved := tmp_path / f"a.{form}")
    first, second = (
        pa.table(t2p.open_dataset(mixed.path, psms=path).sql("FROM psms")).to_pandas()
        for path in (source, saved)
    )
    # A workbook keeps 16 digits of a number.
    tolerance = {"rtol": 1e-8} if form == "xlsx" else {"check_exact": True}
    pd.testing.assert_frame_equal(second, first, **tolerance)
    pd.testing.assert_frame_equal(quantities(mixed, "dda-hela", saved), of_matches, **tolerance)


def test_the_command_gives_what_the_method_does(mixed, listed, tmp_path, command):
    run, rows, _ = listed
    rows = rows.assign(protein="=P1", area=7)
    parts = [rows[:5], rows[5:]]
    options = ["--run", run, "--rt-unit", "min", "--quantify", "-o", tmp_path / "areas.parquet"]
    for k, part in enumerate(parts):
        part.to_csv(tmp_path / f"{k}.csv", index=False)
        options += ["--targets", tmp_path / f"{k}.csv"]
    assert command("xic", mixed.path, *options)[0] == 0
    found = pd.read_parquet(tmp_path / "areas.parquet")
    due = mixed.quantify(targets=rows, runs=run, rt_unit="min").to_pandas()
    pd.testing.assert_frame_equal(found, due, check_exact=True)
    assert {*found["protein"]} == {"=P1"} and {*found["target_area"]} == {7}
