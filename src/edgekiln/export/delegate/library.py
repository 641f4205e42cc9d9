"""Builds libNAME.so from the templates, the model's tables and its parts' code."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from importlib import resources

from edgekiln import toolchain
from edgekiln.export import cpus
from edgekiln.export.building import PURPOSE, compiler, embedded, shared_options
from edgekiln.export.delegate.parts import Part
from edgekiln.export.delegate.plan import Plan
from edgekiln.export.delegate.tables import Tables
from edgekiln.export.library import STATUSES, Library
from edgekiln.export.spelling import braced, string
from edgekiln.package import Package, abi
from edgekiln.targets import Target

_PREFIX = "edgekiln"
# The loader must be told where the C library is. glibc kept threads apart until 2.34, and musl
# answers to both of glibc's names.
_SYSTEM_LIBRARIES = {"linux": ("libc.so.6", "libpthread.so.0"), "android": ("libc.so",)}


def shared_library(
    name: str, target: Target, plan: Plan, packages: Mapping[Part, Package]
) -> bytes:
    tables = Tables(plan, packages)
    blobs = embedded(target, tables.images, {"stored_weights": bytes(tables.weights)})
    requires = frozenset(x for package in packages.values() for x in package.manifest.requires)
    model = [
        *_macros(name, target, tables),
        *blobs.declarations,
        *blobs.sections,
        tables.source(),
        *_cpu_check(replace(target, requires=requires)),
    ]
    templates = resources.files(__package__).joinpath("templates").iterdir()
    files = {x.name: x.read_bytes() for x in templates if x.is_file()}
    files |= {**blobs.files, "model.h": "\n".join(model).encode()}

    # Stand-ins give the linker the system's names, without tying them to any version.
    needed = _SYSTEM_LIBRARIES[target.system]
    compiling = *compiler(target), "-fvisibility=hidden", "-c", "plugin.c", "stand_in.c"
    stand_ins = [("ld.lld", "-shared", f"-soname={x}", "stand_in.o", "-o", x) for x in needed]
    options = *shared_options(target, f"lib{name}.so"), "--hash-style=both", "-z", "now"
    linking = "ld.lld", *options, "plugin.o", *needed, "-o", "plugin"
    return toolchain.build(PURPOSE, files, compiling, *stand_ins, linking, result="plugin")


def _macros(name: str, target: Target, tables: Tables) -> Iterator[str]:
    words = *abi.Frame, *abi.Team, *abi.Member, *abi.Status
    macros = {
        "LIBRARY": string(f"lib{name}.so"),
        "TARGET": string(target.name),
        "HAS_STDERR": int(target.system != "android"),
        "ALIGNMENT": abi.ALIGNMENT,
        **{f"{type(x).__name__.upper()}_{x.name}": x.value for x in words},
        **tables.constants(),
    }
    return (f"#define {macro} {value}" for macro, value in macros.items())


def _cpu_check(target: Target) -> Iterator[str]:
    """A C library's, with what it expects of that library's header."""
    yield f"#define {_PREFIX}_HELPER static inline __attribute__((unused))"
    yield f"enum {braced(f'{_PREFIX}_{status}' for status in STATUSES)};"
    yield f"static const char *const cpu_messages[] = {braced(map(string, STATUSES.values()))};"
    yield cpus.check_cpu(Library(_PREFIX, target, 1, {}))
