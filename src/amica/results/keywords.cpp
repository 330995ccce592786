#include "amica/results/keywords.h"

#include <algorithm>
#include <cmath>
#include <variant>

#include "base/error.h"
#include "base/numbers.h"
#include "base/strings.h"

namespace hearth::amica {
namespace {

struct FitKeyword {
  std::string_view name;
  std::variant<bool Settings::*, int Settings::*, double Settings::*, uint64_t Settings::*> member;
};

constexpr FitKeyword fit_keywords[] = {
    {"num_models", &Settings::num_models},
    {"num_mix_comps", &Settings::num_mix_comps},
    {"pdftype", &Settings::pdftype},
    {"max_iter", &Settings::max_iter},
    {"do_mean", &Settings::do_mean},
    {"do_sphere", &Settings::do_sphere},
    {"do_approx_sphere", &Settings::do_approx_sphere},
    {"pcakeep", &Settings::pcakeep},
    {"mineig", &Settings::mineig},
    {"lrate", &Settings::lrate},
    {"minlrate", &Settings::minlrate},
    {"lratefact", &Settings::lratefact},
    {"max_decs", &Settings::max_decs},
    {"use_min_dll", &Settings::use_min_dll},
    {"min_dll", &Settings::min_dll},
    {"use_grad_norm", &Settings::use_grad_norm},
    {"min_grad_norm", &Settings::min_grad_norm},
    {"do_newton", &Settings::do_newton},
    {"newt_start", &Settings::newt_start},
    {"newt_ramp", &Settings::newt_ramp},
    {"newtrate", &Settings::newtrate},
    {"do_rho", &Settings::do_rho},
    {"rho0", &Settings::rho0},
    {"minrho", &Settings::minrho},
    {"maxrho", &Settings::maxrho},
    {"rholrate", &Settings::rholrate},
    {"rholratefact", &Settings::rholratefact},
    {"invsigmin", &Settings::invsigmin},
    {"invsigmax", &Settings::invsigmax},
    {"kurt_start", &Settings::kurt_start},
    {"num_kurt", &Settings::num_kurt},
    {"kurt_int", &Settings::kurt_int},
    {"update_A", &Settings::update_a},
    {"update_c", &Settings::update_c},
    {"update_gm", &Settings::update_gm},
    {"update_alpha", &Settings::update_alpha},
    {"update_mu", &Settings::update_mu},
    {"update_beta", &Settings::update_beta},
    {"doscaling", &Settings::doscaling},
    {"do_reject", &Settings::do_reject},
    {"numrej", &Settings::numrej},
    {"rejstart", &Settings::rejstart},
    {"rejint", &Settings::rejint},
    {"rejsig", &Settings::rejsig},
    {"share_comps", &Settings::share_comps},
    {"comp_thresh", &Settings::comp_thresh},
    {"share_start", &Settings::share_start},
    {"share_iter", &Settings::share_iter},
    {"fix_init", &Settings::fix_init},
    {"seed", &Settings::seed},
};

/// NaN if it is not a number.
double number_in(std::string_view text) {
  std::string plain = lowercase_ascii(text.substr(text.starts_with('+') ? 1 : 0));
  std::ranges::replace(plain, 'd', 'e');
  std::ranges::replace(plain, ',', '.');
  double value = 0;
  const char* end = plain.data() + plain.size();
  const auto [stop, error] = read_number(plain.data(), end, value);
  return error == std::errc() && stop == end ? value : NAN;
}

}  // namespace

double parse_real(std::string_view keyword, std::string_view text) {
  const double value = number_in(text);
  if (!std::isfinite(value)) fail("{} takes a number, not '{}'", keyword, printable(text));
  return value;
}

int64_t parse_whole(std::string_view keyword, std::string_view text, int64_t low, int64_t high) {
  const double value = number_in(text);
  // With a comma, 2,000 might be 2.
  if (value != std::floor(value) || text.find(',') != std::string_view::npos)
    fail("{} takes a whole number, not '{}'", keyword, printable(text));
  if (value < static_cast<double>(low) || value > static_cast<double>(high))
    fail("{} takes a number from {} to {}, not {}", keyword, low, high, printable(text));
  return static_cast<int64_t>(value);
}

bool set_keyword(Settings& settings, std::string_view keyword, std::string_view value) {
  const auto* found = std::ranges::find(
      fit_keywords, keyword == "num_mix" ? "num_mix_comps" : keyword, &FitKeyword::name);
  if (found == std::end(fit_keywords)) return false;
  const auto store = [&]<class T>(T Settings::* member) {
    if constexpr (std::is_same_v<T, bool>) {
      settings.*member = parse_whole(keyword, value) == 1;
    } else if constexpr (std::is_same_v<T, int>) {
      settings.*member = static_cast<int>(parse_whole(keyword, value));
    } else if constexpr (std::is_same_v<T, uint64_t>) {
      settings.*member = parse_whole(keyword, value, 0, UINT32_MAX);
    } else {
      settings.*member = parse_real(keyword, value);
    }
  };
  std::visit(store, found->member);
  return true;
}

std::string keyword_lines(const Settings& settings) {
  std::string lines;
  for (const FitKeyword& keyword : fit_keywords) {
    std::visit(
        [&](auto member) { lines += fmt::format("{} {}\n", keyword.name, +(settings.*member)); },
        keyword.member);
  }
  return lines;
}

}  // namespace hearth::amica
