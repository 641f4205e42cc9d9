"""What the compiler knows about a chip. Generators read these facts, never a target's name."""

from __future__ import annotations

from dataclasses import dataclass, replace

from edgekiln.dtypes import DType

KIB = 1024
U8, I8, I16, I32 = DType.u8, DType.i8, DType.i16, DType.i32
BF16, F32 = DType.bf16, DType.f32

_SYSTEMS = {"linux": "unknown-linux-gnu", "android": "unknown-linux-android24"}
_THUMB_PROFILES = {"cortex-m4": "thumbv7em", "cortex-m55": "thumbv8.1m.main"}


@dataclass(frozen=True)
class Instruction:
    """A multiply-accumulate of an m×k matrix by a k×n one into m×n sums.

    `sums[i * n + j] += Σ left[i * k + t] * right[j * k + t]`, with the operands widened to the
    accumulator's type first. A vector FMA is 1×lanes×1, `sdot` 1×4×4 and `smmla` 2×2×8.
    """

    left: DType
    right: DType
    accumulator: DType
    m: int
    n: int
    k: int
    name: str = ""
    """What the renderers call it. One without a name is written out as its meaning."""
    partial: DType | None = None
    """A narrower type that products pass through, and can overflow. Each sum has several of these,
    which share its k products evenly, and they may gather several steps before they are flushed."""
    in_tiles: bool = False
    """Whether its operands and sums are in tile registers, which only memory feeds."""
    least_steps: int = 1
    """How many steps those must gather, for it to be worth using."""
    is_lanewise: bool = False
    """Whether each of its n sums may have a left operand of its own, as in a depthwise layer."""
    unrolled: int = 4
    """How many steps a loop has. With too many, LLVM regroups them and spills their parts."""
    steps_per_load: int = 1
    """How many steps' left operands one register holds, for it to take them by their lanes."""
    holds_left: bool = False
    """Whether a scalar operand is first spread into a vector register."""
    spare_registers: int = 0
    most_abreast: int = 8
    """How many of it a register tile may have side by side."""
    tiles: tuple[tuple[int, int], ...] = ()
    """The most rows and columns of it that fit, where the vector registers do not tell."""

    @property
    def unrolled_depth(self) -> int:
        return self.unrolled * self.k

    @property
    def is_plain(self) -> bool:
        """Whether it only widens, multiplies and adds."""
        return self.k == 1 and not self.partial


@dataclass(frozen=True)
class Gpu:
    """What work-groups may ask of a device, and what it is to the CPU beside it."""

    units: int
    """Multiprocessors or shader cores. A work-group runs on one."""
    lanes: int
    """The fp32 multiply-accumulates that a unit does in a cycle."""
    most_items: int
    """In a work-group."""
    local_bytes: int
    """For a work-group."""
    registers: int
    """How many words an item may hold, in a work-group of the most items."""
    is_here: bool = False
    """Whether it is this machine's, and so the CPU beside it is known."""
    shares_memory: bool = True
    is_emulated: bool = False
    """Whether a CPU does its work, as under PoCL."""


@dataclass(frozen=True)
class Target:
    name: str
    architecture: str
    """x86_64, aarch64, riscv64, thumb, c, opencl or cuda."""
    cpu: str
    """The processor, as LLVM names it."""
    requires: frozenset[str]
    """The CPU features that its code needs, as Linux names them where it does."""
    vector_bytes: int
    registers: int
    """How many vector registers there are."""
    l1_bytes: int
    l2_bytes: int
    """Each core's share of the second-level cache."""
    l3_bytes: int = 0
    """The cache that the cores share, if there is one beyond L2."""
    system: str = "linux"
    """Or android, or none."""
    has_fma: bool = True
    checks_vector_length: bool = False
    """Whether its code also starts on CPUs with shorter vectors, and would miscompute there."""
    grouping: int = 1
    """How many of the CPU's registers act as one of `registers`, which `vector_bytes` spans."""
    most_grouped: int = 1
    scalar_registers: int = 0
    """If it has no vectors: how many integers can stay in registers, beside a loop's own."""
    keeps_bytes: bool = False
    """Whether memory is too short for quantised tensors to be stored wide, or with padding."""
    unpacks_bytes: bool = False
    """Whether its instruction on bytes is its next one, on halves, after it has unpacked them."""
    has_half_arithmetic: bool = False
    has_memory_operands: bool = False
    """Whether arithmetic can read memory, so that a value is as well there as in a register."""
    has_prefetch: bool = True
    has_lane_operands: bool = False
    """Whether a multiply can take one lane of a register for all of its own."""
    has_slow_scalar_operands: bool = False
    """Whether a vector instruction is slower with a scalar operand than with two vectors."""
    has_masks: bool = False
    """Whether part of a vector loads and stores as cheaply as all of it."""
    has_permute: bool = False
    """Whether one instruction picks the words of two vectors by a vector of positions."""
    features: str = ""
    """What LLVM may use beyond the processor's own."""
    tuned_for: str = ""
    """The processor whose pipeline LLVM orders instructions for, if that is not `cpu`."""
    spare_window_registers: int = 3
    """What a depthwise tile leaves free, beside its sums and a row of weights."""
    instructions: tuple[Instruction, ...] = ()
    """Multiply-accumulates that beat a plain vector one, best first."""
    cores: tuple[int, ...] = ()
    """If only some of the chip's cores have its features, their numbers."""
    is_opt_in: bool = False
    """Whether its code has never been executed, so that only its name selects it."""
    gpu: Gpu | None = None
    built_in_functions: tuple[str, ...] = ()
    """The elementwise functions that are taken from its language, and not from `loops.maths`."""

    @property
    def triple(self) -> str:
        if self.architecture == "cuda":
            return "nvptx64-nvidia-cuda"
        if self.architecture == "thumb":
            return f"{_THUMB_PROFILES[self.cpu]}-unknown-none-eabihf"
        return f"{self.architecture}-{_SYSTEMS[self.system]}"

    @property
    def pointer_bits(self) -> int:
        """Or on a GPU those of an index, since its arithmetic is of 32."""
        return 32 if self.architecture == "thumb" or self.gpu else 64

    @property
    def register_bytes(self) -> int:
        return self.vector_bytes // self.grouping

    def grouped(self, grouping: int) -> Target:
        """As it is to code that uses so many registers as one."""
        wider = (replace(i, n=i.n * grouping) if i.m == 1 else i for i in self.instructions)
        return replace(
            self,
            grouping=grouping,
            vector_bytes=self.vector_bytes * grouping,
            registers=self.registers // grouping,
            instructions=tuple(wider),
        )

    @property
    def has_bf16_arithmetic(self) -> bool:
        return any(i.left == DType.bf16 for i in self.instructions)

    def registers_for(self, dtype: DType) -> int:
        return (
            self.scalar_registers if self.scalar_registers and dtype.is_integer else self.registers
        )

    def lanes(self, dtype: DType) -> int:
        return 1 if self.scalar_registers else max(1, self.vector_bytes // dtype.size)

    def plain_instruction(self, left: DType, right: DType, accumulator: DType) -> Instruction:
        """One element times a vector, which every target can do for every type."""
        i = Instruction(left, right, accumulator, 1, self.lanes(accumulator), 1)
        return replace(i, unrolled=1) if self.scalar_registers and accumulator.is_integer else i
