// The SES layer after its projections, fused over tiles of positions: subtraction, gamma, softmax,
// averaging and the embedding zeta. The backward pass repeats the masks, so nothing with a value
// for each tap is ever stored. gamma's norms are folded in beforehand (ses_*_norm.h), and so is
// most of zeta (ses_embedding.h): what is left of it is an offset to the values for each tap.
//
// Channel c uses mask c % G, so that lanes can run across the masks.
// first: (R, C + 1), gamma's first map with its bias last. second: (G, 1, 1, R).
// values: (N, H, W, M). offsets: (taps, M). result: (N, H', W', M).
#pragma once
#include "ses_tiles.h"

namespace jd {

struct Attention {
    Relations relations;
    const float *values, *offsets;
    // With fewer masks than lanes, each is computed several times over: there are `columns` of
    // them, and each serves `share` of the channels.
    int hidden, masks, width, columns, share;
    // Where the weights lie: (C + 1, R) with the bias last, then (R, columns). Their gradients are
    // summed in that layout, followed by the offsets'. The weights are followed by their
    // transposes.
    Index second, transposes;
    float* weights = nullptr;

    Attention(Relations r, Tensor<float> value_map, Tensor<float> offset_table,
              Tensor<float> second_map)
        : relations(r),
          values(value_map.data),
          offsets(offset_table.data),
          hidden(second_map.cols()),
          masks(second_map.dim(0)),
          width(value_map.cols()),
          columns(masks) {
        while (2 * columns <= WideLanes<float>::width && width % (2 * columns) == 0) columns *= 2;
        share = width / columns;
        second = (r.channels + 1) * hidden;
        transposes = second + hidden * columns;
    }

    struct Buffers {
        float *h, *z, *masks, *dlogits;
    };
    JD_INLINE Buffers buffers(float* memory) const {
        float *z = memory + relations.floats(relations.channels),
              *mask = z + relations.floats(hidden);
        return {memory, z, mask, mask + relations.floats(columns)};
    }
    Index floats(bool backward) const {
        return relations.floats(relations.channels) + relations.floats(hidden) +
               (1 + backward) * relations.floats(columns);
    }

    // Fills every buffer but `dlogits`.
    JD_DEVICE void find_masks(Team team, Tile tile, Buffers b) const {
        int channels = relations.channels, taps = relations.windows.taps, step = columns;
        relations.compute(team, tile, b.h);
        relations.multiply(team, {{b.h, tile.rows, channels},
                                  weights,
                                  hidden,
                                  b.z,
                                  Product::kRectify,
                                  weights + channels * hidden});
        relations.multiply(team, {{b.z, tile.rows, hidden}, weights + second, columns, b.masks});
        team.cells(tile.positions, columns, [=](auto lanes, int p, int g) {
            float *first = b.masks + p * taps * step + g, *end = first + taps * step;
            auto top = lanes.load(first), total = lanes.fill(0);
            for (float* i = first; i < end; i += step) top = larger(top, lanes.load(i));
            for (float* i = first; i < end; i += step) {
                auto odds = lanes.exp(lanes.load(i) - top);
                lanes.store(i, odds);
                total += odds;
            }
            total = 1 / total;
            for (float* i = first; i < end; i += step) lanes.store(i, total * lanes.load(i));
        });
    }

    // A mask's channels are taken `Run` at a time, which must divide `share`.
    template <int Run>
    JD_DEVICE void average(Team team, Tile tile, Buffers b, float* result) const {
        Windows windows = relations.windows;
        Index step = columns, row = width;
        for (Index start = 0; start < width; start += Run * step) {
            const float *value = values + start, *offset = offsets + start;
            team.cells(tile.positions, columns, [=](auto lanes, int p, Index g) {
                Value<decltype(lanes)> sums[Run] = {};
                const float *mask = b.masks + p * windows.taps * step + g, *own = offset + g;
                windows.each_tap(tile.first + p, [&](int, Index cell) {
                    const float* read = value + cell * row + g;
                    for (int s = 0; s < Run; s++)
                        sums[s] += lanes.load(mask) *
                                   (lanes.load(read + s * step) + lanes.load(own + s * step));
                    mask += step, own += row;
                });
                for (int s = 0; s < Run; s++)
                    lanes.store(result + (tile.first + p) * row + start + s * step + g, sums[s]);
            });
        }
    }

    // Fills `dlogits` with the masks' gradient, and adds to those of the values and the offsets.
    template <int Run>
    JD_DEVICE void average_backward(Team team, Tile tile, Buffers b, const float* dresult,
                                    float* dvalues, float* doffsets) const {
        Windows windows = relations.windows;
        Index step = columns, row = width;
        const float *value = values, *offset = offsets;
        for (Index start = 0; start < width; start += Run * step)
            team.cells(tile.positions, columns, [=](auto lanes, int p, Index g) {
                Value<decltype(lanes)> doutputs[Run];
                for (int s = 0; s < Run; s++)
                    doutputs[s] =
                        lanes.load(dresult + (tile.first + p) * row + start + s * step + g);
                Index mask = p * windows.taps * step + g, own = start + g;
                windows.each_tap(tile.first + p, [&](int, Index cell) {
                    Index read = cell * row + start + g;
                    auto weight = lanes.load(b.masks + mask),
                         dmask = start ? lanes.load(b.dlogits + mask) : lanes.fill(0);
                    for (int s = 0; s < Run; s++)
                        dmask += doutputs[s] * (lanes.load(value + read + s * step) +
                                                lanes.load(offset + own + s * step));
                    for (int s = 0; s < Run; s++) {
                        accumulate(lanes, dvalues + read + s * step, weight * doutputs[s]);
                        accumulate(lanes, doffsets + own + s * step, weight * doutputs[s]);
                    }
                    lanes.store(b.dlogits + mask, dmask);
                    mask += step, own += row;
                });
            });
    }

    JD_DEVICE void softmax_backward(Team team, Tile tile, Buffers b) const {
        Index step = columns, window = relations.windows.taps * step;
        team.cells(tile.positions, columns, [=](auto lanes, int p, int g) {
            const float* mask = b.masks + p * window + g;
            float* dlogit = b.dlogits + p * window + g;
            auto expected = lanes.fill(0);
            for (Index i = 0; i < window; i += step)
                expected += lanes.load(mask + i) * lanes.load(dlogit + i);
            for (Index i = 0; i < window; i += step)
                lanes.store(dlogit + i, lanes.load(mask + i) * (lanes.load(dlogit + i) - expected));
        });
    }
};

// `weights` holds 2 * a.transposes floats.
inline Attention with_weights(Attention a, Tensor<float> first, Tensor<float> second,
                              float* weights) {
    int channels = a.relations.channels, hidden = a.hidden, columns = a.columns;
    for_each(a.transposes, [=] JD_BODY(Index index) {
        if (int i = index; i < a.second) {
            int input = i / hidden, output = i % hidden;
            weights[index] = first[output * (channels + 1) + input];
            if (input < channels)
                weights[a.transposes + output * channels + input] = weights[index];
        } else {
            int input = (i - a.second) / columns, output = (i - a.second) % columns;
            weights[index] = second[output % a.masks * hidden + input];
            weights[a.transposes + a.second + output * hidden + input] = weights[index];
        }
    });
    a.weights = weights;
    return a;
}

// masks: absent, or (N, H', W', taps * G) to receive them.
inline void ses_attend(Tensor<float> queries, Tensor<float> keys, Tensor<float> values,
                       Tensor<float> offsets, Tensor<float> first, Tensor<float> second,
                       Tensor<int32_t> sources, Tensor<float> result, Tensor<float> masks,
                       bool rounded) {
    Attention plan(Relations(queries, keys, sources, rounded), values, offsets, second);
    Scratch<float> weights(2 * plan.transposes);
    Attention a = with_weights(plan, first, second, weights.get());
    for_each_tile(a.relations.tiles, 0, a.floats(false), 0, nullptr,
                  [=] JD_BODY(Team team, Index index, float* memory, float*) {
                      Tile tile = a.relations.tile(index);
                      Attention::Buffers b = a.buffers(memory);
                      a.find_masks(team, tile, b);
                      if (a.share % 4)
                          a.average<1>(team, tile, b, result.data);
                      else
                          a.average<4>(team, tile, b, result.data);
                      if (!masks.size) return;
                      float* own = masks + tile.first * a.relations.windows.taps * a.masks;
                      team.cells(tile.rows, a.masks, [=](auto lanes, int row, int g) {
                          lanes.store(own + row * a.masks + g,
                                      lanes.load(b.masks + row * a.columns + g));
                      });
                  });
}

inline void ses_attend_backward(Tensor<float> dresult, Tensor<float> queries, Tensor<float> keys,
                                Tensor<float> values, Tensor<float> offsets, Tensor<float> first,
                                Tensor<float> second, Tensor<int32_t> sources,
                                Tensor<float> dqueries, Tensor<float> dkeys, Tensor<float> dvalues,
                                Tensor<float> doffsets, Tensor<float> dfirst, Tensor<float> dsecond,
                                bool rounded) {
    Attention plan(Relations(queries, keys, sources, rounded), values, offsets, second);
    Scratch<float> weights(2 * plan.transposes);
    Attention a = with_weights(plan, first, second, weights.get());
    Index sum_count = a.transposes + offsets.size;
    Scratch<double> sum_memory(sum_count);
    double* sums = sum_memory.get();
    fill_zero(dkeys.data, dkeys.size);
    fill_zero(dvalues.data, dvalues.size);
    int channels = a.relations.channels, hidden = a.hidden, columns = a.columns;
    for_each_tile(
        a.relations.tiles, a.relations.reach, a.floats(true), sum_count, sums,
        [=] JD_BODY(Team team, Index index, float* memory, float* partial) {
            const Relations& r = a.relations;
            Tile tile = r.tile(index);
            Attention::Buffers b = a.buffers(memory);
            Matrix h(b.h, tile.rows, channels), z(b.z, tile.rows, hidden),
                dlogits(b.dlogits, tile.rows, columns);
            const float* transposes = a.weights + a.transposes;
            a.find_masks(team, tile, b);
            float* doffset = partial + a.transposes;
            if (a.share % 4)
                a.average_backward<1>(team, tile, b, dresult.data, dvalues.data, doffset);
            else
                a.average_backward<4>(team, tile, b, dresult.data, dvalues.data, doffset);
            a.softmax_backward(team, tile, b);
            r.multiply(team,
                       {z.transposed(), b.dlogits, columns, partial + a.second, Product::kAdd});
            // z, and then h, are replaced by their gradients.
            r.multiply(team, {dlogits, transposes + a.second, hidden, b.z, Product::kGate});
            r.multiply(team, {h.transposed(), b.z, hidden, partial, Product::kAdd});
            r.add_columns(team, tile, b.z, hidden, partial + channels * hidden);
            r.multiply(team, {z, transposes, channels, b.h});
            r.backward(team, tile, b.h, dqueries.data, dkeys.data);
        });

    for_each(dfirst.size, [=] JD_BODY(Index i) {
        dfirst[i] = sums[i % (channels + 1) * hidden + i / (channels + 1)];
    });
    for_each(dsecond.size, [=] JD_BODY(Index i) {
        double sum = 0;
        for (Index g = i / hidden; g < columns; g += a.masks)
            sum += sums[a.second + i % hidden * columns + g];
        dsecond[i] = sum;
    });
    narrow(sums + a.transposes, doffsets.data, doffsets.size);
}

}  // namespace jd
