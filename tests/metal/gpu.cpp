// The least accurate GPU that Metal's specification allows under fast math, but for this: `+ - *` and fma round to
// nearest and follow IEEE 754 at infinities and NaNs, and a flushed subnormal keeps its sign.
//
// This file is compiled without fast math.

#ifndef __FMA__
#error "this CPU has no fused multiply-add"
#endif

typedef unsigned int uint;
typedef unsigned long ulong;

namespace {

int lean;  // of every error: -1 toward zero, 1 away from it, 0 either way, by a hash of the operands

float of(uint bits) { return __builtin_bit_cast(float, bits); }
uint bits(float x) { return __builtin_bit_cast(uint, x); }
bool is_normal(float x) { return (bits(x) >> 23 & 255) - 1 < 254; }
int direction(ulong operands) { return lean ? lean : operands * 0x9E3779B97F4A7C15 >> 63 ? 1 : -1; }

// Return the normal float that is furthest from `exact`, on one side, within an error in ULP.
float worst(double exact, double ulps, int step) {
    float result = float(exact);
    if (!is_normal(result)) return result;
    double unit = __builtin_bit_cast(double, __builtin_bit_cast(ulong, exact) & 0x7FFul << 52) * 0x1p-23;
    for (;;) {
        float next = of(bits(result) + step);
        if (!is_normal(next) || __builtin_fabs(next - exact) > ulps * unit) return result;
        result = next;
    }
}

}  // namespace

extern "C" {

// Within 2.5 ULP for a divisor from 2^-126 to 2^126. Beyond that nothing is promised, and a GPU multiplies by a
// reciprocal that has been flushed to zero.
uint metal_divide(uint x, uint y) {
    float size = __builtin_fabsf(of(y));
    if (!(size >= 0x1p-126f && size <= 0x1p126f)) return bits(of(x) * (1 / of(y)));
    return bits(worst(double(of(x)) / of(y), 2.5, direction(ulong(x) << 32 | y)));
}

// x * rsqrt(x), with rsqrt within 2 ULP, and the special cases right.
uint metal_sqrt(uint x) {
    if (!is_normal(of(x)) || of(x) < 0) return bits(__builtin_sqrtf(of(x)));
    return bits(of(x) * worst(1 / __builtin_sqrt(of(x)), 2, direction(x)));
}

// An integer may be rounded to nearest or toward zero.
uint metal_convert(ulong size, bool negative) {
    if (size >> 24 && direction(size) < 0) size &= ~0ul << (40 - __builtin_clzl(size));
    return bits(float(size)) | uint(negative) << 31;
}

void metal_lean(int errors) { lean = errors; }

}
