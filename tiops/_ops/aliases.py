"""NumPy's names for functions that the Array API standard names otherwise."""

from tiops._ops.elementwise import arithmetic, bitwise, division, inverse, parts, powers
from tiops._ops.shape import joining, views

absolute = parts.abs
arccos = inverse.acos
arccosh = inverse.acosh
arcsin = inverse.asin
arcsinh = inverse.asinh
arctan = inverse.atan
arctan2 = inverse.atan2
arctanh = inverse.atanh
bitwise_not = invert = bitwise.bitwise_invert
concatenate = joining.concat
conjugate = parts.conj
left_shift = bitwise.bitwise_left_shift
mod = division.remainder
power = powers.pow
right_shift = bitwise.bitwise_right_shift
transpose = views.permute_dims
true_divide = arithmetic.divide
