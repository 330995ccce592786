#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "server/exchange.h"
#include "server/hosting/host.h"

namespace hearth::server::protocols {

struct ListedModel {
  enum class Use : uint8_t { Loaded, Embeds, Installed };

  ModelCard card;
  Use use;
};

/// The loaded model, the one for embeddings, and then the others that could be loaded. Those are
/// for clients that have the key, if there is one.
std::vector<ListedModel> listed_models(Host& host, const HttpRequest& request);
/// Any name that is not on that list is the loaded model's.
ListedModel model_named(Host& host, const HttpRequest& request, std::string_view name);

// OpenAI and Anthropic share these paths, and each one's clients get its own shape.
void list_models(Host& host, Exchange& exchange);
void get_model(Host& host, Exchange& exchange);

}  // namespace hearth::server::protocols
