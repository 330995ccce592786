#include "compute/cpu/kernels/float_panels.h"
#include "compute/cpu/kernels/integer_panel.h"

namespace hearth::cpu::HEARTH_ISA {
namespace {

template <class Panel>
void multiply_by_panels(const Product& p, int columns = Panel::depth) {
  const auto extent_at = [&](int row, int first) {
    return Extent{row, first, min(columns, p.in.width - first), first / columns};
  };
  const int tiles = divide_up(p.in.rows, Panel::height);
  Panel panel;
  for (int first = 0; first < p.in.width; first += columns) {
    for (int row = 0; row < p.count; row += panel_rows) {
      const Extent extent = extent_at(row, first);
      // After the last panel comes, most often, the first of the next product on this matrix.
      const Extent next = row + panel_rows < p.count     ? extent_at(row + panel_rows, first)
                          : first + columns < p.in.width ? extent_at(0, first + columns)
                                                         : extent_at(p.count, 0);
      panel.unpack(p, extent);
      NextPanel upcoming(p, next, tiles * divide_up(extent.count, Panel::stride));
      for (int token = 0; token < p.in.rows; token += Panel::height)
        panel.multiply(p, extent, token, upcoming);
    }
  }
}

}  // namespace

void panel_product(const Product& product) {
  if (product.form == Form::Float) return multiply_by_panels<FloatPanel>(product);
#ifdef HEARTH_INT16_PRODUCT
  if (product.form == Form::Int16)
    return multiply_by_panels<Int16Panel>(product, int16_run(product.in.width));
#endif
#ifdef HEARTH_BF16_PRODUCT
  if (product.form == Form::Bf16) return multiply_by_panels<Bf16Panel>(product);
#endif
  with_type(product.type, [&]<class Type>(const Type&) {
    if constexpr (Quantized<Type>) {
      multiply_by_panels<IntegerPanel<Type::group, code_range<Type>(), Type::zero != free_offsets>>(
          product);
    }
  });
}

}  // namespace hearth::cpu::HEARTH_ISA
