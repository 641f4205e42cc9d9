"""The settings of a session and of a run. Most steer machinery that compiled code lacks."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum

from edgekiln.compat._errors import bad_state, bad_value
from edgekiln.compat.onnxruntime._binding import OrtValue
from edgekiln.dtypes import Array


class GraphOptimizationLevel(IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


@dataclass
class Edits:
    """What a session's options change in its model."""

    sizes_by_name: dict[str, int] = field(default_factory=dict)
    sizes_by_denotation: dict[str, int] = field(default_factory=dict)
    initializers: dict[str, Array] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.sizes_by_name or self.sizes_by_denotation or self.initializers)


class SessionOptions:
    def __init__(self) -> None:
        self.intra_op_num_threads = 0
        self.optimized_model_filepath = ""
        self._edits = Edits()
        # The rest are only kept.
        self.enable_cpu_mem_arena = True
        self.enable_mem_pattern = True
        self.enable_mem_reuse = True
        self.enable_profiling = False
        self.execution_mode = ExecutionMode.ORT_SEQUENTIAL
        self.execution_order = ExecutionOrder.DEFAULT
        self.graph_optimization_level = GraphOptimizationLevel.ORT_ENABLE_ALL
        self.inter_op_num_threads = 0
        self.log_severity_level = -1
        self.log_verbosity_level = 0
        self.logid = ""
        self.profile_file_prefix = "onnxruntime_profile_"
        self.use_deterministic_compute = False
        self.use_per_session_threads = True
        self._entries: dict[str, str] = {}

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return _entry(self._entries, key)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        self._edits.sizes_by_name[name] = size

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        self._edits.sizes_by_denotation[denotation.lower()] = size

    def add_initializer(self, name: str, value: OrtValue) -> None:
        self._edits.initializers[name] = value.numpy()

    def add_external_initializers(self, names: Sequence[str], values: Sequence[OrtValue]) -> None:
        if len(names) != len(values):
            raise bad_value(f"there are {len(names)} names for {len(values)} initializers")
        for name, value in zip(names, values, strict=True):
            self.add_initializer(name, value)

    def register_custom_ops_library(self, path: str) -> None:
        """The library is not loaded, so a model that uses its operators is refused by name."""


class RunOptions:
    def __init__(self) -> None:
        self.terminate = False
        # The rest are only kept.
        self.log_severity_level = -1
        self.log_verbosity_level = 0
        self.logid = ""
        self.only_execute_path_to_fetches = False
        self._entries: dict[str, str] = {}

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return _entry(self._entries, key)


def edits_of(options: object) -> Edits:
    """onnxruntime's own options have no way to read these back."""
    return options._edits if isinstance(options, SessionOptions) else Edits()


def _entry(entries: dict[str, str], key: str) -> str:
    if key not in entries:
        raise bad_state(f"the options have no entry {key!r}")
    return entries[key]
