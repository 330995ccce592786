#include "server/http/connection.h"

#include <algorithm>
#include <new>

#include "base/strings.h"

namespace hearth::server {
namespace {

constexpr std::string_view client_hung_up = "the client hung up";

}  // namespace

Connection::Connection(Commons& commons, Socket socket, std::function<void(Connection&)> on_over)
    : commons_(commons),
      socket_(std::move(socket)),
      on_over_(std::move(on_over)),
      deadline_(commons.loop, [this] { on_deadline(); }) {
  socket_.set_owner(*this);
  socket_.receive();
  enter(Phase::Waiting);
  ++commons_.connections;
}

std::optional<Alarm::Clock::time_point> Connection::idle_since() const {
  if (phase_ == Phase::Waiting || phase_ == Phase::ReadingHead || phase_ == Phase::Discarding)
    return phase_began_;
  return std::nullopt;
}

void Connection::evict() {
  if (phase_ == Phase::Waiting && !has_responded_) begin_turn();
  if (turn_) refuse(Refusal(503, "the server has too many connections; try again shortly"));
  close("evicted");
}

void Connection::drain() {
  if (phase_ == Phase::Waiting || phase_ == Phase::Discarding) close({});
  if (phase_ == Phase::ReadingHead || phase_ == Phase::ReadingBody)
    refuse(Refusal(503, "the server is shutting down"));
}

void Connection::close(std::string_view mishap) {
  if (phase_ == Phase::Closed) return;
  enter(Phase::Closed);
  socket_.close();
  --commons_.connections;
  if (turn_ && turn_->entry.mishap.empty()) turn_->entry.mishap = mishap;
  if (turn_ && turn_->handler) return turn_->handler->signal_hang_up();
  retire();
}

void Connection::retire() {
  end_turn();
  commons_.loop.post([this, on_over = on_over_] { on_over(*this); });
}

void Connection::enter(Phase phase) {
  phase_ = phase;
  phase_began_ = Alarm::Clock::now();
  if (phase == Phase::Handling || phase == Phase::Closed) return deadline_.cancel();
  const HttpLimits& limits = commons_.limits;
  deadline_.set(phase_began_ + (phase == Phase::Waiting ? limits.idle : limits.patience));
}

void Connection::renew_patience() {
  deadline_.set(Alarm::Clock::now() + commons_.limits.patience);
}

void Connection::on_deadline() {
  if (phase_ == Phase::ReadingHead || phase_ == Phase::ReadingBody)
    return refuse(Refusal(408, "the request came too slowly"));
  close("the client stopped reading");
}

// Reading

void Connection::on_received(std::string_view bytes) {
  if (phase_ != Phase::Discarding) input_ += bytes;
  use_input();
}

// A client that has only closed its sending side looks the same as one that has gone. So its
// request is cancelled, but it is still sent an answer that needs no waiting.
void Connection::on_end_of_input() {
  input_ended_ = true;
  if (phase_ == Phase::Handling) return turn_->handler->signal_hang_up();
  if (phase_ != Phase::Sending) close(client_hung_up);
}

void Connection::on_broken() {
  // Clients hang up on a stream's last event, without waiting for the end of the body.
  close(phase_ == Phase::Sending && turn_->streams ? "" : client_hung_up);
}

void Connection::use_input() {
  try {
    if (phase_ == Phase::Waiting) {
      input_.erase(0, input_.find_first_not_of("\r\n"));
      if (!input_.empty()) begin_turn();
    }
    if (phase_ == Phase::ReadingHead) read_head();
    if (phase_ == Phase::ReadingBody) read_body();
  } catch (const Refusal& refusal) {
    refuse(refusal);
  } catch (const std::bad_alloc&) {
    refuse(Refusal(503, "the server is out of memory; try again shortly"));
  }
  // Reading goes on during a response, for that is how a hang-up shows. Only a client that is far
  // ahead with its next requests is made to wait.
  if (!input_ended_ && input_.size() <= commons_.limits.head_bytes) socket_.receive();
}

void Connection::begin_turn() {
  turn_.emplace(commons_.limits);
  enter(Phase::ReadingHead);
}

void Connection::read_head() {
  if (!turn_->reader.read_head(input_)) return;
  turn_->head = turn_->reader.head();
  if (turn_->head.method == "OPTIONS") return respond(commons_.router.options(turn_->head));
  admit();
  enter(Phase::ReadingBody);
  const bool awaits_leave =
      turn_->head.is_http_1_1 &&
      lowercase_ascii(turn_->head.header("expect").value_or("")) == "100-continue";
  if (awaits_leave && !turn_->reader.is_whole()) socket_.send("HTTP/1.1 100 Continue\r\n\r\n");
}

void Connection::admit() {
  const Route& route = commons_.router.route(turn_->head);
  if (commons_.host == nullptr) throw Refusal(503, "the model is loading; try again shortly");
  if (commons_.requests >= commons_.limits.requests)
    throw Refusal(503, "the server is busy with all the requests that it takes; try again shortly");
  turn_->route = &route;
  ++commons_.requests;
}

void Connection::read_body() {
  const HttpLimits& limits = commons_.limits;
  const bool is_whole = turn_->reader.read_body(input_);
  const size_t added = turn_->reader.body_bytes() - turn_->counted_body_bytes;
  if (commons_.body_bytes + added > limits.all_body_bytes)
    throw Refusal(503, "the server has no room for another large request; try again shortly");
  commons_.body_bytes += added;
  turn_->counted_body_bytes += added;

  if (!is_whole) {
    const std::chrono::microseconds earned(added * 1'000'000 / limits.body_bytes_a_second);
    deadline_.set(std::min(deadline_.time() + earned, Alarm::Clock::now() + limits.patience));
    return;
  }
  HttpRequest request = commons_.router.request_of(turn_->head);
  request.body = turn_->reader.take_body();
  HandlerThread::Owner& owner = *this;
  turn_->handler.emplace(commons_.loop, owner, *turn_->route, *commons_.host, std::move(request));
  enter(Phase::Handling);
}

// Responding

void Connection::on_stream(std::string_view content_type) {
  if (phase_ == Phase::Closed) return;
  turn_->streams = true;
  HttpResponse response{.headers = {{"Content-Type", std::string(content_type)},
                                    {"Cache-Control", "no-cache"},
                                    {"X-Accel-Buffering", "no"}}};
  if (turn_->head.is_http_1_1) response.headers.emplace_back("Transfer-Encoding", "chunked");
  turn_->is_last = !turn_->head.is_http_1_1;  // which has no other way to end such a body
  send(head_of(response));
}

void Connection::on_piece(std::string_view bytes) {
  if (phase_ == Phase::Closed) return;
  if (bytes.empty() || !sends_body()) return turn_->handler->acknowledge_pieces();
  send(turn_->head.is_http_1_1 ? fmt::format("{:x}\r\n{}\r\n", bytes.size(), bytes)
                               : std::string(bytes));
}

void Connection::on_result(HandlerThread::Result result) {
  turn_->handler.reset();
  turn_->entry.remark = std::move(result.remark);
  turn_->is_routine = result.is_routine && !result.refusal;
  if (phase_ == Phase::Closed) {
    if (turn_->streams && !result.hung_up && turn_->entry.mishap == client_hung_up)
      turn_->entry.mishap = {};  // it had its last event
    return retire();
  }
  if (result.hung_up) return close(client_hung_up);
  if (turn_->streams) return end_stream(/*whole=*/!result.refusal);
  if (result.refusal) return refuse(*result.refusal);
  if (!result.response) return refuse(Refusal(500, "the server made no response"));
  try {
    respond(std::move(*result.response));
  } catch (const std::bad_alloc&) {
    close("out of memory");
  }
}

void Connection::refuse(const Refusal& refusal) {
  if (phase_ == Phase::ReadingHead) turn_->head = turn_->reader.head();
  // What follows a head that was not accepted cannot be trusted to begin a request.
  if (phase_ == Phase::ReadingHead && refusal.status == 400) turn_->is_last = true;
  respond(commons_.router.refusal(turn_->head, refusal));
}

void Connection::respond(HttpResponse response) {
  if (response.status != 204)
    response.headers.emplace_back("Content-Length", std::to_string(response.body.size()));
  std::string bytes = head_of(response);
  if (sends_body()) bytes += response.body;
  enter(Phase::Sending);
  send(std::move(bytes));
}

void Connection::end_stream(bool whole) {
  enter(Phase::Sending);
  if (!whole) {
    // Without its last chunk, the client can tell that the body is cut short.
    turn_->is_last = true;
    turn_->entry.mishap = "it failed midway";
  } else if (turn_->head.is_http_1_1 && sends_body()) {
    send("0\r\n\r\n");
  }
  if (!socket_.is_sending()) after_response();
}

std::string Connection::head_of(HttpResponse& response) {
  turn_->entry.status = response.status;
  turn_->is_last |= !turn_->head.keeps_alive || !turn_->reader.is_whole() || commons_.draining;
  response.headers.emplace_back("Connection", turn_->is_last ? "close" : "keep-alive");
  for (auto& header : commons_.router.common_headers(turn_->head))
    response.headers.push_back(std::move(header));
  has_responded_ = true;
  return response.head();
}

void Connection::send(std::string bytes) {
  if (!socket_.is_sending()) renew_patience();
  socket_.send(std::move(bytes));
}

void Connection::on_sent() {
  if (phase_ != Phase::Handling && phase_ != Phase::Sending) return;
  if (socket_.is_sending()) return renew_patience();
  if (phase_ == Phase::Sending) return after_response();
  deadline_.cancel();
  turn_->handler->acknowledge_pieces();
}

void Connection::after_response() {
  const bool is_last = turn_->is_last;
  end_turn();
  if (input_ended_ || commons_.draining) return close({});
  if (is_last) {
    socket_.end_output();
    input_.clear();
  }
  enter(is_last ? Phase::Discarding : Phase::Waiting);
  use_input();
}

void Connection::end_turn() {
  if (!turn_) return;
  if (turn_->route != nullptr) --commons_.requests;
  commons_.body_bytes -= turn_->counted_body_bytes;
  if (!turn_->is_routine) commons_.log(turn_->entry.line(socket_.peer_address(), turn_->head));
  turn_.reset();
}

}  // namespace hearth::server
