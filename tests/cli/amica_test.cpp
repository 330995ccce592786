#include <csignal>
#include <cstring>
#include <random>

#include <nlohmann/json.hpp>

#include "amica/results/folder.h"
#include "base/json.h"
#include "cli/program.h"

namespace hearth::test {
namespace {

using testing::HasSubstr;

class AmicaCommand : public ProgramTest {
 protected:
  static constexpr int samples = 3000;
  static constexpr double mixing[3][3] = {{1, 0.5, 0.2}, {0.3, 1, -0.4}, {-0.6, 0.2, 1}};

  /// Three Laplacian sources, mixed, as NAME.csv and NAME.fdt.
  std::string write_recording(const std::string& name, unsigned seed = 1) const {
    std::mt19937 random(seed);
    const auto laplacian = [&] {
      const double first = random() + 1.0;
      return std::log(first / (random() + 1.0));
    };
    std::string table = "Fz,Cz,Pz", raw;
    for (int t = 0; t < samples; ++t) {
      const double sources[] = {laplacian(), laplacian(), laplacian()};
      for (const auto& row : mixing) {
        const auto value =
            static_cast<float>(row[0] * sources[0] + row[1] * sources[1] + row[2] * sources[2]);
        table += fmt::format("{}{}", &row == mixing ? '\n' : ',', value);
        raw.append(reinterpret_cast<const char*>(&value), sizeof value);
      }
    }
    home.write(name + ".fdt", raw);
    return home.write(name + ".csv", table + "\n");
  }

  Words amica(const std::string& out, const Words& more) const {
    Words words{"amica", recording, "--out", path(out), "--device", "cpu", "--threads", "1"};
    words.insert(words.end(), more.begin(), more.end());
    return words;
  }

  std::string parameters(const std::string& more) const {
    return home.write("my out/input.param",
                      fmt::format("files {}\noutdir {}/\ndata_dim 3\nfield_dim {}\nmax_iter 20\n{}",
                                  path("one.fdt"), path("my out"), samples, more));
  }

  std::string file(const fs::path& name) const { return read_file(home.path() / name, 1 << 26); }
  bool has(const std::string& name) const { return fs::exists(path(name)); }
  std::vector<double> values(const fs::path& name) const {
    const std::string bytes = file(name);
    std::vector<double> all(bytes.size() / sizeof(double));
    std::memcpy(all.data(), bytes.data(), all.size() * sizeof(double));
    return all;
  }

  std::string recording = write_recording("one");
};

TEST_F(AmicaCommand, UnmixesARecordingInBothPrecisions) {
  for (const std::string precision : {"float64", "float32"}) {
    const Json result = parse_json(
        output_of(amica(precision, {"--max-iter", "150", "--precision", precision, "--json"})),
        "the result");
    EXPECT_EQ(result["rank"], 3);
    EXPECT_EQ(result["samples"], samples);
    EXPECT_THAT(result["device"].get<std::string>(), HasSubstr(precision));
    const std::vector<double> w = values(precision + "/W"), s = values(precision + "/S");
    for (int i = 0; i < 3; ++i) {
      double gains[3] = {};
      for (int k = 0; k < 27; ++k)
        gains[k / 9] += w[k % 3 * 3 + i] * s[k / 3 % 3 * 3 + k % 3] * mixing[k / 3 % 3][k / 9];
      EXPECT_GT(std::abs(std::ranges::max(gains, {}, [](double gain) { return gain * gain; })),
                0.99 * std::hypot(gains[0], gains[1], gains[2]));
    }
    EXPECT_THAT(file(precision + "/report.html"), HasSubstr("3 components from 3 channels"));
  }
}

TEST_F(AmicaCommand, RefusesFloat64OnVulkanBeforeItWritesAnything) {
  for (const std::string precision : {"float64", "full"}) {
    expect_failure(hearth({"amica", recording, "--out", path("out"), "--device", "vulkan",
                           "--precision", precision}),
                   {"float64 on Vulkan", "--precision fast", "--device cpu"});
    EXPECT_FALSE(has("out"));
  }
}

TEST_F(AmicaCommand, TakesFloat32UnaskedOnlyOnVulkanAndSaysSo) {
  const auto on = [&](const std::string& device) {
    return hearth(
               {"amica", recording, "--out", path(device), "--device", device, "--max-iter", "2"})
        .err;
  };
  EXPECT_THAT(on("vulkan"), HasSubstr("this fit is in float32"));  // even if it then finds no GPU
  EXPECT_THAT(on("auto"), testing::ContainsRegex("fitting on .*float64"));
}

TEST_F(AmicaCommand, SavesOnCtrlCAndGoesOnAsIfUnbroken) {
  const auto up_to = [&](const std::string& out, int iterations) {
    return amica(out, {"--max-iter", std::to_string(iterations), "--resume", "--reject", "--models",
                       "2", "--set", "use_min_dll=0", "--set", "use_grad_norm=0", "--set",
                       "max_decs=1000000", "--json"});
  };
  const auto interrupt = [&](Process& process) {
    eventually([&] {
      return has("broken/out.txt") &&
             file("broken/out.txt").find(" iter    10") != std::string::npos;
    });
    process.signal(SIGINT);
  };
  const Outcome outcome = hearth(up_to("broken", 90'000), {.meanwhile = interrupt});
  expect_failure(outcome, {"interrupted after", "--resume"});
  EXPECT_FALSE(has("broken/summary.json"));
  const int total = parse_json(outcome.out, "the result")["iterations"].get<int>() + 60;
  output_of(up_to("broken", total - 30));
  EXPECT_EQ(output_of(up_to("broken", total)), output_of(up_to("whole", total)));
  for (const std::string name : {"W", "A", "mu", "rho", "LL", "LLt"})
    EXPECT_TRUE(file("broken/" + name) == file("whole/" + name)) << name;
}

TEST_F(AmicaCommand, RefusesToMixTwoFits) {
  output_of(amica("out", {"--max-iter", "5"}));
  expect_failure(hearth(amica("out", {})), {"holds results already", "--resume"});
  expect_failure(hearth(amica("out", {"--resume", "--seed", "2"})), {"seed 1", "seed 2"});
  expect_failure(hearth(amica("out", {"--resume", "--exclude", "Cz"})), {"other samples"});
  expect_failure(hearth(amica("out", {"--resume", "--max-iter", "4"})), {"raise --max-iter"});
  const amica::FolderLock lock(path("out"));
  expect_failure(hearth(amica("out", {"--resume"})), {"another run is using"});
}

TEST_F(AmicaCommand, NamesAWrongCall) {
  expect_failure(hearth({"amica", recording}), {"--out"}, 2);
  expect_failure(hearth(amica("out", {"--set", "rate=1"})), {"'rate' is not a keyword"}, 2);
  expect_failure(hearth(amica("out", {"--set", "pdftype=9"})), {"pdftype"}, 2);
  expect_failure(hearth({"amica", parameters(""), "--models", "2"}), {"parameter file"}, 2);
  EXPECT_FALSE(has("out"));
}

TEST_F(AmicaCommand, WritesTheFortransFolderAndStartsFromIt) {
  const Outcome outcome =
      hearth({"amica", parameters("num_models 2\npcakeep 2\nwrite_nd 1\ndo_history 1\nspeed 9\n")});
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.err, HasSubstr("unknown keywords are skipped: speed"));
  for (const auto& [name, count] : std::map<std::string, size_t>{{"mean", 3},
                                                                 {"S", 9},
                                                                 {"A", 8},
                                                                 {"W", 8},
                                                                 {"c", 4},
                                                                 {"gm", 2},
                                                                 {"alpha", 12},
                                                                 {"comp_list", 4},
                                                                 {"LL", 20},
                                                                 {"LLt", 3 * samples},
                                                                 {"nd", 80},
                                                                 {"history/10/W", 8}})
    EXPECT_EQ(file("my out/" + name).size(), 8 * count) << name;
  EXPECT_EQ(file("my out/history/20/mu"), file("my out/mu"));
  EXPECT_THAT(file("my out/out.txt"), HasSubstr("\n iter    20 lrate = "));

  const std::vector<double> before = values("my out/LL");
  output_of({"amica", parameters("num_models 2\npcakeep 2\nwrite_LLt 0\nload_all_param 1\nload_W "
                                 "1\nload_comp_list 1\nindir " +
                                 path("my out"))});
  EXPECT_GT(values("my out/LL").front(), before.back());
  EXPECT_EQ(values("my out/previous/LL"), before);
  EXPECT_FALSE(has("my out/LLt") || has("my out/nd") || has("my out/history"));
}

TEST_F(AmicaCommand, NeverLeavesAFailedSubjectTheLastOnesWeights) {
  fs::create_symlink(HEARTH_PROGRAM, path("amica15ex"));
  const auto as_the_script_does = [&](const std::string& more) {
    return std::system(
        fmt::format("{} {} >{} 2>&1", path("amica15ex"), parameters(more), path("said")).c_str());
  };
  for (const char* fault : {"lrate x", "field_dim 2999", "files missing.fdt", "pdftype 9"}) {
    ASSERT_EQ(as_the_script_does(""), 0) << file("said");
    const std::string weights = file("my out/W");
    EXPECT_NE(as_the_script_does(fault), 0) << fault;
    EXPECT_FALSE(has("my out/W")) << fault;
    EXPECT_EQ(file("my out/previous/W"), weights);
    EXPECT_THAT(file("my out/out.txt"), HasSubstr("failed: "));
  }
}

TEST_F(AmicaCommand, TakesAStudyPastAFailureAndSkipsWhatIsFinished) {
  write_recording("study/a/eeg");
  write_recording("study/b/eeg", 2);
  home.write("study/=bad.csv", "Fz,Cz\n1,2\n");
  recording = path("study");
  const Words words = amica("study/ica", {"--max-iter", "5", "--seed", "7"});
  expect_failure(hearth(words), {"1 of 3 recordings failed"});
  EXPECT_THAT(file("study/ica/study.csv"),
              testing::ContainsRegex(
                  "\"'=bad/\",failed,.*\"a_eeg/\",done,3,3,3000,0,5,max_iter,-[0-9.]+,7,\n"));
  EXPECT_NE(file("study/ica/a_eeg/W"), file("study/ica/b_eeg/W"));

  const auto written = fs::last_write_time(path("study/ica/a_eeg/W"));
  write_recording("study/=bad", 3);
  EXPECT_THAT(output_of(words), HasSubstr("3 of 3 recordings are done"));
  EXPECT_EQ(fs::last_write_time(path("study/ica/a_eeg/W")), written);
}

TEST_F(AmicaCommand, FollowsTheFortranOnItsOwnParameterFile) {
  const auto data = outside_data("amica");
  if (!data) GTEST_SKIP() << "needs amica/ in HEARTH_TEST_DATA";
  const std::string text =
      file(*data / "params/newton3.param") +
      fmt::format("\nfiles {0}/eeglab_data.fdt\nindir {0}/init_1model\noutdir {1}\n",
                  data->string(), path("out"));
  EXPECT_THAT(hearth({"amica", home.write("input.param", text)}).err,
              testing::Not(HasSubstr("unknown")));
  for (const std::string name :
       {"mean", "S", "A", "W", "c", "gm", "alpha", "mu", "sbeta", "rho", "LL"})
    EXPECT_THAT(
        values("out/" + name),
        testing::Pointwise(testing::DoubleNear(1e-6), values(*data / "reference/newton3" / name)))
        << name;
  EXPECT_EQ(file("out/comp_list"), file(*data / "reference/newton3/comp_list"));
}

TEST_F(AmicaCommand, GivesASetScalpMapsAndACopy) {
  const auto set = outside_data("amica/eeglab_data.set");
  if (!set) GTEST_SKIP() << "needs amica/ in HEARTH_TEST_DATA";
  recording = *set;
  output_of(amica("out", {"--max-iter", "2", "--components", "10"}));
  EXPECT_THAT(file("out/report.html"), HasSubstr("data:image/png;base64,iVBORw0KGgo"));
  recording = path("out/eeglab_data_amica.set");
  output_of(amica("again", {"--max-iter", "2", "--components", "10"}));
  EXPECT_EQ(file("again/W"), file("out/W"));
}

}  // namespace
}  // namespace hearth::test
