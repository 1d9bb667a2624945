"""The parts of libFuzzer that we need and that atheris does not document."""

import ctypes
import importlib
import sys

from onnxfuzz.errors import HarnessError

_COUNTERS = 1 << 16


class Novelty:
    """Tells libFuzzer about coverage that it cannot see itself, by incrementing an unused counter.

    Create it inside the first callback. Loading libFuzzer's library before `Fuzz` turns the custom mutator
    off.
    """

    def __init__(self) -> None:
        loaded = [module for name, module in sys.modules.items() if name.endswith("core_with_libfuzzer")]
        try:
            self._library = ctypes.CDLL(
                (loaded or [importlib.import_module("atheris.core_with_libfuzzer")])[0].__file__
            )
            self._add_counters = self._library["__sanitizer_cov_8bit_counters_init"]
            self._add_table = self._library["__sanitizer_cov_pcs_init"]
        except (ImportError, OSError, AttributeError) as error:
            raise HarnessError(f"this build of atheris does not let us add counters: {error}") from error
        self._regions: list[tuple[ctypes.Array[ctypes.c_uint8], ctypes.Array[ctypes.c_uint64]]] = []
        self._used = 0
        self._grow()

    def signal(self) -> None:
        # libFuzzer distinguishes eight ranges of a count, so one counter serves eight cases.
        counter, bucket = divmod(self._used, 8)
        self._regions[-1][0][counter] = (1, 2, 3, 4, 8, 16, 32, 128)[bucket]
        self._used += 1
        if self._used == 8 * len(self._regions[-1][0]):
            self._grow()

    def _grow(self) -> None:
        counters, table = (ctypes.c_uint8 * (_COUNTERS // 8))(), (ctypes.c_uint64 * (_COUNTERS // 4))()
        self._regions.append((counters, table))
        self._used = 0
        for register, array in ((self._add_counters, counters), (self._add_table, table)):
            start = ctypes.addressof(array)
            register(ctypes.c_void_p(start), ctypes.c_void_p(start + ctypes.sizeof(array)))
