// TypeScript checks names and types, so these rules are for what it lets through.
const rules = `
  array-callback-return eqeqeq for-direction no-async-promise-executor no-cond-assign
  no-constant-binary-expression no-constant-condition no-debugger no-dupe-else-if no-duplicate-case
  no-duplicate-imports no-empty no-eval no-fallthrough no-implied-eval no-invalid-regexp
  no-irregular-whitespace no-loss-of-precision no-new-func no-script-url no-self-assign
  no-self-compare no-shadow no-sparse-arrays no-template-curly-in-string no-throw-literal
  no-unreachable no-unsafe-finally no-unsafe-negation no-unsafe-optional-chaining
  no-unused-private-class-members no-unused-vars no-useless-assignment no-useless-catch
  no-useless-escape no-var prefer-const use-isnan valid-typeof`;

export default [
  { rules: Object.fromEntries(rules.trim().split(/\s+/).map((rule) => [rule, "error"])) },
];
