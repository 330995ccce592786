#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace hearth {

/// A string, a short list of non-negative integers, or anything else.
using JsonField = std::variant<std::monostate, std::string, std::vector<uint64_t>>;
using JsonRecord = std::map<std::string, JsonField, std::less<>>;
using JsonRecordVisitor = std::function<void(const std::string& key, JsonRecord record)>;

/// Visits the objects inside a JSON object, which is the form of both a safetensors header and an
/// index. It builds no document, so 100,000 keys are no burden. `name` is for errors.
void for_each_json_record(std::string_view text, std::string_view name,
                          const JsonRecordVisitor& visit);

}  // namespace hearth
