#include "peer_list.h"

#include <gausskl/gausskl.hpp>

#include <map>
#include <span>
#include <stdexcept>

// The linker marks the ends of the section that GAUSSKL_PEER fills.
extern const gausskl::bench::Peer first_peer[] asm("__start_gausskl_peers");
extern const gausskl::bench::Peer end_of_peers[] asm("__stop_gausskl_peers");

namespace gausskl::bench {

std::vector<const Peer*> active_peers() {
  std::vector<const Peer*> peers;
  for (const Peer& peer : std::span(+first_peer, +end_of_peers)) {
    if (std::string_view(peer.isa) == active_isa()) peers.push_back(&peer);
  }
  return peers;
}

std::string name_of(const Peer& peer, const char* variant) {
  return std::string(peer.name) + variant + " (" + peer.compiler + ")";
}

Spread spread_of(int32_t form) {
  static const std::map<int32_t, Spread> spreads{
      {GAUSSKL_VARIANCE, Spread::variance},
      {GAUSSKL_STDDEV, Spread::stddev},
      {GAUSSKL_LOG_VARIANCE, Spread::log_variance},
      {GAUSSKL_LOG_STDDEV, Spread::log_stddev},
      {GAUSSKL_PRECISION, Spread::precision},
      {GAUSSKL_SOFTPLUS_STDDEV, Spread::softplus_stddev},
      {GAUSSKL_COVARIANCE, Spread::covariance},
      {GAUSSKL_PRECISION_MATRIX, Spread::precision_matrix},
      {GAUSSKL_CHOLESKY, Spread::cholesky},
      {GAUSSKL_UPPER_CHOLESKY, Spread::upper_cholesky}};
  return spreads.contains(form) ? spreads.at(form) : Spread::unknown;
}

decltype(Peer::read) active_reader() {
  for (const Peer* peer : active_peers()) {
    if (peer->read != nullptr) return peer->read;
  }
  throw std::runtime_error(std::string("no peers were built for ") + active_isa());
}

}  // namespace gausskl::bench
