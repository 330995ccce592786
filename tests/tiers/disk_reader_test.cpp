#include "base/disk_reader.h"

#include <fcntl.h>
#ifdef __linux__
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#endif

#include <algorithm>
#include <fstream>
#include <future>

#include "base/memory.h"
#include "support/helpers.h"
#include "tiers/noise.h"

namespace hearth::test {
namespace {

using testing::HasSubstr;

/// A system call that fails, if its third argument has any of some bits.
struct Refused {
  uint32_t call;
  uint32_t bits;
  uint32_t error;
};

#ifdef __linux__
constexpr Refused no_io_uring{SYS_io_uring_setup, 0, EPERM};
constexpr Refused no_direct_opens{SYS_openat, O_DIRECT, EINVAL};
constexpr Refused no_long_reads{SYS_pread64, ~0xFFFFU, EIO};

/// For this thread and those that it starts. False if the system has no such filters.
bool refuse(const Refused& refused) {
  const uint16_t test = refused.bits != 0 ? BPF_JSET : BPF_JGE;
  sock_filter program[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                           BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, refused.call, 0, 3),
                           BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args[2])),
                           BPF_JUMP(BPF_JMP | test | BPF_K, refused.bits, 0, 1),
                           BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | refused.error),
                           BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  const sock_fprog filter{std::size(program), program};
  return ::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
         ::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0;
}
#else
constexpr Refused no_io_uring{}, no_direct_opens{}, no_long_reads{};

bool refuse(const Refused& /*refused*/) {
  return false;
}
#endif

struct System {
  const char* name;
  std::vector<Refused> refusals;
  const char* note;  // or null
};

class ReadingADisk : public testing::TestWithParam<System>, Progress {
 protected:
  static constexpr size_t size = 300'001;

  void SetUp() override { open(GetParam().refusals); }

  void open(const std::vector<Refused>& refusals) {
    notes.clear();
    reader = std::async(std::launch::async, [&]() -> std::unique_ptr<DiskReader> {
               if (!std::ranges::all_of(refusals, refuse)) return nullptr;
               return open_disk_reader(std::array{&file}, *this);
             }).get();
    if (!reader) GTEST_SKIP() << "this system cannot be made to refuse a call";
  }

  /// What became of reading these offsets and sizes at once: the bytes, or the failure.
  std::vector<std::string> read(const std::vector<std::pair<size_t, size_t>>& parts) {
    std::vector<Pages> rooms;
    std::vector<DiskReader::Read> reads;
    for (const auto& [offset, bytes] : parts) {
      reads.push_back({&file, file.bytes().subspan(offset, bytes),
                       rooms.emplace_back(DiskReader::room_for(bytes)).data(),
                       static_cast<int>(reads.size())});
    }
    reader->start(reads);
    std::vector<DiskReader::Result> results;
    while (results.size() < reads.size()) reader->collect(results, /*wait=*/true);
    std::vector<std::string> outcomes(reads.size());
    for (const auto& [tag, failure] : results) {
      const std::span<const std::byte> landed = reads[tag].landing();
      outcomes[tag] = failure;
      if (failure.empty())
        outcomes[tag].assign(reinterpret_cast<const char*>(landed.data()), landed.size());
    }
    return outcomes;
  }

  void note(std::string_view line) override { notes.emplace_back(line); }

  const TempDir dir;
  const std::string content = noise(size);
  const fs::path path = dir.write("weights.gguf", content);
  const MappedFile file{path};
  std::vector<std::string> notes;
  std::unique_ptr<DiskReader> reader;
};

TEST_P(ReadingADisk, GivesEveryPartWhereverItLies) {
  std::vector<std::pair<size_t, size_t>> parts{{0, size}, {size - 1, 1}, {4095, 2}, {4096, 4096}};
  for (uint64_t i = 0; parts.size() < DiskReader::max_reads; i += 2)
    parts.emplace_back(mix_bits(i) % (size - 9000), 1 + mix_bits(i + 1) % 9000);
  for (int round = 0; round < 2; ++round) {
    const std::vector<std::string> outcomes = read(parts);
    for (size_t i = 0; i < parts.size(); ++i)
      ASSERT_TRUE(outcomes[i] == content.substr(parts[i].first, parts[i].second)) << i;
  }
  EXPECT_EQ(read_file(path, size), content);
}

TEST_P(ReadingADisk, SaysOnceWhatIsRefused) {
  read({{0, 10}});
  // This machine may itself refuse something, which is then what is said.
  EXPECT_LE(notes.size(), 1);
  if (GetParam().note == nullptr) return;
  EXPECT_THAT(notes, testing::ElementsAre(
                         testing::AnyOf(HasSubstr(GetParam().note), HasSubstr("no direct reads"))));
}

TEST_P(ReadingADisk, NamesAFileThatHasChanged) {
  const auto is_named = testing::Each(HasSubstr(path.string() + " has changed"));
  std::fstream(path, std::ios::in | std::ios::out) << "x";
  fs::last_write_time(path, fs::last_write_time(path) + std::chrono::seconds(1));
  EXPECT_THAT(read({{5000, 100}}), is_named);
  fs::resize_file(path, 10'000);
  EXPECT_THAT(read({{0, 100}, {0, size}, {9000, 2000}, {200'000, 5000}}), is_named);
}

TEST_P(ReadingADisk, GoesOnWithTheOldFileWhenAnotherTakesItsName) {
  fs::rename(dir.write("newer", "other bytes"), path);
  open(GetParam().refusals);
  EXPECT_EQ(read({{7, 5}})[0], content.substr(7, 5));
}

TEST_P(ReadingADisk, ReportsAFailedReadAndGoesOn) {
  std::vector<Refused> refusals = GetParam().refusals;
  refusals.insert(refusals.end(), {no_io_uring, no_long_reads});
  open(refusals);
  if (IsSkipped()) return;
  EXPECT_THAT(read({{0, 100'000}, {7, 5}}),
              testing::ElementsAre("cannot read " + path.string() + ": Input/output error",
                                   content.substr(7, 5)));
}

TEST_P(ReadingADisk, WaitsForItsReadsBeforeItGoes) {
  const Pages room(DiskReader::room_for(size));
  const DiskReader::Read whole{&file, file.bytes(), room.data(), 0};
  reader->start({&whole, 1});
  reader.reset();
  EXPECT_TRUE(std::ranges::equal(whole.landing(), file.bytes()));
}

INSTANTIATE_TEST_SUITE_P(
    On, ReadingADisk,
    testing::Values(System{"ThisSystem", {}, nullptr},
                    System{"OneWithoutIoUring", {no_io_uring}, "io_uring is refused"},
                    System{"OneWithoutDirectReads", {no_direct_opens}, "no direct reads"}),
    [](const auto& test) { return test.param.name; });

}  // namespace
}  // namespace hearth::test
