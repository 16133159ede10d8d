"""Tryptic peptides in place of the analytes' random masses."""

from dataclasses import replace

import numpy as np

from tims2parquet.core import chemistry
from tims2parquet.core.proforma import parse
from tims2parquet.simulate.bruker.sample import Analytes, typical_mobility

FRAGMENTS = 16
SHORTEST, LONGEST = 7, 30
#: What may stand before the last residue, about as often as in human proteins. Leaving out K and R
#: leaves no missed cleavage.
_RESIDUES = list("AAAAACDDDDEEEEEFFFGGGGGHHIIILLLLLLLMMNNNPPPPQQQQSSSSSSTTTTVVVVWYY")
_MEAN_RESIDUE_MASS = 110
_FRAGMENT_MZ = (150, 1650)


def as_peptides(analytes: Analytes, sample_seed: int) -> Analytes:
    """Each analyte keeps its charge, time and abundance, and roughly its m/z."""
    # They are drawn in the order of elution, so a longer run only adds to a shorter one's.
    random = np.random.default_rng([sample_seed, *b"peptides"])
    lengths = np.round(analytes.mz * analytes.charge / _MEAN_RESIDUE_MASS).clip(SHORTEST, LONGEST)
    peptides, mz = [], np.empty(len(analytes))
    fragment_mz = np.full((len(analytes), FRAGMENTS), float(_FRAGMENT_MZ[1]))
    shares = np.zeros(fragment_mz.shape, np.float32)
    for row, (length, charge) in enumerate(zip(lengths, analytes.charge.tolist(), strict=True)):
        sequence = "".join(random.choice(_RESIDUES, int(length) - 1)) + "KR"[random.integers(2)]
        peptides.append(peptide := sequence.replace("C", "C[Carbamidomethyl]"))
        mz[row] = chemistry.protonated_mz(parse(peptide).mass, charge)
        ions = [
            ion
            for ion in chemistry.fragments(peptide, 1)
            if _FRAGMENT_MZ[0] < ion.mz < _FRAGMENT_MZ[1] and ion.name != "b1"
        ]
        # Tryptic peptides give stronger y ions than b ions.
        weights = random.gamma(2.0, [3.0 if ion.name[0] == "y" else 1.0 for ion in ions])
        kept = sorted(np.argsort(-weights)[:FRAGMENTS], key=lambda k: ions[k].mz)
        fragment_mz[row, : len(kept)] = [ions[k].mz for k in kept]
        shares[row, : len(kept)] = weights[kept] / weights[kept].sum()
    moved = typical_mobility(mz, analytes.charge) - typical_mobility(analytes.mz, analytes.charge)
    return replace(
        analytes,
        mz=mz,
        mobility=np.clip(analytes.mobility + moved, 0.65, 1.55),
        fragment_mz=fragment_mz,
        fragment_share=shares,
        peptide=np.array(peptides),
    )
