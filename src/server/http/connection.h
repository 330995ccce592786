#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "server/http/handler_thread.h"
#include "server/http/log_entry.h"
#include "server/http/request_reader.h"
#include "server/http/router.h"

namespace hearth::server {

/// One client's requests, answered in turn. Only the loop's thread uses it.
class Connection final : private Socket::Owner, private HandlerThread::Owner {
 public:
  /// What a server's connections share.
  struct Commons {
    EventLoop& loop;
    HttpLimits limits;
    Router router;
    std::function<void(std::string_view)> log;
    Host* host = nullptr;  // until the model is loaded
    bool draining = false;

    size_t connections = 0;
    size_t requests = 0;
    size_t body_bytes = 0;
  };

  /// `on_over` is posted to the loop once this may be destroyed.
  Connection(Commons& commons, Socket socket, std::function<void(Connection&)> on_over);

  /// Since when it has been of no use, unless it has a request under way.
  std::optional<Alarm::Clock::time_point> idle_since() const;
  /// Closes an idle one, to make room for another.
  void evict();
  /// Closes it as soon as no response is under way.
  void drain();
  /// Closes it now, which cancels its request. `mishap` is for the log.
  void close(std::string_view mishap);

 private:
  enum class Phase : uint8_t {
    Waiting,
    ReadingHead,
    ReadingBody,
    Handling,
    Sending,
    /// Closing a socket with unread input would reset it, and the client could lose its response.
    Discarding,
    Closed,
  };

  /// The request under way.
  struct Turn {
    explicit Turn(const HttpLimits& limits) : reader(limits) {}

    RequestReader reader;
    RequestHead head;
    const Route* route = nullptr;  // once it counts among the server's requests
    size_t counted_body_bytes = 0;
    std::optional<HandlerThread> handler;
    bool streams = false;
    bool is_routine = false;  // so it is not logged
    bool is_last = false;
    LogEntry entry;
  };

  void on_received(std::string_view bytes) override;
  void on_end_of_input() override;
  void on_sent() override;
  void on_broken() override;
  void on_stream(std::string_view content_type) override;
  void on_piece(std::string_view bytes) override;
  void on_result(HandlerThread::Result result) override;
  void on_deadline();

  void enter(Phase phase);
  void renew_patience();

  void use_input();
  void begin_turn();
  void read_head();
  void admit();
  void read_body();

  void refuse(const Refusal& refusal);
  void respond(HttpResponse response);
  void end_stream(bool whole);
  /// Adds the headers that all responses have, and settles whether this is the last.
  std::string head_of(HttpResponse& response);
  void send(std::string bytes);
  bool sends_body() const { return turn_->head.method != "HEAD"; }

  void after_response();
  void end_turn();
  void retire();

  Commons& commons_;
  Socket socket_;
  std::function<void(Connection&)> on_over_;
  Alarm deadline_;

  Phase phase_ = Phase::Waiting;
  Alarm::Clock::time_point phase_began_;
  std::string input_;
  bool input_ended_ = false;
  bool has_responded_ = false;
  std::optional<Turn> turn_;
};

}  // namespace hearth::server
