import math

import numpy as np
import pytest

from tims2parquet.spectrl.fdlibm import expm1, log1p

# Results of Java's StrictMath, which is fdlibm. They visit each branch; the arguments with
# many digits are ones at which glibc differs in the last bit.
LOG1P = {
    0.0: 0.0,
    1e-20: 1e-20,
    1e-10: 9.999999999500001e-11,
    0.1761461756711136: 0.16224314079201216,
    0.4149497035249512: 0.3470939852514063,
    0.9: 0.6418538861723948,
    1.0: 0.6931471805599453,
    3.000001: 1.3862946111198593,
    333.15559535059873: 5.811606738843364,
    1e17: 39.14394658089878,
}
EXPM1 = {
    0.0: 0.0,
    1e-20: 1e-20,
    0.23177347326897038: 0.26083408385305373,
    0.35118384571034555: 0.4207485004208353,
    0.9: 1.4596031111569499,
    1.0815511144941732: 1.949250630415109,
    20.0: 485165194.4097903,
    61.357322332341425: 4.437583246926087e26,
    709.7: 1.6549840276802644e308,
    1e17: math.inf,
}


@pytest.mark.parametrize(("function", "known"), [(log1p, LOG1P), (expm1, EXPM1)])
def test_results_have_fdlibms_last_bit(function, known):
    assert {x: function(x) for x in known} == known


@pytest.mark.parametrize(("ours", "platform"), [(log1p, math.log1p), (expm1, math.expm1)])
def test_results_are_next_to_the_platforms(ours, platform):
    for x in np.geomspace(1e-20, 709, 5000):
        assert abs(ours(x) - platform(x)) <= 2 * math.ulp(platform(x))
