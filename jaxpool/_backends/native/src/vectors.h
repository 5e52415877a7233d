// SIMD vectors of LANES *lanes*, each a 32-bit *word*: loads that widen, stores that narrow, and
// shuffles. No other file names an instruction.
#pragma once

constexpr Size kLanes = LANES;
typedef float Floats __attribute__((vector_size(4 * LANES)));
typedef uint32_t Words __attribute__((vector_size(4 * LANES)));
typedef int32_t Ints __attribute__((vector_size(4 * LANES)));
typedef uint16_t Halves __attribute__((vector_size(2 * LANES)));
typedef double HalfOfDoubles __attribute__((vector_size(4 * LANES)));
typedef uint8_t Bytes __attribute__((vector_size(LANES)));

// This has as many lanes as the others. GCC would keep a single vector so wide in memory.
struct Doubles {
  HalfOfDoubles low, high;
};

template <class Vector>
INLINE Vector read(const void* from) {
  Vector vector;
  std::memcpy(&vector, from, sizeof vector);
  return vector;
}

template <class Vector>
INLINE void write(void* to, Vector vector) {
  std::memcpy(to, &vector, sizeof vector);
}

INLINE Words splat(uint32_t word) { return Words{} + word; }

// GCC makes several instructions of the portable conversions, where x86 needs one.
#if LANES == 16
INLINE Words widen(Bytes v) { return (Words)_mm512_maskz_cvtepu8_epi32(-1, (__m128i)v); }
INLINE Words widen(Halves v) { return (Words)_mm512_maskz_cvtepu16_epi32(-1, (__m256i)v); }
INLINE Bytes to_bytes(Words v) { return (Bytes)_mm512_maskz_cvtepi32_epi8(-1, (__m512i)v); }
INLINE Halves to_halves(Words v) { return (Halves)_mm512_maskz_cvtepi32_epi16(-1, (__m512i)v); }
INLINE Words from_float16(Halves v) { return (Words)_mm512_maskz_cvtph_ps(-1, (__m256i)v); }
INLINE Halves to_float16(Words v) { return (Halves)_mm512_maskz_cvtps_ph(-1, (__m512)v, 0); }
#elif LANES == 8
INLINE Words widen(Bytes v) { return (Words)_mm256_cvtepu8_epi32(__m128i{(long long)v, 0}); }
INLINE Words widen(Halves v) { return (Words)_mm256_cvtepu16_epi32((__m128i)v); }
INLINE Halves to_halves(Words v) {
  const __m256i all = (__m256i)v;
  return (Halves)_mm_packus_epi32(_mm256_castsi256_si128(all), _mm256_extracti128_si256(all, 1));
}
INLINE Bytes to_bytes(Words v) {
  const __m128i halves = (__m128i)to_halves(v & 0xFF);
  return (Bytes)_mm_packus_epi16(halves, halves)[0];
}
INLINE Words from_float16(Halves v) { return (Words)_mm256_cvtph_ps((__m128i)v); }
INLINE Halves to_float16(Words v) { return (Halves)_mm256_cvtps_ph((__m256)v, 0); }
#else
INLINE Words widen(Halves v) { return __builtin_convertvector(v, Words); }
INLINE Words widen(Bytes v) { return widen(__builtin_convertvector(v, Halves)); }
INLINE Halves to_halves(Words v) { return __builtin_convertvector(v, Halves); }
INLINE Bytes to_bytes(Words v) { return __builtin_convertvector(to_halves(v), Bytes); }

// No step of these makes a subnormal float32, since XLA's threads flush those.
INLINE Words from_float16(Halves v) {
  const Words bits = widen(v);
  const Ints size = (Ints)(bits & 0x7FFF);
  const Ints tiny = (Ints)(__builtin_convertvector(size, Floats) * 0x1p-24f);
  const Ints other = size >= 0x7C00 ? size << 13 | 0x7F800000 : (size << 13) + (112 << 23);
  return (Words)(size < 0x400 ? tiny : other) | (bits & 0x8000) << 16;
}
INLINE Halves to_float16(Words v) {
  const Ints size = (Ints)(v & 0x7FFFFFFF);
  const Ints tiny = (Ints)((Floats)size + 0.5f) - 0x3F000000;  // the addition rounds
  const Ints normal = (size - (112 << 23) + 0xFFF + (size >> 13 & 1)) >> 13;
  const Ints huge = 0x7C00 | ((size > 0x7F800000) & 0x200);
  const Ints half = size < 113 << 23 ? tiny : size < 143 << 23 ? normal : huge;
  return to_halves((Words)half | (v >> 16 & 0x8000));
}
#endif

// In a vector, a float of any width is held as the bits of a float32.
INLINE Words load(const uint32_t* from) { return read<Words>(from); }
INLINE Words load(const uint8_t* from) { return widen(read<Bytes>(from)); }
INLINE Words load(const Float16* from) { return from_float16(read<Halves>(from)); }
INLINE Words load(const BFloat16* from) { return widen(read<Halves>(from)) << 16; }
INLINE void store(uint32_t* to, Words v) { write(to, v); }
INLINE void store(uint8_t* to, Words v) { write(to, to_bytes(v)); }
INLINE void store(Float16* to, Words v) { write(to, to_float16(v)); }
INLINE void store(BFloat16* to, Words v) {
  // A NaN here was a bfloat16 or is new, so its low bits are zero and cannot carry.
  write(to, to_halves((v + 0x7FFF + (v >> 16 & 1)) >> 16));
}

// Prefetches `from + cells`, which may lie past the array.
template <class T>
INLINE void prefetch(const T* from, Size cells) {
  __builtin_prefetch(
      reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(from) + cells * sizeof(T)));
}

// Stores without reading the cache line first, by bypassing the caches. `to` must be aligned.
template <class T>
INLINE void stream(T* to, Words v) {
#if LANES == 16
  if (sizeof(T) == 4) return _mm512_stream_si512(reinterpret_cast<__m512i*>(to), (__m512i)v);
#elif LANES == 8
  if (sizeof(T) == 4) return _mm256_stream_si256(reinterpret_cast<__m256i*>(to), (__m256i)v);
#endif
  store(to, v);
}

INLINE void finish_streams() {
#if LANES > 4
  _mm_sfence();
#endif
}

// Calls `use` with a pointer of the array's own type. Its `place` in a view limits the types.
template <class Use>
INLINE void typed(int place, Array array, Use use) {
  if (place == 2 || array.type == Type::kWord) return use(static_cast<uint32_t*>(array.data));
  if (place == 1) return use(static_cast<uint8_t*>(array.data));
  if (array.type == Type::kBFloat16) return use(static_cast<BFloat16*>(array.data));
  use(static_cast<Float16*>(array.data));
}

template <class T>
__attribute__((noinline, cold)) Words load_first(const T* array, Size at, Size count) {
  T lanes[kLanes] = {};
  if (count > 0) std::memcpy(lanes, array + at, count * sizeof(T));
  return load(lanes);
}

// Loads the cells from `at` on, with zeros for those from `end` on.
template <class T>
INLINE Words load_before(const T* array, Size at, Size end) {
  return at + kLanes <= end ? load(array + at) : load_first(array, at, end - at);
}

template <class T>
__attribute__((noinline)) void store_first(T* to, Words v, Size count) {
  T lanes[kLanes];
  store(lanes, v);
  std::memcpy(to, lanes, count * sizeof(T));
}

#if LANES == 16
INLINE Doubles to_doubles(Floats v) {
  return {_mm512_maskz_cvtps_pd(-1, _mm512_maskz_extractf32x8_ps(-1, v, 0)),
          _mm512_maskz_cvtps_pd(-1, _mm512_maskz_extractf32x8_ps(-1, v, 1))};
}
INLINE Doubles to_doubles(Ints v) {
  return {_mm512_maskz_cvtepi32_pd(-1, _mm512_maskz_extracti32x8_epi32(-1, (__m512i)v, 0)),
          _mm512_maskz_cvtepi32_pd(-1, _mm512_maskz_extracti32x8_epi32(-1, (__m512i)v, 1))};
}
INLINE Floats to_floats(Doubles v) {
  const __m512 low = _mm512_insertf32x8(Floats{}, _mm512_maskz_cvtpd_ps(-1, v.low), 0);
  return _mm512_insertf32x8(low, _mm512_maskz_cvtpd_ps(-1, v.high), 1);
}
INLINE Floats square_root(Floats v) { return _mm512_maskz_sqrt_ps(-1, v); }
INLINE HalfOfDoubles square_root(HalfOfDoubles v) { return _mm512_maskz_sqrt_pd(-1, v); }
#elif LANES == 8
INLINE Doubles to_doubles(Floats v) {
  return {_mm256_cvtps_pd(_mm256_castps256_ps128(v)), _mm256_cvtps_pd(_mm256_extractf128_ps(v, 1))};
}
INLINE Doubles to_doubles(Ints v) {
  return {_mm256_cvtepi32_pd(_mm256_castsi256_si128((__m256i)v)),
          _mm256_cvtepi32_pd(_mm256_extracti128_si256((__m256i)v, 1))};
}
INLINE Floats to_floats(Doubles v) {
  return _mm256_set_m128(_mm256_cvtpd_ps(v.high), _mm256_cvtpd_ps(v.low));
}
INLINE Floats square_root(Floats v) { return _mm256_sqrt_ps(v); }
INLINE HalfOfDoubles square_root(HalfOfDoubles v) { return _mm256_sqrt_pd(v); }
#else
template <class Vector>
INLINE Doubles to_doubles(Vector v) {
  return {HalfOfDoubles{double(v[0]), double(v[1])}, HalfOfDoubles{double(v[2]), double(v[3])}};
}
INLINE Floats to_floats(Doubles v) {
  return Floats{float(v.low[0]), float(v.low[1]), float(v.high[0]), float(v.high[1])};
}
template <class Vector>
INLINE Vector square_root(Vector v) {
  for (size_t i = 0; i < sizeof v / sizeof v[0]; ++i) v[i] = std::sqrt(v[i]);
  return v;
}
#endif

// Takes `yes` in the lanes where `mask` is all ones, and `no` where it is zero.
INLINE Words choose_by(Ints mask, Words yes, Words no) { return mask < 0 ? yes : no; }

// `choose` takes the later of two where `compare` finds that it is better, or is NaN.
#if LANES == 16
template <bool kIsMin>
INLINE __mmask16 compare(Floats later, Floats earlier) {
  const __mmask16 is_number = _mm512_cmp_ps_mask(later, later, _CMP_ORD_Q);
  return _mm512_mask_cmp_ps_mask(is_number, later, earlier, kIsMin ? _CMP_NLT_UQ : _CMP_NGT_UQ);
}
INLINE Words choose(__mmask16 loses, Words later, Words earlier) {
  return (Words)_mm512_mask_blend_epi32(loses, (__m512i)later, (__m512i)earlier);
}
#else
template <bool kIsMin>
INLINE Ints compare(Floats later, Floats earlier) {
  return (kIsMin ? later < earlier : later > earlier) | (later != later);
}
INLINE Words choose(Ints wins, Words later, Words earlier) {
#if LANES == 8
  return (Words)_mm256_blendv_ps((__m256)earlier, (__m256)later, (__m256)wins);
#else
  return (later & (Words)wins) | (earlier & ~(Words)wins);
#endif
}
#endif

// Returns the lanes that `picks` name, modulo their number. A negative pick is from `second`.
#if LANES == 16
INLINE Words pick(Words v, Ints picks) {
  return (Words)_mm512_maskz_permutexvar_epi32(-1, (__m512i)picks, (__m512i)v);
}
INLINE Words pick(Words first, Words second, Ints picks) {
  return (Words)_mm512_permutex2var_epi32((__m512i)first, (__m512i)picks, (__m512i)second);
}
#elif LANES == 8
INLINE Words pick(Words v, Ints picks) {
  return (Words)_mm256_permutevar8x32_ps((__m256)v, (__m256i)picks);
}
INLINE Words pick(Words first, Words second, Ints picks) {
  return (Words)_mm256_blendv_ps((__m256)pick(first, picks), (__m256)pick(second, picks),
                                 (__m256)picks);
}
#endif

// Returns the lane of two vectors that goes to lane `i` in a step of a transpose. Steps 1 and 2
// interleave within each four lanes, and longer ones swap blocks, as single instructions do.
constexpr int lane_for(int step, int half, int i) {
  if (step >= 4) return (i & step ? kLanes : 0) + (i & ~step) + half * step;
  return (i & step ? kLanes : 0) + (i & ~3) + 2 * half + (step == 1 ? i >> 1 & 1 : i & 1);
}

// Returns the lanes of two vectors that `kLaneFor(kStep, kHalf, i)` names for each lane `i`.
template <int (*kLaneFor)(int, int, int), int kStep, int kHalf, int... kLane>
INLINE Floats mix(Floats a, Floats b, std::integer_sequence<int, kLane...>) {
#ifdef __clang__
  return __builtin_shufflevector(a, b, kLaneFor(kStep, kHalf, kLane)...);
#else
  return __builtin_shuffle(a, b, Ints{kLaneFor(kStep, kHalf, kLane)...});
#endif
}

constexpr int alternate_lane(int words, int odd, int i) {
  return (i / words * 2 + odd) * words + i % words;
}

// Returns the even or the odd elements of `a`, and then those of `b`.
template <int kOdd, class Vector>
INLINE Vector alternate(Vector a, Vector b) {
  constexpr auto lanes = std::make_integer_sequence<int, kLanes>();
  return (Vector)mix<alternate_lane, sizeof a[0] / 4, kOdd>((Floats)a, (Floats)b, lanes);
}

template <int kStep = 1>
INLINE void transpose(Words (&rows)[kLanes]) {
  constexpr auto lanes = std::make_integer_sequence<int, kLanes>();
  UNROLL
  for (int i = 0; i < kLanes; ++i) {
    if (i & kStep) continue;
    const Floats a = (Floats)rows[i], b = (Floats)rows[i + kStep];
    rows[i] = (Words)mix<lane_for, kStep, 0>(a, b, lanes);
    rows[i + kStep] = (Words)mix<lane_for, kStep, 1>(a, b, lanes);
  }
  if constexpr (kStep == 2) {
    UNROLL
    for (int i = 0; i < kLanes; i += 4) std::swap(rows[i + 1], rows[i + 2]);
  }
  if constexpr (2 * kStep < kLanes) transpose<2 * kStep>(rows);
}

// Returns a bit for each lane that is under `limit`. The answer is sure only for those under 2**31.
INLINE uint32_t lanes_under(Words v, uint32_t limit) {
#if LANES == 16
  return _mm512_cmplt_epu32_mask((__m512i)v, (__m512i)splat(limit));
#elif LANES == 8
  return _mm256_movemask_ps((__m256)((Ints)v < (Ints)splat(limit)));
#else
  const Ints bits = (v < limit) & Ints{1, 2, 4, 8};
  return bits[0] | bits[1] | bits[2] | bits[3];
#endif
}

// Returns the position of the one in `bits` that has `n` ones below it.
INLINE unsigned nth_one(uint64_t bits, unsigned n) {
#if LANES > 4
  return __builtin_ctzll(_pdep_u64(uint64_t{1} << n, bits));
#else
  while (n--) bits &= bits - 1;
  return __builtin_ctzll(bits);
#endif
}
