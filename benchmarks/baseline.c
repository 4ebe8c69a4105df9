/* The paper's baseline: each example's algorithm as a plain loop, with OpenMP and the C library's math.
 * Under -Ofast, gcc vectorises most of them, and calls glibc's vector math.
 *
 * Random numbers are fanfold's own stream (docs/random.md), for seeds below 2^32. Sums are kept in doubles,
 * since floats would give wrong answers at these sizes. Shapes that fanfold knows while compiling are
 * constants here too: baseline.py defines them.
 */
#include <float.h>
#include <math.h>
#include <omp.h>
#include <stdint.h>
#include <stdlib.h>

void set_threads(int64_t threads) { omp_set_num_threads(threads); }

typedef struct { uint32_t word[4]; } Block;

static inline uint32_t rotate(uint32_t x, int bits) { return x << bits | x >> (32 - bits); }

__attribute__((always_inline))
static inline Block threefry_of(int rounds, uint32_t seed, uint64_t trial, uint32_t block) {
    static const int turns[8][2] = {{10, 26}, {11, 21}, {13, 27}, {23, 5}, {6, 20}, {17, 11}, {25, 10}, {18, 20}};
    const uint32_t key[5] = {seed, 0, 0, 0, seed ^ 0x1BD11BDA};
    uint32_t a = trial + seed, b = trial >> 32, c = block, d = 0;
#pragma GCC unroll 20
    for (int round = 0; round < rounds; round++) {
        const int *turn = turns[round % 8];
        if (round % 2 == 0) {
            a += b, b = rotate(b, turn[0]) ^ a;
            c += d, d = rotate(d, turn[1]) ^ c;
        } else {
            a += d, d = rotate(d, turn[0]) ^ a;
            c += b, b = rotate(b, turn[1]) ^ c;
        }
        if (round % 4 == 3) {
            int step = round / 4 + 1;
            a += key[step % 5];
            b += key[(step + 1) % 5];
            c += key[(step + 2) % 5];
            d += key[(step + 3) % 5] + step;
        }
    }
    return (Block){{a, b, c, d}};
}

__attribute__((always_inline))
static inline Block threefry(uint32_t seed, uint64_t trial, uint32_t block) {
    return threefry_of(20, seed, trial, block);
}

static inline Block philox(uint32_t seed, uint64_t trial) {
    uint32_t a = trial, b = trial >> 32, c = 0, d = 0;
#pragma GCC unroll 10
    for (uint32_t round = 0; round < 10; round++) {
        uint64_t first = (uint64_t)a * 0xD2511F53, second = (uint64_t)c * 0xCD9E8D57;
        a = (uint32_t)(second >> 32) ^ b ^ (seed + round * 0x9E3779B9), b = second;
        c = (uint32_t)(first >> 32) ^ d ^ round * 0xBB67AE85, d = first;
    }
    return (Block){{a, b, c, d}};
}

static inline float unit(uint32_t word) { return (int32_t)(word >> 8) * 0x1p-24f; }
static inline float radius(uint32_t word) { return sqrtf(-2 * logf((word + 0.5f) * 0x1p-32f)); }
static inline float angle(uint32_t word) { return (int32_t)word * (float)(M_PI * 0x1p-31); }

#define REDUCTIONS(suffix, Real)                                                                    \
    double dot_##suffix(int64_t length, const Real *a, const Real *b) {                             \
        double total = 0;                                                                           \
        _Pragma("omp parallel for reduction(+ : total)")                                            \
        for (int64_t i = 0; i < length; i++)                                                        \
            total += a[i] * b[i];                                                                   \
        return total;                                                                               \
    }                                                                                               \
                                                                                                    \
    double sum_##suffix(int64_t length, const Real *values) {                                       \
        double total = 0;                                                                           \
        _Pragma("omp parallel for reduction(+ : total)")                                            \
        for (int64_t i = 0; i < length; i++)                                                        \
            total += values[i];                                                                     \
        return total;                                                                               \
    }                                                                                               \
                                                                                                    \
    double min_##suffix(int64_t length, const Real *values) {                                       \
        Real least = values[0];                                                                     \
        _Pragma("omp parallel for reduction(min : least)")                                          \
        for (int64_t i = 0; i < length; i++)                                                        \
            least = values[i] < least ? values[i] : least;                                          \
        return least;                                                                               \
    }                                                                                               \
                                                                                                    \
    /* The mean, variance, least and most, in one pass. */                                          \
    void stats_##suffix(int64_t length, const Real *values, double *result) {                       \
        double total = 0, squares = 0;                                                              \
        Real least = values[0], most = values[0];                                                   \
        _Pragma("omp parallel for reduction(+ : total, squares) reduction(min : least) reduction(max : most)") \
        for (int64_t i = 0; i < length; i++) {                                                      \
            total += values[i], squares += (double)values[i] * values[i];                           \
            least = values[i] < least ? values[i] : least;                                          \
            most = values[i] > most ? values[i] : most;                                             \
        }                                                                                           \
        result[0] = total / length, result[1] = (squares - total * total / length) / (length - 1);  \
        result[2] = least, result[3] = most;                                                        \
    }

REDUCTIONS(f32, float)
REDUCTIONS(f64, double)

/* Not timed: peer_faults.py shows its answer. */
double dot_summed_in_f32(int64_t length, const float *a, const float *b) {
    float total = 0;
#pragma omp parallel for reduction(+ : total)
    for (int64_t i = 0; i < length; i++)
        total += a[i] * b[i];
    return total;
}

double random_dot(int64_t length, int64_t seed) {
    double total = 0;
#pragma omp parallel for reduction(+ : total)
    for (int64_t i = 0; i < length; i++) {
        Block bits = threefry(seed, i, 0);
        total += unit(bits.word[0]) * unit(bits.word[1]);
    }
    return total;
}

/* result[i][j] is row i of `left` times row j of `right`. A vector is a `right` of one row. */
void row_products(int64_t rows, int64_t columns, int64_t length, const double *left, const double *right,
                  double *result) {
#pragma omp parallel for
    for (int64_t i = 0; i < rows; i++)
        for (int64_t j = 0; j < columns; j++) {
            double total = 0;
            for (int64_t k = 0; k < length; k++)
                total += left[i * length + k] * right[j * length + k];
            result[i * columns + j] = total;
        }
}

static inline int in_circle(Block bits) {
    float x = unit(bits.word[0]), y = unit(bits.word[1]);
    return x * x + y * y < 1;
}

double count_hits_threefry(int64_t trials, int64_t seed) {
    int64_t hits = 0;
#pragma omp parallel for reduction(+ : hits)
    for (int64_t i = 0; i < trials; i++)
        hits += in_circle(threefry(seed, i, 0));
    return hits;
}

double count_hits_threefry13(int64_t trials, int64_t seed) {
    int64_t hits = 0;
#pragma omp parallel for reduction(+ : hits)
    for (int64_t i = 0; i < trials; i++)
        hits += in_circle(threefry_of(13, seed, i, 0));
    return hits;
}

double count_hits_philox(int64_t trials, int64_t seed) {
    int64_t hits = 0;
#pragma omp parallel for reduction(+ : hits)
    for (int64_t i = 0; i < trials; i++)
        hits += in_circle(philox(seed, i));
    return hits;
}

double european_f32(int64_t paths, int64_t seed, double spot, double strike, double rate, double volatility,
                    double years) {
    const float drift = (rate - volatility * volatility / 2) * years, spread = volatility * sqrt(years);
    const float discount = exp(-rate * years), start = spot, level = strike;
    double total = 0;
#pragma omp parallel for reduction(+ : total)
    for (int64_t i = 0; i < paths; i++) {
        Block bits = threefry(seed, i, 0);
        float gain = start * expf(drift + spread * (radius(bits.word[0]) * cosf(angle(bits.word[1])))) - level;
        total += gain > 0 ? discount * gain : 0;
    }
    return total / paths;
}

double european_f64(int64_t paths, int64_t seed, double spot, double strike, double rate, double volatility,
                    double years) {
    const double drift = (rate - volatility * volatility / 2) * years, spread = volatility * sqrt(years);
    const double discount = exp(-rate * years);
    double total = 0;
#pragma omp parallel for reduction(+ : total)
    for (int64_t i = 0; i < paths; i++) {
        Block bits = threefry(seed, i, 0);
        double positive = (bits.word[1] * 0x1p32 + (bits.word[0] + 0.5)) * 0x1p-64;
        double half_turns = (int32_t)bits.word[3] * 0x1p-31 + bits.word[2] * 0x1p-63;
        double gain = spot * exp(drift + spread * (sqrt(-2 * log(positive)) * cos(M_PI * half_turns))) - strike;
        total += gain > 0 ? discount * gain : 0;
    }
    return total / paths;
}

/* Gives the means of the payoff and of its square, from which the standard error follows.
 * `steps` is a multiple of 4: a block gives four normals. */
void asian(int64_t paths, int64_t seed, double spot, double strike, double rate, double volatility, double years,
           int64_t steps, double *moments) {
    const float drift = (rate - volatility * volatility / 2) * years / steps;
    const float spread = volatility * sqrt(years / steps), discount = exp(-rate * years);
    double total = 0, squares = 0;
#pragma omp parallel for reduction(+ : total, squares)
    for (int64_t i = 0; i < paths; i++) {
        float level = spot, sum = 0;
        for (int block = 0; block < steps / 4; block++) {
            Block bits = threefry(seed, i, block);
            for (int pair = 0; pair < 4; pair += 2) {
                float length = radius(bits.word[pair]), direction = angle(bits.word[pair + 1]);
                sum += level *= expf(drift + spread * (length * cosf(direction)));
                sum += level *= expf(drift + spread * (length * sinf(direction)));
            }
        }
        float gain = sum / steps - (float)strike;
        double payoff = gain > 0 ? discount * gain : 0;
        total += payoff, squares += payoff * payoff;
    }
    moments[0] = total / paths, moments[1] = squares / paths;
}

#define LANES 64
#define EACH_LANE _Pragma("omp simd") for (int lane = 0; lane < LANES; lane++)

/* The same, with the loop over paths innermost, which is the one that gcc can vectorise. Sines and cosines have
 * loops of their own: side by side they become a sincosf, which it cannot. */
void asian_in_lanes(int64_t paths, int64_t seed, double spot, double strike, double rate, double volatility,
                    double years, int64_t steps, double *moments) {
    const float drift = (rate - volatility * volatility / 2) * years / steps;
    const float spread = volatility * sqrt(years / steps), discount = exp(-rate * years);
    double total = 0, squares = 0;
#pragma omp parallel for reduction(+ : total, squares)
    for (int64_t first = 0; first < paths; first += LANES) {
        float level[LANES], sum[LANES], length[LANES];
        uint32_t words[4][LANES];
        EACH_LANE level[lane] = spot, sum[lane] = 0;
        for (int block = 0; block < steps / 4; block++) {
            for (int lane = 0; lane < LANES; lane++) {
                Block bits = threefry(seed, first + lane, block);
                words[0][lane] = bits.word[0], words[1][lane] = bits.word[1];
                words[2][lane] = bits.word[2], words[3][lane] = bits.word[3];
            }
            for (int pair = 0; pair < 4; pair += 2) {
                const uint32_t *turn = words[pair + 1];
                EACH_LANE length[lane] = spread * radius(words[pair][lane]);
                EACH_LANE sum[lane] += level[lane] *= expf(drift + length[lane] * cosf(angle(turn[lane])));
                EACH_LANE sum[lane] += level[lane] *= expf(drift + length[lane] * sinf(angle(turn[lane])));
            }
        }
        for (int lane = 0; lane < LANES; lane++) {
            float gain = sum[lane] / steps - (float)strike;
            double payoff = gain > 0 && first + lane < paths ? discount * gain : 0;
            total += payoff, squares += payoff * payoff;
        }
    }
    moments[0] = total / paths, moments[1] = squares / paths;
}

static inline void swap(uint8_t *left, uint8_t *right) {
    uint8_t kept = *left;
    *left = *right, *right = kept;
}

static int rc4_gives(int64_t key, int64_t length, const uint8_t *key_stream) {
    uint8_t secret[5] = {key >> 32, key >> 24, key >> 16, key >> 8, key}, state[256], i = 0, j = 0;
    for (int k = 0; k < 256; k++)
        state[k] = k;
    for (int k = 0; k < 256; k++) {
        j += state[k] + secret[k % 5];
        swap(&state[k], &state[j]);
    }
    j = 0;
    for (int64_t k = 0; k < length; k++) {
        j += state[++i];
        swap(&state[i], &state[j]);
        if (state[(uint8_t)(state[i] + state[j])] != key_stream[k])
            return 0;
    }
    return 1;
}

double rc4_search(int64_t start, int64_t stop, int64_t length, const uint8_t *key_stream) {
    int64_t found = stop;
#pragma omp parallel for reduction(min : found)
    for (int64_t key = start; key < stop; key++)
        if (rc4_gives(key, length, key_stream) && key < found)
            found = key;
    return found;
}

void nbody(int64_t count, const float *xs, const float *ys, const float *zs, const float *masses,
           double softening, float (*result)[3]) {
#pragma omp parallel for
    for (int64_t i = 0; i < count; i++) {
        float ax = 0, ay = 0, az = 0;
        for (int64_t j = 0; j < count; j++) {
            float x = xs[j] - xs[i], y = ys[j] - ys[i], z = zs[j] - zs[i];
            float squared = x * x + y * y + z * z + (float)softening;
            float strength = masses[j] / (squared * sqrtf(squared));
            ax += strength * x, ay += strength * y, az += strength * z;
        }
        result[i][0] = ax, result[i][1] = ay, result[i][2] = az;
    }
}

/* The centres are transposed, so that one vector holds a point's distances to all of them. */
void kmeans(int64_t count, const float (*points)[DIMENSIONS], const float (*centres)[CLUSTERS],
            double (*result)[DIMENSIONS]) {
    double totals[CLUSTERS][DIMENSIONS] = {{0}};
    int64_t members[CLUSTERS] = {0};
#pragma omp parallel for reduction(+ : totals, members)
    for (int64_t i = 0; i < count; i++) {
        float distances[CLUSTERS], least = FLT_MAX;
        int nearest = CLUSTERS;
#pragma omp simd reduction(min : least)
        for (int cluster = 0; cluster < CLUSTERS; cluster++) {
            float distance = 0;
            for (int axis = 0; axis < DIMENSIONS; axis++) {
                float offset = centres[axis][cluster] - points[i][axis];
                distance += offset * offset;
            }
            distances[cluster] = distance;
            least = distance < least ? distance : least;
        }
#pragma GCC unroll 1
        for (int cluster = 0; cluster < CLUSTERS; cluster++) {
            int candidate = distances[cluster] == least ? cluster : CLUSTERS;
            nearest = candidate < nearest ? candidate : nearest;
        }
        members[nearest]++;
        for (int axis = 0; axis < DIMENSIONS; axis++)
            totals[nearest][axis] += points[i][axis];
    }
    for (int cluster = 0; cluster < CLUSTERS; cluster++)
        for (int axis = 0; axis < DIMENSIONS; axis++)
            result[cluster][axis] = totals[cluster][axis] / members[cluster];
}

void mandelbrot(int64_t size, const double *imaginary, const double *real, int64_t limit, int64_t *result) {
#pragma omp parallel for schedule(dynamic)
    for (int64_t row = 0; row < size; row++)
        for (int64_t column = 0; column < size; column++) {
            double x = 0, y = 0;
            int64_t steps = 0;
            for (; steps < limit && x * x + y * y <= 4; steps++) {
                double next = x * x - y * y + real[column];
                y = 2 * x * y + imaginary[row];
                x = next;
            }
            result[row * size + column] = steps;
        }
}

void histogram(int64_t count, const double *values, double low, double high, int64_t *result) {
    const double scale = BINS / (high - low);
#pragma omp parallel for reduction(+ : result[:BINS])
    for (int64_t i = 0; i < count; i++)
        if (values[i] >= low && values[i] <= high) {
            int64_t bin = (values[i] - low) * scale;
            result[bin < BINS ? bin : BINS - 1]++;
        }
}

/* Each bin has the sum of its weights, then that of their squares. */
void weighted_histogram(int64_t count, const double *values, const double *weights, double low, double high,
                        double *result) {
    const double scale = BINS / (high - low);
#pragma omp parallel for reduction(+ : result[:2 * BINS])
    for (int64_t i = 0; i < count; i++)
        if (values[i] >= low && values[i] <= high) {
            int64_t bin = (values[i] - low) * scale;
            double *sums = &result[2 * (bin < BINS ? bin : BINS - 1)], weight = weights[i];
            sums[0] += weight, sums[1] += weight * weight;
        }
}

/* A reduction clause would put each thread's table on its stack, which a million keys overflow. */
void keyed_sum(int64_t count, const int64_t *keys, const double *values, int64_t distinct, double *result) {
#pragma omp parallel
    {
        double *sums = omp_get_thread_num() == 0 ? result : calloc(distinct, sizeof *sums);
#pragma omp for
        for (int64_t i = 0; i < count; i++)
            sums[keys[i]] += values[i];
        if (sums != result) {
#pragma omp critical
            for (int64_t key = 0; key < distinct; key++)
                result[key] += sums[key];
            free(sums);
        }
    }
}
