"""Sizes and views, which the compiler works out on paper, against NumPy's numbers."""

import operator

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from s2sbench.compiler import views
from s2sbench.compiler.counting import counted
from s2sbench.compiler.graph import NUMBERS, View
from s2sbench.compiler.sizes import S, T, after, at, divided, fit, never_negative, product

small = st.integers(-4, 4)
lengths = st.tuples(st.integers(1, 9), st.integers(0, 9))
linear = st.builds(lambda a, b, c: a + b * S + c * T, small, small, small)
extents = st.sampled_from([1, 2, 3, 4, S, T + 1, 2 * S])


def places(view, lengths):
    grids = np.indices([at(extent, lengths) for extent in view.shape])
    return at(view.offset, lengths) + np.tensordot([at(s, lengths) for s in view.strides], grids, 1)


def numbers(view, lengths):
    """Of a view of NUMBERS, or of what copies made of one."""
    if view.value is NUMBERS:
        return places(view, lengths)
    memory = np.zeros(at(view.value.size, lengths))
    for op in view.value.ops:
        memory[places(op.ref(0), lengths).astype(int)] = numbers(op.ref(1), lengths)
    return memory[places(view, lengths).astype(int)]


@given(linear, linear, lengths, st.integers(1, 5))
def test_sizes_are_polynomials(a, b, own, divisor):
    x, y = at(a, own), at(b, own)
    assert [at(size, own) for size in (a + b, a - b, a * b)] == [x + y, x - y, x * y]
    assert at(after(a * b, T + 1), own) == at(a * b, (own[0], own[1] + 1))
    quotient, rest = divided(a * b, divisor)
    assert at(quotient, own) * divisor + at(rest, own) == x * y
    assert x * y >= 0 or not never_negative(a * b)


@given(linear, small, st.sampled_from([S * S, S * T, T * T]))
def test_a_size_is_found_from_its_values_unless_one_is_off(size, factor, square):
    traced = [(7, 3), (10, 5), (13, 8), (4, 6), (6, 2), (1031, 2), (5, 1031)]
    values = [at(size + factor * square, own) for own in traced]
    assert fit(values, traced) == size + factor * square
    assert fit([*values[:-1], values[-1] + 1], traced) is None


@given(st.lists(extents, min_size=1, max_size=4), lengths, st.data())
def test_reshaping_any_view_keeps_its_numbers_in_order(shape, own, data):
    order = data.draw(st.permutations(range(len(shape))))
    x = views.permute(views.laid_out(NUMBERS, shape), order)
    expected = np.arange(at(product(shape), own)).reshape([at(n, own) for n in shape]).transpose(order)
    if data.draw(st.booleans()):
        x, expected = views.flip(x, 0), expected[::-1]
    if data.draw(st.booleans()):
        x, expected = views.insert_axis(x, 1, 2), np.stack([expected] * 2, 1)
    factors, cut = data.draw(st.permutations(x.shape)), data.draw(st.integers(0, x.rank))
    wanted = [product(factors[:cut]), *factors[cut:]]
    found = numbers(views.reshape(x, wanted), own)
    np.testing.assert_array_equal(found, expected.reshape([at(n, own) for n in wanted]))


@pytest.mark.parametrize("name", ["add", "sub", "mul", "max", "min", "lt", "le", "eq"])
@given(st.tuples(extents, extents), lengths, st.data())
def test_what_is_worked_out_about_positions_holds_at_any_length(name, shape, own, data):
    steps = st.tuples(*[st.sampled_from([0, 0, 1, -1])] * 2)
    a, b = (View(NUMBERS, data.draw(linear), (), ()).moved(shape, data.draw(steps)) for _ in range(2))
    function = {"max": np.maximum, "min": np.minimum}.get(name) or getattr(operator, name)
    if (found := counted(name, [a, b])) is not None:
        expected = function(places(a, own), places(b, own))
        assert (expected == (places(found, own) if isinstance(found, View) else found)).all()
