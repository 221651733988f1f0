// The peers that were linked in.
#pragma once

#include <string>
#include <vector>

#include "peers/peers.h"

namespace gausskl::bench {

// Those built for the instruction set that gausskl is using.
std::vector<const Peer*> active_peers();

// With its compiler, as in "xsimd (clang)".
std::string name_of(const Peer& peer, const char* variant = "");

Spread spread_of(int32_t form);

// Reads two or four arrays in step and does nothing else: the bound that memory sets.
decltype(Peer::read) active_reader();

template <class T>
const PeerCalls<T>& calls_of(const Peer& peer) {
  if constexpr (sizeof(T) == sizeof(float)) return peer.floats;
  if constexpr (sizeof(T) == sizeof(double)) return peer.doubles;
}

}  // namespace gausskl::bench
