"""Running one test on each executor. Its members must be picklable, and report through `rigs.signals`."""

import pytest

both_executors = pytest.mark.parametrize(
    "executor", ["local", pytest.param("dask", marks=pytest.mark.cluster)], indirect=True
)
