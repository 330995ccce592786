#include <sys/stat.h>

#include "formats/gguf.h"
#include "formats/safetensors.h"
#include "hub/fixture.h"
#include "support/tiny_model.h"

namespace hearth::test {
namespace {

class Previewing : public HubTest {
 protected:
  fs::path preview(const std::string& model) {
    return hub::resolve_headers(model, [&] { return scratch.path(); }, progress, patience);
  }

  static uint64_t bytes_on_disk(const fs::path& file) {
    struct stat status{};
    EXPECT_EQ(::stat(file.c_str(), &status), 0);
    return 512 * status.st_blocks;
  }

  /// With a header of 100 kB, and 4 MB of weights.
  std::string large_gguf() const {
    Metadata metadata("test");
    metadata.set_string("filler", std::string(100'000, 'x'));
    TensorTable tensors;
    for (const char* name : {"a", "b"}) {
      const Region ones(std::vector(2'000'000, std::byte{1}));
      tensors.emplace(name, StoredTensor{DType::F32, "F32", {1000, 500}, ones});
    }
    write_gguf(home.path() / "whole.gguf", metadata, tensors);
    return read_file(home.path() / "whole.gguf", 10'000'000);
  }

  const TempDir scratch;
};

TEST_F(Previewing, FetchesOnlyTheHeaderOfEachPartOfAGguf) {
  large_gguf();
  MockHub::Files files;
  for (const fs::path& part : split_gguf(home.path() / "whole.gguf", 2))
    files[part.filename()] = read_file(part, 10'000'000);
  mock.publish(files);
  const Gguf found = read_gguf(preview("owner/model"));
  EXPECT_EQ(found.metadata.string("filler").size(), 100'000);
  EXPECT_EQ(found.tensors.at("b").shape, (Shape{1000, 500}));
  for (const fs::path& part : found.files) EXPECT_LT(bytes_on_disk(part), 300'000);
  EXPECT_THAT(listed(), testing::IsEmpty());
}

TEST_F(Previewing, FetchesOnlyTheHeadersOfAFolder) {
  const fs::path folder = TinyModel("qwen3moe").write(home.path() / "model");
  MockHub::Files files;
  for (const std::string& name : hub::files_under(folder))
    files[name] = read_file(folder / name, 10'000'000);
  mock.publish(files);
  const fs::path found = preview("owner/model");
  EXPECT_EQ(read_safetensors_folder(found).size(), read_safetensors_folder(folder).size());
  EXPECT_EQ(content_of(found / "config.json"), files.at("config.json"));
  for (const std::string& name : hub::weight_files(found))
    EXPECT_LT(bytes_on_disk(found / name), files.at(name).size() / 4) << name;
}

TEST_F(Previewing, TriesAgainWhenTheHeaderIsCut) {
  mock.publish({{"model-Q8_0.gguf", large_gguf()}});
  mock.storage_fault = [cuts = 2](const MockRequest& request, MockReply& reply) mutable {
    if (request.method == "GET" && cuts-- > 0) reply.cut_after = 50'000;
  };
  EXPECT_EQ(read_gguf(preview("owner/model")).tensors.size(), 2);
}

TEST_F(Previewing, StopsAtOnceForWhatIsNoModel) {
  mock.publish({{"model-Q8_0.gguf", weights("w", 3'000'000)}});
  EXPECT_ERROR(preview("owner/model"), "model-Q8_0.gguf is not a GGUF file");
  EXPECT_LT(fs::file_size(scratch.path() / "owner/model/model-Q8_0.gguf"), 1'000'000);
}

TEST_F(Previewing, UsesAModelThatIsHere) {
  mock.publish({{"model-Q8_0.gguf", large_gguf()}});
  const fs::path downloaded = resolve("owner/model");
  const size_t requests = mock.hub.requests().size();
  EXPECT_EQ(preview("owner/model"), downloaded);
  EXPECT_EQ(mock.hub.requests().size(), requests);
}

}  // namespace
}  // namespace hearth::test
