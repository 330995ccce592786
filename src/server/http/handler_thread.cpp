#include "server/http/handler_thread.h"

#include <new>
#include <system_error>

#include "base/strings.h"

namespace hearth::server {

HandlerThread::HandlerThread(EventLoop& loop, Owner& owner, const Route& route, Host& host,
                             HttpRequest request)
    : loop_(loop), owner_(owner), request_(std::move(request)) {
  try {
    thread_ = std::jthread([this, &route, &host] { run(route, host); });
  } catch (const std::system_error&) {
    throw Refusal(503, "the server cannot start another thread; try again shortly");
  }
}

void HandlerThread::run(const Route& route, Host& host) {
  try {
    route.handle(host, *this);
  } catch (const HungUp&) {
    result_.hung_up = true;
  } catch (const Refusal& refusal) {
    result_.refusal = refusal;
  } catch (const std::bad_alloc&) {
    result_.refusal.emplace(503, "the server is out of memory; try again shortly");
  } catch (const std::exception& error) {
    result_.refusal.emplace(500, printable(error.what(), 300));
  }
  loop_.post([this] { owner_.on_result(std::move(result_)); });
}

void HandlerThread::add_header(std::string_view name, std::string_view value) {
  headers_.emplace_back(name, value);
}

void HandlerThread::respond(int status, std::string_view content_type, std::string_view body) {
  add_header("Content-Type", content_type);
  result_.response = {status, std::exchange(headers_, {}), std::string(body)};
}

void HandlerThread::begin_stream(std::string_view content_type) {
  loop_.post([this, type = std::string(content_type)] { owner_.on_stream(type); });
}

void HandlerThread::write(std::string_view bytes) {
  constexpr size_t most_unsent = 64 << 10;
  {
    std::unique_lock lock(mutex_);
    acknowledged_.wait(lock, hang_up(), [&] { return unsent_bytes_ < most_unsent; });
    if (hang_up_.stop_requested()) throw HungUp();
    unsent_bytes_ += bytes.size();
  }
  loop_.post([this, piece = std::string(bytes)] {
    given_bytes_ += piece.size();
    owner_.on_piece(piece);
  });
}

void HandlerThread::acknowledge_pieces() {
  const std::lock_guard lock(mutex_);
  unsent_bytes_ -= std::exchange(given_bytes_, 0);
  acknowledged_.notify_one();
}

}  // namespace hearth::server
