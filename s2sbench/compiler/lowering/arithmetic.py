"""Element by element. Truth values are 0 and 1."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from s2sbench.compiler.elements import apply
from s2sbench.compiler.graph import NUMBERS, UnsupportedError, View
from s2sbench.compiler.indexing import stack, unbind
from s2sbench.compiler.lowering.rules import formula, lowers
from s2sbench.compiler.merging import Result
from s2sbench.compiler.views import Operand, as_view, broadcast, dense, insert_axis, select, together

_LARGEST = float(np.finfo(np.float32).max)

add, sub, mul, div, where = (partial(apply, name) for name in ("add", "sub", "mul", "div", "where"))
eq, lt, le, tanh, sqrt = (partial(apply, name) for name in ("eq", "lt", "le", "tanh", "sqrt"))


def _same(name: str, arity: int) -> Callable[..., View]:
    return (lambda x: apply(name, x)) if arity == 1 else (lambda a, b: apply(name, a, b))


def _truth(x: Operand) -> View:
    return x if isinstance(x, View) and x.dtype == "bool" else _differ(x, 0)


def cast(x: View, dtype: str) -> View:
    if dtype == "bool":
        return _truth(x)
    whole = x.dtype != "float" or x.value is NUMBERS
    return apply("trunc", x) if dtype == "int" and not whole else x


def _either(a: View, b: View) -> View:
    """Of truth values."""
    return where(a, 1, b) if a.scalar is not None else where(b, 1, a)


def _both(a: View, b: View) -> View:
    return where(a, b, 0) if a.scalar is not None else where(b, a, 0)


def _differ(a: Operand, b: Operand) -> View:
    return sub(1, eq(a, b))


def _logic(name: str, function: Callable[[View, View], View]) -> None:
    formula(f"logical_{name}", lambda a, b: function(_truth(a), _truth(b)))

    @lowers(f"bitwise_{name}")
    def bitwise(out: Result, a: Operand, b: Operand) -> View:
        if out.dtype != "bool":
            raise UnsupportedError("combines the bits of integers")
        return function(as_view(a), as_view(b))


_logic("and", _both)
_logic("or", _either)
_logic("xor", _differ)
for _name in ("relu", "tanh", "sigmoid", "erf", "exp", "log", "sqrt", "sin", "cos", "abs", "floor", "trunc"):
    formula(_name, _same(_name, 1))
for _name in ("eq", "lt", "le"):
    formula(_name, _same(_name, 2))
formula("round.default", _same("round", 1))
formula("maximum max.other clamp_min", _same("max", 2))
formula("minimum min.other clamp_max", _same("min", 2))
formula("gt", lambda a, b: lt(b, a))
formula("ge", lambda a, b: le(b, a))
formula("ne", _differ)
formula("isnan", lambda x: _differ(x, x))
formula("isinf", lambda x: eq(apply("abs", x), math.inf))
formula("neg", lambda x: mul(x, -1))
formula("sign", lambda x: sub(lt(0, x), lt(x, 0)))
formula("ceil", lambda x: mul(apply("floor", mul(x, -1)), -1))
formula("reciprocal", lambda x: div(1, x))
formula("rsqrt", lambda x: div(1, sqrt(x)))
formula("log1p", lambda x: apply("log", add(x, 1)))
formula("expm1", lambda x: sub(apply("exp", x), 1))
formula("log2", lambda x: div(apply("log", x), math.log(2)))
formula("log10", lambda x: div(apply("log", x), math.log(10)))
formula("exp2", lambda x: apply("exp", mul(x, math.log(2))))
formula("tan", lambda x: div(apply("sin", x), apply("cos", x)))
formula("erfc", lambda x: sub(1, apply("erf", x)))
formula("silu", lambda x: mul(x, apply("sigmoid", x)))
formula("sub", lambda a, b, alpha: sub(a, mul(b, alpha)))
formula("rsub", lambda a, b, alpha: sub(b, mul(a, alpha)))
formula("floor_divide", lambda a, b: apply("floor", div(a, b)))
formula("remainder", lambda a, b: sub(a, mul(apply("floor", div(a, b)), b)))
formula("fmod", lambda a, b: sub(a, mul(apply("trunc", div(a, b)), b)))
formula("where.self", lambda condition, a, b: where(condition, a, b))
formula("masked_fill", lambda x, mask, filler: where(mask, filler, x))
formula("fill", lambda x, filler: broadcast(filler, x.shape))
formula("zero", lambda x: broadcast(0, x.shape))
formula("logical_not", lambda x: eq(x, 0))
formula("bitwise_not", lambda x: sub(1 if x.dtype == "bool" else -1, x))


@lowers("_to_copy to type_as")
def _convert(out: Result, x: View, *_: Any) -> View:
    return cast(x, out.dtype)


@lowers("add")
def _add(out: Result, a: View, b: Operand, alpha: float) -> View:
    return apply("max" if out.dtype == "bool" else "add", a, mul(b, alpha))


@lowers("div")
def _divide(_: Result, a: View, b: Operand, rounding: str | None = None) -> View:
    return apply(rounding, div(a, b)) if rounding else div(a, b)


@lowers("pow")
def _power(out: Result, base: Operand, exponent: Operand) -> View:
    match as_view(exponent).scalar:
        case 2:
            found = mul(base, base)
        case 3:
            found = mul(mul(base, base), base)
        case 0.5:
            found = sqrt(base)
        case _:
            found = apply("pow", base, exponent)
    return broadcast(apply("round", found) if out.dtype == "int" else found, out.shape)


@lowers("clamp")
def _clamp(_: Result, x: View, low: Operand | None, high: Operand | None) -> View:
    x = x if low is None else apply("max", x, low)
    return x if high is None else apply("min", x, high)


@lowers("nan_to_num")
def _finite(_: Result, x: View, nan: float | None, high: float | None, low: float | None) -> View:
    y = where(eq(x, math.inf), _LARGEST if high is None else high, where(eq(x, x), x, nan or 0))
    return where(eq(x, -math.inf), -_LARGEST if low is None else low, y)


@lowers("gelu")
def _gelu(_: Result, x: View, approximate: str) -> View:
    if approximate != "tanh":
        return apply("gelu", x)
    factor = math.sqrt(8 / math.pi)  # (1 + tanh y) / 2 is the sigmoid of 2y.
    return mul(x, apply("sigmoid", mul(x, add(mul(mul(x, x), 0.044715 * factor), factor))))


# Complex numbers, for rotary positions. A complex view points at real parts, each before its imaginary one.
ON_COMPLEX = {
    *("mul", "view_as_real", "slice", "select", "unsqueeze", "squeeze", "view", "reshape", "expand"),
    *("transpose", "permute", "to", "alias", "detach", "clone", "contiguous"),
}


def _pairs(x: Operand) -> list[View]:
    x = as_view(x)
    return unbind(insert_axis(x, -1, 2, 1), -1) if x.dtype == "complex" else [x, broadcast(0, x.shape)]


def _complex(real: View, imaginary: View) -> View:
    return select(dense(stack([real, imaginary], -1)), -1, 0)


@lowers("mul")
def _multiply(out: Result, a: View, b: Operand) -> View:
    if out.dtype != "complex":
        return mul(a, b)
    (p, q), (r, s) = _pairs(a), _pairs(b)
    return _complex(sub(mul(p, r), mul(q, s)), add(mul(p, s), mul(q, r)))


formula("polar", lambda size, angle: _complex(mul(size, apply("cos", angle)), mul(size, apply("sin", angle))))
formula("view_as_complex", lambda x: select(x if x.strides[-1] == 1 else dense(x), -1, 0))
formula("complex", lambda real, imaginary: _complex(*together(real, imaginary)))
formula("view_as_real", lambda x: insert_axis(x, -1, 2, 1))
