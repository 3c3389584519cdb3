// As much of the Metal Shading Language as the kernels use, in C++, to be compiled with -ffast-math.
//
// No system header is included, and Metal's `float` is a class. So a kernel that calls any other builtin does not
// compile, until the builtin is modelled here at the worst error that Metal allows it.

typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;

struct uint3 {
    uint x, y, z;
    constexpr uint3(uint x, uint y, uint z) : x(x), y(y), z(z) {}
    constexpr uint3(uint all) : uint3(all, all, all) {}
};

// In gpu.cpp, out of the reach of fast math. Floats are passed as their bits.
extern "C" {
__attribute__((pure)) uint metal_divide(uint x, uint y);
__attribute__((pure)) uint metal_sqrt(uint x);
__attribute__((pure)) uint metal_convert(ulong size, bool negative);
}

// In threads.cpp.
extern "C" {
void metal_barrier(int line);
void metal_spoil(void* memory, ulong size);
}

#define INLINE __attribute__((always_inline)) inline

namespace metal {

// After inlining, clang sees plain float arithmetic, and takes with it every liberty of fast math.
struct Float {
    float value;

    Float() = default;
    INLINE constexpr explicit Float(float value) : value(value) {}
    INLINE explicit Float(ulong n) : Float(of(metal_convert(n, false))) {}
    INLINE explicit Float(long n) : Float(of(metal_convert(n < 0 ? -ulong(n) : ulong(n), n < 0))) {}
    INLINE explicit Float(uint n) : Float(ulong(n)) {}
    INLINE explicit Float(int n) : Float(long(n)) {}
    INLINE explicit operator int() const { return int(value); }

    INLINE static Float of(uint bits) { return __builtin_bit_cast(Float, bits); }
    INLINE uint bits() const { return __builtin_bit_cast(uint, value); }
};

INLINE Float operator-(Float x) { return Float(-x.value); }
INLINE Float operator+(Float x, Float y) { return Float(x.value + y.value); }
INLINE Float operator-(Float x, Float y) { return Float(x.value - y.value); }
INLINE Float operator*(Float x, Float y) { return Float(x.value * y.value); }
INLINE Float operator/(Float x, Float y) { return Float::of(metal_divide(x.bits(), y.bits())); }
INLINE bool operator!=(Float x, Float y) { return x.value != y.value; }
INLINE Float fma(Float x, Float y, Float z) { return Float(__builtin_fmaf(x.value, y.value, z.value)); }
INLINE Float sqrt(Float x) { return Float::of(metal_sqrt(x.bits())); }

enum class mem_flags { mem_threadgroup };

INLINE int clz(int n) { return n ? __builtin_clz(n) : 32; }
template <class T> INLINE T select(T no, T yes, bool condition) { return condition ? yes : no; }

}  // namespace metal

#define float metal::Float
#define constant const
#define device
#define kernel static
#define thread
#define threadgroup static
#define threadgroup_barrier(flags) (flags, metal_barrier(__LINE__))
