import os

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture
def quiet_numpy():
    """Generators and kernels leave NumPy's floating-point warnings to their caller."""
    with np.errstate(all="ignore"):
        yield
