"""onnxruntime with its CPU provider. `ort_providers` adds the other providers."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from onnxfuzz.case import containers
from onnxfuzz.case.model import Case, Graph, Options
from onnxfuzz.case.uses import uses_among
from onnxfuzz.engines import ort_claims, ort_settings, ort_values
from onnxfuzz.engines.adapter import (
    FILE,
    Adapter,
    Runner,
    Support,
    Unsupported,
    beside_script,
    named_sizes,
    path_or_bytes,
    repeated,
)
from onnxfuzz.engines.ort_use_steps import load_saved
from onnxfuzz.engines.ort_uses import OFFERED, PublicSession, Usage, is_numeric, without_folder

if TYPE_CHECKING:
    from onnxfuzz.engines.trades import Trades

CPU = "CPUExecutionProvider"
_MAPPED = b"\0"
"""The prefix that marks a model whose weights are paths from the root. No protobuf message starts so."""

_LAYOUT_OPTIMISERS = ("NchwcTransformer", "NhwcTransformer")
_SMALL_TYPE = re.compile(r"tensor\((bfloat16|float[48]e\w+|u?int[24])\)")


class OnnxRuntime(Adapter):
    name = "onnxruntime"
    distribution = "onnxruntime"
    warms_up = True
    reads_files = True
    runs_on_arm = True
    cpuid_readers: ClassVar[tuple[str, ...]] = ("onnxruntime/capi/onnxruntime_pybind11_state*.so",)
    profiles: ClassVar[tuple[str, ...]] = ("onnxruntime", "onnxruntime-kernels")
    uses: ClassVar[tuple[str, ...]] = OFFERED
    _scratch: tempfile.TemporaryDirectory[str] | None = None

    def close(self) -> None:
        if self._scratch:
            self._scratch.cleanup()
            self._scratch = None

    def companions(self, release: str) -> list[str]:
        built_for_numpy_1 = tuple(map(int, re.findall(r"\d+", release)[:2])) < (1, 19)
        return ["numpy<2" if built_for_numpy_1 else "numpy", "ml-dtypes!=0.7.0"]

    def for_worker(self, graph: Graph) -> bytes:
        from onnxfuzz.case import codec, weights

        model = codec.mapped_model_bytes(graph)
        return _MAPPED + model if isinstance(model, weights.Skeleton) else model

    def model_file_for(self, graph: Graph, options: Options) -> Path | None:
        self.close()  # A folder lasts only as long as its model, so that a kill seldom leaves one behind.
        if not options.settings or not (usage := Usage.of(options)).needs_file:
            return None
        self._scratch = tempfile.TemporaryDirectory(prefix="onnxfuzz-")
        return usage.write(self.lower(graph), graph, Path(self._scratch.name))

    def as_default(self, options: Options) -> Options:
        return Options(threads=0, runs=options.runs, lossy=True, cpu=options.cpu)

    def trades(self, case: Case) -> Trades:
        from onnxfuzz.engines.ort_trades.declared import trades_in

        return trades_in(case)

    def source_file(self, name: str, libraries: Sequence[Path]) -> str:
        from onnxfuzz.native.source_files import file_of

        return file_of(libraries[0], name) if libraries and not self.argument else ""

    def reproducer(self, case: Case) -> tuple[str, str]:
        options = ort_settings.plainest(case)
        usage = Usage.of(options)
        imports = self.import_source() + "\nimport tempfile" * usage.needs_file
        lines = [setting.source() for setting in ort_settings.settings_of(options)]
        if (fixed := ort_settings.FIXED_DIMENSIONS) in options.settings:
            case = case._replace(earlier=())
            sizes = named_sizes((port.shape for port in case.graph.inputs), case.feeds).items()
            why = ort_settings.EXACT[fixed]
            lines += [f"options.add_free_dimension_override_by_name{size!r}  # {why}" for size in sizes]
        if options.threads:
            lines.append(f"options.intra_op_num_threads = {options.threads}  # as when it was found")
        if self.asan:
            lines.append(
                "options.enable_cpu_mem_arena = options.enable_mem_pattern = False  # pools hide overruns"
            )
        session = self.session_source(", disabled_optimizers=off" * bool(ort_settings.disabled_by(options)))
        if lines or self.falls_back or usage.suffix:
            lines.insert(0, "options = ort.SessionOptions()")
        else:
            session = [line.replace("model, options, ", "model, ") for line in session]
        if off := ort_settings.disabled_by(options):
            why = "it shows with these optimisers off" if options.disabled else "it rounds weights, by design"
            lines.append(f"off = {off!r}  # {why}")
        definitions, run = usage.call_source(case.graph) or ([], "outputs = session.run(None, feeds)")
        lines += [*usage.session_source(case.graph, session), *definitions]
        inputs, outputs = (
            {port.dtype.name for port in ports} for ports in (case.graph.inputs, case.graph.outputs)
        )
        if (inputs | outputs) & set(ort_values.SMALL_DTYPES):
            imports += "\nimport ctypes, math"
            lines.append(ort_values.source())
            run = "values = {name: to_ort(ort, x) for name, x in feeds.items()}\n"
            if outputs.isdisjoint(ort_values.SMALL_DTYPES):
                run += "outputs = session.run(None, values)"
            else:
                run += "outputs = [from_ort(y) for y in session.run_with_ort_values(None, values)]"
        return self.at_level(imports, options), "\n".join([*beside_script(case), *lines, repeated(run, case)])

    def import_source(self) -> str:
        return 'import os\n\nos.environ["ORT_DISABLE_TELEMETRY"] = "1"\nimport onnxruntime as ort'

    def session_source(self, arguments: str) -> list[str]:
        """A reproducer's lines that make `session` from `model`, `options` and further arguments."""
        return [f"session = ort.InferenceSession(model, options, providers={[CPU]!r}{arguments})"]

    def start(self) -> str:
        import onnxruntime
        from onnxruntime.capi import _pybind_state

        self._ort, self._core = onnxruntime, _pybind_state
        self._settings: dict[Options, tuple[Any, set[str]]] = {}
        onnxruntime.set_default_logger_severity(4)
        return str(onnxruntime.__version__)

    def support(self) -> Support:
        newest = ort_claims.newest_opset(lambda model: self.load(model, (), Options()), 21)
        ops = ort_claims.kernels(self._core, self._kernel_providers())
        return Support(
            ops,
            range(7, newest + 1),
            threads=True,
            optimiser=True,
            functions=True,
            lossy=True,
            settings=tuple(ort_settings.EXACT),
            lossy_settings=tuple(ort_settings.LOSSY),
            uses=self.uses,
            passes=tuple(OnnxRuntime.optimisers(self)),
        )

    def optimisers(self) -> list[str]:
        """Return all optimisers, including those that only a setting or `lossy` turns on."""
        everything = Options(lossy=True, settings=(*ort_settings.LOSSY, ort_settings.MATMUL_NBITS_FUSION))
        return [*ort_claims.REWRITE_RULES, *self._transformers(ort_claims.SMALL_MODEL, everything, {})]

    def fired(self, model: bytes, options: Options, sizes: Mapping[str, int]) -> list[str]:
        return [name for name, changed in self._transformers(model, options, sizes).items() if changed]

    def _transformers(self, model: bytes, options: Options, sizes: Mapping[str, int]) -> dict[str, bool]:
        settings, disabled = self._configured(options, sizes)
        settings.log_severity_level = 1
        return ort_claims.transformers(lambda: self._open(model, settings, disabled))

    def libraries(self) -> list[str]:
        return [self._ort.capi.onnxruntime_pybind11_state.__file__]

    def load(self, model: bytes, inputs: Sequence[str], options: Options) -> Runner:
        if options.settings or options.disabled or model.startswith(_MAPPED):
            # These session options are not cached: there are too many, and opening the model may change them.
            fixed = ort_settings.FIXED_DIMENSIONS in options.settings
            with without_folder(os.fsdecode(model[1:])) if Usage.of(options).needs_file else nullcontext():
                return (self._with_fixed_dimensions if fixed else self._loaded)(model, inputs, options)
        if options not in self._settings:
            self._settings[options] = self._configured(options)
        return self._runner(self._open(model, *self._settings[options]), inputs)

    def _loaded(
        self, model: bytes, inputs: Sequence[str], options: Options, sizes: Mapping[str, int] | None = None
    ) -> Runner:
        """Load the model with session options of its own, and in the way that the case uses a session."""
        if uses_among(options.settings) and not self.uses:
            raise Unsupported("onnxfuzz uses a session in this way only with the CPU provider")
        usage, (settings, disabled) = Usage.of(options), self._configured(options, sizes)
        if usage.suffix:
            session = load_saved(
                lambda path: self._open(FILE + os.fsencode(path), settings, disabled),
                path_or_bytes(model),
                settings,
                usage.suffix,
            )
        else:
            session = self._open(model, settings, disabled)
        if (call := usage.call) and is_numeric(p.type for p in (*session.inputs_meta, *session.outputs_meta)):
            public = PublicSession(self._ort, session)
            return lambda feeds: call(public, dict(zip(inputs, feeds, strict=True)))
        return self._runner(session, inputs)

    def _with_fixed_dimensions(self, model: bytes, inputs: Sequence[str], options: Options) -> Runner:
        """Return a runner that opens one session for each set of sizes that it is fed."""
        free = self._open(model, *self._configured(options._replace(optimise=False)))
        declared = {port.name: port.shape for port in free.inputs_meta}

        @cache
        def runner(*sizes: tuple[str, int]) -> Runner:
            self.enter("load")
            loaded = self._loaded(model, inputs, options, dict(sizes))
            self.enter("run")
            return loaded

        return lambda feeds: runner(*named_sizes(map(declared.get, inputs), feeds).items())(feeds)

    def _runner(self, session: Any, inputs: Sequence[str]) -> Runner:
        outputs = [(output.name, output.type) for output in session.outputs_meta]
        small = [name for name, kind in outputs if _SMALL_TYPE.fullmatch(kind)]
        # Fetch as many outputs as possible in one run, since another run may draw other random numbers.
        if small:
            small = [name for name, kind in outputs if kind.startswith("tensor") and "string" not in kind]
        run, names = session.run, [name for name, _ in outputs]
        if any(not kind.startswith("tensor") for _, kind in outputs):
            run = partial(_with_containers, run, dict(outputs))
        if not small and not any(_SMALL_TYPE.fullmatch(port.type) for port in session.inputs_meta):
            return lambda feeds: run(names, dict(zip(inputs, feeds)), None)  # noqa: B905
        return lambda feeds: self._run_small(
            session, run, dict(zip(inputs, feeds, strict=True)), names, small
        )

    def save_optimised(self, model: bytes, options: Options, path: str) -> None:
        """Save the optimised model, with the layout optimisers off.

        They rename tensors, and they still apply when a tensor is made an output.
        """
        settings, disabled = self._configured(options)
        settings.optimized_model_filepath = path
        os.symlink(os.devnull, os.path.join(os.path.dirname(path), "weights"))
        settings.add_session_config_entry(
            "session.optimized_model_external_initializers_file_name", "weights"
        )
        settings.add_session_config_entry("session.disable_prepacking", "1")
        self._open(model, settings, {*disabled, *_LAYOUT_OPTIMISERS})

    def _run_small(
        self, session: Any, run: Any, feeds: dict[str, Any], names: list[str], small: list[str]
    ) -> list[Any]:
        """Run a model that has small dtypes, splitting its outputs between two APIs.

        Only `run` passes strings and sequences, and only `run_with_ort_values` returns small dtypes.
        """
        if not hasattr(self._core.OrtValue, "ortvalue_from_shape_and_onnx_type"):
            raise Unsupported("this release's Python API passes only NumPy's own dtypes")
        values = {name: ort_values.to_ort(self._ort, x) for name, x in feeds.items()}
        results: dict[str, Any] = {}
        if plain := [name for name in names if name not in small]:
            results.update(zip(plain, run(plain, values, None), strict=True))
        if small:
            if not all(isinstance(value, self._ort.OrtValue) for value in values.values()):
                raise Unsupported(
                    "its Python API cannot take a string or a sequence and return a small dtype"
                )
            given = session.run_with_ort_values(
                {name: x._ortvalue for name, x in values.items()}, small, None
            )
            results.update(zip(small, map(ort_values.from_ort, given), strict=True))
        return [results[name] for name in names]

    def _open(self, model: bytes, settings: Any, disabled: set[str]) -> Any:
        """Open the native session directly.

        The Python wrapper is slower, and falls back to the CPU on errors.
        """
        if model.startswith(_MAPPED):
            settings.add_session_config_entry("session.model_external_initializers_file_folder_path", "/")
            folder = os.getcwd()
            os.chdir("/")  # Older releases resolve the paths from the working folder.
            try:
                return self._open(model[1:], settings, disabled)
            finally:
                os.chdir(folder)
        is_file = model.startswith(FILE)
        try:
            session = self._core.InferenceSession(settings, path_or_bytes(model), is_file, False)
        except Exception as error:
            newest = re.search(r"max supported IR version: (\d+)", str(error))
            if newest is None or is_file:
                raise
            # Lower the IR version by appending field 1 again, since protobuf keeps the last value.
            session = self._core.InferenceSession(
                settings, model + bytes([0x08, int(newest[1])]), False, False
            )
        self._initialise(session, disabled)
        return session

    def _configured(self, options: Options, sizes: Mapping[str, int] | None = None) -> tuple[Any, set[str]]:
        """Session options, and the optimisers to disable."""
        settings = self._ort.SessionOptions()
        settings.intra_op_num_threads = settings.inter_op_num_threads = options.threads
        settings.log_severity_level = 4
        settings.add_session_config_entry("session.intra_op.allow_spinning", "0")
        settings.add_session_config_entry("session.inter_op.allow_spinning", "0")
        for setting in ort_settings.settings_of(options):
            setting.apply(self._ort, settings)
        if sizes and ort_settings.FIXED_DIMENSIONS in options.settings:
            for size in sizes.items():
                settings.add_free_dimension_override_by_name(*size)
        # Pooled memory is not poisoned, and hides overruns.
        settings.enable_cpu_mem_arena = False
        settings.enable_mem_pattern = not self.asan
        return settings, set(ort_settings.disabled_by(options))

    def _initialise(self, session: Any, disabled: set[str]) -> None:
        session.initialize_session([CPU], [{}], disabled)

    def _kernel_providers(self) -> list[str]:
        """The providers whose kernels are claimed."""
        return [CPU]


def _with_containers(run: Any, kinds: dict[str, str], names: list[str], *arguments: Any) -> list[Any]:
    """Run the session and convert container outputs, using the session's types as the model may lack them."""
    results = zip(names, run(names, *arguments), strict=True)
    return [containers.from_python(value, containers.spelled(kinds[name])) for name, value in results]
