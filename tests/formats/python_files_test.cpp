// The files that Python's tools write and read: JSON configurations, safetensors and npy.

#include <cmath>

#include "formats/codec.h"
#include "formats/damage.h"
#include "formats/metadata.h"
#include "formats/npy.h"
#include "formats/safetensors.h"

namespace hearth {
namespace {

using testing::ElementsAre;

Metadata config(std::string_view json) {
  return Metadata::from_json_file(test::TempDir().write("config.json", json));
}

TEST(Metadata, FlattensJson) {
  const Metadata metadata = config(
      "\xEF\xBB\xBF"
      R"({"rope": {"factor": 8.0, "type": "yarn"},
      "tied": false, "eos": [1, 2], "mixed": [1, 2.5], "none": [], "null": null, "odd": [1, "a"],
      "huge": 1000000000000000019884624838656, "unsigned": 18446744073709551615, "nan": NaN})");
  EXPECT_EQ(metadata.integer("rope.factor", 0, 9), 8);
  EXPECT_EQ(metadata.string("rope.type"), "yarn");
  EXPECT_EQ(metadata.find_flag("tied"), false);
  EXPECT_THAT(metadata.integers("eos"), ElementsAre(1, 2));
  EXPECT_THAT(metadata.floats("mixed"), ElementsAre(1, 2.5));
  EXPECT_THAT(metadata.strings("rope.type"), ElementsAre("yarn"));
  EXPECT_TRUE(metadata.integers("none").empty() && metadata.floats("none").empty() &&
              metadata.strings("none").empty());
  EXPECT_EQ(metadata.number("huge", 0, 1e31), 1e30);
  EXPECT_EQ(metadata.number("unsigned", 0, 1e31), 0x1p64);
  for (const char* key : {"null", "odd", "rope"}) EXPECT_FALSE(metadata.contains(key)) << key;
  EXPECT_ERROR(metadata.find_number("nan", 0, 1), "nan is \"NaN\" but must be a number");
  EXPECT_ERROR(config("[]"), "config.json does not hold a JSON object");
  EXPECT_ERROR(config("{\"" + std::string(2000, 'k') + "\": 1}"), "a key longer than 1024 bytes");
}

TEST(Metadata, NamesTheFileTheKeyAndTheValueInErrors) {
  Metadata metadata = config(R"({"n": 5, "x": 2.5, "s": "a\nb", "b": true, "list": [1, 2],
                                 "same": [4, 4], "big": 1e30})");
  EXPECT_EQ(metadata.integer("same", 4, 4), 4);
  EXPECT_EQ(metadata.find_integer("absent", 0, 1), std::nullopt);
  EXPECT_ERROR(metadata.string("absent"), "config.json lacks the key absent");
  EXPECT_ERROR(metadata.integer("n", 1, 4),
               "config.json: n is 5 but must be an integer from 1 to 4");
  EXPECT_ERROR(metadata.integer("x", 0, 9), "x is 2.5");
  EXPECT_ERROR(metadata.integer("big", INT64_MIN, INT64_MAX), "big is 1e+30");
  EXPECT_ERROR(metadata.integer("list", 0, 9), "list is an array of 2 integers");
  EXPECT_ERROR(metadata.number("b", 0, 9), "b is true");
  EXPECT_ERROR(metadata.find_flag("s"), "s is \"a\\x0ab\" but must be true or false");
  EXPECT_ERROR(metadata.string("n"), "must be a string");
  EXPECT_ERROR(metadata.strings("list"), "must be an array of strings");
  metadata.set_number("x", std::nan(""));
  EXPECT_ERROR(metadata.number("x", -INFINITY, INFINITY), "x is nan");
  EXPECT_ERROR(metadata.integer("x", INT64_MIN, INT64_MAX), "x is nan");
  metadata.set_integer("n", -1, Metadata::Type::U64);
  EXPECT_ERROR(metadata.integer("n", -5, 5), "n is 18446744073709551615");
}

std::string entry(std::string_view name, std::string_view type = "F32",
                  std::string_view shape = "[1]", std::string_view offsets = "[0,4]") {
  return fmt::format(R"("{}":{{"dtype":"{}","shape":{},"data_offsets":{}}})", name, type, shape,
                     offsets);
}

std::string file(const std::string& entries, size_t data_size = 4) {
  return test::bytes_of<uint64_t>(entries.size() + 2) + '{' + entries + '}' +
         std::string(data_size, '\0');
}

class Safetensors : public testing::Test {
 protected:
  TensorTable read_folder() { return read_safetensors_folder(folder.path()); }

  TensorTable read(std::string_view content) {
    fs::remove(folder.path() / "model.safetensors");
    folder.write("model.safetensors", content);
    return read_folder();
  }

  TensorTable read_index(const std::string& weight_map) {
    folder.write("model.safetensors.index.json",
                 R"({"metadata": {"total_size": 8}, "weight_map": {)" + weight_map + "}}");
    return read_folder();
  }

  test::TempDir folder;
};

TEST_F(Safetensors, ReadsWhatTheLibraryWrites) {
  const TensorTable tensors = read_safetensors_folder(test::fixture("formats/data"));
  ASSERT_EQ(tensors.size(), 3);
  const StoredTensor& matrix = tensors.at("matrix");
  EXPECT_EQ(matrix.shape, (Shape{3, 2}));
  std::vector<float> values(6);
  decode(matrix.type.value(), matrix.data.bytes(), values);
  EXPECT_THAT(values, ElementsAre(0, 1, 2, 3, 4, 5));
  EXPECT_EQ(tensors.at("stack").shape, (Shape{2, 1, 6}));
  EXPECT_EQ(tensors.at("stack").type, DType::F16);
  EXPECT_EQ(tensors.at("scalar").type, std::nullopt);
  EXPECT_EQ(tensors.at("scalar").type_name, "I64");
}

TEST_F(Safetensors, SaysWhatAFileIsInstead) {
  EXPECT_ERROR(read(""), "model.safetensors is empty");
  EXPECT_ERROR(read(test::lfs_pointer), "model.safetensors is a Git LFS pointer");
  EXPECT_ERROR(read("<html><body>404"), "is a web page");
  EXPECT_ERROR(read("PK\3\4 a zip archive"), "is not a safetensors file");
}

TEST_F(Safetensors, RefusesBadHeaders) {
  EXPECT_ERROR(read(test::bytes_of<uint64_t>(100'000'001) + "{}"), "limit of 100.0 MB");
  EXPECT_ERROR(read(file("oops")), "model.safetensors is not valid JSON");
  EXPECT_ERROR(read(file("\"t\":" + std::string(100'000, '['))), "nested deeper than 64");
  EXPECT_ERROR(read(file(R"("t":{})")), "tensor t has no valid dtype");
  EXPECT_ERROR(read(file(entry("t", "F13"))), "tensor t has the unknown type F13");
  for (const char* shape : {"[-1]", "[1.5]", "[[1]]", "1", "\"1\"", "[1,null]", "{\"a\":1}"}) {
    EXPECT_ERROR(read(file(entry("t", "F32", shape))), "no valid shape") << shape;
  }
  for (const char* offsets : {"[4,0]", "[0]", "[0,4,8]", "[0,18446744073709551615]"}) {
    EXPECT_ERROR(read(file(entry("t", "F32", "[1]", offsets))), "no valid data_offsets") << offsets;
  }
  EXPECT_ERROR(read(file(entry("t", "F32", "[4294967296,4294967296]"))), "overflows");
  EXPECT_ERROR(read(file(entry("t", "BF16", "[3]"))),
               "4 bytes, which do not make 3 values of BF16");
  EXPECT_ERROR(read(file(entry("a") + ',' + entry("b"))), "overlaps another");
  EXPECT_ERROR(read(file(entry("t") + ',' + entry("t", "F32", "[1]", "[4,8]"), 8)),
               "appears twice");
}

TEST_F(Safetensors, SurvivesDamage) {
  const std::string intact = read_file(test::fixture("formats/data/model.safetensors"), 1000);
  const auto tensors_of = [&](const std::string& content) { return read(content); };
  test::expect_every_truncation_refused(intact, tensors_of);
  test::expect_corruption_survived(intact, tensors_of);
}

TEST_F(Safetensors, ReadsTheShardsThatTheIndexNames) {
  folder.write("one", file(entry("a")));
  folder.write("two", file(entry("b")));
  folder.write("consolidated.safetensors", file(entry("c")));
  const TensorTable tensors = read_index(R"("a": "one", "b": "two")");
  EXPECT_EQ(tensors.size(), 2);
  EXPECT_EQ(tensors.at("b").data.file()->path().filename(), "two");
  EXPECT_ERROR(read_index(R"("a": "one", "c": "three")"),
               "three is missing; download all 2 shards");
  EXPECT_ERROR(read_index(R"("b": "one")"), "one lacks tensor b");
  EXPECT_ERROR(read_index(""), "has no weight_map");
}

TEST_F(Safetensors, KeepsShardsInsideTheFolder) {
  const std::string shard = folder.write("one", file(entry("a")));
  const std::string detour = "../" + folder.path().filename().string() + "/one";
  for (const std::string& name : std::vector<std::string>{shard, detour, "", "one\\u0000"}) {
    EXPECT_ERROR(read_index("\"a\": \"" + name + '"'), "in a file of its own folder") << name;
  }
}

TEST_F(Safetensors, ReadsAHundredThousandTensors) {
  std::string entries = entry("first");
  std::string weight_map = R"("first": "shard")";
  for (int i = 1; i < 100'000; ++i) {
    const std::string name = fmt::format("experts.{}", i);
    entries += ',' + entry(name, "F32", "[1]", fmt::format("[{},{}]", 4 * i, 4 * i + 4));
    weight_map += fmt::format(R"(,"{}": "shard")", name);
  }
  folder.write("shard", file(entries, 400'000));
  EXPECT_EQ(read_index(weight_map).size(), 100'000);
}

TEST_F(Safetensors, ExplainsAFolderWithoutWeights) {
  EXPECT_ERROR(read_safetensors_folder(folder.path() / "absent"), "check the path");
  EXPECT_ERROR(read_folder(), "has no model.safetensors");
  folder.write("pytorch_model.bin", "PK");
  EXPECT_ERROR(read_folder(), "only as pytorch_model.bin");
  folder.write("model-00001-of-00002.safetensors", file(entry("a")));
  EXPECT_ERROR(read_folder(), "no model.safetensors.index.json");
}

TEST(Npy, WritesWhatNumpySaves) {
  const test::TempDir folder;
  NpyWriter writer(folder.path() / "out.npy", 2, 3);
  writer.append(std::vector<float>{0, 1});
  writer.append(std::vector<float>{2, 3, 4, 5});
  writer.commit();
  EXPECT_EQ(read_file(folder.path() / "out.npy", 1000),
            read_file(test::fixture("formats/data/matrix.npy"), 1000));
}

TEST(Npy, RefusesMistakesAndLeavesNothing) {
  const test::TempDir folder;
  const fs::path path = folder.path() / "out.npy";
  EXPECT_ERROR(NpyWriter(path, 2, 3).commit(), "it lacks 6 values");
  EXPECT_ERROR(NpyWriter(path, 1, 1).append(std::vector<float>(2)), "more values than its shape");
  EXPECT_ERROR(NpyWriter(path, -1, 1), "not a valid shape");
  EXPECT_ERROR(NpyWriter(path, 1 << 27, 1 << 27), "free some space");
  EXPECT_TRUE(fs::is_empty(folder.path()));
}

}  // namespace
}  // namespace hearth
