import os
import subprocess
import sys

import every_kernel
import numpy as np

from calibrated_sizing.portfolio.limits import LIMITS


def test_kernels_give_the_same_results_as_plain_python(tmp_path):
    line = [sys.executable, every_kernel.__file__, tmp_path / "figures.npz"]
    subprocess.run(line, env=os.environ | {"NUMBA_DISABLE_JIT": "1"}, check=True)
    with np.load(tmp_path / "figures.npz") as saved:
        plain = dict(saved)
    compiled, limits = every_kernel.figures(), set()
    assert plain.pop("interpreted")
    assert plain.keys() == compiled.keys()
    for name, values in compiled.items():
        assert values.size, name
        if name.endswith("limits"):
            np.testing.assert_array_equal(plain[name], values, err_msg=name)
            limits |= set(values)
        else:
            # Under a limit on a total, rounding changes where within its tolerance the joint solve stops.
            atol = 1e-5 if name.startswith(("max_net", "relative")) and "decisions" in name else 1e-9
            atol = 1e-7 if name in ("max_turnover: decisions", "groups: decisions") else atol
            np.testing.assert_allclose(plain[name], values, rtol=1e-9, atol=atol, err_msg=name)
    assert limits == set(LIMITS), "every limit should bind somewhere; add a run to every_kernel.py"
