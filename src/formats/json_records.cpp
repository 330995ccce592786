#include "formats/json_records.h"

#include <utility>

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/json.h"

namespace hearth {
namespace {

constexpr size_t max_list_items = 16;

/// The handler of nlohmann's SAX parser.
class RecordHandler {
 public:
  RecordHandler(std::string_view name, const JsonRecordVisitor& visit)
      : name_(name), visit_(visit) {}

  bool start_object(size_t) {
    other_value();
    return descend();
  }

  bool end_object() {
    if (depth_ == in_record) {
      field_ = nullptr;
      visit_(key_, std::exchange(record_, {}));
    }
    return ascend();
  }

  bool start_array(size_t) {
    other_value();
    if (depth_ == in_record && field_ != nullptr) *field_ = std::vector<uint64_t>();
    return descend();
  }

  bool end_array() { return ascend(); }

  bool key(std::string& text) {
    if (depth_ == in_document) key_ = text;
    if (depth_ == in_record) field_ = &record_[text];
    return true;
  }

  bool string(std::string& text) {
    if (depth_ != in_record || field_ == nullptr) return other_value();
    *field_ = text;
    return true;
  }

  bool number_unsigned(uint64_t number) {
    auto* list = depth_ == in_list ? std::get_if<std::vector<uint64_t>>(field_) : nullptr;
    if (list == nullptr || list->size() == max_list_items) return other_value();
    list->push_back(number);
    return true;
  }

  bool null() { return other_value(); }
  bool boolean(bool) { return other_value(); }
  bool number_integer(int64_t) { return other_value(); }
  bool number_float(double, const std::string&) { return other_value(); }
  bool binary(Json::binary_t&) { return other_value(); }

  bool parse_error(size_t position, const std::string&, const std::exception&) {
    fail("{} is not valid JSON (near byte {}); download it again", name_, position);
  }

 private:
  static constexpr int in_document = 1;
  static constexpr int in_record = 2;
  static constexpr int in_list = 3;

  bool other_value() {
    if (field_ != nullptr) *field_ = std::monostate();
    return true;
  }

  bool descend() {
    if (++depth_ > max_json_depth) {
      fail("{} is nested deeper than {} levels; download it again", name_, max_json_depth);
    }
    return true;
  }

  bool ascend() {
    --depth_;
    return true;
  }

  std::string_view name_;
  const JsonRecordVisitor& visit_;
  int depth_ = 0;
  std::string key_;
  JsonRecord record_;
  JsonField* field_ = nullptr;  // the field being read, if any
};

}  // namespace

void for_each_json_record(std::string_view text, std::string_view name,
                          const JsonRecordVisitor& visit) {
  RecordHandler handler(name, visit);
  Json::sax_parse(text, &handler);
}

}  // namespace hearth
