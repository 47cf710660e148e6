"""Run each as ``python -m benchmarks.NAME`` from the repository. docs/benchmarks.md lists them."""

import os

from grovetune.cluster.local import keep_ray_private

keep_ray_private()
os.environ["RAY_AIR_NEW_OUTPUT"] = "0"  # lets verbose=0 silence Tune

for _name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ[_name] = "1"  # before NumPy loads: every player gets one thread
