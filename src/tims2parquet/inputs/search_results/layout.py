"""What the package needs to know of one program's layout of results."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import pyarrow as pa

from tims2parquet.inputs.columns import Cells
from tims2parquet.inputs.headings import Roles, find_named


@dataclass(frozen=True)
class Layout:
    """A column can have one of these roles.

    - `run`, and `spectrum`, which is whatever points at the spectrum
    - `peptide`, with `modifications` and `sites` where those stand apart, `label` and `charge`
    - `protein`, `decoy` or `is_target`, and `rank`
    - `rt`, or `bare_time` if its unit is unknown, and `mobility`
    - `observed_mz` or `observed_mass`, and `calculated_mz` or `calculated_mass`
    - `q_value`, or what it is estimated from: `error_probability`, `probability`, `expectation`
      or `score`
    - `channel_q_value`, which holds for one label of a peptide
    - `global_q_value` and `library_q_value`, which hold across runs
    """

    name: str
    #: The headings for each role, with | between them. The first that a file has is used.
    headings: dict[str, str]
    #: A file is of this layout if it has a column for each of these roles, likewise with |.
    marks: tuple[str, ...]
    #: "s" or "min", or "" if the user's own table may have either.
    time_unit: str = ""
    #: Returns text for the roles that have no column of their own. The role `is_partial` marks
    #: the peptides that may lack their fixed modifications, and `has_proton` and `may_have_proton`
    #: mark the masses that are not surely neutral.
    derived: Callable[[Cells], dict[str, pa.Array]] = lambda _: {}
    #: Whether a peptide and its stated mass may both leave out the row's `label`.
    hides_labels: bool = False
    #: Finds the roles that the shared vocabulary knows, in a layout that uses it.
    shared_roles: Callable[[Sequence[str]], Roles] = lambda _: {}

    def roles(self, header: Sequence[str]) -> Roles:
        named = find_named(header, self.headings)
        roles = self.shared_roles(header) | {role: each[:1] for role, each in named.items()}
        if "rt" in roles:
            roles["rt"] = [each._replace(unit=each.unit or self.time_unit) for each in roles["rt"]]
        return roles

    def fits(self, header: Sequence[str]) -> bool:
        roles = self.roles(header).keys()
        return all(roles & set(mark.split("|")) for mark in self.marks)
