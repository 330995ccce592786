#include "text/jinja/analysis.h"

#include <unordered_set>

#include "text/jinja/errors.h"

namespace hearth::jinja {
namespace {

// One scope: the template, or the body of a loop, a macro or a capturing block. `if` is no scope.
class ScopeAnalysis {
 public:
  ScopeAnalysis(Block& block, const ScopeAnalysis* outer) : block_(block), outer_(outer) {
    if (!outer) return;
    in_macro_ = outer->in_macro_;
    in_loop_ = outer->in_loop_;
    has_loop_variable_ = outer->has_loop_variable_;
  }

  // Inner scopes come last, because they depend on every name that this one mentions.
  void run() {
    visit(block_, false);
    for (Statement* statement : inner_) enter(*statement);
  }

 private:
  bool mentions(std::string_view name) const {
    return names_.contains(name) || (outer_ && outer_->mentions(name));
  }

  void read(const Expression& expression, bool guarded) {
    const std::string& name = expression.name;
    if (expression.kind == ExpressionKind::variable) {
      const bool is_implicit = name == "varargs" || name == "kwargs" || name == "caller";
      if (in_macro_ && is_implicit && !mentions(name))
        throw LineError(expression.line, fmt::format("'{}' in a macro is not supported", name));
      names_.insert(name);
    }
    const bool needs_builtin =
        expression.kind == ExpressionKind::filter || expression.kind == ExpressionKind::test;
    if (needs_builtin && !expression.builtin && !guarded) fail_on_unknown_builtin(expression);
    for (const Expression& operand : expression.operands)
      read(operand, guarded || expression.kind == ExpressionKind::conditional);
  }

  // A name whose first mention anywhere is a sure assignment never refers to a global.
  void write(const Expression& target, bool guarded) {
    if (target.kind == ExpressionKind::attribute) return read(target, guarded);
    for (const Expression& part : target.operands) write(part, guarded);
    if (target.kind != ExpressionKind::variable) return;
    if (target.name == "loop" && has_loop_variable_)
      throw LineError(target.line, "'loop' cannot be assigned inside a loop");
    if (!guarded && !mentions(target.name)) block_.locals.push_back(target.name);
    names_.insert(target.name);
  }

  void visit(Block& block, bool guarded) {
    for (Statement& statement : block.statements) visit(statement, guarded);
  }

  void visit(Statement& statement, bool guarded) {
    const auto& expressions = statement.expressions;
    switch (statement.kind) {
      case StatementKind::print:
        return read(expressions[0], guarded);
      case StatementKind::assign:
        read(expressions[1], guarded);
        return write(expressions[0], guarded);
      case StatementKind::branch:
        for (const Expression& condition : expressions) read(condition, true);
        for (Block& block : statement.blocks) visit(block, true);
        return;
      case StatementKind::break_loop:
      case StatementKind::continue_loop:
        if (!in_loop_) throw LineError(statement.line, "'break' and 'continue' need a loop");
        return;
      case StatementKind::loop:
        read(expressions[1], guarded);
        break;
      case StatementKind::capture:
      case StatementKind::macro:
        write(expressions[0], guarded);
        break;
      case StatementKind::filter:
        read(expressions[0], false);
        break;
      case StatementKind::generation:
        break;
    }
    inner_.push_back(&statement);
  }

  void enter(Statement& statement) const {
    const auto& expressions = statement.expressions;
    ScopeAnalysis body(statement.blocks[0], this);
    if (statement.kind == StatementKind::loop) {
      body.in_loop_ = body.has_loop_variable_ = true;
      body.write(expressions[0], true);
      if (expressions.size() > 2)
        ScopeAnalysis(statement.blocks[0], &body).read(expressions[2], false);
      ScopeAnalysis(statement.blocks[1], this).run();
    } else if (statement.kind == StatementKind::macro) {
      body.in_macro_ = true;
      body.in_loop_ = false;
      body.declare(std::span(expressions).subspan(1));
    } else if (statement.kind == StatementKind::generation) {
      body.in_loop_ = false;
    }
    body.run();
    if (statement.kind == StatementKind::capture) body.read(expressions[1], false);
  }

  void declare(std::span<const Expression> parameters) {
    for (const Expression& parameter : parameters) {
      if (!names_.insert(parameter.name).second)
        throw LineError(parameter.line,
                        fmt::format("the parameter '{}' is repeated", parameter.name));
    }
    for (const Expression& parameter : parameters) read(parameter, false);
  }

  Block& block_;
  const ScopeAnalysis* outer_;
  bool in_macro_ = false;
  bool in_loop_ = false;
  bool has_loop_variable_ = false;
  std::unordered_set<std::string_view> names_;
  std::vector<Statement*> inner_;
};

}  // namespace

void analyze(Block& program) {
  ScopeAnalysis(program, nullptr).run();
}

void fail_on_unknown_builtin(const Expression& expression) {
  const std::string_view what = expression.kind == ExpressionKind::filter ? "filter" : "test";
  throw LineError(expression.line,
                  fmt::format("the {} '{}' is not supported", what, expression.name));
}

}  // namespace hearth::jinja
