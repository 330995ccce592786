#include "amica/passes/cpu/kernel_table.h"
#include "amica/passes/cpu/kernels/numbers.h"

#define HEARTH_NUMERIC HEARTH_INLINE
#include "amica/passes/densities.h"

// One block of samples through the whole E-step, in cache, with samples along the lanes. With one
// model, a source's terms are summed as soon as they are found. With several, all wait in scratch
// for the models' shares. The exponentials and logarithms bound it up to about 100 sources, and the
// two products beyond.

namespace hearth::cpu::HEARTH_ISA::ica {
namespace {

using namespace hearth::amica;

constexpr int row = block_samples;

/// Calls put(r, c, sums) with a . b for four rows and two registers of columns at a time.
template <class Real, class Left, class Put>
HEARTH_INLINE void multiply(int rows, int columns, int depth, Left a, const Real* b,
                            int64_t b_stride, Put put) {
  using Two = Numbers<Real, 2>;
  constexpr int height = register_bytes == 64 ? 8 : 4;
  for (int c = 0; c < columns; c += Two::size) {
    for (int first = 0; first < rows; first += height) {
      Two sums[height] = {};
      for (int k = 0; k < depth; ++k) {
        const Two right = Two::at(b + k * b_stride + c);
        HEARTH_UNROLL for (int r = 0; r < height; ++r) sums[r] = sums[r] + right * a(first + r, k);
      }
      HEARTH_UNROLL for (int r = 0; r < height; ++r) put(first + r, c, sums[r]);
    }
  }
}

template <class Real>
class Block {
 public:
  HEARTH_INLINE explicit Block(const BlockJob<Real>& job)
      : job_(job), layout_(job.layout), n_(layout_.sources), stride_(layout_.stride()) {}

  HEARTH_INLINE void run() {
    if (layout_.models == 1) {
      unmix(0);
      weigh(0, job_.kept);
      Real* terms = held(0);
      for (int i = 0; i < n_; ++i) {
        find_terms(0, i, terms);
        add_terms(0, i, terms, job_.kept);
      }
      add_scores(0);
      return add_likelihood(job_.likelihoods, model(0)[layout_.offset()]);
    }
    for (int h = 0; h < layout_.models; ++h) {
      unmix(h);
      for (int i = 0; i < n_; ++i) find_terms(h, i, held(h * n_ + i));
    }
    share_out();
    for (int h = 0; h < layout_.models; ++h) {
      weigh(h, shares(h));
      for (int i = 0; i < n_; ++i) add_terms(h, i, held(h * n_ + i), shares(h));
      add_scores(h);
    }
  }

 private:
  using Many = Numbers<Real, 4>;
  using One = Numbers<Real, 1>;

  HEARTH_INLINE const Real* model(int h) const {
    return job_.models + int64_t{h} * layout_.model_size();
  }
  HEARTH_INLINE double* sums(int h) const { return job_.sums + int64_t{h} * layout_.sums_size(); }

  // Scratch, in the order that it lies in.
  HEARTH_INLINE Real* sources(int h, int i = 0) const {
    return job_.scratch + (int64_t{h} * stride_ + i) * row;
  }
  HEARTH_INLINE Real* scores(int i = 0) const { return sources(layout_.models, i); }
  HEARTH_INLINE Real* sources_across() const { return scores(stride_); }
  /// Of each source's sum over its terms, so that one logarithm serves many.
  HEARTH_INLINE Real* product() const { return scores(2 * stride_); }
  HEARTH_INLINE Real* shares(int h) const { return product() + (1 + h) * row; }
  /// A source's rows: for each term its y, f / y, log |y| and share, and then the shares' divisor.
  HEARTH_INLINE Real* held(int source) const {
    return shares(layout_.models + 1) + int64_t{source} * (4 * layout_.terms + 1) * row;
  }

  [[gnu::noinline, gnu::flatten]] void unmix(int h) const {
    const Real* own = model(h);
    const Real* bias = own + layout_.bias(0);
    const int64_t stride = stride_;
    Real* out = sources(h);
    multiply(
        n_, row, n_, [&](int i, int m) { return own[m * stride + i]; }, job_.samples, row,
        [&](int i, int t, auto b) { (b - bias[i]).store(out + i * row + t); });
    for (int t = 0; t < row; ++t) job_.likelihoods[h * row + t] = 0, product()[t] = 1;
  }

  template <class Evaluate>
  HEARTH_INLINE void find_term(int h, int i, int j, Real* out, Evaluate evaluate) const {
    const auto item = [&](TermItem kind) { return model(h)[layout_.item(kind, j, i)]; };
    const Real mu = item(TermItem::Mu), sbeta = item(TermItem::Sbeta),
               constant = item(TermItem::Constant);
    const Real* b = sources(h, i);
    for (int t = 0; t < row; t += Many::size) {
      const Density<Many> density = evaluate(argument(Many::at(b + t), mu, sbeta));
      density.y.store(out + t);
      density.f_over_y.store(out + row + t);
      density.log_y.store(out + 2 * row + t);
      (density.log_q + constant).store(out + 3 * row + t);
    }
  }

  [[gnu::noinline, gnu::flatten]] void find_terms(int h, int i, Real* out) const {
    const int terms = layout_.terms;
    const auto family = static_cast<Family>(model(h)[layout_.family(i)]);
    for (int j = 0; j < terms; ++j) {
      const Real rho = model(h)[layout_.item(TermItem::Rho, j, i)];
      Real* own = out + 4 * j * row;
      if (family != Family::GeneralizedGaussian) {
        find_term(h, i, j, own, [&](Many y) { return fixed_density<Real>(family, y); });
      } else if (rho == 2) {
        find_term(h, i, j, own, [](Many y) { return generalized_gaussian(y, Real(2)); });
      } else {
        find_term(h, i, j, own, [&](Many y) { return generalized_gaussian(y, rho); });
      }
    }

    const bool ends_product = i % 32 == 31 || i == n_ - 1;  // 8^32 is within float32
    Real* likelihoods = job_.likelihoods + h * row;
    Real* products = product();
    for (int t = 0; t < row; t += Many::size) {
      const auto share = [&](int j) { return out + (4 * j + 3) * row + t; };
      Many top = Many::at(share(0)), sum = Many::all(0);
      for (int j = 1; j < terms; ++j) top = larger(top, Many::at(share(j)));
      for (int j = 0; j < terms; ++j) {
        const Many part = exp2(Many::at(share(j)) - top);
        part.store(share(j));
        sum = sum + part;
      }
      sum.store(out + 4 * terms * row + t);
      (Many::at(products + t) * sum).store(products + t);
      (Many::at(likelihoods + t) + top).store(likelihoods + t);
    }
    for (int t = 0; ends_product && t < row; t += Many::size) {
      (Many::at(likelihoods + t) + log2(Many::at(products + t))).store(likelihoods + t);
      Many::all(1).store(products + t);
    }
  }

  /// Finds each model's share of each sample.
  [[gnu::noinline, gnu::flatten]] void share_out() const {
    Real* together = shares(layout_.models);
    for (int t = 0; t < row; t += Many::size) {
      const auto likelihood = [&](int h) {
        return Many::at(job_.likelihoods + h * row + t) + model(h)[layout_.offset()];
      };
      Many top = likelihood(0), sum = Many::all(0);
      for (int h = 1; h < layout_.models; ++h) top = larger(top, likelihood(h));
      for (int h = 0; h < layout_.models; ++h) sum = sum + exp2(likelihood(h) - top);
      for (int h = 0; h < layout_.models; ++h)
        (exp2(likelihood(h) - top) * Many::at(job_.kept + t) / sum).store(shares(h) + t);
      (top + log2(sum)).store(together + t);
    }
    add_likelihood(together, 0);
  }

  HEARTH_INLINE void add_likelihood(const Real* likelihoods, double offset) const {
    double sum = 0;
    for (int t = 0; t < row; ++t) sum += job_.kept[t] * (likelihoods[t] + offset);
    sums(0)[layout_.likelihood()] += sum;
  }

  HEARTH_INLINE void weigh(int h, const Real* weights) const {
    One sum = {};
    for (int t = 0; t < row; t += One::size) sum = sum + One::at(weights + t);
    sums(h)[layout_.weight()] += sum.total();
  }

  template <bool Curvature>
  HEARTH_INLINE void add_term(int h, int i, int j, const Real* term, const Real* gains) const {
    constexpr int kinds = static_cast<int>(Curvature ? TermSum::Count : TermSum::UFF);
    const Real sbeta = model(h)[layout_.item(TermItem::Sbeta, j, i)];
    Real* g = scores(i);
    One own[kinds] = {};
    for (int t = 0; t < row; t += One::size) {
      const auto at = [&](int kind) { return One::at(term + kind * row + t); };
      const One uf = add_to_sums<Curvature>(own, at(3) * One::at(gains + t), at(0), at(1), at(2));
      (One::at(g + t) + uf * sbeta).store(g + t);
    }
    HEARTH_UNROLL for (int kind = 0; kind < kinds; ++kind)
        sums(h)[layout_.sum(TermSum{kind}, j, i)] += own[kind].total();
  }

  [[gnu::noinline, gnu::flatten]] void add_terms(int h, int i, Real* terms,
                                                 const Real* weights) const {
    Real* gains = terms + 4 * layout_.terms * row;
    const Real* own = sources(h, i);
    Real* g = scores(i);
    One first = {}, second = {}, fourth = {};
    for (int t = 0; t < row; t += One::size) {
      const One v = One::at(weights + t), b = One::at(own + t), vbb = v * b * b;
      (v / One::at(gains + t)).store(gains + t);
      One{}.store(g + t);
      first = first + v * b;
      second = second + vbb;
      fourth = fourth + vbb * (b * b);
    }
    sums(h)[layout_.sum(SourceSum::VB, i)] += first.total();
    sums(h)[layout_.sum(SourceSum::VB2, i)] += second.total();
    sums(h)[layout_.sum(SourceSum::VB4, i)] += fourth.total();
    for (int j = 0; j < layout_.terms; ++j) {
      job_.curvature ? add_term<true>(h, i, j, terms + 4 * j * row, gains)
                     : add_term<false>(h, i, j, terms + 4 * j * row, gains);
    }
  }

  /// Rows and columns past the last source stay zero in scratch.
  [[gnu::noinline, gnu::flatten]] void add_scores(int h) const {
    const int64_t stride = stride_;
    const Real *b = sources(h), *g = scores();
    Real* across = sources_across();
    for (int first = 0; first < n_; first += 8) {
      for (int t = 0; t < row; ++t) {
        HEARTH_UNROLL for (int i = 0; i < 8; ++i) across[t * stride + first + i] =
            b[(first + i) * row + t];
      }
    }
    double* out = sums(h);
    multiply(
        n_, n_, row, [&](int i, int t) { return g[i * row + t]; }, across, stride,
        [&](int i, int m, auto part) {
          Real items[part.size];
          part.store(items);
          HEARTH_UNROLL for (int k = 0; k < part.size; ++k) out[i * stride + m + k] += items[k];
        });
  }

  const BlockJob<Real>& job_;
  const Layout layout_;
  const int n_, stride_;
};

template <class Real>
void add_block(const BlockJob<Real>& job) {
  Block<Real>(job).run();
}

}  // namespace

extern constinit const CpuKernels kernels = {add_block<float>, add_block<double>};

}  // namespace hearth::cpu::HEARTH_ISA::ica
