#include "compute/host_errands.h"

#include "compute/host.h"
#include "compute/mailbox.h"

namespace hearth {

class HostErrands::Prepared final : public HandOff {
 public:
  Prepared(HostErrands& owner, Errand errand)
      : owner_(owner),
        errand_(std::move(errand)),
        memory_(MailboxLayout(errand_).bytes),
        mailbox_(errand_, memory_.data()) {}

  void send() override {
    owner_.enqueue_([this] { serve(); });
  }

  void receive() override {
    owner_.enqueue_([this] { deliver(); });
  }

 private:
  void serve() {
    answered_ = 0;
    if (owner_.failure_) return;
    for (int i = 0; const Parcel& parcel : errand_.parcels)
      std::copy_n(host(parcel.start), parcel.bytes, mailbox_.parcel_room(i++));
    try {
      answered_ = mailbox_.serve_in_time();
    } catch (...) {
      owner_.failure_ = std::current_exception();
    }
  }

  void deliver() const {
    if (errand_.awaited && *host(errand_.awaited) == 0) return;
    for (int slot = 0; slot < answered_; ++slot) {
      std::copy_n(mailbox_.row_room(slot), errand_.answer.width,
                  host(errand_.answer, mailbox_.row_numbers()[slot]));
    }
  }

  HostErrands& owner_;
  Errand errand_;
  Pages memory_;
  Mailbox mailbox_;
  int answered_ = 0;
};

std::unique_ptr<HandOff> HostErrands::prepare(Errand errand) {
  return std::make_unique<Prepared>(*this, std::move(errand));
}

void HostErrands::report() {
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

}  // namespace hearth
