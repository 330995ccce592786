#include "text/reply_parser.h"

#include <ctime>
#include <numeric>

#include <gtest/gtest.h>
#include <nlohmann/json.hpp>
#include <rapidcheck/gtest.h>

#include "base/json.h"
#include "text/chat_support.h"
#include "text/unicode.h"

namespace hearth {
namespace reply_parser_test {

using testing::ElementsAre;
using testing::IsEmpty;
using Parts = std::vector<std::string>;
using Calls = ReplyForm::Calls;
using Reasoning = ReplyForm::Reasoning;
using Start = ReplyForm::Start;

constexpr ReplyForm hermes{Reasoning::Tags, Calls::Hermes};
constexpr ReplyForm xml{Reasoning::Tags, Calls::Xml};
constexpr ReplyForm opened{Reasoning::Tags, Calls::Hermes, Start::InReasoning};
constexpr ReplyForm llama{Reasoning::None, Calls::Llama};
constexpr ReplyForm mistral{Reasoning::None, Calls::Mistral};
constexpr ReplyForm gemma{Reasoning::Gemma, Calls::Gemma};
constexpr ReplyForm harmony{Reasoning::Harmony, Calls::Harmony};
constexpr ReplyForm dsml{Reasoning::Tags, Calls::Dsml};

const std::string call =
    "<tool_call>\n{\"name\": \"f\", \"arguments\": {\"k\": \"v\"}}\n</tool_call>";
const std::string kv = R"(A:{"k": "v"})";

constexpr std::string_view schema = R"({"type": "object", "$defs": {"N": {"type": "integer"},
  "Loop": {"$ref": "#/$defs/Loop"}}, "properties": {"k": {"type": "string"}, "n": {"type": "integer"},
  "x": {"type": "number"}, "b": {"type": "boolean"}, "list": {"type": "array"},
  "maybe": {"type": ["string", "null"]}, "ref": {"$ref": "#/$defs/N"}, "word": {"enum": ["1", "2"]},
  "either": {"anyOf": [{"type": "string"}, {"$ref": "#/$defs/N"}]}, "loop": {"$ref": "#/$defs/Loop"},
  "both": {"allOf": [{"type": ["string", "integer"]}, {"type": "string"}]}}})";

const Tokenizer& bytes_tokenizer() {
  static const Tokenizer tokenizer = test::chat_tokenizer("");
  return tokenizer;
}

struct Reading {
  ReplyForm form = hermes;
  Chat chat{.tools = {{"f", "", std::string(schema)}, {"g", "", ""}}};
  std::vector<std::string> stops = {};
  bool whole = true;

  ReplyParser parser() const { return {bytes_tokenizer(), form, chat, stops}; }

  Parts in_pieces(const std::vector<std::string>& pieces) const {
    ReplyParser reader(test::chat_tokenizer("", pieces), form, chat, stops);
    std::vector<Token> tokens(pieces.size());
    std::iota(tokens.begin(), tokens.end(), test::first_piece);
    return test::parse_tokens(reader, tokens, whole);
  }

  /// Byte by byte, but for control tokens. It must be the same in one piece.
  Parts operator()(const std::string& text) const {
    ReplyParser reader = parser();
    Parts parts = test::parse_tokens(reader, bytes_tokenizer().encode(text), whole);
    EXPECT_EQ(parts, in_pieces({text})) << text;
    return parts;
  }
};

const Reading parse;

std::string xml_call(const std::string& key, const std::string& value) {
  return "<tool_call>\n<function=f>\n<parameter=" + key + ">\n" + value +
         "\n</parameter>\n</function>\n</tool_call>";
}

/// With DeepSeek's mark for each ~.
std::string in_dsml(std::string text) {
  for (size_t at = 0; (at = text.find('~', at)) != text.npos;) text.replace(at, 1, "｜DSML｜");
  return text;
}

std::string dsml_call(const std::string& attributes, const std::string& value) {
  return in_dsml("<~ calls>\n<~ invoke name=\"f\">\n<~ parameter " + attributes + ">" + value +
                 "</~ parameter>\n</~ invoke>\n</~ calls>");
}

std::string json_call(const std::string& arguments) {
  return R"(<tool_call>{"name": "f", "arguments": )" + arguments + "}</tool_call>";
}

TEST(ReplyParser, ReadsACallInEachForm) {
  const std::pair<ReplyForm, std::string> cases[] = {
      {hermes, call},
      {xml, xml_call("k", "v")},
      {llama, R"({"name": "f", "parameters": {"k": "v"}})"},
      {llama, R"({"type": "function", "name": "f", "parameters": {"k": "v"}})"},
      {mistral, R"([TOOL_CALLS]f[CALL_ID]abc123xyz[ARGS]{"k": "v"})"},
      {mistral, R"([TOOL_CALLS]f[ARGS]{"k":"v"})"},
      {mistral, R"([TOOL_CALLS] [{"name": "f", "arguments": {"k": "v"}, "id": "abc123xyz"}])"},
      {gemma, R"(<|tool_call>call:f{k:<|"|>v<|"|>}<tool_call|>)"},
      {harmony, R"(<|channel|>commentary to=functions.f <|constrain|>json<|message|>{"k": "v"})"},
      {harmony, R"( to=functions.f<|channel|>commentary json<|message|>{"k": "v"})"},
      {harmony, R"(<|channel|>analysis to=functions.f<|message|>{"k": "v"})"}};
  for (const auto& [form, text] : cases) EXPECT_THAT(Reading{form}(text), ElementsAre("C:f", kv));

  ReplyParser parser = Reading{llama}.parser();
  EXPECT_THAT(
      test::parse_tokens(parser, bytes_tokenizer().encode("<|python_tag|>" + cases[2].second)),
      ElementsAre("C:f", kv));
}

TEST(ReplyParser, ReadsSeveralCallsAndTheTextAroundThem) {
  EXPECT_THAT(parse("One. \n" + call + "\n" + call + "\nTwo. " + call + "\n"),
              ElementsAre("T:One.", "C:f", kv, "C:f", kv, "T:\nTwo.", "C:f", kv));
  EXPECT_THAT(Reading{mistral}("Hm[TOOL_CALLS]g[ARGS]{}[TOOL_CALLS]g[ARGS]{}"),
              ElementsAre("T:Hm", "C:g", "A:{}", "C:g", "A:{}"));
  EXPECT_THAT(Reading{llama}(R"({"name":"g","parameters":{}}; {"name":"g","parameters":{}})"),
              ElementsAre("C:g", "A:{}", "C:g", "A:{}"));
}

TEST(ReplyParser, SeparatesEachFormOfReasoning) {
  const auto both = ElementsAre("R:Hm.", "T:Hi");
  EXPECT_THAT(parse("<think>\nHm.\n</think>\n\nHi"), both);
  EXPECT_THAT(Reading{opened}("Hm.</think>Hi"), both);
  EXPECT_THAT(Reading{gemma}("<|channel>thought\nHm.<channel|>Hi"), both);
  EXPECT_THAT(Reading{harmony}("<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant"
                               "<|channel|>final<|message|>Hi"),
              both);
  EXPECT_THAT(parse("<think>\n\n</think>\n\n    x\n"), ElementsAre("T:    x\n"));
  EXPECT_THAT(parse("\nUse <think>é</think>"), ElementsAre("T:\nUse <think>é</think>"));
  EXPECT_THAT(Reading{llama}("<think>a</think>"), ElementsAre("T:<think>a</think>"));
  EXPECT_THAT(Reading{opened}("Hm, <b> "), ElementsAre("R:Hm, <b>"));
}

TEST(ReplyParser, KeepsTheMessagesOfAReplyApart) {
  std::string text;
  for (const char* channel : {"commentary", "analysis", "commentary to=python", "final"})
    text +=
        fmt::format("<|start|>assistant<|channel|>{}<|message|>`{}<|end|>", channel, channel[0]);
  text.erase(text.rfind("<|end|>"));
  EXPECT_THAT(Reading{harmony}(text), ElementsAre("T:`c", "R:`a\n\n`c", "T:\n\n`f"));
  EXPECT_THAT(Reading{gemma}("Hi<|channel>thought\nHm<channel|>Ho"),
              ElementsAre("T:Hi", "R:Hm", "T:\n\nHo"));
  const std::string endless = "<|channel|>" + std::string(300, 'a');
  EXPECT_THAT(Reading{harmony}(endless), ElementsAre("T:" + endless));
  EXPECT_THAT((Reading{.form = harmony, .whole = false}(endless)), ElementsAre("T:" + endless));
}

TEST(ReplyParser, TellsAMentionOfTheClosingMarkFromTheMark) {
  EXPECT_THAT(Reading{opened}("Write `</think>` or \"</think>\".</think>Hi"),
              ElementsAre("R:Write `</think>` or \"</think>\".", "T:Hi"));
  EXPECT_THAT(Reading{opened}("Say \"a\"</think>\nHi"), ElementsAre("R:Say \"a\"", "T:Hi"));
  EXPECT_THAT(Reading{gemma}("<|channel>thought\nSay \"a\"<channel|>Hi"),
              ElementsAre("R:Say \"a\"", "T:Hi"));
  EXPECT_THAT(Reading{opened}("a</think>\n\n</think>\n\nHi\n```\n</think>\n```"),
              ElementsAre("R:a", "T:Hi\n```\n</think>\n```"));
  EXPECT_THAT(Reading{harmony}("<|channel|>final<|message|>Write `<|end|>`."),
              ElementsAre("T:Write `<|end|>`."));
}

TEST(ReplyParser, LeavesQuotedCallsAsTheyAre) {
  const std::string line = json_call("{}");
  for (const std::string& text :
       {"```xml\n" + call + "\n```", "````\n```\n" + call + "\n```\n````", "~~~\n```\n" + call,
        "```\n~~~\n" + call, "```\na ```\n" + call, "```md\n```xml\n" + call, "Use `" + line + "`",
        "``a ` " + line, "Like so:\n\n    " + line, "So:\r\n\r\n\ta\r\n\r\n\t" + line,
        "1. ```\n   a\n\n   " + line, "> ```\n> " + line, "```\n    ```\n" + call}) {
    EXPECT_THAT(parse(text), ElementsAre("T:" + text));
  }
  const std::string fenced = "```\n<|tool_call>call:g{}<tool_call|>\n```";
  EXPECT_THAT(Reading{gemma}(fenced), ElementsAre("T:" + fenced));
}

TEST(ReplyParser, FindsCallsOnceCodeHasEnded) {
  for (const std::string text :
       {"```\na\n```\n", "~~~\na\n~~~~\n", "Use `a` ", "Use `a`", "An `open\n\n", "So:\n    ",
        "\n\n    a\n", "```a``` ", "Mid-sentence "}) {
    const std::string prose = text.substr(0, text.find_last_not_of(" \n") + 1);
    EXPECT_THAT(parse(text + call), ElementsAre("T:" + prose, "C:f", kv));
  }
  EXPECT_THAT(parse("<think>```</think>" + call), ElementsAre("R:```", "C:f", kv));
  EXPECT_THAT(parse(json_call(R"({"k": "```"})") + "\n" + call),
              ElementsAre("C:f", R"(A:{"k": "```"})", "C:f", kv));
}

TEST(ReplyParser, CallsOnlyToolsThatAreDeclaredOrWereUsed) {
  Reading reading{.chat = {.tools = {{"todo"}}}};
  EXPECT_THAT(reading(call), ElementsAre("T:" + call));
  reading.chat.messages = {{.role = "assistant", .calls = {{"", "f", "{}"}}}};
  EXPECT_THAT(reading(call), ElementsAre("C:f", kv));
  reading.chat.tool_choice.kind = ToolChoice::Kind::None;
  EXPECT_THAT(reading(call), ElementsAre("T:" + call));
  reading.chat = {.messages = reading.chat.messages};
  EXPECT_THAT(reading(call), ElementsAre("T:" + call));

  const std::string unknown = "<|channel|>commentary to=functions.h<|message|>{}";
  EXPECT_THAT(Reading{harmony}(unknown), ElementsAre("T:" + unknown));
  for (const std::string text : {R"({"name": "f"})", R"(So {"name": "f", "parameters": {}})"})
    EXPECT_THAT(Reading{llama}(text), ElementsAre("T:" + text));
}

TEST(ReplyParser, CountsACallInReasoningOnlyIfItIsMeant) {
  Reading reading{opened};
  EXPECT_THAT(reading("Hm.\n" + call + "\n</think>\n"), ElementsAre("R:Hm.", "C:f", kv));
  EXPECT_THAT(reading("Hm.\n" + call), ElementsAre("R:Hm.", "C:f", kv));
  for (const std::string& text : {"Maybe " + call, "```\n" + call + "\n```", call.substr(0, 48),
                                  json_call("{...}") + "\nor so"}) {
    EXPECT_THAT(reading(text + "\n</think>Hi"), ElementsAre("R:" + text, "T:Hi"));
  }
  reading.whole = false;
  EXPECT_THAT(reading("Hm.\n" + call + "\nOr"), ElementsAre("R:Hm.\n" + call + "\nOr"));
  reading.chat.tool_choice.kind = ToolChoice::Kind::Required;
  EXPECT_THAT(reading(call + "\"</think>" + call), ElementsAre("R:" + call + "\"", "C:f", kv));
}

TEST(ReplyParser, ShowsNoMarkupOfAForcedCallThatIsCutShort) {
  const std::pair<ReplyForm, std::string> cases[] = {
      {hermes, call + "\n" + call},
      {xml, xml_call("k", "v")},
      {llama, R"({"name": "f", "parameters": {"k": "v"}})"},
      {mistral, R"([TOOL_CALLS]f[ARGS]{"k":"v"})"},
      {gemma, R"(<|tool_call>call:f{k:<|"|>v<|"|>}<tool_call|>)"},
      {harmony, R"(<|channel|>commentary to=functions.f<|message|>{"k": "v"})"}};
  for (const auto& [form, text] : cases) {
    Reading reading{.form = form, .whole = false};
    reading.chat.tool_choice.kind = ToolChoice::Kind::Required;
    for (size_t length = 1; length < text.size(); ++length) {
      EXPECT_THAT(reading(text.substr(0, length)),
                  testing::Each(testing::Not(testing::StartsWith("T:"))))
          << text.substr(0, length);
    }
  }
}

TEST(ReplyParser, RecoversNearMisses) {
  const std::string body = "\n<parameter=k>\nv\n</parameter>\n";
  for (const std::string& text :
       {call, "<function=f>" + body + "</function>",
        "<function=f>" + body + "</function>\n</tool_call>",
        "<tool_call>\n<parameter=f>" + body + "</function>\n</tool_call>",
        "<tool_call>\n<parameter=f>" + body + "</parameter>\n</tool_call>",
        "<tool_call>\n<function=f>" + body + "</tool_call>", "<tool_call>\n<function=f>" + body,
        std::string("<tool_call><function=f><parameter=k>\nv\n</function>\n</tool_call>"),
        std::string(R"(<function=f>{"k": "v"}</function>)"),
        std::string(R"(<tool_call>{"arguments": {"k": "v"}, "name": "f"}</tool_call>)"),
        std::string("<tool_call>{'name': 'f', 'arguments': {'k': 'v',}}}</tool_call>"),
        std::string("<tool_call>{\"name\": \"f\", \"arguments\": {\"k\": \"v\"\n</tool_call>")}) {
    EXPECT_THAT(Reading{xml}(text), ElementsAre("C:f", kv)) << text;
  }
  EXPECT_THAT(
      Reading{xml}(
          "<tool_call>\n<function=g>\n</function>\n<function=g>\n</function>\n</tool_call>"),
      ElementsAre("C:g", "A:{}", "C:g", "A:{}"));
  EXPECT_THAT(parse("<tool_call>{\"name\": \"g\"}\n{\"name\": \"g\"}</tool_call>"),
              ElementsAre("C:g", "A:{}", "C:g", "A:{}"));
  for (const std::string text :
       {"Use <function=g></function>", "<function=g> is a tag", "<tool_call>?"})
    EXPECT_THAT(Reading{xml}(text), ElementsAre("T:" + text));
}

TEST(ReplyParser, TypesRawValuesByTheSchema) {
  const std::array<std::string, 3> cases[] = {{"k", "007", R"("007")"},
                                              {"k", "true", R"("true")"},
                                              {"k", "\n a\"\\\n", R"("\n a\"\\\n")"},
                                              {"k", "", R"("")"},
                                              {"k", "{}", R"("{}")"},
                                              {"k", "a</parameter>b", R"("a</parameter>b")"},
                                              {"n", " 7 ", "7"},
                                              {"n", "seven", R"("seven")"},
                                              {"n", "1e999", R"("1e999")"},
                                              {"x", "1.50", "1.50"},
                                              {"b", "True", "true"},
                                              {"b", "false", "false"},
                                              {"list", "[1,\n2]", "[1,\n2]"},
                                              {"list", "[1,", R"("[1,")"},
                                              {"maybe", "None", "null"},
                                              {"maybe", "7", R"("7")"},
                                              {"ref", "7", "7"},
                                              {"word", "1", R"("1")"},
                                              {"either", "7", "7"},
                                              {"either", "007", R"("007")"},
                                              {"either", "1.5", R"("1.5")"},
                                              {"both", "7", R"("7")"},
                                              {"loop", "7", "7"},
                                              {"other", "{\"a\": 1}", "{\"a\": 1}"}};
  for (const auto& [key, text, json] : cases) {
    EXPECT_THAT(Reading{xml}(xml_call(key, text)),
                ElementsAre("C:f", fmt::format(R"(A:{{"{}": {}}})", key, json)));
  }
}

TEST(ReplyParser, ReadsEachSpellingOfDsmlAndItsNearMisses) {
  const std::string body = R"(<~ invoke name="f"><~ parameter name="k" string="true">v)";
  const std::string unspaced =
      "\n<~invoke name=\"f\">\n<~parameter name=\"k\" string=\"true\">v</~parameter>\n</~invoke>\n";
  for (const std::string& text :
       {"\n\n" + dsml_call(R"(name="k" string="true")", "v"), dsml_call(R"(name="k")", "v"),
        "<~tool_calls>" + unspaced + "</~tool_calls>",
        "<~function_calls>" + unspaced + "</~function_calls>", body + "</~ parameter></~ invoke>",
        body + "</~ parameter>\n</~ calls>", body + "</~ parameter>",
        body + "\n</~ invoke>\n</~ calls>"}) {
    EXPECT_THAT(Reading{dsml}(in_dsml(text)), ElementsAre("C:f", kv)) << text;
  }
  EXPECT_THAT(Reading{dsml}(in_dsml("<think>Hm.</think>So:\n\n<~ calls>\n<~ invoke name=\"g\">\n\n"
                                    "</~ invoke>\n" +
                                    body + "</~ parameter>\n</~ invoke>\n</~ calls>")),
              ElementsAre("R:Hm.", "T:So:", "C:g", "A:{}", "C:f", kv));
  for (const std::string& text :
       {in_dsml("<~ calls>\n<~ invoke name=\"h\">\n</~ invoke>"), in_dsml("Use <~ calls>."),
        "```\n" + dsml_call("name=\"k\"", "v")})
    EXPECT_THAT(Reading{dsml}(text), ElementsAre("T:" + text));
}

TEST(ReplyParser, TypesDsmlByItsFlagAndThenByTheSchema) {
  const std::array<std::string, 4> cases[] = {
      {"either", "true", "7", R"("7")"},
      {"either", "false", "7", "7"},
      {"maybe", "true", "null", R"("null")"},
      {"maybe", "false", "null", "null"},
      {"other", "true", "\n \"a\"\\\n", R"("\n \"a\"\\\n")"},
      {"other", "true", "", R"("")"},
      {"other", "false", R"({"a": [1.5, true]})", R"({"a": [1.5, true]})"},
      {"k", "true", "a</~ parameter>b", in_dsml(R"("a</~ parameter>b")")},
      {"k", "false", R"("a\n")", R"("a\n")"},
      {"k", "false", "7", R"("7")"},
      {"n", "true", "7", "7"},
      {"list", "false", "[1,", R"("[1,")"}};
  for (const auto& [key, flag, text, json] : cases) {
    EXPECT_THAT(Reading{dsml}(dsml_call(fmt::format(R"(name="{}" string="{}")", key, flag), text)),
                ElementsAre("C:f", fmt::format(R"(A:{{"{}": {}}})", key, json)));
  }
}

TEST(ReplyParser, EndsDeepSeeksReasoningRightAfterAQuotation) {
  const Reading reading{{Reasoning::Tags, Calls::Dsml, Start::InReasoning}};
  EXPECT_THAT(reading("Say \"a\"</think>Hi"), ElementsAre("R:Say \"a\"", "T:Hi"));
  EXPECT_THAT(reading("Say \"a\"</think>\"a\""), ElementsAre("R:Say \"a\"", "T:\"a\""));
  EXPECT_THAT(reading("```\na\n```</think>```"), ElementsAre("R:```\na\n```", "T:```"));
  EXPECT_THAT(reading("Write `</think>`.</think>Hi"), ElementsAre("R:Write `</think>`.", "T:Hi"));
}

TEST(ReplyParser, MendsJsonAndTypesItByTheSchema) {
  const std::pair<std::string, std::string> cases[] = {
      {R"({"n": "7", "k": 7, "either": "7", "list": "[1]"})",
       R"({"n": 7, "k": "7", "either": "7", "list": [1]})"},
      {R"({"k":null,"o":{"n":"7","l":[[],{},-1.0e2]}})",
       R"({"k": null, "o": {"n": "7", "l": [[], {}, -1.0e2]}})"},
      {R"({"k": "\u00e9\ud83d\udd25\ud83d\/\u0000"})", R"({"k": "é🔥�/\u0000"})"},
      {"{\"k\": \"a\nb\\d \"c\" </tool_call>\"}", R"({"k": "a\nb\\d \"c\" </tool_call>"})"},
      {"{b: True, x: NaN, k:}", R"({"b": true, "x": "NaN", "k": null})"}};
  for (const auto& [text, json] : cases)
    EXPECT_THAT(parse(json_call(text)), ElementsAre("C:f", "A:" + json));
  EXPECT_THAT(
      Reading{gemma}(R"(<|tool_call>call:f{k:<|"|>a"\n}<|"|>,o:{l:[1,<|"|><|"|>]}}<tool_call|>)"),
      ElementsAre("C:f", R"(A:{"k": "a\"\\n}", "o": {"l": [1, ""]}})"));
  const Parts deep = parse(json_call("{\"list\": " + std::string(100, '[')));
  EXPECT_TRUE(parse_json(deep.at(1).substr(2), "arguments").is_object());
}

TEST(ReplyParser, ClosesArgumentsOnlyIfTheReplyIsWhole) {
  const std::string text = R"(<tool_call>{"name": "f", "arguments": {"list": [1, "ab)";
  EXPECT_THAT(parse(text), ElementsAre("C:f", R"(A:{"list": [1, "ab"]})"));
  EXPECT_THAT(parse(R"(<tool_call>{"name": "f", "arguments": {"k": "v", "and so)"),
              ElementsAre("C:f", kv, "T:\"and so"));
  const Reading cut{.whole = false};
  EXPECT_THAT(cut(text), ElementsAre("C:f", R"(A:{"list": [1, "ab)"));
  EXPECT_THAT(cut("<function=f>\n<parameter=k>\nv\n</parameter>\n<para").at(1),
              testing::Not(testing::EndsWith("}")));
  EXPECT_THAT(cut("<function=f>\n<parameter=k>\nv\n</parameter>\n<").at(1),
              testing::Not(testing::EndsWith("}")));
  const std::string block = dsml_call(R"(name="k" string="true")", "v");
  const size_t last_tags = block.find(in_dsml("</~ invoke>"));
  const Reading cut_dsml{.form = dsml, .whole = false};
  EXPECT_THAT(cut_dsml(block.substr(0, last_tags + 1)), ElementsAre("C:f", R"(A:{"k": "v")"));
  for (size_t length = last_tags + 2; length < block.size(); ++length) {
    if (is_continuation(block[length])) continue;
    EXPECT_THAT(cut_dsml(block.substr(0, length)), ElementsAre("C:f", kv)) << length;
  }
  EXPECT_THAT(cut(call.substr(0, call.size() - 4)), ElementsAre("C:f", kv));
  EXPECT_THAT(cut("Hi <tool_call>{\"na"), ElementsAre("T:Hi <tool_call>{\"na"));
}

TEST(ReplyParser, StreamsALongArgumentAsItComes) {
  const std::string file(500, 'x');
  const std::pair<ReplyForm, std::string> cases[] = {
      {hermes, R"(<tool_call>{"name": "f", "arguments": {"k": ")"},
      {xml, "<tool_call>\n<function=f>\n<parameter=maybe>\n"},
      {dsml, in_dsml(R"(<~ invoke name="f"><~ parameter name="other" string="true">)")},
      {gemma, R"(<|tool_call>call:f{k:<|"|>)"}};
  for (const auto& [form, head] : cases) {
    ReplyParser parser = Reading{form}.parser();
    std::string arguments;
    for (const Token token : bytes_tokenizer().encode(head + file)) {
      for (const ReplyPart& part : parser.push(token)) arguments += part.text;
    }
    EXPECT_THAT(arguments, testing::EndsWith('"' + file));
  }
}

TEST(ReplyParser, AppliesStopStringsToTheAnswerAlone) {
  const Reading reading{.stops = {"v", "G H", "\n"}};
  EXPECT_THAT(reading("<think>v\nG H</think>\n\n" + call + "F G H" + call),
              ElementsAre("R:v\nG H", "C:f", kv, "T:F "));
  EXPECT_THAT(reading("G" + call + "H"), ElementsAre("T:G", "C:f", kv, "T:H"));
  EXPECT_THAT(reading.in_pieces({"?\n", "a"}), ElementsAre("T:?"));

  for (const std::string stop : {"G H", "<|im_start|>"}) {
    ReplyParser parser = Reading{.stops = {"z", stop}}.parser();
    EXPECT_THAT(test::parse_tokens(parser, bytes_tokenizer().encode("F<s>" + stop + "I")),
                ElementsAre("T:F"));
    EXPECT_TRUE(parser.done());
    EXPECT_EQ(parser.stop_string(), stop);
  }
}

TEST(ReplyParser, SendsOnlyWholeCharacters) {
  ReplyParser parser = parse.parser();
  for (const Token byte : {0xF0, 0x9F, 0x94}) EXPECT_THAT(parser.push(byte), IsEmpty());
  EXPECT_THAT(parser.push(0xA5), ElementsAre(ReplyPart{ReplyPart::Kind::Answer, "🔥"}));
  EXPECT_THAT(parse.in_pieces({"a\xFF", "b\xE2\x82"}), ElementsAre("T:a�b�"));
}

TEST(ReplyParser, PassesAConstrainedAnswerOnVerbatim) {
  Reading reading;
  reading.chat.answer_schema = "{}";
  const std::string json = "{\"a\":\n\"<tool_call>{'name': 'g'} <|channel>thought\"\n}\n";
  EXPECT_THAT(reading("<think>'</think>\n\n" + json), ElementsAre("R:'", "T:" + json));
  EXPECT_THAT(reading(call + "\n" + call), ElementsAre("C:f", kv, "C:f", kv));
  reading.form = gemma;
  EXPECT_THAT(reading(json), ElementsAre("T:" + json));
}

TEST(ReplyParser, IsDoneAfterTheOnlyCallAllowed) {
  Reading reading;
  reading.chat.tool_choice.parallel = false;
  EXPECT_THAT(reading(call + call), ElementsAre("C:f", kv));
  EXPECT_THAT(reading("<think>\n" + call + "\n</think>" + call), ElementsAre("C:f", kv));
  ReplyParser parser = reading.parser();
  for (const Token token : bytes_tokenizer().encode(call.substr(0, call.find('}') + 1))) {
    EXPECT_FALSE(parser.done());
    parser.push(token);
  }
  EXPECT_TRUE(parser.done());
}

TEST(ReplyParser, GoesOnFromAnUnfinishedMessage) {
  Reading reading{{Reasoning::Tags, Calls::Hermes, Start::InAnswer}};
  reading.chat.messages = {{"assistant", "Like this:\n```"}};
  reading.chat.continues = true;
  EXPECT_THAT(reading("\n" + call), ElementsAre("T:\n" + call));
  reading.chat.tool_choice.kind = ToolChoice::Kind::Required;
  EXPECT_THAT(reading(call), ElementsAre("C:f", kv));
}

TEST(ReplyParser, SaysWhichTokensWereReasoning) {
  ReplyParser parser = Reading{gemma}.parser();
  std::string flags;
  for (const Token token : bytes_tokenizer().encode("<|channel>thought\nab<channel|>cd")) {
    parser.push(token);
    flags += parser.in_reasoning() ? 'R' : '-';
  }
  EXPECT_EQ(flags, "RRRRRRRRRRRR--");
}

TEST(ReplyParser, TakesLinearTime) {
  const auto seconds = [](const std::string& head, const std::string& unit, size_t bytes) {
    std::string text = head;
    while (text.size() < bytes) text += unit;
    const std::vector<Token> tokens = bytes_tokenizer().encode(text);
    ReplyParser parser = parse.parser();
    const std::clock_t start = std::clock();
    test::parse_tokens(parser, tokens);
    return static_cast<double>(std::clock() - start);
  };
  const std::pair<std::string, std::string> cases[] = {{"a", " "},
                                                       {"", "`"},
                                                       {"", "<tool_call>"},
                                                       {"<think>\n" + call, "a\n"},
                                                       {"<function=f><parameter=list>", "[1]"}};
  for (const auto& [head, unit] : cases)
    EXPECT_LT(seconds(head, unit, 32'000), 24 * seconds(head, unit, 4'000)) << unit;
}

rc::Gen<std::string> fragment() {
  static const std::vector<std::string> fragments{
      "<think>",
      "</think>",
      "<tool_call>",
      "</tool_call>",
      "<function=f>",
      "</function>",
      "<parameter=k>",
      "<parameter=n>",
      "</parameter>",
      R"(<tool_call>{"name": "f", "arguments": {)",
      R"({"name": "f", "parameters": {)",
      "[TOOL_CALLS]f[ARGS]{",
      "<|tool_call>call:f{",
      "<tool_call|>",
      "<|\"|>",
      in_dsml("<~ calls>\n<~ invoke name=\"f\">\n"),
      in_dsml(R"(<~ invoke name="f"><~ parameter name="k" string="true">)"),
      in_dsml(R"(</~ parameter><~ parameter name="n" string="false">)"),
      in_dsml("</~ parameter>"),
      in_dsml("</~ invoke>"),
      in_dsml("</~ calls>"),
      "<|channel>thought",
      "<channel|>",
      "<|end|>",
      "<|channel|>analysis<|message|>",
      "<|channel|>final<|message|>",
      "<|channel|>commentary to=functions.f<|message|>{",
      "\"k\": ",
      "n:",
      "\"",
      "'",
      "\\",
      "\\ud83d",
      "{",
      "}",
      "[",
      "]",
      ",",
      "\n",
      "\n",
      " ",
      "    ",
      "`",
      "```",
      "7",
      "a",
      "🔥",
      "\xF0\x9F",
      call};
  return rc::gen::elementOf(fragments);
}

Reading any_reading() {
  Reading reading{*rc::gen::element(hermes, xml, opened, llama, mistral, gemma, harmony, dsml)};
  reading.whole = *rc::gen::arbitrary<bool>();
  reading.chat.tool_choice.parallel = *rc::gen::arbitrary<bool>();
  if (*rc::gen::element(1, 0, 0) == 1) reading.stops = {"a7", "7\n"};
  if (*rc::gen::element(1, 0, 0) == 1) reading.chat.answer_schema = "{}";
  return reading;
}

std::string any_reply() {
  std::string text;
  for (const std::string& part : *rc::gen::scale(0.4, rc::gen::container<Parts>(fragment())))
    text += part;
  return text;
}

RC_GTEST_PROP(ReplyParser, GivesTheSameValidPartsHoweverTheTextIsCut, ()) {
  const Reading reading = any_reading();
  const std::string text = any_reply();
  std::vector<std::string> pieces(1);
  for (const char byte : text) {
    if (*rc::gen::element(1, 0, 0) == 1) pieces.emplace_back();
    pieces.back() += byte;
  }
  const Parts parts = reading.in_pieces(pieces);
  RC_ASSERT(parts == reading(text));
  for (size_t i = 0; i < parts.size(); ++i) {
    RC_ASSERT(repair_utf8(parts[i]) == parts[i]);
    if (parts[i][0] != 'C' || (!reading.whole && i + 2 >= parts.size())) continue;
    RC_ASSERT(parts.at(i + 1).starts_with("A:{"));
    RC_ASSERT(Json::accept(parts[i + 1].substr(2)));
  }
}

RC_GTEST_PROP(ReplyParser, LosesNoText, ()) {
  Reading reading = any_reading();
  reading.stops.clear();
  reading.chat.tool_choice.parallel = true;
  std::string text = any_reply();
  // A header is markup, whatever it holds.
  RC_PRE(reading.form.reasoning != Reasoning::Harmony);
  // A key that a limit cut short is dropped.
  reading.whole = true;
  std::string parts;
  for (const std::string& part : reading(text)) parts += part;
  const auto count = [](const std::string& in) { return std::ranges::count(in, '\xA5'); };  // of 🔥
  RC_ASSERT(count(parts) == count(text));
}

}  // namespace reply_parser_test
}  // namespace hearth
