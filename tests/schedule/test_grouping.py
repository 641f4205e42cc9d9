"""The fusion scheduler, under models whose best answer can be found by trying every grouping."""

import itertools

import pytest

from edgekiln import ops, schedule, targets
from edgekiln.choices import Choices
from edgekiln.schedule.strips import Cut

HALO = {"size": (3, 3), "before": (1, 1), "after": (1, 1)}


class Prices:
    """A price for each group, which is known by its kernels' numbers of channels."""

    def __init__(self, price):
        self.price = price

    def alone(self, node):
        return self.price((node.result.shape[1],))

    def together(self, stages):
        yield self.price(tuple(node.result.shape[1] for node, _ in stages)), Cut(2, 8)


EAGER = Prices(lambda group: 1)


def groups(sketch, model, choices=None):
    fused = schedule.fuse(schedule.choose_layouts(sketch.graph()))
    graph = schedule.run_in_strips(fused, model, choices or Choices())
    stages = (n.op.body.nodes if isinstance(n.op, ops.Strips) else [n] for n in graph.nodes)
    return [tuple(node.result.shape[1] for node in nodes) for nodes in stages]


def chain(s, *widths):
    values = [s.data(1, 3, 16, 16)]
    for width in widths:
        values.append(s.conv(values[-1], width))
    return values[1:]


@pytest.mark.seeds(10)
def test_no_grouping_is_cheaper_than_the_one_chosen(sketch):
    widths = (4, 5, 6, 7, 8, 9)
    sketch.keep(chain(sketch, *widths)[-1])
    ends = range(len(widths) + 1)
    prices = {
        widths[a:z]: sketch.between(1, 9 * (z - a)) for a, z in itertools.combinations(ends, 2)
    }
    totals = (
        sum(prices[widths[a:z]] for a, z in itertools.pairwise((0, *cuts, len(widths))))
        for count in range(len(widths))
        for cuts in itertools.combinations(ends[1:-1], count)
    )
    assert sum(map(prices.get, groups(sketch, Prices(prices.get)))) == min(totals)


def test_a_map_that_is_wanted_elsewhere_ends_a_group(sketch):
    _, middle, _, last = chain(sketch, 4, 5, 6, 7)
    sketch.keep(middle, last)
    assert groups(sketch, EAGER) == [(4, 5), (6, 7)]


def test_a_residual_may_come_from_within_the_group(sketch):
    first, _, last = chain(sketch, 4, 5, 4)
    sketch.keep(sketch.map("add", last, first))
    assert groups(sketch, EAGER) == [(4, 5, 4)]


def test_a_window_that_may_miss_the_data_starts_a_group(sketch):
    sketch.keep(sketch.conv(sketch.conv(chain(sketch, 4)[0], 5, before=(1, 0)), 6))
    assert groups(sketch, EAGER) == [(4,), (5, 6)]


@pytest.mark.parametrize(("together", "default"), [(1.9, [(4, 5)]), (2.1, [(4,), (5,)])])
def test_tuning_can_overturn_a_close_call(sketch, together, default):
    sketch.keep(chain(sketch, 4, 5)[-1])
    model, choices = Prices(lambda group: together if len(group) > 1 else 1), Choices()
    assert groups(sketch, model, choices) == default
    ((question, (_, other)),) = choices.asked.items()
    assert groups(sketch, model, Choices(answers={question: other})) != default


@pytest.mark.parametrize(("side", "expected"), [(112, [(96, 96, 24)]), (7, [(96,), (96,), (24,)])])
def test_a_cpu_joins_only_maps_that_would_leave_its_cache(sketch, side, expected):
    wide = sketch.conv(sketch.data(1, 16, side, side), 96)
    sketch.keep(sketch.conv(sketch.conv(wide, 96, groups=96, **HALO), 24))
    assert groups(sketch, schedule.CacheModel(targets.find("x86-avx2"), 1)) == expected
