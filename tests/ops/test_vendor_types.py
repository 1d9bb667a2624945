"""A vendor adds types to its operators without a new version, so a type that we lack is not invalid."""

import numpy as np
import pytest

from onnxfuzz.case.model import Node
from onnxfuzz.kernels.errors import InvalidOperands, NoKernel
from onnxfuzz.ops.checks import check_schema


@pytest.mark.parametrize(("domain", "error"), [("com.microsoft", NoKernel), ("", InvalidOperands)])
def test_only_a_standard_operator_is_invalid_with_a_type_that_it_does_not_list(domain, error):
    with pytest.raises(error):
        check_schema(Node("Gelu", ("x",), ("y",), {}, domain), 20, (np.dtype("int8"),))
