#include <sys/resource.h>

#include <csignal>
#include <fstream>
#include <set>

#include <openssl/sha.h>

#include "engine/cache_rig.h"

namespace hearth::test {
namespace {

/// Makes writes past a size fail, as on a full disk.
class ScopedFileLimit {
 public:
  explicit ScopedFileLimit(rlim_t bytes) : handler_(std::signal(SIGXFSZ, SIG_IGN)) {
    getrlimit(RLIMIT_FSIZE, &previous_);
    const rlimit lowered{bytes, previous_.rlim_max};
    setrlimit(RLIMIT_FSIZE, &lowered);
  }
  ~ScopedFileLimit() {
    setrlimit(RLIMIT_FSIZE, &previous_);
    std::signal(SIGXFSZ, handler_);
  }

 private:
  void (*handler_)(int);
  rlimit previous_{};
};

class CacheFolder : public testing::Test {
 protected:
  CacheFolder() { setup.cache = {0, folder, 1 << 28}; }

  void save(const Talk& text) {
    CacheRig rig(model, setup);
    rig.serve(text);
    rig.save_all();
  }

  std::set<fs::path> files() const { return {fs::directory_iterator(folder), {}}; }

  uint64_t bytes_on_disk() const {
    uint64_t bytes = 0;
    for (const fs::path& file : files()) bytes += fs::file_size(file);
    return bytes;
  }

  static std::string content(const fs::path& file) { return read_file(file, 1 << 24); }
  static void rewrite(const fs::path& file, const std::string& bytes) {
    std::ofstream(file, std::ios::binary) << bytes;
  }
  static auto one_note(const std::string& text) {
    return testing::ElementsAre(testing::HasSubstr(text));
  }

  const TempDir dir;
  const fs::path folder = dir.path() / "deep" / "cache";
  const Model model = narrow_model({paged_layer});
  CacheRig::Setup setup;
  const Talk talk = Talk().say(200, 1);
  const Talk one_page = Talk().say(40, 2);
};

TEST_F(CacheFolder, IsReadableOnlyByItsOwner) {
  save(talk);
  EXPECT_EQ(fs::status(folder).permissions(), fs::perms::owner_all);
  EXPECT_EQ(files().size(), 4);
  for (const fs::path& file : files())
    EXPECT_EQ(fs::status(file).permissions(), fs::perms::owner_read | fs::perms::owner_write);
}

TEST_F(CacheFolder, HasFilesInTheDocumentedFormat) {
  save(one_page);
  const fs::path file = *files().begin();
  const std::string bytes = content(file);
  const auto sha256 = [&](size_t size) {
    std::string digest(32, 0);
    SHA256(reinterpret_cast<const uint8_t*>(bytes.data()), size,
           reinterpret_cast<uint8_t*>(digest.data()));
    return digest;
  };
  EXPECT_EQ(bytes.substr(0, 16), std::string("HEARTHST\1\0\0\0\0\0\x2b\0", 16));
  EXPECT_EQ(bytes.substr(48, 32), std::string(32, 0));
  std::vector<Token> tokens = one_page.prompt();
  tokens.resize(64);
  EXPECT_EQ(bytes.substr(80, 256), std::string(reinterpret_cast<const char*>(tokens.data()), 256));
  EXPECT_EQ(bytes.substr(bytes.size() - 32), sha256(bytes.size() - 32));
  std::string name;
  for (const uint8_t byte : sha256(336)) name += fmt::format("{:02x}", byte);
  EXPECT_EQ(file.filename(), name + ".hearth-state");
}

TEST_F(CacheFolder, GetsOnlyTheNewPagesOfATurn) {
  save(talk);
  const std::set<fs::path> before = files();
  for (const fs::path& file : before) fs::create_hard_link(file, dir.path() / file.filename());
  Talk next{talk.prompt()};
  save(next.say(70, 3));
  const auto is_untouched = [](const fs::path& file) { return fs::hard_link_count(file) == 2; };
  EXPECT_EQ(std::ranges::count_if(files(), is_untouched), 3);
  EXPECT_EQ(files().size(), 5) << "the page that has grown replaces its old file";
}

TEST_F(CacheFolder, NeverUsesAFileWithAnyByteChanged) {
  save(one_page);
  const fs::path file = *files().begin();
  const std::string sound = content(file);
  for (const size_t offset :
       std::vector<size_t>{0, 8, 12, 14, 15, 20, 50, 80, 335, 336, 1000, sound.size() - 1}) {
    SCOPED_TRACE(offset);
    std::string damaged = sound;
    damaged[offset] ^= 0x40;
    rewrite(file, damaged);
    CacheRig rig(model, setup);
    EXPECT_EQ(rig.serve(one_page), 0);
    EXPECT_THAT(rig.notes, one_note(offset == 8 ? "another version" : "damaged"));
    rig.save_all();
    EXPECT_EQ(CacheRig(model, setup).serve(one_page), 42);
  }
}

TEST_F(CacheFolder, NeverUsesAFileOfAnotherLength) {
  save(one_page);
  const fs::path file = *files().begin();
  const std::string sound = content(file);
  for (const size_t size : std::vector<size_t>{0, 7, 336, sound.size() - 1, sound.size() + 1}) {
    rewrite(file, sound);
    fs::resize_file(file, size);
    CacheRig rig(model, setup);
    EXPECT_EQ(rig.serve(one_page), 0) << size;
    EXPECT_THAT(rig.notes, one_note("damaged"));
  }
}

TEST_F(CacheFolder, UsesThePagesBeforeOneThatIsLostWhileItRuns) {
  save(talk);
  std::set<int> reused;
  for (const fs::path& file : files()) {
    CacheRig rig(model, setup);
    reused.size() % 2 == 0 ? fs::resize_file(file, 500) : void(fs::remove(file));
    reused.insert(rig.serve(talk));
    rig.save_all();
  }
  EXPECT_THAT(reused, testing::ElementsAre(0, 64, 128, 192));
}

TEST_F(CacheFolder, MendsManyDamagedFilesWithOneRequest) {
  save(talk);
  for (const fs::path& file : files()) rewrite(file, content(file).replace(1000, 4, "oops"));
  save(talk);
  CacheRig rig(model, setup);
  EXPECT_EQ(rig.serve(talk), 202);
  EXPECT_THAT(rig.notes, testing::IsEmpty());
}

TEST_F(CacheFolder, IsTiedToThePrecisionTheFormatAndTheDevice) {
  const auto with = [&](const std::string& device, Precision precision, KvFormat format,
                        int threads = 1) {
    setup.split = {{{device, precision, threads}}};
    setup.engine.kv_format = format;
    CacheRig rig(model, setup);
    const int reused = rig.serve(one_page);
    rig.save_all();
    return reused;
  };
  for (const int reused : {0, 42}) {
    EXPECT_EQ(with("cpu", Precision::Full, KvFormat::Float), reused);
    EXPECT_EQ(with("cpu", Precision::Fast, KvFormat::Float), reused);
    EXPECT_EQ(with("cpu", Precision::Full, KvFormat::Int8), reused);
    EXPECT_EQ(with("cpu", Precision::Fast, KvFormat::Int8), reused);
    EXPECT_EQ(with("reference", Precision::Full, KvFormat::Float), reused);
  }
  setup.engine.context = 512;
  setup.slots = 1;
  EXPECT_EQ(with("cpu", Precision::Full, KvFormat::Float, 2), 42) << "these change no meaning";
}

TEST_F(CacheFolder, IsTiedToTheWeightsAndTheSettings) {
  const fs::path home = dir.path() / "model";
  const auto released = fs::file_time_type::clock::now() - std::chrono::hours(1);
  const auto reused_by = [&](const TinyModel& tiny, fs::file_time_type time) {
    fs::remove_all(home);
    for (const fs::path& file : fs::directory_iterator(tiny.write(home)))
      fs::last_write_time(file, time);
    const Model loaded(Checkpoint::open(home));
    CacheRig rig(loaded, setup);
    const int reused = rig.serve(one_page);
    rig.save_all();
    return std::pair(reused, rig.notes);
  };
  const auto ignored = testing::Pair(0, one_note("another model"));
  const TinyModel original("qwen3");
  reused_by(original, released);
  EXPECT_THAT(reused_by(original, released), testing::Pair(42, testing::IsEmpty()));

  TinyModel tuned = original;
  for (float& value : tuned.tensor("model.layers.0.self_attn.k_proj.weight").values) value *= 2;
  EXPECT_THAT(reused_by(tuned, released), ignored);
  EXPECT_THAT(reused_by(TinyModel(original).set("rms_norm_eps", "0.001"), released), ignored);

  TinyModel patched = original;
  std::vector<float>& table = patched.tensor("model.embed_tokens.weight").values;
  table[table.size() / 4] += 1;
  EXPECT_THAT(reused_by(patched, released + std::chrono::minutes(1)), ignored);
}

TEST_F(CacheFolder, StaysUnderItsCapByDroppingWhatWasUsedLongestAgo) {
  const std::array talks{talk, Talk().say(200, 3), Talk().say(200, 4)};
  save(talks[0]);
  setup.cache.folder_bytes = bytes_on_disk() / 4 * 10;
  save(talks[1]);
  save(talks[0]);
  save(talks[2]);
  CacheRig rig(model, setup);
  EXPECT_EQ(bytes_on_disk(), setup.cache.folder_bytes);
  EXPECT_EQ(rig.cache->usage().folder_bytes, setup.cache.folder_bytes);
  EXPECT_EQ(rig.cache->reusable(talks[0].prompt(), {}), 202);
  EXPECT_EQ(rig.cache->reusable(talks[1].prompt(), {}), 128);
  EXPECT_EQ(rig.cache->reusable(talks[2].prompt(), {}), 202);
}

TEST_F(CacheFolder, KeepsTheStartOfATextThatIsLargerThanItsCap) {
  save(one_page);
  setup.cache.folder_bytes = 2 * bytes_on_disk();
  save(talk);
  EXPECT_EQ(CacheRig(model, setup).serve(talk), 128);
}

TEST_F(CacheFolder, CountsOtherModelsFilesAndLeftoversButDeletesNothingElse) {
  save(talk);
  const fs::path piece = *files().begin();
  const std::string digits(64, 'a');
  rewrite(piece.string() + ".12345-6.incomplete", "left by a crash");
  std::set<fs::path> unrelated;
  for (const std::string& name :
       {std::string("notes.txt"), std::string("mine.hearth-state"), digits + ".hearth-state.bak",
        digits, digits + ".hearth-state.mine.incomplete", std::string("a.b.incomplete")}) {
    rewrite(*unrelated.insert(folder / name).first, "precious");
  }
  fs::create_directory(*unrelated.insert(folder / (digits + ".hearth-state")).first);
  fs::create_symlink("notes.txt",
                     *unrelated.insert(folder / (std::string(64, 'b') + ".hearth-state")).first);

  setup.engine.kv_format = KvFormat::Int8;
  setup.cache.folder_bytes = 1;
  save(talk);
  EXPECT_EQ(files(), unrelated);
}

TEST_F(CacheFolder, LeavesTheModeOfAFolderThatIsInUse) {
  dir.write(folder / "notes.txt", "shared");
  fs::permissions(folder, fs::perms(0755));
  EXPECT_THAT(CacheRig(model, setup).notes, one_note("chmod 700"));
  EXPECT_EQ(fs::status(folder).permissions(), fs::perms(0755));
}

TEST_F(CacheFolder, ThatCannotBeMadeIsAnError) {
  setup.cache.folder = dir.write("file", "") / "cache";
  EXPECT_ERROR(CacheRig(model, setup), "cannot make the folder");
}

TEST_F(CacheFolder, SurvivesAFullDiskAndWritesAgainLater) {
  CacheRig rig(model, setup);
  {
    const ScopedFileLimit full(1000);
    rig.serve(talk);
    rig.save_all();
    rig.serve(one_page);
    rig.flood();
  }
  EXPECT_THAT(rig.notes, one_note("cannot write"));
  EXPECT_THAT(files(), testing::IsEmpty());
  EXPECT_EQ(rig.cache->usage().folder_bytes, 0);
  rig.serve(talk);
  rig.save_all();
  EXPECT_EQ(CacheRig(model, setup).serve(talk), 202);
}

TEST_F(CacheFolder, IsMadeAgainIfItIsDeleted) {
  CacheRig rig(model, setup);
  rig.serve(talk);
  rig.save_all();
  fs::remove_all(folder);
  rig.serve(talk);
  rig.save_all();
  EXPECT_EQ(fs::status(folder).permissions(), fs::perms::owner_all);
  EXPECT_EQ(CacheRig(model, setup).serve(talk), 202);
}

TEST_F(CacheFolder, ServesTwoServersAtOnce) {
  save(one_page);
  const uint64_t file_bytes = bytes_on_disk();
  setup.cache.folder_bytes = 9 * file_bytes;
  CacheRig rigs[] = {{model, setup}, {model, setup}};
  for (int i = 0; i < 12; ++i) {
    CacheRig& rig = rigs[i % 2];
    rig.serve(Talk().say(200, i % 5));
    rig.flood();
    EXPECT_LE(bytes_on_disk(), setup.cache.folder_bytes + 2 * file_bytes);
    EXPECT_THAT(rig.notes, testing::IsEmpty());
  }
  EXPECT_EQ(CacheRig(model, setup).serve(Talk().say(200, 1)), 202);
}

}  // namespace
}  // namespace hearth::test
