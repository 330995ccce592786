#include "amica/results/parameter_file.h"

#include "amica/results/keywords.h"
#include "support/helpers.h"

namespace hearth::amica {
namespace {

class ParameterFiles : public testing::Test {
 protected:
  Parameters parse(const std::string& text) const {
    return ParameterFile(dir.write("input.param", text)).parameters();
  }

  const test::TempDir dir;
  const std::string data = dir.write("my data/a b.fdt", std::string(240, 0));
  const std::string start = "files " + data + "\ndata_dim 3\n";
};

TEST_F(ParameterFiles, ReadsNumbersAsPeopleMeanThem) {
  const Parameters read = parse(start +
                                "lrate 1\nminlrate 1.0D-7\nrho0 +1,25\nmax_iter 1e3\nnum_mix "
                                "5\nupdate_A 0\ndo_newton 2\nrejsig 1\nrejsig 4.\n"
                                "min_dll 0.00000000000000000125\nwritestep -1\nmax_threads 7\n");
  EXPECT_EQ(read.settings.lrate, 1);
  EXPECT_EQ(read.settings.minlrate, 1e-7);
  EXPECT_EQ(read.settings.rho0, 1.25);
  EXPECT_EQ(read.settings.max_iter, 1000);
  EXPECT_EQ(read.settings.num_mix_comps, 5);
  EXPECT_EQ(read.settings.rejsig, 4);
  EXPECT_EQ(read.settings.min_dll, 1.25e-18);
  EXPECT_FALSE(read.settings.update_a);
  EXPECT_FALSE(read.settings.do_newton);
  EXPECT_EQ(read.settings.newt_start, 50);
  EXPECT_EQ(read.output.writestep, -1);
  EXPECT_EQ(read.max_threads, 7);
}

TEST_F(ParameterFiles, GivesTheSameHoweverTheFileWasSaved) {
  const std::string text = "# a title\r\nfiles\t\"" + data +
                           "\"\r\n\r\n  data_dim = 3 \rlrate\t0.2 # bolder\r\noutdir run #1 # here";
  std::string little = "\xFF\xFE", big = "\xFE\xFF";
  for (const char c : text) {
    little += {c, 0};
    big += {0, c};
  }
  for (const std::string& saved : {text, "\xEF\xBB\xBF" + text, little, big}) {
    const Parameters read = parse(saved);
    EXPECT_EQ(keyword_lines(read.settings), keyword_lines({.lrate = 0.2}));
    ASSERT_EQ(read.files.size(), 1);
    EXPECT_EQ(read.files[0].path, data);
    EXPECT_EQ(read.files[0].samples, 20);
    EXPECT_THAT(read.unknown_keywords, testing::IsEmpty());
    EXPECT_EQ(ParameterFile(dir.path() / "input.param").outdir(), "run #1");
  }
  const std::u16string wide = u"\uFEFFoutdir é脳😀";
  EXPECT_EQ(ParameterFile(
                dir.write("wide", {reinterpret_cast<const char*>(wide.data()), 2 * wide.size()}))
                .outdir(),
            "é脳😀");
}

TEST_F(ParameterFiles, PartsPathsWithSpacesAndListsFolders) {
  const fs::path second = dir.write("more/2", "x"), first = dir.write("more/1", "x");
  const Parameters read =
      parse(fmt::format("files {} {}/\ndata_dim 3\nfield_dim 10 7\nnum_samples 2 1\n", data,
                        first.parent_path().string()));
  EXPECT_THAT(read.files,
              testing::ElementsAre(testing::FieldsAre(fs::path(data), 20),
                                   testing::FieldsAre(first, 7), testing::FieldsAre(second, 7)));
}

TEST_F(ParameterFiles, KnowsWhatToLoadAndWhatItDoesNotKnow) {
  const Parameters read = parse(
      start + "indir x\nload_W 1\nload_rej 1\nload_mu 0\ndoPCA 1\nblock_size 128\nmaxiter 5\n");
  EXPECT_THAT(read.loaded, testing::ElementsAre("A", "LLt"));
  EXPECT_THAT(read.unknown_keywords, testing::ElementsAre("maxiter"));
  EXPECT_THAT(parse(start + "indir x\nload_all_param 1").loaded,
              testing::UnorderedElementsAre("mean", "S", "c", "gm", "alpha", "mu", "sbeta", "rho"));
}

TEST_F(ParameterFiles, NamesWhatIsWrong) {
  EXPECT_ERROR(parse(start + "lrate fast"), "line 3: lrate takes a number, not 'fast'");
  EXPECT_ERROR(parse(start + "lrate nan"), "lrate takes a number");
  EXPECT_ERROR(parse(start + "max_iter 2,000"), "max_iter takes a whole number");
  EXPECT_ERROR(parse(start + "max_iter 1e12"), "max_iter takes a number from");
  EXPECT_ERROR(parse(start + "field_dim 1 2"), "field_dim has 2 values, and files has 1");
  EXPECT_ERROR(parse(start + "load_A 1"), "add indir");
  EXPECT_ERROR(parse("files " + data), "data_dim is missing");
  EXPECT_ERROR(parse("files no such.fdt\ndata_dim 2"), "no such.fdt, which is not there");
  EXPECT_ERROR(parse("Dear reader"), "not a parameter file");
}

}  // namespace
}  // namespace hearth::amica
