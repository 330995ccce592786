#include <algorithm>

#include "base/strings.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/json_output.h"
#include "hub/stores.h"

namespace hearth::cli {
namespace {

using hub::LocalModel;

std::string describe_format(const LocalModel& model) {
  if (model.format.empty()) return "interrupted download";
  return model.format + (model.quant.empty() ? "" : " " + printable(model.quant)) +
         (model.complete ? "" : ", incomplete");
}

std::string as_table(const std::vector<LocalModel>& models) {
  struct Row {
    std::string name, size, format, store;
  };
  std::vector<Row> rows{{"NAME", "SIZE", "FORMAT", "STORE"}};
  for (const LocalModel& model : models) {
    rows.push_back({printable(model.name, 1024), format_bytes(model.size), describe_format(model),
                    std::string(hub::store_name(model.store))});
  }
  size_t name_width = 0;
  size_t format_width = 0;
  for (const Row& row : rows) {
    name_width = std::max(name_width, row.name.size());
    format_width = std::max(format_width, row.format.size());
  }
  std::string table;
  for (const Row& row : rows) {
    table += fmt::format("{:<{}}  {:>8}  {:<{}}  {}\n", row.name, name_width, row.size, row.format,
                         format_width, row.store);
  }
  return table;
}

// Two lists, so that a script can use whatever is in "models".
std::string as_json(const std::vector<LocalModel>& models) {
  std::vector<JsonObject> usable;
  std::vector<JsonObject> incomplete;
  for (const LocalModel& model : models) {
    (model.complete ? usable : incomplete)
        .push_back(JsonObject()
                       .add("name", model.name)
                       .add("bytes", model.size)
                       .add("format", model.format)
                       .add("quant", model.quant)
                       .add("store", hub::store_name(model.store))
                       .add("path", model.path.string()));
  }
  return JsonObject().add("models", usable).add("incomplete", incomplete).str() + "\n";
}

class List final : public Command {
 public:
  void declare(Arguments& arguments) override {
    arguments.flag("--json", json_, "Print one JSON object, with paths");
    arguments.footer(
        "Looks in the Hugging Face cache and in Ollama's and LM Studio's stores. The name of any\n"
        "complete model works as MODEL. What an interrupted download left is "
        "owner/repo:partial.\n\n"
        "Examples:\n"
        "  hearth list\n"
        "  hearth list --json | jq -r '.models[].path'");
  }

  void run() override {
    std::vector<LocalModel> models = hub::list_models();
    if (json_) return print(as_json(models));
    if (models.empty()) {
      return report("no models yet; try `hearth pull HuggingFaceTB/SmolLM2-135M-Instruct`");
    }
    print(as_table(models));
    const auto is_unfinished = [](const LocalModel& model) {
      return !model.complete && model.store == hub::Store::HuggingFace;
    };
    if (std::ranges::any_of(models, is_unfinished)) {
      report("pull a model again to finish it, or free the space with `hearth rm NAME`");
    }
  }

 private:
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_list() {
  return std::make_unique<List>();
}

}  // namespace hearth::cli
