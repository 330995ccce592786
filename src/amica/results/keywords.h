#pragma once

#include <string>
#include <string_view>

#include "amica/fit/settings.h"

namespace hearth::amica {

/// As people and Fortran write them: 1, +0.5, 0,5, 1e-8 or 1.0d-8. `keyword` is for errors.
double parse_real(std::string_view keyword, std::string_view text);
int64_t parse_whole(std::string_view keyword, std::string_view text, int64_t low = INT32_MIN,
                    int64_t high = INT32_MAX);

/// Returns false if the keyword is not one of the fit's.
bool set_keyword(Settings& settings, std::string_view keyword, std::string_view value);

/// Every keyword of the fit with its value, a line each, as a parameter file has them.
std::string keyword_lines(const Settings& settings);

}  // namespace hearth::amica
