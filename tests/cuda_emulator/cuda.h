// The part of CUDA C++ that the kernels use, for g++. scheduler.cpp runs the threads.

struct Dimension { unsigned x; };
enum Wait { FINISHED, BLOCK_BARRIER, WARP_BARRIER, WARP_EXCHANGE };

extern Dimension threadIdx, blockIdx, blockDim, gridDim;
extern void* dynamic_shared;
// Block until the other threads arrive. An exchange returns the word that each lane passed.
const unsigned long long* wait_for(Wait kind, int line, unsigned mask, unsigned long long word);
void poison_once_per_block(void* memory, unsigned long size);

#ifndef SCHEDULER

#define __global__
#define __device__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define CALLER int line = __builtin_LINE()

inline void __syncthreads(CALLER) { wait_for(BLOCK_BARRIER, line, ~0u, 0); }
inline void __syncwarp(unsigned mask = ~0u, CALLER) { wait_for(WARP_BARRIER, line, mask, 0); }

template <typename T>
T __shfl_sync(unsigned mask, T value, int lane, CALLER) {
    unsigned long long word = 0;
    __builtin_memcpy(&word, &value, sizeof value);
    word = wait_for(WARP_EXCHANGE, line, mask, word)[lane & 31];
    __builtin_memcpy(&value, &word, sizeof value);
    return value;
}

template <typename T>
T __shfl_xor_sync(unsigned mask, T value, int bits, CALLER) {
    return __shfl_sync(mask, value, threadIdx.x ^ bits, line);
}

template <typename T>
T __shfl_down_sync(unsigned mask, T value, unsigned step, CALLER) {
    unsigned lane = threadIdx.x % 32;
    return __shfl_sync(mask, value, lane + step < 32 ? lane + step : lane, line);
}

template <typename T>
T __shfl_up_sync(unsigned mask, T value, unsigned step, CALLER) {
    unsigned lane = threadIdx.x % 32;
    return __shfl_sync(mask, value, lane >= step ? lane - step : lane, line);
}

inline unsigned __ballot_sync(unsigned mask, bool vote, CALLER) {
    const unsigned long long* votes = wait_for(WARP_EXCHANGE, line, mask, vote);
    unsigned bits = 0;
    for (int lane = 0; lane < 32; lane++) bits |= votes[lane] << lane;
    return bits;
}

inline bool __any_sync(unsigned mask, bool vote, CALLER) { return __ballot_sync(mask, vote, line); }
inline bool __all_sync(unsigned mask, bool vote, CALLER) { return !__any_sync(mask, !vote, line); }

// Fibers never interrupt each other, so the accesses are atomic only for TSan.
template <typename T, typename Change>
T update_atomically(T* address, Change change) {
    T old;
    __atomic_load(address, &old, __ATOMIC_RELAXED);
    T changed = change(old);
    __atomic_store(address, &changed, __ATOMIC_RELAXED);
    return old;
}

#define ATOMIC(name, result)                                                        \
    template <typename T, typename Value>                                           \
    T name(T* address, Value operand) {                                               \
        return update_atomically(address, [value = T(operand)](T old) { return result; });   \
    }
ATOMIC(atomicAdd, old + value)
ATOMIC(atomicOr, old | value)
ATOMIC(atomicMin, value < old ? value : old)
ATOMIC(atomicMax, value > old ? value : old)
ATOMIC(atomicExch, value)

template <typename A, typename B> auto min(A a, B b) { return b < a ? b : a; }
template <typename A, typename B> auto max(A a, B b) { return b > a ? b : a; }
template <typename To, typename From>
To cast_bits(From value) {
    return __builtin_bit_cast(To, value);
}

inline double sqrt(double x) { return __builtin_sqrt(x); }
inline double fabs(double x) { return __builtin_fabs(x); }
inline double floor(double x) { return __builtin_floor(x); }
inline double fmin(double x, double y) { return __builtin_fmin(x, y); }
inline double fmax(double x, double y) { return __builtin_fmax(x, y); }
inline double fma(double x, double y, double z) { return __builtin_fma(x, y, z); }
inline float fmaf(float x, float y, float z) { return __builtin_fmaf(x, y, z); }
inline float sqrtf(float x) { return __builtin_sqrtf(x); }
inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline unsigned __float_as_uint(float x) { return cast_bits<unsigned>(x); }
inline long long __double_as_longlong(double x) { return cast_bits<long long>(x); }
inline double __longlong_as_double(long long x) { return cast_bits<double>(x); }

inline unsigned __umulhi(unsigned x, unsigned y) { return (unsigned long long)x * y >> 32; }
inline unsigned long long __umul64hi(unsigned long long x, unsigned long long y) {
    return (unsigned __int128)x * y >> 64;
}

inline int __dp4a(int a, int b, int sum) {
    for (int shift = 0; shift < 32; shift += 8) sum += (signed char)(a >> shift) * (signed char)(b >> shift);
    return sum;
}

template <typename T>
T __ldcg(const T* address) {
    return __atomic_load_n(address, __ATOMIC_RELAXED);
}

// mma.sync m16n8k256 on bits and m16n8k32 on int8, by the fragment tables of the PTX manual. Lane
// 4g + t holds the words t and t + 4 of the left rows g and g + 8, and of the right row g.
inline void emulate_mma(bool is_bits, int (&c)[4], unsigned a0, unsigned a1, unsigned a2,
                        unsigned a3, unsigned b0, unsigned b1, CALLER) {
    unsigned g = threadIdx.x % 32 / 4, t = threadIdx.x % 4;
    auto gather = [&](unsigned low, unsigned high, unsigned first, int count, unsigned long long* out) {
        auto words = wait_for(WARP_EXCHANGE, line, ~0u, (unsigned long long)high << 32 | low);
        for (int i = 0; i < count; i++) out[i] = words[first + i];
    };
    unsigned long long left[8], right[8];
    gather(a0, a2, 4 * g, 4, left);
    gather(a1, a3, 4 * g, 4, left + 4);
    gather(b0, b1, 8 * t, 8, right);
    for (int i = 0; i < 4; i++)
        for (int k = 0; k < 4; k++) {
            unsigned long long a = left[i / 2 * 4 + k], b = right[i % 2 * 4 + k];
            c[i] = is_bits ? c[i] + __popcll(a & b) : __dp4a(a >> 32, b >> 32, __dp4a(a, b, c[i]));
        }
}

// A kernel's argument, from the address of its value.
struct Argument {
    void* address;
    template <typename T> operator T() const { return *(T*)address; }
};

#endif
