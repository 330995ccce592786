#include "amica/fit/settings.h"

#include <string_view>

#include "amica/passes/layout.h"
#include "base/error.h"

namespace hearth::amica {

void check_settings(const Settings& s) {
  constexpr double any = 1e300, tiny = 1e-300;
  const auto require = [](std::string_view keyword, double value, double low, double high) {
    if (value >= low && value <= high) return;
    const std::string least = low == tiny ? "above 0" : fmt::format("at least {}", low);
    fail("{} is {}, and must be {}{}", keyword, value, least,
         high == any ? "" : fmt::format(" and at most {}", high));
  };
  require("num_models", s.num_models, 1, 64);
  require("num_mix_comps", s.num_mix_comps, 1, max_terms);
  require("pdftype", s.pdftype, 0, 4);
  require("max_iter", s.max_iter, 1, 1e7);
  require("pcakeep", s.pcakeep, 1, any);
  require("mineig", s.mineig, 0, any);
  require("lrate", s.lrate, tiny, 10);
  require("minlrate", s.minlrate, 0, any);
  require("lratefact", s.lratefact, tiny, 1);
  require("max_decs", s.max_decs, 1, any);
  require("min_dll", s.min_dll, -any, any);
  require("min_grad_norm", s.min_grad_norm, 0, any);
  require("newt_start", s.newt_start, 0, any);
  require("newt_ramp", s.newt_ramp, 1, any);
  require("newtrate", s.newtrate, tiny, 10);
  require("minrho", s.minrho, 0.5, 5);
  require("maxrho", s.maxrho, s.minrho, 5);
  require("rho0", s.rho0, 0.5, 5);
  require("rholrate", s.rholrate, 0, 10);
  require("rholratefact", s.rholratefact, 0, 1);
  require("invsigmin", s.invsigmin, 0, any);
  require("invsigmax", s.invsigmax, s.invsigmin > 0 ? s.invsigmin : tiny, any);
  require("kurt_int", s.kurt_int, 1, any);
  require("rejint", s.rejint, 1, any);
  require("rejsig", s.rejsig, tiny, any);
  require("comp_thresh", s.comp_thresh, 0, 1);
  require("share_iter", s.share_iter, 1, any);
}

}  // namespace hearth::amica
