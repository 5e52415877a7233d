// A *strip* is a run of neighbouring targets in a row, which with their channels fill the lanes of
// one vector. This file cuts a row into strips, and finds the shuffles that fetch their sources.
#pragma once

#include <cstddef>
#include <cstring>

#include "links.h"

namespace jaxpool {

constexpr Size kMostLanes = 16;

// One link for each lane. Their sources lie close together, so one or two loads fetch them all.
struct alignas(64) LaneLinks {
  int32_t picks[kMostLanes];  // from `source` on; negative, modulo 32, for the second load
  uint32_t offsets[kMostLanes], indices[kMostLanes];
  Size source;

  bool operator==(const LaneLinks& other) const {
    return !std::memcmp(this, &other, offsetof(LaneLinks, source) + sizeof source);
  }
};

// A strip's links count from its own source, offset and index, so that the strips away from the
// ends of a row can share one list.
struct Strip {
  Size source, target, count;
  uint32_t offset, index;
  Range links;
};

class Strips {
 public:
  std::vector<Strip> all;
  std::vector<LaneLinks> links;

  // `loads` vectors of `lanes` lanes are loaded for each link.
  void make(const Links& row, bool backward, Size channels, Size lanes, Size loads) {
    if (row.targets == targets_) return;
    targets_ = row.targets;
    all.clear(), links.clear();
    Size most = lanes / channels;
    for (Size first = 0; first < targets_.size();) {
      Size count = std::min(most, targets_.size() - first);
      while (!add(row, {first, first + count}, backward, channels, lanes, loads)) --count;
      first += count;
      most = std::min(lanes / channels, count + 1);
    }
  }

 private:
  static constexpr uint32_t kNoOffset = 1u << 31;

  // Adds a strip, or returns false if its sources lie too far apart. One target's never do.
  bool add(const Links& row, Range targets, bool backward, Size channels, Size lanes, Size loads) {
    const Size known = links.size();
    Link origin{};
    Size longest = 0;
    for (Size i = targets.end; i-- > targets.begin;) {
      if (row[i].size()) origin = *row[i].first;
      longest = std::max(longest, row[i].size());
    }
    for (Size step = 0; step < longest; ++step) {
      // A window with fewer links repeats its last, which changes no winner. A sum must not.
      const auto link_of = [&](Size i) -> const Link* {
        if (step < row[i].size()) return row[i].first + step;
        return backward || !row[i].size() ? nullptr : row[i].last - 1;
      };
      Size least = INT64_MAX;
      for (Size i = targets.begin; i < targets.end; ++i)
        if (link_of(i)) least = std::min(least, link_of(i)->source);
      LaneLinks& each = links.emplace_back();
      each.source = (least - origin.source) * channels;
      for (Size i = targets.begin, lane = 0; i < targets.end; ++i)
        for (Size channel = 0; channel < channels; ++channel, ++lane) {
          const Link link = link_of(i) ? *link_of(i) : Link{least, kNoOffset, 0};
          const Size pick = (link.source - least) * channels + channel;
          if (pick >= loads * lanes) return links.resize(known), false;
          each.picks[lane] = static_cast<int32_t>(pick < lanes ? pick : pick - 32);
          each.offsets[lane] = link.offset - origin.offset,
          each.indices[lane] = link.index - origin.index;
        }
    }
    Range own{known, known + longest};
    if (!all.empty() && all.back().links.size() == longest &&
        std::equal(links.begin() + known, links.end(), links.begin() + all.back().links.begin))
      own = all.back().links, links.resize(known);
    all.push_back({origin.source * channels, targets.begin * channels, targets.size() * channels,
                   origin.offset, origin.index, own});
    return true;
  }

  Range targets_;
};

}  // namespace jaxpool
