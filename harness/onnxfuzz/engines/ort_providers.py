"""onnxruntime with an execution provider before its CPU provider: one of the build's own, or a plugin.

A provider may start threads or open a device, which a fork does not survive. So only workers and short-lived
children start it, and the workers' parent opens no session.
"""

from __future__ import annotations

import ctypes
import importlib
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from onnxfuzz.case.model import Options
from onnxfuzz.engines import ort_claims
from onnxfuzz.engines.adapter import EngineBroken, Support, Unsupported
from onnxfuzz.engines.onnxruntime import CPU, OnnxRuntime
from onnxfuzz.errors import BadInput

ON_THE_CPU = "fell back to the CPU provider"
ALL_ON_THE_CPU = f"every node {ON_THE_CPU}"

FULL_PRECISION = {
    "cuda": {"use_tf32": "0"},
    "openvino": {"load_config": '{"CPU": {"DYNAMIC_QUANTIZATION_GROUP_SIZE": "0"}}'},
}
"""Maps a word in a provider's name to the options that stop it from rounding float32 operands."""
_RECORD = "session.record_ep_graph_assignment_info"
_COPIES = ("MemcpyFromHost", "MemcpyToHost")


def _numbers(release: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", release)[:2]]


class BuiltIn(OnnxRuntime):
    """`onnxruntime:CUDA`, and any other provider that is compiled into the build."""

    oldest = "1.24"
    """The first release that says which nodes it gives to such a provider."""
    warms_up = False
    falls_back = True
    runs_on_arm = False
    cpuid_readers = ()
    uses = ()

    def __init__(self, argument: str = "") -> None:
        super().__init__(argument)
        if not re.fullmatch(r"[A-Za-z]\w*", argument, re.ASCII):
            raise BadInput(f"{argument!r} is not the name of a provider, such as WebGPU or CUDA")
        self.provider = f"{argument.removesuffix('ExecutionProvider')}ExecutionProvider"
        self.provider_options = next((o for w, o in FULL_PRECISION.items() if w in argument.lower()), {})

    def session_source(self, arguments: str) -> list[str]:
        providers = [(self.provider, self.provider_options), CPU]
        return [
            f"session = ort.InferenceSession(model, options, providers={providers!r}{arguments})",
            f"if {self.provider!r} not in session.get_providers():",
            '    raise SystemExit("The provider did not start.")',
            "session.disable_fallback()  # or a run that fails is made again on the CPU",
        ]

    def start(self) -> str:
        version = super().start()
        if _numbers(version) < _numbers(self.oldest):
            raise EngineBroken(
                f"onnxruntime {version} does not say which nodes fall back from this provider to the CPU. "
                f"Install onnxruntime {self.oldest} or later"
            )
        self._find()
        try:
            claims, opsets, self._optimisers = ort_claims.in_child(self._introduce)
        except ChildProcessError as error:
            raise EngineBroken(str(error)) from None
        self._claims = Support(**claims, opsets=range(7, opsets))
        return version

    def _find(self) -> None:
        """Check that the provider is available, without starting it. This runs in the workers' parent."""
        available = self._ort.get_available_providers()
        if self.provider not in available:
            raise EngineBroken(
                f"this build has no {self.provider}, only {', '.join(available)}. "
                f"A plugin is named as WebGPU, or by its module, such as onnxruntime_ep_webgpu"
            )

    def _introduce(self) -> tuple[dict[str, Any], int, list[str]]:
        self.forked()
        claims = vars(super().support()).copy()
        return claims, claims.pop("opsets").stop, super().optimisers()

    def support(self) -> Support:
        return self._claims

    def optimisers(self) -> list[str]:
        return list(self._optimisers)

    def forked(self) -> None:
        try:
            self._register()
            # A provider may close its device with its last session, so this session is kept open.
            self._first = self._open(ort_claims.SMALL_MODEL, *self._configured(Options()))
        except EngineBroken:
            raise
        except Exception as error:
            raise EngineBroken(f"{self.provider} did not start: {error}") from None

    def _register(self) -> None:
        """Register the provider. This runs in each worker, before its first session."""

    def _kernel_providers(self) -> list[str]:
        return [self.provider]

    def _configured(self, options: Options, sizes: Mapping[str, int] | None = None) -> tuple[Any, set[str]]:
        settings, disabled = super()._configured(options, sizes)
        settings.add_session_config_entry(_RECORD, "1")
        return settings, disabled

    def _initialise(self, session: Any, disabled: set[str]) -> None:
        try:
            session.initialize_session(*self._listed(), disabled)
        except Exception:
            if self._all_fell_back(session):  # The error then comes from a kernel of the CPU provider.
                raise Unsupported(ALL_ON_THE_CPU) from None
            raise
        if self.provider not in session.get_providers():
            raise EngineBroken(f"{self.provider} did not start, and onnxruntime would use the CPU instead")

    def _all_fell_back(self, session: Any) -> bool:
        """Whether a session that failed to load had given every node to the CPU.

        False if none was assigned.
        """
        with suppress(Exception):
            own, others = self._placed(session)
            return bool(others) and not own
        return False

    def _listed(self) -> tuple[list[str], list[dict[str, str]]]:
        return [self.provider, CPU], [self.provider_options, {}]

    def _runner(self, session: Any, inputs: Any) -> Any:
        if not self._placed(session)[0]:
            raise Unsupported(ALL_ON_THE_CPU)
        return super()._runner(session, inputs)

    def placement(self, model: bytes, options: Options) -> tuple[list[str], list[str]]:
        return self._placed(self._open(model, *self._configured(options)))

    def _placed(self, session: Any) -> tuple[list[str], list[str]]:
        own: list[str] = []
        others: list[str] = []
        for part in session.get_provider_graph_assignment_info():
            names = [node.name for node in part.get_nodes() if node.op_type not in _COPIES]
            (own if part.ep_name == self.provider else others).extend(names)
        return own, others


class Plugin(BuiltIn):
    """`onnxruntime:onnxruntime_ep_NAME`: a module with `get_library_path` and `get_ep_name`."""

    oldest = "1.31"

    @property
    def module(self) -> str:
        return self.argument

    def companions(self, release: str) -> list[str]:
        """Refuse to install the plugin, because its name comes from the command line or a stored finding."""
        raise BadInput(f"install {self.module} beside that release yourself, and name its Python with @")

    def session_source(self, arguments: str) -> list[str]:
        return [
            'ort.register_execution_provider_library("plugin", plugin.get_library_path())',
            "devices = [d for d in ort.get_ep_devices() if d.ep_name == plugin.get_ep_name()]",
            f"options.add_provider_for_devices(devices[:1], {self.provider_options!r})",
            f"session = ort.InferenceSession(model, options, enable_fallback=False{arguments})",
        ]

    def import_source(self) -> str:
        return f"{super().import_source()}\nimport {self.module} as plugin"

    def _find(self) -> None:
        plugin = importlib.import_module(self.module)
        self.provider, self._library = plugin.get_ep_name(), plugin.get_library_path()
        ctypes.CDLL(self._library)  # Load the library now, because breakpoints are set in the parent.

    def libraries(self) -> list[str]:
        """Take coverage from the plugin only. Reaching the CPU provider's code is no progress here."""
        return [self._library]

    def _register(self) -> None:
        self._ort.register_execution_provider_library("plugin", self._library)
        self._devices = [d for d in self._ort.get_ep_devices() if d.ep_name == self.provider][:1]
        if not self._devices:
            raise EngineBroken(f"{self.provider} did not start: it finds no device on this machine")

    def _kernel_providers(self) -> list[str]:
        """Claim the CPU provider's kernels, because a plugin does not list its own."""
        return [CPU]

    def _configured(self, options: Options, sizes: Mapping[str, int] | None = None) -> tuple[Any, set[str]]:
        settings, disabled = super()._configured(options, sizes)
        settings.add_provider_for_devices(self._devices, self.provider_options)
        return settings, disabled

    def _listed(self) -> tuple[list[str], list[dict[str, str]]]:
        return [], []
