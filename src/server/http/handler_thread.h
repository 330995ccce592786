#pragma once

#include <condition_variable>
#include <mutex>
#include <optional>
#include <thread>

#include "server/http/event_loop.h"
#include "server/http/message.h"
#include "server/routes.h"

namespace hearth::server {

/// Runs a route's handler, which may block, and passes what it writes to the loop's thread.
class HandlerThread final : private Exchange {
 public:
  struct Result {
    std::optional<HttpResponse> response;
    std::optional<Refusal> refusal;  // which any failure becomes
    bool hung_up = false;
    bool is_routine = false;
    std::string remark;
  };

  /// It is called on the loop's thread, and must outlive the last call.
  class Owner {
   public:
    virtual void on_stream(std::string_view content_type) = 0;
    virtual void on_piece(std::string_view bytes) = 0;
    /// The last call.
    virtual void on_result(Result result) = 0;

   protected:
    ~Owner() = default;
  };

  /// Throws a Refusal if no thread can be had.
  HandlerThread(EventLoop& loop, Owner& owner, const Route& route, Host& host, HttpRequest request);

  void signal_hang_up() { hang_up_.request_stop(); }
  /// Says that every piece that the owner was given has been sent.
  void acknowledge_pieces();

 private:
  const HttpRequest& request() const override { return request_; }
  std::stop_token hang_up() const override { return hang_up_.get_token(); }
  void add_header(std::string_view name, std::string_view value) override;
  void keep_out_of_log() override { result_.is_routine = true; }
  void respond(int status, std::string_view content_type, std::string_view body) override;
  void begin_stream(std::string_view content_type) override;
  void write(std::string_view bytes) override;
  void remark(std::string_view text) override { result_.remark = text; }

  void run(const Route& route, Host& host);

  EventLoop& loop_;
  Owner& owner_;
  const HttpRequest request_;
  std::stop_source hang_up_;
  Result result_;
  Headers headers_;

  std::mutex mutex_;
  std::condition_variable_any acknowledged_;
  size_t unsent_bytes_ = 0;
  size_t given_bytes_ = 0;  // of those, how many the owner has; only the loop's thread uses it

  std::jthread thread_;  // last, so that it is joined first
};

}  // namespace hearth::server
