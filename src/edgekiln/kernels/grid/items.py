"""Maps, gathers, resizes and running totals: the CPU's generators, with a task for each item."""

from edgekiln.errors import CompilerError
from edgekiln.kernels.grid.guards import only_if
from edgekiln.kernels.grid.kernel import GridKernel
from edgekiln.kernels.mapping import MapKernel
from edgekiln.kernels.sampling import SampleKernel
from edgekiln.kernels.sequential import AccumulateKernel
from edgekiln.loops import Span
from edgekiln.ops import Accumulate, Gather, Resample
from edgekiln.symbolic import ceil_div, upper


class ItemsKernel(GridKernel):
    """A task is one vector, and neighbouring items have neighbouring ones."""

    def write(self) -> str:
        operands = [self.memories[x] for x in self.op.body.inputs]
        kernel = self._generator()(self.site, self.op, operands, self.result)
        task = dict.fromkeys(self.result.view.layout, 1)
        if (fastest := self.result.view.fastest_axis) is not None:
            task[fastest] = kernel.lanes
        if isinstance(kernel, MapKernel) and kernel.across is not None:
            task[kernel.across] = kernel.lanes
        if isinstance(kernel, AccumulateKernel):
            task[kernel.axis] = upper(self.shape[kernel.axis])

        counts = [ceil_div(self.shape[axis], size) for axis, size in task.items()]
        position, has_work = self.one_for_each(counts)
        box = {
            axis: Span.chunk(i, size, self.shape[axis]) if size > 1 else Span(i, i + 1)
            for (axis, size), i in zip(task.items(), position, strict=True)
        }
        with only_if(self.b, has_work):
            kernel.compute(tuple(box[axis] for axis in sorted(box)))
        return kernel.description

    def _generator(self) -> type[MapKernel | SampleKernel | AccumulateKernel]:
        match self.op.anchor and self.anchor.op:
            case None:
                return MapKernel
            case Gather() | Resample():
                return SampleKernel
            case Accumulate():
                return AccumulateKernel
        raise CompilerError(f"a GPU has no kernel for {self.anchor.op.mnemonic}")
