"""onnxruntime's trades, and the session options under which it makes each."""

from functools import partial

from onnxfuzz.case.model import Case
from onnxfuzz.case.processors import on_arm
from onnxfuzz.engines import ort_settings
from onnxfuzz.engines.ort_trades import rewrites, saturation
from onnxfuzz.engines.trades import Consent, Trade, Trades
from onnxfuzz.kernels.readings import Amendments, Step

SATURATION = Trade(
    "lossy-saturated-pairs",
    "8-bit products are added in pairs that saturate at 16 bits",
    f"{ort_settings.NO_SATURATION} turns it off for constant weights",
)
DEFAULT_REWRITES = (
    Trade(
        "lossy-quantised-weights",
        "float weights and biases between quantisers are rounded to integers",
        f"disabling the optimiser {ort_settings.INEXACT_OPTIMISER} turns it off",
    ),
    Trade(
        "lossy-merged-round-trips",
        "two quantisations in a row are merged into one",
        f"{ort_settings.NO_MERGING} turns it off",
    ),
    Trade(
        "lossy-int8-blocks",
        "the input of a product with quantised weights is rounded to int8",
        f"{ort_settings.NO_INT8_BLOCKS} turns it off",
    ),
)
OPTIONAL_REWRITES = {
    setting: Trade(name, what, f"leaving out {setting} turns it off", Consent.ASKED)
    for setting, name, what in (
        (ort_settings.TANH_GELU, "lossy-tanh-gelu", "Gelu is computed by the formula with tanh"),
        (ort_settings.SKIP_CASTS, "lossy-skipped-cast", "casts in a row become one"),
        (ort_settings.SKIP_ROUND_TRIPS, "lossy-skipped-round-trip", "a quantisation is left out"),
    )
}
"""The optional trades, by the session option that turns each on."""


def trades_in(case: Case) -> Trades:
    options = case.options
    saturation_trade = SATURATION if options.lossy else SATURATION._replace(consent=Consent.REFUSED)
    # Only x86 has the instruction that saturates.
    possible = [] if on_arm(options.cpu) else [saturation_trade]
    possible += DEFAULT_REWRITES if options.lossy else ()
    possible += [trade for setting, trade in OPTIONAL_REWRITES.items() if setting in options.settings]
    amendments: Amendments = {
        Step.NODE: partial(rewrites.loosened, case.graph),
        Step.INTEGER_MATMUL: saturation.matmul_sums,
        Step.INTEGER_CONV: saturation.conv_sums,
    }
    return Trades(tuple(possible), amendments, rewrites.leading_up)
