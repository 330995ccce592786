#include "text/jinja/parser.h"

#include "text/jinja/analysis.h"
#include "text/jinja/errors.h"
#include "text/jinja/expression_parser.h"

namespace hearth::jinja {
namespace {

class Parser {
 public:
  explicit Parser(std::string_view source) : in_(tokenize(source)) {}

  // Statements up to a tag named one of `ends`, whose name is left to read. With no `ends`, up to
  // the end of the template.
  Block block(std::initializer_list<std::string_view> ends) {
    in_.descend();
    Block result;
    while (!accept_end(ends)) result.statements.push_back(statement());
    in_.ascend();
    return result;
  }

 private:
  bool accept_end(std::initializer_list<std::string_view> ends) {
    if (in_.peek().kind == TokenKind::end) {
      if (ends.size() > 0) in_.fail_expecting(fmt::format("'{}'", *ends.begin()));
      return true;
    }
    for (const std::string_view end : ends) {
      if (in_.peek(1).spelling == end && in_.accept("{%")) return true;
    }
    return false;
  }

  // The end of an opening tag and the block after it.
  void add_body(Statement& statement, std::initializer_list<std::string_view> ends) {
    in_.accept(":");
    in_.expect("%}");
    statement.blocks.push_back(block(ends));
  }

  void add_last_body(Statement& statement, std::string_view end) {
    add_body(statement, {end});
    in_.expect(end);
  }

  Statement statement() {
    const Lexeme& opening = in_.take();
    Statement result{.kind = StatementKind::print, .line = opening.line};
    if (opening.kind == TokenKind::data) {
      result.expressions.push_back(
          {.kind = ExpressionKind::literal, .line = opening.line, .value = opening.value});
    } else if (opening.kind == TokenKind::begin_print) {
      result.expressions.push_back(in_.tuple());
      in_.expect("}}");
    } else {
      read_tag(result);
      in_.expect("%}");
    }
    return result;
  }

  void read_tag(Statement& statement) {
    const std::string tag = in_.expect_name();
    if (tag == "if") return read_if(statement);
    if (tag == "for") return read_for(statement);
    if (tag == "set") return read_set(statement);
    if (tag == "macro") return read_macro(statement);
    if (tag == "filter") {
      statement.kind = StatementKind::filter;
      statement.expressions.push_back(more_filters(in_.filter(captured())));
      add_last_body(statement, "endfilter");
    } else if (tag == "generation") {
      statement.kind = StatementKind::generation;
      add_last_body(statement, "endgeneration");
    } else if (tag == "break" || tag == "continue") {
      statement.kind = tag == "break" ? StatementKind::break_loop : StatementKind::continue_loop;
    } else {
      const bool is_closing = tag.starts_with("end") || tag == "else" || tag == "elif";
      throw LineError(statement.line, fmt::format("the tag '{}' is not {}", tag,
                                                  is_closing ? "expected here" : "supported"));
    }
  }

  void read_if(Statement& statement) {
    statement.kind = StatementKind::branch;
    do {
      statement.expressions.push_back(in_.tuple(&ExpressionParser::disjunction));
      add_body(statement, {"endif", "elif", "else"});
    } while (in_.accept("elif"));
    if (in_.accept("else")) add_body(statement, {"endif"});
    in_.expect("endif");
  }

  void read_for(Statement& statement) {
    statement.kind = StatementKind::loop;
    statement.expressions.push_back(in_.tuple(&ExpressionParser::target));
    in_.expect("in");
    statement.expressions.push_back(in_.tuple(&ExpressionParser::disjunction));
    if (in_.accept("if")) statement.expressions.push_back(in_.expression());
    if (in_.at("recursive")) throw LineError(statement.line, "a 'recursive' loop is not supported");
    add_body(statement, {"endfor", "else"});
    if (in_.accept("else")) add_body(statement, {"endfor"});
    statement.blocks.resize(2);
    in_.expect("endfor");
  }

  void read_set(Statement& statement) {
    statement.expressions.push_back(in_.tuple(&ExpressionParser::target_or_attribute));
    if (in_.accept("=")) {
      statement.kind = StatementKind::assign;
      statement.expressions.push_back(in_.tuple());
    } else {
      statement.kind = StatementKind::capture;
      statement.expressions.push_back(more_filters(captured()));
      add_last_body(statement, "endset");
    }
  }

  void read_macro(Statement& statement) {
    statement.kind = StatementKind::macro;
    auto& signature = statement.expressions;
    signature.push_back(in_.variable());
    in_.expect("(");
    while (!in_.accept(")")) {
      if (signature.size() > 1) in_.expect(",");
      const bool needs_default = !signature.back().operands.empty();
      signature.push_back(in_.variable());
      if (in_.accept("=")) {
        signature.back().operands.push_back(in_.expression());
      } else if (needs_default) {
        in_.fail_expecting("a default value");
      }
    }
    add_last_body(statement, "endmacro");
  }

  Expression captured() const {
    return {.kind = ExpressionKind::captured, .line = in_.peek().line};
  }

  Expression more_filters(Expression subject) {
    while (in_.accept("|")) subject = in_.filter(std::move(subject));
    return subject;
  }

  ExpressionParser in_;
};

}  // namespace

Block parse(std::string_view source) {
  Block program = Parser(source).block({});
  analyze(program);
  return program;
}

}  // namespace hearth::jinja
