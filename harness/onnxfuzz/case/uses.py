"""The entries of `Options.settings` that say how a session is used. None of them may change a result.

Their text is stored in cases and goes into the ids of findings, so it must not change.
"""

from collections.abc import Iterable

from onnxfuzz.case.model import Options

WEIGHTS_AS_INPUTS = "weights=also inputs"
WEIGHTS_OVERRIDDEN = "weights=overridden"
WEIGHTS_EXTERNAL = "weights=external"
RELOAD_ONNX = "reload=onnx"
RELOAD_ORT = "reload=ort"
CALLED_BOUND = "call=IOBinding"
CALLED_STRIDED = "call=strided inputs"
CALLED_KEEPING = "call=outputs kept"
CALLED_CONCURRENTLY = "call=concurrent"

USES = {
    WEIGHTS_AS_INPUTS: ("the weights are also graph inputs", "remove the weights from the graph's inputs"),
    WEIGHTS_OVERRIDDEN: ("a feed overrides a weight", "remove the weights that feeds override"),
    WEIGHTS_EXTERNAL: ("the weights are in external data", "keep the weights inside the model's file"),
    RELOAD_ONNX: ("the optimised model is saved as ONNX and loaded again", "load the original model"),
    RELOAD_ORT: ("the optimised model is saved as .ort and loaded again", "load the original model"),
    CALLED_BOUND: ("the session is run through IOBinding", "run it without IOBinding"),
    CALLED_STRIDED: ("the inputs are strided views", "make the inputs contiguous"),
    CALLED_KEEPING: ("the outputs are kept across a later run", "copy the outputs before the next run"),
    CALLED_CONCURRENTLY: ("several threads run the session at once", "run it from one thread at a time"),
}
"""For each use, the words that follow "when" in a report, and the instruction that avoids it."""


def uses_among(settings: Iterable[str]) -> list[str]:
    return sorted(USES.keys() & settings)


def without_uses(options: Options) -> Options:
    return options._replace(settings=tuple([text for text in options.settings if text not in USES]))
