#include "text/jinja/interpreter.h"

#include "text/jinja/analysis.h"
#include "text/jinja/errors.h"
#include "text/jinja/loop.h"
#include "text/jinja/print.h"

namespace hearth::jinja {
namespace {

// The variables of the template, of one turn of a loop, or of one call of a macro.
class Scope {
 public:
  explicit Scope(const Scope* outer) : outer_(outer) {}
  Scope(const Scope* outer, const Block& block) : outer_(outer) {
    for (const std::string& name : block.locals) set(name, Value::undefined(Value::string(name)));
  }

  const Value* find(std::string_view name) const {
    for (const Scope* scope = this; scope; scope = scope->outer_) {
      if (const auto index = scope->position(name)) return &scope->variables_[*index].value;
    }
    return nullptr;
  }

  void set(std::string_view name, Value value) {
    if (const auto index = position(name)) {
      variables_[*index].value = std::move(value);
    } else {
      memory_.add(sizeof(Arguments::Keyword));
      if (variables_.empty()) variables_.reserve(4);
      variables_.push_back({name, std::move(value)});
    }
  }

  // For a macro, which can outlive the scope that defined it.
  std::weak_ptr<const Scope*> handle() {
    if (!handle_) handle_ = std::make_shared<const Scope*>(this);
    return handle_;
  }

 private:
  std::optional<size_t> position(std::string_view name) const {
    Budget::spend(variables_.size() / 8);
    for (size_t i = 0; i < variables_.size(); ++i) {
      if (variables_[i].name == name) return i;
    }
    return std::nullopt;
  }

  const Scope* outer_;
  std::vector<Arguments::Keyword> variables_;
  std::shared_ptr<const Scope*> handle_;
  Reservation memory_;
};

// How a statement ended.
enum class Flow : uint8_t { normal, break_loop, continue_loop };

class Interpreter {
 public:
  Interpreter(const Dict& globals, std::chrono::system_clock::time_point now)
      : globals_(globals), now_(now) {}

  int line() const { return line_; }

  Flow run_in_new_scope(const Block& block, const Scope* outer, Text& out) {
    Scope scope(outer, block);
    return run(block, scope, out);
  }

 private:
  Flow run(const Block& block, Scope& scope, Text& out) {
    for (const Statement& statement : block.statements) {
      if (const Flow flow = run(statement, scope, out); flow != Flow::normal) return flow;
    }
    return Flow::normal;
  }

  Flow run(const Statement& statement, Scope& scope, Text& out) {
    line_ = statement.line;
    const Recursion level;
    const auto& expressions = statement.expressions;
    switch (statement.kind) {
      case StatementKind::print:
        print(out, evaluate(expressions[0], scope));
        break;
      case StatementKind::assign:
        assign(expressions[0], evaluate(expressions[1], scope), scope);
        break;
      case StatementKind::macro:
        define_macro(statement, scope);
        break;
      case StatementKind::branch:
        for (size_t i = 0; i < statement.blocks.size(); ++i) {
          if (i == expressions.size() || holds(expressions[i], scope))
            return run(statement.blocks[i], scope, out);
        }
        break;
      case StatementKind::loop:
        return run_loop(statement, scope, out);
      case StatementKind::capture:
      case StatementKind::filter:
        return run_capture(statement, scope, out);
      case StatementKind::generation:
        return run_in_new_scope(statement.blocks[0], &scope, out);
      case StatementKind::break_loop:
        return Flow::break_loop;
      case StatementKind::continue_loop:
        return Flow::continue_loop;
    }
    return Flow::normal;
  }

  Value start_loop(const Statement& statement, const Scope& scope) {
    const Value items = evaluate(statement.expressions[1], scope);
    const bool has_condition = statement.expressions.size() > 2;
    auto next = [this, &statement, &scope, has_condition, source = Iterator(items)]() mutable {
      while (true) {
        std::optional<Value> item = source.next();
        if (!item || !has_condition) return item;
        Scope trial(&scope);
        assign(statement.expressions[0], *item, trial);
        if (holds(statement.expressions[2], trial)) return item;
      }
    };
    std::optional<size_t> length;
    if (!has_condition && !items.is(Kind::generator)) length = items.size();
    return {Kind::loop, std::make_shared<Loop>(std::move(next), length)};
  }

  Flow run_loop(const Statement& statement, Scope& scope, Text& out) {
    const Value variable = start_loop(statement, scope);
    const auto end = [](Loop* loop) { loop->clear(); };
    const std::unique_ptr<Loop, decltype(end)> loop(&variable.as<Loop>(), end);
    bool finished_a_turn = false;  // Jinja runs `else` unless some turn reached the end of the body
    while (loop->advance()) {
      Budget::spend(2);
      Scope turn(&scope, statement.blocks[0]);
      turn.set("loop", variable);
      assign(statement.expressions[0], loop->current(), turn);
      const Flow flow = run(statement.blocks[0], turn, out);
      if (flow == Flow::break_loop) break;
      finished_a_turn = finished_a_turn || flow == Flow::normal;
    }
    return finished_a_turn ? Flow::normal : run_in_new_scope(statement.blocks[1], &scope, out);
  }

  Flow run_capture(const Statement& statement, Scope& scope, Text& out) {
    Scope inner(&scope, statement.blocks[0]);
    Text text;
    if (const Flow flow = run(statement.blocks[0], inner, text); flow != Flow::normal) return flow;
    inner.set(captured_name, Value::string(std::move(text)));
    const Value result = evaluate(statement.expressions.back(), inner);
    if (statement.kind == StatementKind::filter) {
      out.append(result.text());
    } else {
      assign(statement.expressions[0], result, scope);
    }
    return Flow::normal;
  }

  void assign(const Expression& target, const Value& value, Scope& scope) {
    if (target.kind == ExpressionKind::variable) return scope.set(target.name, value);
    if (target.kind == ExpressionKind::attribute) {
      const Value object = evaluate(target.operands[0], scope);
      if (!object.is(Kind::name_space)) object.fail_as_not("a namespace to assign to");
      Budget::retain(object.object());
      return object.as<Dict>().set(target.value, value);
    }
    const Values parts = elements(value);
    if (parts.size() != target.operands.size())
      fail("cannot unpack {} values into {}", parts.size(), target.operands.size());
    for (size_t i = 0; i < parts.size(); ++i) assign(target.operands[i], parts[i], scope);
  }

  void define_macro(const Statement& macro, Scope& scope) {
    auto call = [this, &macro, handle = scope.handle()](const Arguments& arguments) {
      const auto outer = handle.lock();
      if (!outer) fail("calling a macro outside the block that defines it is not supported");
      Scope inner(*outer, macro.blocks[0]);
      bind_parameters(std::span(macro.expressions).subspan(1), arguments, inner);
      Text text;
      run(macro.blocks[0], inner, text);
      return Value::string(std::move(text));
    };
    scope.set(macro.expressions[0].name, make_callable(std::move(call)));
  }

  void bind_parameters(std::span<const Expression> parameters, const Arguments& arguments,
                       Scope& scope) {
    std::vector<const Expression*> missing;
    for (size_t i = 0; i < parameters.size(); ++i) {
      Budget::spend(1 + arguments.keywords.size());
      const Value* given = nullptr;
      for (const auto& [name, value] : arguments.keywords) {
        if (name == parameters[i].name) given = &value;
      }
      if (i < arguments.positional.size()) given = &arguments.positional[i];
      scope.set(parameters[i].name, given ? *given : Value::undefined(parameters[i].value));
      if (!given) missing.push_back(&parameters[i]);
    }
    if (parameters.size() - missing.size() <
        arguments.positional.size() + arguments.keywords.size())
      fail("the macro '{}' got an argument that it does not take", arguments.callee);
    for (const Expression* parameter : missing) {
      if (!parameter->operands.empty())
        scope.set(parameter->name, evaluate(parameter->operands[0], scope));
    }
  }

  bool holds(const Expression& condition, const Scope& scope) {
    return evaluate(condition, scope).is_true();
  }

  Value evaluate(const Expression& expression, const Scope& scope) {
    const Recursion level;
    const auto& operands = expression.operands;
    switch (expression.kind) {
      case ExpressionKind::literal:
        return expression.value;
      case ExpressionKind::variable:
        return look_up(expression, scope);
      case ExpressionKind::captured:
        return *scope.find(captured_name);
      case ExpressionKind::list:
      case ExpressionKind::tuple:
      case ExpressionKind::dict:
      case ExpressionKind::slice:
        return build(expression, scope);
      case ExpressionKind::call:
        return call(expression, scope);
      case ExpressionKind::comparison:
        return Value::boolean(compare_chain(expression, scope));
      case ExpressionKind::conditional:
        return evaluate(operands[holds(operands[1], scope) ? 0 : 2], scope);
      default:
        return apply(expression, evaluate(operands[0], scope), scope);
    }
  }

  // The expressions that begin by evaluating their first operand.
  Value apply(const Expression& expression, const Value& first, const Scope& scope) {
    line_ = expression.line;
    switch (expression.kind) {
      case ExpressionKind::attribute:
        return get_attribute(first, expression.value);
      case ExpressionKind::item:
        return get_item(first, last_operand(expression, scope));
      case ExpressionKind::binary:
        return expression.apply(first, last_operand(expression, scope));
      case ExpressionKind::negate:
        return negate(first);
      case ExpressionKind::identity:
        return negate(negate(first));
      case ExpressionKind::logical_not:
        return Value::boolean(!first.is_true());
      case ExpressionKind::logical_and:
        return first.is_true() ? last_operand(expression, scope) : first;
      case ExpressionKind::logical_or:
        return first.is_true() ? first : last_operand(expression, scope);
      default:
        if (!expression.builtin) fail_on_unknown_builtin(expression);
        return expression.builtin(first, arguments_of(expression, expression.name, scope));
    }
  }

  Value last_operand(const Expression& expression, const Scope& scope) {
    Value result = evaluate(expression.operands.back(), scope);
    line_ = expression.line;
    return result;
  }

  Value look_up(const Expression& variable, const Scope& scope) const {
    if (const Value* value = scope.find(variable.name)) return *value;
    if (const Value* value = globals_.find(variable.value)) return *value;
    return find_function(variable.name, now_).value_or(Value::undefined(variable.value));
  }

  // The expressions that evaluate all their operands and make a new value of them.
  Value build(const Expression& expression, const Scope& scope) {
    Reservation memory;
    memory.add(expression.operands.size() * sizeof(Value));
    Values parts;
    for (const Expression& operand : expression.operands) push(parts, evaluate(operand, scope));
    line_ = expression.line;
    if (expression.kind == ExpressionKind::list) return Value::list(std::move(parts));
    if (expression.kind == ExpressionKind::tuple)
      return Value::sequence(Kind::tuple, std::move(parts));
    if (expression.kind == ExpressionKind::slice)
      return get_slice(parts[0], parts[1], parts[2], parts[3]);
    Value dict = Value::mapping();
    for (size_t i = 0; i < parts.size(); i += 2) dict.as<Dict>().set(parts[i], parts[i + 1]);
    return dict;
  }

  bool compare_chain(const Expression& chain, const Scope& scope) {
    Value left = evaluate(chain.operands[0], scope);
    for (const Expression& operand : std::span(chain.operands).subspan(1)) {
      Value right = evaluate(operand, scope);
      line_ = chain.line;
      if (!operand.compared_by(left, right).is_true()) return false;
      left = std::move(right);
    }
    return true;
  }

  Arguments arguments_of(const Expression& call, std::string_view callee, const Scope& scope) {
    Arguments arguments{callee};
    for (const Expression& operand : std::span(call.operands).subspan(1)) {
      if (operand.keyword.empty()) {
        push(arguments.positional, evaluate(operand, scope));
      } else {
        arguments.keywords.push_back({operand.keyword, evaluate(operand, scope)});
      }
    }
    line_ = call.line;
    return arguments;
  }

  Value call(const Expression& expression, const Scope& scope) {
    const Expression& callee = expression.operands[0];
    const bool is_method = callee.kind == ExpressionKind::attribute;
    Value function = evaluate(is_method ? callee.operands[0] : callee, scope);
    const Arguments arguments = arguments_of(expression, callee.name, scope);
    if (is_method) {
      const Builtin mutator = function.is(Kind::list) ? find_list_mutator(callee.name) : nullptr;
      if (mutator) return mutator(function, arguments);
      const Value self = std::exchange(function, get_attribute(function, callee.value));
      if (function.is(Kind::undefined))
        fail("the method '{}' of {} is not supported", callee.name, self.type_name());
    }
    if (!function.is(Kind::callable)) function.fail_as_not("something to call");
    return function.as<Callable>().call(arguments);
  }

  static constexpr std::string_view captured_name = "<captured>";

  const Dict& globals_;
  std::chrono::system_clock::time_point now_;
  int line_ = 1;
};

}  // namespace

Prompt render(const Block& program, const Dict& variables,
              std::chrono::system_clock::time_point now) {
  Interpreter interpreter(variables, now);
  Text out;
  try {
    interpreter.run_in_new_scope(program, nullptr, out);
  } catch (const Raised&) {
    throw;
  } catch (const LineError&) {
    throw;
  } catch (const Error& error) {
    throw LineError(interpreter.line(), error.what());
  }
  return to_prompt(out);
}

}  // namespace hearth::jinja
