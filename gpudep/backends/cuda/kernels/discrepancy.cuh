// The arithmetic of the dependence measures. It rounds in the order of host/discrepancy.py and
// cpu/table_statistics.py, which explain it.

#include "logarithm.cuh"

// launch.py completes these from the Python enums.
enum Kind;
enum Pooling;

struct Formula {
    int kind, pooling;
    bool normalise, root;

    __device__ Formula(i32 packed)
        : kind(packed >> 8), pooling(packed >> 2 & 63), normalise(packed & 1), root(packed & 2) {}

    __device__ double compute_stratum_value(double discrepancy, double weight, double shift) const {
        return weight * (root ? sqrt(discrepancy) : discrepancy) + shift;
    }
    __device__ double get_pool_identity() const { return pooling == MAX ? -1e308 : 0.0; }
    __device__ double pool_values(double pooled, double value) const {
        return pooling == MAX ? fmax(pooled, value) : pooled + value;
    }
};

// One cell's term of the discrepancy, in a stratum of n observations.
struct CellTerm {
    int kind;
    double n, inverse;

    __device__ CellTerm(int kind, double n) : kind(kind), n(n), inverse(1.0 / n) {}

    __device__ double operator()(double count, double product) const {
        if (kind == ENTROPY) return count * plain_log(fmax(count, 1.0) * (n / fmax(product, 1.0)));
        double residual = (n * count - product) * inverse;
        if (kind == SQUARES) return residual * residual;
        if (kind == PEARSON) return residual * residual * (n / fmax(product, 1.0));
        return residual * (residual - 4.0 * product / (n * fmax(n - 2.0, 1.0)));
    }
};

__device__ inline double compute_variance(int kind, const u32* totals, int levels, double discordant, double n) {
    double sum = 0;
    for (int level = 0; level < levels; level++) {
        double total = totals[level], rest = n - total, rest_squares = rest * (n + total) - discordant;
        sum += kind == U_SQUARES ? total * (total - 1.0) * (rest_squares + rest * (rest - 2.0))
                                 : total * total * (rest * rest + rest_squares);
    }
    return sum;
}

__device__ inline double compute_weight(int kind, double n) {
    if (kind == SQUARES) return 1.0 / (n * n);
    if (kind == U_SQUARES) return 1.0 / (n * (n - 3.0));
    return kind == ENTROPY ? 1.4426950408889634 / n : 1.0;
}

// A statistic, built up one stratum at a time.
struct Statistic {
    Formula formula;
    double value;
    i64 observations = 0;

    __device__ Statistic(Formula formula) : formula(formula), value(formula.get_pool_identity()) {}

    // `cell(r, c)` returns a count, and `rows` is a buffer for height + width totals.
    template <typename Cells>
    __device__ void add_stratum(Cells cell, int height, int width, u32* rows) {
        u32* columns = rows + height;
        i64 size = 0;
        double x_discordant = 0, y_discordant = 0;
        for (int c = 0; c < width; c++) columns[c] = 0;
        for (int r = 0; r < height; r++) {
            i64 total = 0;
            for (int c = 0; c < width; c++) {
                u32 count = cell(r, c);
                total += count;
                columns[c] += count;
            }
            rows[r] = total;
            x_discordant += 2.0 * total * size;
            size += total;
        }
        for (int c = 0; c < width; c++) y_discordant += (double)columns[c] * (size - columns[c]);
        observations += size;

        int kind = formula.kind;
        double n = size;
        if (x_discordant <= 0 || y_discordant <= 0 || size < (kind == U_SQUARES ? 4 : 2)) return;
        CellTerm term(kind, n);
        double discrepancy = 0;
        for (int r = 0; r < height; r++) {
            double total = rows[r];
            for (int c = 0; c < width; c++) discrepancy += term(cell(r, c), total * columns[c]);
        }

        double weight, shift = 0;
        if (formula.normalise) {
            double variances = compute_variance(kind, rows, height, x_discordant, n) *
                             compute_variance(kind, columns, width, y_discordant, n);
            double scale = kind == U_SQUARES ? (n - 1.0) * (n - 2.0) : n * n;
            weight = variances > 0.0 ? scale / sqrt(variances) : 0.0;
        } else {
            weight = compute_weight(kind, n);
        }
        if (formula.root) weight = sqrt(weight);
        if (kind == U_SQUARES) shift -= weight * (x_discordant * y_discordant / (n * n * (n - 1.0)));
        double result = formula.compute_stratum_value(discrepancy, weight, shift);
        value = formula.pool_values(value, formula.pooling == MEAN ? result * n : result);
    }

    __device__ double finish() const {
        double result = value == formula.get_pool_identity() ? 0.0 : value;
        if (formula.pooling == MEAN) result /= fmax((double)observations, 1.0);
        if (formula.normalise) result = fmin(result, 1.0);
        return formula.kind == U_SQUARES ? result : fmax(result, 0.0);
    }
};
