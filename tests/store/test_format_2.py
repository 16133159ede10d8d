"""Every release opens a dataset of format version 2, and can look after it."""

import json
import shutil

from store.format_1.make import answers
from store.format_2.make import HERE
from store.test_format_1 import close
from support.converting import contents

import tims2parquet as t2p

FROZEN = HERE / "dataset"


def test_it_is_intact_and_gives_the_recorded_answers():
    assert t2p.check(FROZEN) == []
    recorded, found = json.loads((HERE / "answers.json").read_text()), answers(FROZEN)
    assert found.keys() == recorded.keys()
    for question, rows in recorded.items():
        assert rows
        assert found[question] == [list(map(close, row)) for row in rows], question


def test_runs_join_it_and_its_own_can_be_renamed_and_removed(archive, out):
    t2p.convert(archive / "a.d", shutil.copytree(FROZEN, out))
    t2p.rename(out, "dda", "z")
    t2p.remove(out, "a")
    assert contents(out) == {("run=z.d", table): f for (_, table), f in contents(FROZEN).items()}
    assert t2p.check(out) == []
