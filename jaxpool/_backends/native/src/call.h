// The arguments of a call, and the memory in which a thread runs its tiles. A *row* is the targets
// that differ only in width and channel. links.h and tiles.h define the other terms.
#pragma once

#include <memory>

#include "strips.h"
#include "tiles.h"

namespace jaxpool {

enum class Type { kWord, kByte, kBFloat16, kFloat16 };  // a word has 32 bits, of any type
enum class BFloat16 : uint16_t {};
enum class Float16 : uint16_t {};

struct Array {
  void* data = nullptr;
  Type type = Type::kWord;
};

// A box within up to three arrays of one shape: values, then any offsets, then any indices.
struct View {
  std::array<Array, 3> arrays;
  Shape shape;
  Box box;
  Size spare = 0;  // how many cells past the end of each array may be read

  Shape size() const {
    Shape size;
    for (int i = 0; i < 5; ++i) size[i] = box[i].size();
    return size;
  }

  Shape pitches() const {
    Shape pitches{1, 1, 1, 1, 1};
    for (int i = 4; i > 0; --i) pitches[i - 1] = pitches[i] * shape[i];
    return pitches;
  }

  Size origin() const {
    Size origin = 0;
    for (int i = 0; i < 5; ++i) origin = origin * shape[i] + box[i].begin;
    return origin;
  }

  Size last() const {
    Size last = 0;
    for (int i = 0; i < 5; ++i) last = last * shape[i] + box[i].end - 1;
    return last;
  }

  // Whether the values fill whole cache lines, and are too many to stay in a cache anyway.
  bool is_worth_streaming() const {
    return volume(shape) >= 1 << 22 && shape[kChannels] % kMostLanes == 0 &&
           reinterpret_cast<uintptr_t>(arrays[0].data) % (4 * kMostLanes) == 0;
  }

  // Returns the first axis from which the box is contiguous in memory.
  int contiguous_from() const {
    int i = kChannels;
    while (i > kPlanes && box[i].size() == shape[i]) --i;
    return i;
  }
};

struct Call {
  Pool pool;
  Tiling tiling;
  bool is_min;
  std::array<Array, 3> sources, targets;
};

// The rows of one plane of a tile. Each has a link for every pair of a depth and a height link.
class Rows {
 public:
  struct Row {
    List<Link> links;
    Size target, room;  // where the row begins, and how far the tile is contiguous from there
  };
  std::vector<Row> all;

  void make(const Links& depths, const Links& heights, const View& from, const View& to) {
    const Shape source = from.pitches(), target = to.pitches(), size = to.size();
    const Size piece = volume(size, std::max<int>(kDepth, to.contiguous_from()));
    all.clear();
    links_.resize(depths.count() * heights.count());
    Link* link = links_.data();
    for (Size d = 0, room = 0; d < size[kDepth]; ++d)
      for (Size h = 0; h < size[kHeight]; ++h, room -= size[kWidth] * size[kChannels]) {
        const Link* const first = link;
        for (const Link& a : depths[d])
          for (const Link& b : heights[h])
            *link++ = {a.source * source[kDepth] + b.source * source[kHeight], a.offset + b.offset,
                       a.index + b.index};
        if (room <= 0) room = piece;
        all.push_back({{first, link}, d * target[kDepth] + h * target[kHeight], room});
      }
  }

 private:
  std::vector<Link> links_;
};

class Scratch {
 public:
  // Returns an uninitialised array, which lasts until the next call.
  template <class T>
  T* array(Size count) {
    const Size lines = ceil_div(count * sizeof(T), sizeof(Line));
    if (lines > lines_) memory_.reset(new Line[lines]), lines_ = lines;
    return reinterpret_cast<T*>(memory_.get());
  }

  // Does the same for the arrays of a view, which hold words.
  View view(const Shape& shape, int arrays) {
    const Size lines = ceil_div(volume(shape), kMostLanes) + 2;
    Line* const memory = array<Line>(lines * arrays);
    View view{{}, shape, {}, 2 * kMostLanes};
    for (int i = 0; i < arrays; ++i) view.arrays[i].data = memory + i * lines;
    for (int i = 0; i < 5; ++i) view.box[i] = {0, shape[i]};
    return view;
  }

 private:
  struct alignas(64) Line {
    uint32_t words[kMostLanes];
  };
  std::unique_ptr<Line[]> memory_;
  Size lines_ = 0;
};

// What a thread keeps from one tile to the next.
struct Workspace {
  struct Pass {
    std::array<Links, 5> links;
    Strips strips;
  } pooling, identity;
  Rows rows;
  Scratch sources, between, targets;
};

// Runs `tiles` with the instruction set whose vectors have `kLanes` lanes. kernel.cc defines it.
template <int kLanes>
void run(const Call& call, Range tiles, Workspace& work);

}  // namespace jaxpool
