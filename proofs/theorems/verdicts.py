"""From a range to a verdict: what is allowed, and how a step's cells are dealt with."""

from collections.abc import Callable, Iterator
from itertools import product
from typing import Any
from unittest import mock

import numpy as np

from proofs.provers.witnesses import comes_to, every, is_so, numbers, pinned, rounder, signed
from proofs.theorem import Claims, by_enumeration
from steplaw import optim
from steplaw.bound import ranges, step
from steplaw.bound.allowed import Allowed, resolution_of, resolutions_under
from steplaw.bound.contract import contract_bound
from steplaw.bound.enclosure import Range
from steplaw.bound.step import PARAM, Bounds, Inputs, at_rest, bound, bounded_options, compare
from steplaw.cases import following
from steplaw.numbers import grid
from steplaw.numbers.arrays import Array
from steplaw.numbers.codes import CODES
from steplaw.numbers.formats import BFLOAT16, FLOAT16, FLOAT32, FLOAT64
from steplaw.numbers.precision import NEAREST, Precision
from steplaw.rules import BUILT_IN
from steplaw.rules.options import spell
from steplaw.rules.rule import Rule

INF, NAN = np.inf, np.nan
SEEN = np.array([-INF, -3, -2, 0, 0.5, 1, 2, 3, INF, NAN])
ANYTHING, NOT_FINITE = " ".join(map(str, SEEN)), "-inf inf nan"
PLAIN = contract_bound(FLOAT32, Precision())


def _admitted(allowed: Allowed) -> str:
    return " ".join(map(str, SEEN[~allowed.refuses(SEEN)]))


@by_enumeration("oracle", control="an overflow is said to bind a subject", overflow="inf nan")
def allowed_values_are_those_specified(overflow: str = ANYTHING) -> Claims:
    """For each kind of range, and ten values: a finite range allows its own values, and inf and NaN
    only if it may overflow or reaches above float64. An unbounded one allows all, and so does an
    overflow. An inf that comes of a non-finite input allows itself and NaN, and under an infinite
    option the other inf too. Two cells exclude each other exactly if they allow none of those
    values in common."""
    kinds = [
        (Range(2, 1, False), False, True, "1.0 2.0 3.0"),
        (Range(-2.5, 0.5, False), True, True, "-3.0 -2.0"),
        (Range(3, 0, False), False, True, "3.0"),
        (Range(0, 0, True), False, True, "-inf 0.0 inf nan"),
        (Range(0.5, 0, True), True, True, "-inf 0.5 inf nan"),
        (Range(1e200, 1e200, False), False, True, "0.0 0.5 1.0 2.0 3.0"),
        (Range(1e308, 1e308, False), False, True, "-inf 0.0 0.5 1.0 2.0 3.0 inf nan"),
        (Range(2, INF, False), True, True, ANYTHING),
        (Range(INF, INF, False), False, True, overflow),
        (Range(INF, INF, False), True, True, "inf nan"),
        (Range(-INF, INF, False), True, True, "-inf nan"),
        (Range(INF, INF, False), True, False, NOT_FINITE),
        (Range(NAN, INF, False), True, True, NOT_FINITE),
    ]
    found = []
    for known, is_bound, finite_options, expected in kinds:
        for beside in ((), (INF,)):  # which takes the cell off the short way
            value, error = (np.array([x, *beside], float) for x in known[:2])
            cells = Range(value, error, np.full(value.size, known.may_overflow))
            allowed = Allowed.of(cells, np.bool_(is_bound), finite_options)
            allowed = Allowed(*(x[0] for x in np.broadcast_arrays(*allowed)))
            yield is_so(f"{known} allows {expected}", _admitted(allowed) == expected)
        found.append((allowed, set(expected.split())))
    for (one, of_one), (other, of_other) in product(found, found):
        yield is_so(f"{of_one} and {of_other}", one.excludes(other) == of_one.isdisjoint(of_other))
    overflowed = Allowed.of(Range(np.array(INF), np.array(INF), np.False_))
    yield is_so("by default no input is at fault", _admitted(overflowed) == overflow)
    bound_to = Allowed.of(Range(np.array(INF), np.array(INF), np.False_), np.True_)
    yield is_so("by default options are finite", _admitted(bound_to) == "inf nan")


@by_enumeration(
    "oracle", control="its ends are said to be the nearest values", inward=[np.rint] * 2
)
def a_format_changes_no_verdict(inward: Any = (np.ceil, np.floor)) -> Claims:
    """For all ends with 13 bits in ±[1, 2), and for infinite ones: in float16, the ends of what is
    allowed are the outermost values of that format that lie between them."""
    ends = signed(numbers(13, [0]))
    allowed = Allowed(ends, ends, False, True, False).in_format(FLOAT16)
    low, high = (grid.rounded(ends, FLOAT16, each) for each in inward)
    yield is_so("the ends go inward", (allowed.low == low) & (allowed.high == high))
    yield is_so("the rest stays", ~allowed.plus_inf & allowed.minus_inf & ~allowed.nan)
    widest = Allowed(np.array(-INF), np.array(INF), True, True, True).in_format(FLOAT16)
    yield is_so("no end is infinite", -widest.low == widest.high == FLOAT16.largest)


@by_enumeration("oracle", control="a range's ends are said to be exact", spares=False)
def ranges_hold_their_ends(spares: bool = True) -> Claims:
    """For all pairs of 40 reciprocals of either sign, the range between two holds both, and reaches
    at most eight roundings of float64 beyond. A rounded range overflows just where one of its ends
    does, and one without ends stays as it is. Cutting, joining and replacing move cells, and change
    none."""
    low, high = np.sort(every(*[signed(1 / np.arange(1, 41))] * 2), axis=0)
    known = ranges.between(low, high)
    error = known.error if spares else (high - low) / 2
    yield is_so("it holds both", (known.value - error <= low) & (known.value + error >= high))
    beyond = (known.error - (high - low) / 2) / np.maximum(-low, high) / FLOAT64.unit_roundoff
    yield comes_to("the roundings beyond the ends", beyond.max(), 4.86)
    yield is_so("nothing overflows", not known.may_overflow)
    yield is_so("no error is negative", ranges.between(high, low).error >= 0)
    ends = ranges.neighbours(Range(np.array(2.0), np.array(1.0), np.False_), FLOAT16)
    yield is_so("ends that the format holds stay", ends == (2, 1, False))
    value, error, marked = every(
        signed(FLOAT16.largest + np.arange(-64, 65, 8)), (0, 8, INF), (0, 1)
    )
    after = ranges.neighbours(Range(value, error, marked == 1), FLOAT16)
    overflows = (abs(value) + error > FLOAT16.largest) & (error < INF)
    yield is_so("it overflows", after.may_overflow == (marked == 1) | overflows)
    yield is_so("it has no ends", ((after.value == value) & (after.error == INF)) == (error == INF))
    whole = Range(np.arange(6.0), np.arange(6.0) / 2, np.arange(6) % 2 == 0)
    first, second = ranges.cut(whole, slice(0, 2)), ranges.cut(whole, slice(2, 6))
    zeros = ranges.exactly(np.zeros((2, 3)))
    filled = ranges.replaced(ranges.replaced(zeros, slice(0, 2), first), slice(2, 6), second)
    table = ranges.spread(Range(*(x.reshape(2, 3) for x in whole)), (2, 3))
    for each in (ranges.joined([first, second]), filled, table):
        yield is_so("the cells are the same", np.array_equal(each, whole))
    shared = ranges.spread(Range(whole.value, 0.5, False), (6,))
    yield is_so("each cell has what all share", shared.error.tolist() == [0.5] * 6)
    yield is_so("a copy is changed", np.array_equal(zeros, np.zeros((3, 6))))


@by_enumeration("oracle", control="the resolution is said to be twice as coarse", times=2)
def resolutions_are_pinned(times: int = 1) -> Claims:
    """In float16, with and without compute=float32, for moves from 1/64 to 1: some move that is off
    by nine tenths of its resolution is allowed. A tensor's resolution is that of its finest cell,
    and no finer than two roundings. A cell that may overflow has none."""
    start, move = every(numbers(6, [0]), signed(numbers(3, range(-6, 0))))
    known = Range(start + move * (1 + 2**-12), abs(move) / 256, move == 0.5)
    is_judged = ~known.may_overflow
    for precision, closest in ((Precision(), 0.948), (Precision(FLOAT32, update=NEAREST), 0.925)):
        contract = contract_bound(FLOAT16, precision)
        shares, allowed = resolutions_under(known, start, contract), contract.visible(known)
        furthest = (abs(allowed.value - known.value) + allowed.error) / abs(known.value - start)
        yield comes_to("the furthest move", (furthest / (times * shares))[is_judged].max(), closest)
        yield is_so("the finest", resolution_of(known, start, contract) == shares.min())
        yield is_so("an overflow has none", (shares == INF) != is_judged)
        to_zero = ranges.exactly([0.0]), np.array([1024.0]), contract
        finest = 2 * contract.ar.fmt.unit_roundoff
        yield is_so(
            "two roundings", resolution_of(*to_zero) == resolutions_under(*to_zero) >= finest
        )
    yield comes_to("at best", resolution_of(*to_zero[:2], PLAIN) / FLOAT32.unit_roundoff, 2)
    still = ranges.exactly([0.0]), np.zeros(1), contract
    yield is_so("no move has none", resolutions_under(*still) == INF)
    yield is_so("nor has a NaN", resolutions_under(ranges.exactly([NAN]), *still[1:]) == INF)


@by_enumeration("oracle", control="what fades may change its sign", least_share=-1)
def long_waits_are_sound_and_pinned(least_share: int = 0) -> Claims:
    """For ranges around -2 to 2, in steps of 1/2, over a long wait: what stood still keeps its
    range. What was fading has just the numbers that are a share from 0 to 1 of one in its range.
    Anything else may be any number, or none. That it goes on as it began is assumed."""
    halves = np.arange(-4, 5) / 2
    before, value, error, marked = every(halves, halves, (0, 0.25, 3), (0, 1))
    now = Range(value, error, marked == 1)
    later = following._much_later(now._replace(value=before), now)
    is_still, is_fading = value == before, abs(value) < abs(before)
    ends = [share * end for share in (least_share, 1) for end in (value - error, value + error)]
    low, high = later.value - later.error, later.value + later.error
    yield is_so("it is still", np.equal(later, now)[:, is_still])
    yield is_so("it fades", ((low == np.min(ends, 0)) & (high == np.max(ends, 0)))[is_fading])
    yield is_so("it keeps its mark", (later.may_overflow == now.may_overflow)[is_fading])
    yield is_so("it is unknown", (later.may_overflow & (high == INF))[~is_still & ~is_fading])


def _options(rule: Rule) -> dict[str, Any]:
    return {
        option.name: option.realistic[0] if option.realistic else option.default
        for option in rule.options
    }


def _cells(size: int, shift: float) -> Array:
    return np.asarray(rounder(FLOAT32)(np.sin(np.arange(size) + shift) + 1.5))


def _inputs(rule: Rule, size: int = 7) -> Inputs:
    state = {name: ranges.exactly(_cells(size, n)) for n, name in enumerate(rule.cell_state)}
    state |= {
        name: Range(np.array(2.0), np.array(0.0), np.array(False)) for name in rule.small_state
    }
    grads = [PLAIN.gradient(_cells(size, 0.3 + n)) for n in range(1 + rule.takes_two_gradients)]
    return Inputs(ranges.exactly(_cells(size, 0.7)), grads, state, 3)


def _numbers_of(bounds: Bounds) -> Iterator[Any]:
    yield from (*bounds.param, *(bounds.grad or ()), bounds.move_size, bounds.has_non_finite_input)
    for name in sorted(bounds.state):
        yield from bounds.state[name]


def _same(one: Bounds, other: Bounds) -> bool:
    """But for the order in which float64 has added a total."""
    pairs = zip(_numbers_of(one), _numbers_of(other), strict=True)
    return all(np.shape(x) == np.shape(y) and np.allclose(x, y, 2.0**-40, 0) for x, y in pairs)


@by_enumeration("oracle", control="a part takes its own totals", whole=lambda _: None)
def blocks_change_no_bound(whole: Callable[[Inputs], Inputs | None] = lambda x: x) -> Claims:
    """For Adam, ExecuTorch's SGD, LAMB and both STORMs on seven cells: the bounds are the same
    whether the cells are taken at once or three at a time. A part that is given the totals of the
    whole has the bounds of its cells."""
    for name in ("storm.caffe2", "storm", "adam", "sgd.executorch", "lamb"):
        rule = BUILT_IN[name]
        inputs, options, part = _inputs(rule), _options(rule), slice(2, 4)
        at_once = bound(rule, PLAIN, options, inputs, measures_move=True)
        with mock.patch.object(step, "BLOCK", 3):
            in_blocks = bound(rule, PLAIN, options, inputs, measures_move=True)
        yield is_so(f"{name} in blocks", _same(at_once, in_blocks))
        alone = bound(
            rule,
            PLAIN,
            options,
            inputs.of_cells(rule, part),
            totals_over=whole(inputs),
            measures_move=True,
        )
        cut = at_once.of_cells(rule, part)
        yield is_so(f"a part of {name}", _same(cut, alone.of_cells(rule, slice(None))))
        yield is_so("its state is by cell", cut.state.keys() == set(rule.cell_state))
        with mock.patch.object(step, "BLOCK", 3):
            plain = bound(rule, PLAIN, options, inputs).of_cells(rule, part)
        yield is_so("no move is measured unasked", plain.move_size is None)


@by_enumeration("oracle", control="the reference takes its step twice", steps=2)
def the_reference_passes(steps: int = 1) -> Claims:
    """In float32, on a 2 by 3 matrix, for Adam, Adafactor, Caffe2's STORM and ExecuTorch's SGD: the
    second step of the reference lies within the bounds, with its state and what it leaves in the
    gradient. Its move is no larger than is measured. The claim states how near each comes."""
    for kind, closest, largest in (
        (optim.Adam, 0.00266, 0.0819),
        (optim.Adafactor, 0.139, 0.996),
        (optim.Caffe2Storm, 0.0235, 0.0124),
        (optim.ExecuTorchSGD, 0.052, 0.936),
    ):
        rule: Rule = kind.definition
        p, g = (_cells(6, n).astype(np.float32).reshape(2, 3) for n in (0, 1))
        options = _options(rule)
        keywords: dict[str, Any] = spell(rule.upstream_spellings, options)
        optimizer = kind([p], **keywords)
        optimizer.step([g.copy()])
        (state,) = optimizer.state()
        known = {
            n: Range(x.astype(float), np.zeros(x.shape), x != x)
            for n, x in state.items()
            if n in rule.small_state
        }
        known |= {name: ranges.exactly(state[name]) for name in rule.cell_state if name in state}
        inputs = Inputs(ranges.exactly(p), [PLAIN.gradient(g.ravel())], known, 2, p.shape)
        with mock.patch.object(step, "BLOCK", 4):
            bounds = bound(rule, PLAIN, options, inputs, measures_move=True)
        for _ in range(steps):
            optimizer.step([g])
        compared = list(compare(bounds, p, optimizer.state()[0]))
        yield is_so("all is compared", [each.quantity for each in compared] == [PARAM, *known])
        yield is_so(f"{rule.name} passes", not any(each.wrong.any() for each in compared))
        yield pinned(rule.name, bounds.param, [p.ravel()], closest)
        yield is_so("it is allowed", ~bounds.allowed.refuses(p.ravel()))
        yield is_so("only one writes it", bool(bounds.grad) == (kind is optim.ExecuTorchSGD))
        if bounds.grad:
            yield is_so("its gradient passes", ~Allowed.of(bounds.grad).refuses(g.ravel()))
        moves = Range(inputs.param.value, bounds.move_size, np.False_)
        yield pinned(f"the move of {rule.name}", moves, [p.ravel()], largest)


@by_enumeration("oracle", control="STORM's two gradients change places", order=reversed)
def a_step_is_given_its_inputs(order: Callable[[Any], Any] = list) -> Claims:
    """In float32 under `nearest`, on a 2 by 3 matrix, for Adam, Muon and STORM: the state's bound
    is centred on what the rule makes of each input in its role, and there is one bound for each
    cell of the parameter."""
    contract = contract_bound(FLOAT32, Precision(update=NEAREST))
    for rule in (BUILT_IN[name] for name in ("adam", "muon", "storm")):
        inputs, options = _inputs(rule, 6)._replace(shape=(2, 3)), _options(rule)
        bounds = bound(rule, contract, options, inputs)
        yield is_so("one for each cell", bounds.param.value.shape == (6,))
        p, g, *second = (
            contract.ar.cells(x.value.reshape(2, 3)) for x in (inputs.param, *order(inputs.grads))
        )
        state = {
            name: contract.ar.cells(x.value if name in rule.small_state else x.value.reshape(2, 3))
            for name, x in inputs.state.items()
        }
        o = bounded_options(rule, contract.ar, rule.resolved(options, FLOAT32))
        for name, new in rule.step(contract.ar, o, p, g, state, inputs.t, *second).state.items():
            yield is_so(f"{name} of {rule.name}", bounds.state[name].value == np.ravel(new.value))


def _wrong_cells(bounds: Bounds, param: Any, **state: Any) -> dict[str, list[int]]:
    shown = {name: np.array(cells, float) for name, cells in state.items()}
    compared = compare(bounds, np.array(param, float), shown)
    return {each.quantity: np.flatnonzero(each.wrong).tolist() for each in compared}


@by_enumeration("oracle", control="a lost parameter is said to excuse nothing", excused=[0, 1])
def wrong_cells_are_refused(excused: Any = (1,)) -> Claims:
    """For two cells: each wrong cell of the parameter and of the state is refused, and no other.
    State is excused beside a lost parameter, and passed over if it has another size. Declared
    narrow state must be a value of its format. A non-finite gradient binds its own cell, or all
    where the rule couples them, and so does a non-finite parameter or option."""
    rest = at_rest(PLAIN, np.array([1, 2]), {"m": np.array([3, 4]), "sum": np.array([5])})
    for param, state, expected in (
        ([1, 2], {"m": [3, 4], "sum": 5}, {PARAM: [], "m": [], "sum": []}),
        ([1, 9], {"m": [9, 4], "sum": [5, 9]}, {PARAM: [1], "m": [0], "sum": [1]}),
        ([NAN, 2], {"m": [9, 9], "sum": 9}, {PARAM: [0], "m": list(excused), "sum": []}),
        ([1, 2], {"m": [3, 4, 5]}, {PARAM: []}),
    ):
        yield is_so(f"{param} and {state}", _wrong_cells(rest, param, **state) == expected)
    for told in compare(rest, np.array([9, 9]), {"m": np.array([9, 9])}):
        yield is_so("it tells what was seen", (told.seen == 9) & (told.expected.value < 9))
    lost = at_rest(PLAIN, np.array([INF, 2]), {"m": np.array([INF, 4]), "sum": np.array([INF])})
    expected = {PARAM: [0], "m": [0], "sum": []}
    yield is_so("an inf stays", _wrong_cells(lost, [-INF, 2]) == {PARAM: [0]})
    yield is_so("an inf stays", _wrong_cells(lost, [1, 2], m=[3, 4], sum=5) == expected)
    sgd, buffer = BUILT_IN["sgd"], "momentum_buffer"
    narrow = contract_bound(FLOAT32, Precision(state=BFLOAT16))
    inputs = Inputs(ranges.exactly([1, 2]), [narrow.gradient(np.array([1.1, 1.1]))], {}, 1)
    shown = {buffer: [1.1, rounder(BFLOAT16)(1.1)]}
    options = _options(sgd) | {"weight_decay": 0, "maximize": False}
    for formats, off_the_grid in ((None, [0]), ({buffer: BFLOAT16}, [])):
        bounds = bound(sgd, narrow, options, inputs, state_formats=formats)
        yield is_so("the grid", _wrong_cells(bounds, [1, 2], **shown)[buffer] == off_the_grid)
    for name, p, g, lr, binds in (
        ("sgd", 1, INF, 1, [True, False]),
        ("sgd", INF, 1, 1, [True, False]),
        ("sgd", 1, 1, INF, [True, True]),
        ("lamb", 1, INF, 1, [True, True]),
        ("lamb", 1, 1, 1, [False, False]),
    ):
        inputs = Inputs(ranges.exactly([p, 2]), [PLAIN.gradient(np.array([g, 1]))], {}, 1)
        bounds = bound(BUILT_IN[name], PLAIN, _options(BUILT_IN[name]) | {"lr": lr}, inputs)
        for each in (bounds, bounds.of_cells(BUILT_IN[name], slice(None))):
            yield is_so(f"{name} at {p}, {g}, {lr}", each.has_non_finite_input == binds)
            yield is_so("the options are finite", each.finite_options == (lr < INF))
            is_required = binds & ~np.isfinite(each.param.value)
            yield is_so("no finite value will do", (each.allowed.low == INF) == is_required)


@by_enumeration("oracle", control="a part is said to have its own size", tensor_size=None)
def state_is_bounded_as_it_is_stored(tensor_size: int | None = 4096) -> Claims:
    """For Adam in float32: state has the bound of the format in which it was seen to be kept, or of
    its code if the whole tensor is large enough for that. State that a step leaves alone must stay
    as it is, and small state is never quantized."""
    adam, code = BUILT_IN["adam"], CODES["torchao-4bit"]
    inputs, options = _inputs(adam), _options(adam) | {"amsgrad": False}
    plain = bound(adam, PLAIN, options, inputs).state
    coded = contract_bound(FLOAT32, Precision(state=code))
    found = bound(adam, coded, options, inputs, tensor_size=tensor_size).state
    for name, is_unsigned in (("exp_avg", False), ("exp_avg_sq", True)):
        expected = coded.stored_state(plain[name], 4096, is_unsigned)
        yield is_so(f"{name} is quantized", np.array_equal(found[name], expected))
    found = bound(adam, coded, options, inputs).state
    yield is_so("seven cells are too few", np.array_equal(found["exp_avg"], plain["exp_avg"]))
    found = bound(adam, PLAIN, options, inputs, state_formats={"exp_avg": BFLOAT16}).state
    narrow = ranges.neighbours(plain["exp_avg"], BFLOAT16)
    yield is_so("as it was seen", np.array_equal(found["exp_avg"], narrow))
    yield is_so("and no other", np.array_equal(found["exp_avg_sq"], plain["exp_avg_sq"]))
    yield is_so("it is left alone", plain["max_exp_avg_sq"].error == 0)
    storm = BUILT_IN["storm.caffe2"]
    as_plain, as_coded = (
        bound(storm, each, _options(storm), _inputs(storm), tensor_size=4096).state["grad_sq_sum"]
        for each in (PLAIN, coded)
    )
    yield is_so("small state", np.array_equal(as_plain, as_coded))
