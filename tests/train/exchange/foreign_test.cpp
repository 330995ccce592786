#include <cstring>

#include "train/exchange/import.h"
#include "train/exchange/llama2c.h"
#include "train/exchange/random_model.h"

namespace hearth::test {
namespace {

/// A file as its own program writes it: export.py of llama2.c, or ANE's save_checkpoint.
class Foreign {
 public:
  explicit Foreign(std::string_view format) {
    const bool is_ane = format.starts_with("ane");
    model = random_model(is_ane ? format : "llama");
    if (is_ane) {
      write_ane(format == "ane_static" ? 2 : 4);
    } else {
      model.shape.residual_scale = 1;
      write_llama2c(format.back() - '0');
    }
  }

  train::TrainedModel model;
  std::string bytes;
  std::vector<size_t> size_fields;                   // their offsets
  size_t context_field = 0;                          // on which only version 0's size depends
  std::vector<std::pair<std::string, size_t>> ends;  // of each part

 private:
  template <class Number>
  void put(Number number) {
    bytes.append(reinterpret_cast<const char*>(&number), sizeof(number));
  }

  void put_sizes(std::initializer_list<int> sizes) {
    for (const int size : sizes) {
      size_fields.push_back(bytes.size());
      put(size);
    }
  }

  void put_unused(const std::string& name, size_t floats) {
    bytes.append(floats * sizeof(float), '\xFF');
    ends.emplace_back(name, bytes.size());
  }

  /// With groups, `model` is left with the values that the file holds.
  void put_weight(const std::string& kind, size_t group = 0) {
    std::vector<float>& values = weight_named(model, kind + ".weight").values;
    std::vector<float> scales;
    for (size_t i = 0; i < values.size(); ++i) {
      if (group == 0) {
        put(values[i]);
        continue;
      }
      if (i % group == 0) scales.push_back(0.002F + 1e-5F * static_cast<float>(scales.size()));
      const float code = std::round(values[i] / scales.back());
      put(static_cast<int8_t>(code));
      values[i] = code * scales.back();
    }
    for (const float scale : scales) put(scale);
    ends.emplace_back(kind + ".weight", bytes.size());
  }

  void put_layers(std::initializer_list<const char*> kinds, size_t group = 0) {
    for (const char* kind : kinds) {
      for (int layer = 0; layer < model.shape.layers; ++layer)
        put_weight(fmt::format("blk.{}.{}", layer, kind), group);
    }
  }

  void write_llama2c(int version) {
    const train::ModelShape& s = model.shape;
    if (version > 0) put(0x616B3432), put_sizes({version});
    put_sizes({s.width, s.hidden, s.layers, s.heads, s.kv_heads,
               version == 0 ? -s.vocabulary : s.vocabulary, s.context});
    context_field = size_fields.back();
    const int group = version == 2 ? 32 : 0;
    if (version == 0) {
      ends.emplace_back("the header", bytes.size());
      put_weight("token_embd");
      put_layers({"attn_norm", "attn_q", "attn_k", "attn_v", "attn_output"});
      put_layers({"ffn_norm", "ffn_gate", "ffn_down", "ffn_up"});
      put_weight("output_norm");
      put_unused("the rotary tables", static_cast<size_t>(s.context) * s.head_size);
    } else {
      put<uint8_t>(0);
      if (version == 2) put_sizes({group});
      bytes.resize(256);
      ends.emplace_back("the header", bytes.size());
      put_layers({"attn_norm", "ffn_norm"});
      put_weight("output_norm");
      put_weight("token_embd", group);
      put_layers({"attn_q", "attn_k", "attn_v", "attn_output"}, group);
      put_layers({"ffn_gate", "ffn_down", "ffn_up"}, group);
    }
    put_weight("output", group);
  }

  void write_ane(int version) {
    const train::ModelShape& s = model.shape;
    put(0x424C5A54), put_sizes({version}), put(100), put(10000);
    put_sizes({s.layers, s.vocabulary, s.width, s.hidden, s.heads, s.context});
    context_field = size_fields.back();
    put(3e-4F), put(2.5F), put(1.0), put(2.0), put(3.0), put(100), put(10), put(10);
    if (version == 4) put_sizes({s.kv_heads, s.head_size, s.heads * s.head_size});
    bytes.resize(96);
    ends.emplace_back("the header", bytes.size());
    const auto put_with_moments = [&](const std::string& prefix,
                                      std::initializer_list<const char*> kinds) {
      for (const char* kind : kinds) put_weight(prefix + kind);
      for (const char* kind : kinds) {
        const train::NamedMatrix& weight = weight_named(model, prefix + kind + ".weight");
        put_unused("Adam's moments of " + weight.name, 2 * weight.values.size());
      }
    };
    for (int layer = 0; layer < s.layers; ++layer) {
      put_with_moments(fmt::format("blk.{}.", layer),
                       {"attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_down",
                        "ffn_up", "attn_norm", "ffn_norm"});
    }
    put_with_moments("", {"output_norm"});
    put_with_moments("", {"token_embd"});
  }
};

class Import : public testing::TestWithParam<const char*> {
 protected:
  train::TrainedModel read(std::string_view bytes) const {
    return train::read_foreign_model(dir.write("model.bin", bytes));
  }

  const TempDir dir;
  const Foreign foreign{GetParam()};
};

TEST_P(Import, GivesTheModelThatItsProgramRuns) {
  const std::vector<float> found = logits_of(read(foreign.bytes));
  if (foreign.model.shape.tied_head) {
    EXPECT_LT(relative_error(found, expected_logits(GetParam())), 1e-4);
  } else {
    EXPECT_EQ(found, logits_of(foreign.model));
  }
}

TEST_P(Import, NamesWhereAFileIsCut) {
  size_t start = sizeof(int32_t);
  for (const auto& [name, end] : foreign.ends) {
    for (const size_t size : {start, (start + end) / 2, end - 1}) {
      EXPECT_THAT([&] { read(foreign.bytes.substr(0, size)); },
                  testing::ThrowsMessage<Error>(testing::AllOf(
                      testing::HasSubstr("model.bin"),
                      testing::HasSubstr(fmt::format("it has {} bytes, and {} would end at {};",
                                                     size, name, end)))));
    }
    start = end;
  }
  EXPECT_ERROR(read(""), "model.bin is empty");
  EXPECT_ERROR(read(foreign.bytes.substr(0, 3)), "it has 3 bytes");
  EXPECT_ERROR(read(foreign.bytes + "x"), fmt::format("ends at {}", foreign.bytes.size()));
}

TEST_P(Import, RefusesAbsurdSizes) {
  const auto changed = [&](size_t offset, int32_t value) {
    std::string bytes = foreign.bytes;
    std::memcpy(&bytes[offset], &value, sizeof(value));
    return bytes;
  };
  for (const size_t offset : foreign.size_fields) {
    // The last two are in range for some fields, so that only the file's size speaks against them.
    for (const int32_t value : {0, -1, INT32_MAX, INT32_MIN, 1 << 30, 1 << 17, 1 << 12}) {
      if (offset == foreign.context_field && value > 0 && value <= 1 << 17) continue;
      EXPECT_ERROR(read(changed(offset, value)), "model.bin is not") << value << " at " << offset;
    }
  }
}

TEST_P(Import, RefusesAWeightThatIsNotANumber) {
  const auto& [name, end] = foreign.ends[1];
  EXPECT_ERROR(read(std::string(foreign.bytes).replace(end - 4, 4, 4, '\xFF')),
               name + " holds NaN");
}

INSTANTIATE_TEST_SUITE_P(Formats, Import,
                         testing::Values("llama2c_0", "llama2c_1", "llama2c_2", "ane_static",
                                         "ane_dynamic"),
                         [](const auto& test) { return std::string(test.param); });

TEST(Llama2c, IsLaidOutAsItsOwnExportIs) {
  const TempDir dir;
  const Foreign foreign("llama2c_0");
  train::write_llama2c(dir.path() / "model.bin", foreign.model);
  std::string bytes = read_file(dir.path() / "model.bin", 1'000'000);
  ASSERT_EQ(bytes.size(), foreign.bytes.size());
  const size_t tables = foreign.ends.end()[-3].second;
  std::array<float, 2 * 80 * 8> turns{};  // [cosine or sine][position][pair]
  std::memcpy(turns.data(), &bytes[tables], sizeof(turns));
  EXPECT_FLOAT_EQ(turns[3 * 8 + 4], std::cos(0.03F));
  EXPECT_FLOAT_EQ(turns[(80 + 3) * 8], std::sin(3.0F));
  EXPECT_TRUE(bytes.replace(tables, sizeof(turns), sizeof(turns), '\xFF') == foreign.bytes);
}

TEST(Llama2c, CarriesTheResidualScaleAndATiedHead) {
  const TempDir dir;
  const auto written_and_read = [&](const train::TrainedModel& model) {
    train::write_llama2c(dir.path() / "model.bin", model);
    return logits_of(train::read_foreign_model(dir.path() / "model.bin"));
  };
  train::TrainedModel model = random_model("llama");
  EXPECT_LT(relative_error(written_and_read(model), expected_logits("llama")), 1e-4);
  model.shape.tied_head = true;
  std::erase_if(model.weights, [](const auto& weight) { return weight.name == "output.weight"; });
  EXPECT_EQ(written_and_read(model), logits_of(model));
}

TEST(Llama2c, RefusesWhatRunCWouldComputeDifferently) {
  const TempDir dir;
  const fs::path path = dir.path() / "model.bin";
  EXPECT_ERROR(train::write_llama2c(path, random_model("autoresearch_32")), "only Llama");
  EXPECT_ERROR(train::write_llama2c(path, random_model("ane_static")), "this model has none");
  EXPECT_ERROR(train::write_llama2c(path, random_model("ane_dynamic")), "not 6 of 16");
  EXPECT_ERROR(train::write_llama2c(path, random_model("llama_window")), "not 500");
  using Edit = void (*)(train::TrainedModel&);
  for (const auto& [complaint, edit] : std::initializer_list<std::pair<const char*, Edit>>{
           {"epsilon", [](auto& model) { model.shape.epsilon = 1e-6; }},
           {"soft cap", [](auto& model) { model.shape.soft_cap = 15; }},
           {"window", [](auto& model) { model.shape.windows[1] = 9; }},
           {"output_norm.weight is missing", [](auto& model) { model.weights.pop_back(); }},
           {"new is extra", [](auto& model) { model.weights.push_back({"new"}); }}}) {
    train::TrainedModel model = random_model("llama");
    edit(model);
    EXPECT_ERROR(train::write_llama2c(path, model), complaint);
  }
  EXPECT_TRUE(fs::is_empty(dir.path()));
}

}  // namespace
}  // namespace hearth::test
