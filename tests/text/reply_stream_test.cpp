#include "text/reply_stream.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "base/file.h"
#include "support/helpers.h"
#include "text/alphabet.h"
#include "text/chat_reply.h"

namespace hearth {
namespace {

using ::testing::ElementsAre;
using Strings = std::vector<std::string>;

// What a stream returns for each piece, then from finish(). Each piece is a token of its own, a
// control token if it starts with "<|".
struct Streamed {
  Streamed(const Strings& pieces, const Strings& stops) {
    Vocabulary vocabulary{.pre_tokenizer = "gpt-2"};
    for (const std::string& piece : pieces) {
      vocabulary.tokens.push_back(to_stand_ins(piece));
      vocabulary.types.push_back(piece.starts_with("<|") ? TokenType::Control : TokenType::Normal);
    }
    ReplyStream stream(Tokenizer(vocabulary), stops, false);
    for (Token token = 0; vocabulary.contains(token); ++token) parts.push_back(stream.push(token));
    parts.push_back(stream.finish());
    stopped = stream.stopped();
  }

  Strings parts;
  bool stopped;
};

TEST(ReplyStream, SendsASplitCharacterOnceAndWhole) {
  EXPECT_THAT(Streamed({"a\xF0\x9F", "\x94", "\xA5!"}, {}).parts, ElementsAre("a", "", "🔥!", ""));
}

TEST(ReplyStream, ReplacesInvalidBytesAsSoonAsTheyAreKnown) {
  EXPECT_THAT(Streamed({"\xFF", "\xE2\x82", "x", "\xE0\x80", "\xC3"}, {}).parts,
              ElementsAre("�", "", "�x", "��", "", "�"));
}

TEST(ReplyStream, StopsAtAStringOverSeveralTokens) {
  const Streamed streamed({"F", " G", " ", "H", " I"}, {"G H"});
  EXPECT_THAT(streamed.parts, ElementsAre("F", " ", "", "", "", ""));
  EXPECT_TRUE(streamed.stopped);
}

TEST(ReplyStream, KeepsTheTextBesideAStopString) {
  EXPECT_THAT(Streamed({"?\n"}, {"\n"}).parts, ElementsAre("?", ""));
}

TEST(ReplyStream, ReleasesAFalseStart) {
  const Streamed streamed({"EN", "T E", "N"}, {"END", ""});
  EXPECT_THAT(streamed.parts, ElementsAre("", "ENT ", "", "EN"));
  EXPECT_FALSE(streamed.stopped);
}

TEST(ReplyStream, WaitsForAStopStringThatStartsEarlier) {
  EXPECT_THAT(Streamed({"abc", "d"}, {"abcd", "bc"}).parts, ElementsAre("", "", ""));
  EXPECT_THAT(Streamed({"abc", "x"}, {"abcd", "bc"}).parts, ElementsAre("", "a", ""));
}

TEST(ReplyStream, HidesControlTokensButStopsAtOneThatIsNamed) {
  const Streamed streamed({"a", "<|x|>", "<", "<|y|>", "b"}, {"<|y|>", "x"});
  EXPECT_THAT(streamed.parts, ElementsAre("a", "", "", "<", "", ""));
  EXPECT_TRUE(streamed.stopped);
}

TEST(ReplyStream, DropsOnlyTheSpaceThatSentencePiecePutsFirst) {
  const auto reply = [](const char* family, std::string_view text, bool starts_text) {
    const Tokenizer tokenizer(vocabulary_from_folder(test::fixture("text/tokenizers") / family));
    ReplyStream stream(tokenizer, {}, starts_text);
    std::string shown;
    for (const Token token : tokenizer.encode(text)) shown += stream.push(token);
    return shown + stream.finish();
  };
  EXPECT_EQ(reply("spm-first", "<s> the <think> fire", true), "the <think> fire");
  EXPECT_EQ(reply("spm-first", " the fire", false), " the fire");
  EXPECT_EQ(reply("qwen2", " the fire", true), " the fire");
}

RC_GTEST_PROP(ReplyStream, EndsBeforeTheEarliestStopStringHoweverTheTextIsCut, ()) {
  const auto character = rc::gen::element<std::string>("a", "b", "🔥");
  Strings stops(*rc::gen::inRange(0, 4));
  for (std::string& stop : stops) {
    for (int length = *rc::gen::resize(100, rc::gen::inRange(2, 7)); length > 0; --length) {
      stop += *character;
    }
  }

  std::string bytes;
  std::string text;
  for (const std::string& part : *rc::gen::container<Strings>(character)) {
    const bool broken = part.size() > 1 && *rc::gen::arbitrary<bool>();
    bytes += broken ? part.substr(0, 3) : part;
    text += broken ? "�" : part;
  }
  size_t end = text.size();
  for (const std::string& stop : stops) end = std::min(end, text.find(stop));

  Strings pieces(1);
  for (const char byte : bytes) {
    if (*rc::gen::arbitrary<bool>()) pieces.emplace_back();
    pieces.back() += byte;
  }
  const Streamed streamed(pieces, stops);
  std::string shown;
  for (const std::string& part : streamed.parts) {
    RC_ASSERT(part.empty() || (part[0] & 0xC0) != 0x80);
    shown += part;
  }
  RC_ASSERT(shown == text.substr(0, end));
  RC_ASSERT(streamed.stopped == (end < text.size()));
}

// A chat reply, as `hearth run` follows it. Each piece is a token of its own: a control token if it
// has a bar, and another added token if it is a tag.
struct Turn {
  explicit Turn(Strings pieces, const Strings& prompt = {}, const Strings& stops = {}) {
    pieces.insert(pieces.begin(), prompt.begin(), prompt.end());
    Vocabulary vocabulary{.pre_tokenizer = "gpt-2"};
    std::vector<Token> tokens;
    for (const std::string& piece : pieces) {
      const TokenType added =
          piece.find('|') == piece.npos ? TokenType::UserDefined : TokenType::Control;
      tokens.push_back(static_cast<Token>(tokens.size()));
      vocabulary.tokens.push_back(to_stand_ins(piece));
      vocabulary.types.push_back(
          piece.starts_with('<') && piece.ends_with('>') ? added : TokenType::Normal);
    }
    const Tokenizer tokenizer(vocabulary);
    ChatReply reply(tokenizer, std::span(tokens).first(prompt.size()), stops);
    ReplyStream stream(tokenizer, stops, true, [&](Token token) { return reply.push(token); });
    for (const Token token : std::span(tokens).subspan(prompt.size())) shown += stream.push(token);
    shown += stream.finish();
    message = reply.finish();
  }

  Strings parts() const { return {shown, message.reasoning, message.content}; }

  std::string shown;
  Message message;
};

const Strings qwen_reply{"Hm", ".", "\n", "</think>", "\n\n", "Hello"};
const Strings gemma_reply{"<|channel>", "thought", "\n", "Hm", ".", "<channel|>", "Hello"};
const Strings gpt_oss_reply{"<|channel|>", "ana",         "lysis",     "<|message|>", "Hm",
                            ".",           "<|end|>",     "<|start|>", "assistant",   "<|channel|>",
                            "final",       "<|message|>", "Hello"};

TEST(ChatReply, ShowsEveryFormOfReasoningAlike) {
  Strings with_tag = qwen_reply;
  with_tag.insert(with_tag.begin(), {"<think>", "\n"});
  for (const Strings& pieces : {with_tag, gemma_reply, gpt_oss_reply}) {
    EXPECT_THAT(Turn(pieces).parts(),
                ElementsAre("<think>\nHm.\n</think>\n\nHello", "Hm.", "Hello"));
  }
}

TEST(ChatReply, GoesOnFromATagThatEndsThePrompt) {
  EXPECT_THAT(Turn(qwen_reply, {"assistant", "<think>", "\n"}).parts(),
              ElementsAre("Hm.\n</think>\n\nHello", "Hm.", "Hello"));
  EXPECT_EQ(Turn({"Hi"}, {"<think>", "\n\n", "</think>", "\n\n"}).message.content, "Hi");
  EXPECT_EQ(Turn({"Hi"}, {"<think>", "<|im_end|>", "\n"}).message.content, "Hi");
}

TEST(ChatReply, LeavesAReplyWithoutReasoningAsItIs) {
  EXPECT_THAT(Turn({"\n", "Use ", "<think>", "<|end|>", "\xC3", "\xA9", "</think>"}).parts(),
              ElementsAre("\nUse <think>é</think>", "", "\nUse <think>é</think>"));
  EXPECT_EQ(Turn({"<", "think>", "a"}).message.content, "<think>a");
  EXPECT_EQ(Turn({"<|channel>", "thought", "\n", "<channel|>", "Hi"}).shown, "Hi");
  EXPECT_EQ(Turn({"<|channel|>", "final", "<|constrain|>", "json", "<|message|>", "{}"}).shown,
            "{}");
}

TEST(ChatReply, KeepsTheMessagesOfAReplyApart) {
  Strings pieces;
  for (const char* channel : {"commentary", "analysis", "commentary to=python", "final"}) {
    pieces.insert(pieces.end(), {"<|start|>", "assistant", "<|channel|>", channel, "<|message|>",
                                 std::to_string(pieces.size() / 7), "<|end|>"});
  }
  pieces.erase(pieces.begin(), pieces.begin() + 2);  // which the prompt has
  EXPECT_THAT(Turn(pieces).parts(),
              ElementsAre("0\n\n<think>\n1\n\n2\n</think>\n\n3", "1\n\n2", "0\n\n3"));
}

TEST(ChatReply, NeverTakesUnfinishedReasoningForTheAnswer) {
  EXPECT_THAT(Turn({"Hm"}, {"<think>"}).parts(), ElementsAre("Hm", "Hm", ""));
  EXPECT_THAT(Turn({"<|channel|>", "analysis", "<|message|>", "a", "</think>", "b"}).parts(),
              ElementsAre("<think>\na</think>b", "a</think>b", ""));
}

TEST(ChatReply, RemembersNothingPastAStopString) {
  EXPECT_THAT(Turn(gpt_oss_reply, {}, {"ll", "final"}).parts(),
              ElementsAre("<think>\nHm.\n</think>\n\nHe", "Hm.", "He"));
  EXPECT_THAT(Turn(gemma_reply, {}, {"<channel|>"}).parts(),
              ElementsAre("<think>\nHm.", "Hm.", ""));
  EXPECT_EQ(Turn(gemma_reply, {}, {"</think>"}).shown, "<think>\nHm.\n");
}

TEST(ChatReply, ShowsWhatFollowsAHeaderWithoutEnd) {
  EXPECT_EQ(Turn({"<|channel|>", std::string(300, 'a'), "b"}).shown, "b");
}

TEST(ChatReply, GivesRealTemplatesTheAnswerAlone) {
  const auto next_prompt = [](const std::string& name, const Turn& turn) {
    const ChatTemplate chat(read_file(*test::outside_data("templates/" + name), 1 << 20), "", "",
                            name);
    const std::string text =
        chat.render(std::vector<Message>{{"user", "1st"}, turn.message, {"user", "2nd"}}).text;
    return text.substr(text.find("1st"), text.find("2nd") - text.find("1st"));
  };
  if (!test::outside_data("templates")) GTEST_SKIP() << "HEARTH_TEST_DATA has no templates";
  EXPECT_EQ(next_prompt("Qwen3.5-4B.jinja", Turn(qwen_reply, {"<think>"})),
            "1st<|im_end|>\n<|im_start|>assistant\nHello<|im_end|>\n<|im_start|>user\n");
  EXPECT_EQ(next_prompt("google-gemma-4-31B-it.jinja", Turn(gemma_reply)),
            "1st<turn|>\n<|turn>model\nHello<turn|>\n<|turn>user\n");
  EXPECT_EQ(next_prompt("openai-gpt-oss-120b.jinja", Turn(gpt_oss_reply)),
            "1st<|end|><|start|>assistant<|channel|>final<|message|>Hello<|end|><|start|>user<|"
            "message|>");
}

}  // namespace
}  // namespace hearth
