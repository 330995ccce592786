#include <bit>

#include <openssl/evp.h>

#include "server/protocols/openai.h"
#include "server/protocols/reading.h"
#include "server/protocols/writing.h"

namespace hearth::server::protocols::openai {
namespace {

std::string base64_of(std::span<const float> vector) {
  static_assert(std::endian::native == std::endian::little);
  std::string text((vector.size_bytes() + 2) / 3 * 4 + 1, '\0');
  text.resize(EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()),
                              reinterpret_cast<const unsigned char*>(vector.data()),
                              static_cast<int>(vector.size_bytes())));
  return text;
}

}  // namespace

void embeddings(Host& host, Exchange& exchange, const Field& body) {
  const Field format = body["encoding_format"];
  forbid_stray_images(body, embeds_only_text);
  const bool packed = format && format.one_of({"float", "base64"}) == "base64";
  const Embeddings result = host.embeddings().embed(
      {read_texts(body["input"]), body["dimensions"].find_integer()}, exchange.hang_up());
  Json data = Json::array();
  for (const std::vector<float>& vector : result.vectors) {
    data.push_back({{"object", "embedding"},
                    {"index", data.size()},
                    {"embedding", packed ? Json(base64_of(vector)) : Json(vector)}});
  }
  respond_json(exchange,
               {{"object", "list"},
                {"data", std::move(data)},
                {"model", host.embeddings().card().name},
                {"usage", {{"prompt_tokens", result.tokens}, {"total_tokens", result.tokens}}}});
}

}  // namespace hearth::server::protocols::openai
