// The relations h = relu(q - k) of the SES layer, which exist only a tile of positions at a time.
// A tile has a row for each tap of each of its positions. q and k are ses_first_norm.h's.
#pragma once
#include "tiles.h"
#include "window_taps.h"

namespace jd {

struct Tile {
    Index first;  // position, through the whole batch
    int positions, rows;
};

struct Relations {
    Windows windows;
    const float *queries, *keys;
    Index positions;
    int channels, tile_positions, tile_rows;
    Index tiles, reach;
    bool rounded;  // whether products may be taken in bfloat16

    Relations(Tensor<float> q, Tensor<float> k, Tensor<int32_t> sources, bool rounds)
        : windows(sources, k),
          queries(q.data),
          keys(k.data),
          positions(q.rows()),
          channels(q.cols()),
          tile_positions(clamped<Index>(kTileFloats / (windows.taps * larger(channels, 16)),
                                        kLeastTileItems, 32)),
          tile_rows(tile_positions * windows.taps),
          tiles(divide_up(positions, tile_positions)),
          // Windows that are their own height apart share no cell.
          reach(divide_up(std::lround(std::sqrt(windows.taps)) * q.dim(2), tile_positions)),
          rounded(rounds) {}

    JD_INLINE Tile tile(Index index) const {
        int count = smaller<Index>(tile_positions, positions - index * tile_positions);
        return {index * tile_positions, count, count * windows.taps};
    }

    // The floats in a tile's buffer of `width` columns, in whole cache lines.
    JD_INLINE int floats(int width) const { return divide_up(tile_rows * width, 16) * 16; }

    JD_DEVICE void multiply(Team team, Product product) const {
        jd::multiply(team, product, rounded);
    }

    // Fills (rows, channels) with h, less relu(centre) if that is given.
    JD_DEVICE void compute(Team team, Tile tile, float* h, const float* centre = nullptr) const {
        Relations self = *this;
        team.cells(tile.positions, channels, [=](auto lanes, int p, int c) {
            auto query = lanes.load(self.queries + (tile.first + p) * self.channels + c);
            auto offset = centre ? relu(lanes.load(centre + c)) : lanes.fill(0);
            float* row = h + p * self.windows.taps * self.channels + c;
            self.windows.each_tap(tile.first + p, [&](int tap, Index cell) {
                auto key = lanes.load(self.keys + cell * self.channels + c);
                lanes.store(row + tap * self.channels, relu(query - key) - offset);
            });
        });
    }

    // Passes h's gradient through its ReLU. Sets that of the queries, and adds to that of the keys.
    JD_DEVICE void backward(Team team, Tile tile, const float* dh, float* dqueries,
                            float* dkeys) const {
        Relations self = *this;
        team.cells(tile.positions, channels, [=](auto lanes, int p, int c) {
            Index own = (tile.first + p) * self.channels + c;
            auto query = lanes.load(self.queries + own), sum = lanes.fill(0);
            const float* row = dh + p * self.windows.taps * self.channels + c;
            self.windows.each_tap(tile.first + p, [&](int tap, Index cell) {
                Index i = cell * self.channels + c;
                auto passed = query > lanes.load(self.keys + i)
                                  ? lanes.load(row + tap * self.channels)
                                  : lanes.fill(0);
                sum += passed;
                accumulate(lanes, dkeys + i, -passed);
            });
            lanes.store(dqueries + own, sum);
        });
    }

    // Adds each column's sum over the tile to `sums`.
    JD_DEVICE void add_columns(Team team, Tile tile, const float* values, int width,
                               float* sums) const {
        int taps = windows.taps;
        team.cells(tile.positions, width, [=](auto lanes, int p, int c) {
            auto sum = lanes.fill(0);
            for (int tap = 0; tap < taps; tap++)
                sum += lanes.load(values + (p * taps + tap) * width + c);
            accumulate(lanes, sums + c, sum);
        });
    }
};

}  // namespace jd
