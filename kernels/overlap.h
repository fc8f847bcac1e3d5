// The IoU of rotated boxes and of quadrilaterals, in closed form: no sorting and no branches, so
// shared edges and corners are no special case. All of it is in double, which slivers and map
// coordinates need. A shape that is not finite or has no area overlaps nothing.
#pragma once
#include "loops.h"

namespace jd {

// Every prepared shape starts with its upright bounds and its area.
enum { kLeft, kTop, kRight, kBottom, kArea, kCommonFields };

constexpr double kHuge = 1e300, kTiny = 1e-150;

template <int Fields>
JD_INLINE void make_empty(double* shape) {
    for (int i = 0; i < Fields; i++) shape[i] = 0;
    shape[kLeft] = shape[kTop] = kHuge;
    shape[kRight] = shape[kBottom] = -kHuge;
}

template <class V>
JD_INLINE auto bounds_meet(const V* a, const V* b) {
    V across = smaller(a[kRight], b[kRight]) - larger(a[kLeft], b[kLeft]);
    V down = smaller(a[kBottom], b[kBottom]) - larger(a[kTop], b[kTop]);
    return smaller(across, down) > 0;
}

template <class V>
JD_INLINE V reciprocal(V value) {
    return 1 / (magnitude(value) < kTiny ? V{} + kTiny : value);
}

template <class V>
JD_INLINE V overlap_ratio(V intersection, V area_a, V area_b) {
    V shared = smaller(intersection, smaller(area_a, area_b));
    V iou = shared / larger(area_a + area_b - shared, V{} + kTiny);
    return iou > 1e-11 ? smaller(iou, V{} + 1) : V{};  // disjoint shapes leave rounding error
}

struct Rotated {
    enum { kX = kCommonFields, kY, kHalfW, kHalfH, kCos, kSin, kFields, kInputs = 5 };

    template <class T>
    static JD_INLINE void prepare(const T* box, double* shape) {
        double x = box[0], y = box[1], w = box[2] / 2., h = box[3] / 2., angle = box[4];
        if (!(w > 0 && h > 0 && std::isfinite(x + y + w * h + angle)))
            return make_empty<kFields>(shape);
        double cos = std::cos(angle), sin = std::sin(angle);
        double across = w * std::abs(cos) + h * std::abs(sin),
               down = w * std::abs(sin) + h * std::abs(cos);
        double fields[] = {x - across, y - down, x + across, y + down, 4 * w * h, x,
                           y,          w,        h,          cos,      sin};
        for (int i = 0; i < kFields; i++) shape[i] = fields[i];
    }

    // In a's frame, a is [-W, W] x [-H, H], and the intersection is the integral of
    // clamp(y, -H, H) dx round b, over the parts of its edges with x in [-W, W].
    template <class V>
    static JD_INLINE V iou(const V* a, const V* b) {
        V dx = b[kX] - a[kX], dy = b[kY] - a[kY], W = a[kHalfW], H = a[kHalfH];
        V x = dx * a[kCos] + dy * a[kSin], y = dy * a[kCos] - dx * a[kSin];
        V cos = b[kCos] * a[kCos] + b[kSin] * a[kSin], sin = b[kSin] * a[kCos] - b[kCos] * a[kSin];
        V per_cos = reciprocal(cos), per_sin = reciprocal(sin), w = b[kHalfW], h = b[kHalfH];
        // The edge (x0, y0) + t (ux, uy) for t in [-half, half].
        auto edge = [&](V x0, V y0, V half, V ux, V uy, V per_ux, V per_uy) {
            V x_in = (-W - x0) * per_ux, x_out = (W - x0) * per_ux;
            V y_in = (-H - y0) * per_uy, y_out = (H - y0) * per_uy;
            V t0 = clamped(smaller(x_in, x_out), -half, half),
              t3 = clamped(larger(x_in, x_out), -half, half);
            V t1 = clamped(smaller(y_in, y_out), t0, t3), t2 = clamped(larger(y_in, y_out), t0, t3);
            V after =
                per_uy > 0 ? H : -H;  // the clamp's value past t2; before t1 it is the opposite
            return ux * (after * ((t3 - t2) - (t1 - t0)) + (t2 - t1) * (y0 + uy * (t1 + t2) * 0.5));
        };
        V area = edge(x + h * sin, y - h * cos, w, cos, sin, per_cos, per_sin) -
                 edge(x - h * sin, y + h * cos, w, cos, sin, per_cos, per_sin) +
                 edge(x + w * cos, y + w * sin, h, -sin, cos, -per_sin, per_cos) -
                 edge(x - w * cos, y - w * sin, h, -sin, cos, -per_sin, per_cos);
        return overlap_ratio(magnitude(area), a[kArea], b[kArea]);
    }
};

// Convex or not, in either direction. Corners whose edges cross are taken in their convex order.
struct Quadrilateral {
    enum { kX = kCommonFields, kY = kX + 4, kSlope = kY + 4, kFields = kSlope + 4, kInputs = 8 };

    template <class T>
    static JD_INLINE void prepare(const T* corners, double* shape) {
        double *x = shape + kX, *y = shape + kY, sum = 0;
        for (int i = 0; i < 4; i++)
            x[i] = corners[2 * i], y[i] = corners[2 * i + 1], sum += x[i] + y[i];
        auto cross = [&](int a, int b, int c, int d) {
            return (x[b] - x[a]) * (y[d] - y[c]) - (y[b] - y[a]) * (x[d] - x[c]);
        };
        for (int a = 0; a < 2; a++) {
            int b = a + 1, c = a + 2, d = (a + 3) % 4;
            if (cross(a, b, a, c) * cross(a, b, a, d) < 0 &&
                cross(c, d, c, a) * cross(c, d, c, b) < 0) {
                double old_x = x[b], old_y = y[b];
                x[b] = x[c], y[b] = y[c], x[c] = old_x, y[c] = old_y;
            }
        }
        shape[kArea] = std::abs(cross(0, 2, 1, 3)) / 2;
        shape[kLeft] = shape[kRight] = x[0];
        shape[kTop] = shape[kBottom] = y[0];
        for (int i = 0; i < 4; i++) {
            shape[kLeft] = smaller(shape[kLeft], x[i]), shape[kRight] = larger(shape[kRight], x[i]);
            shape[kTop] = smaller(shape[kTop], y[i]), shape[kBottom] = larger(shape[kBottom], y[i]);
            double run = x[(i + 1) % 4] - x[i];
            shape[kSlope + i] = run == 0 ? 0 : (y[(i + 1) % 4] - y[i]) / run;
        }
        // Corners on one line leave an area of rounding error, which would make any ratio.
        double side = larger(shape[kRight] - shape[kLeft], shape[kBottom] - shape[kTop]);
        if (!(shape[kArea] > 1e-12 * side * side && std::isfinite(sum + shape[kArea])))
            make_empty<kFields>(shape);
    }

    // A polygon is the signed sum of the regions under its edges, and two such regions share the
    // integral of min(e, f) = (e + f - |e - f|) / 2. The e + f terms cancel round a closed outline.
    template <class V>
    static JD_INLINE V iou(const V* a, const V* b) {
        V area{};
        for (int i = 0; i < 4; i++) {
            V ax = a[kX + i], a_end = a[kX + (i + 1) % 4];
            for (int j = 0; j < 4; j++) {
                V bx = b[kX + j], b_end = b[kX + (j + 1) % 4];
                V low = smaller(bx, b_end), high = larger(bx, b_end);
                V from = clamped(ax, low, high), to = clamped(a_end, low, high);
                auto gap = [&](V x) {
                    return a[kY + i] - b[kY + j] + a[kSlope + i] * (x - ax) -
                           b[kSlope + j] * (x - bx);
                };
                V first = gap(from), last = gap(to), spread = magnitude(first) + magnitude(last);
                V twice_mean =
                    spread + 2 * smaller(first * last, V{}) / larger(spread, V{} + kTiny);
                area += (b_end > bx ? to - from : from - to) * twice_mean;
            }
        }
        return overlap_ratio(magnitude(area) / 4, a[kArea], b[kArea]);
    }
};

// Prepared shapes, stored field by field so that neighbours load into lanes.
template <class Shape>
struct ShapeTable {
    double* fields;
    Index count;

    JD_INLINE double at(Index i, int field) const { return fields[field * count + i]; }
    template <class T>
    JD_INLINE void set(Index i, const T* input) const {
        double shape[Shape::kFields];
        Shape::prepare(input, shape);
        for (int f = 0; f < Shape::kFields; f++) fields[f * count + i] = shape[f];
    }
    // Shapes i, i + 1, ..., one in each lane.
    template <class L>
    JD_INLINE void load(L lanes, Index i, Value<L>* shapes) const {
        for (int f = 0; f < Shape::kFields; f++) shapes[f] = lanes.load(fields + f * count + i);
    }
    // Shape i in every lane.
    template <class L>
    JD_INLINE void repeat(L lanes, Index i, Value<L>* shapes) const {
        for (int f = 0; f < Shape::kFields; f++) shapes[f] = lanes.fill(fields[f * count + i]);
    }
};

// `memory` holds count * Shape::kFields doubles.
template <class Shape, class T>
ShapeTable<Shape> prepare_shapes(const T* inputs, Index count, double* memory) {
    ShapeTable<Shape> table{memory, count};
    for_each(count, [=] JD_BODY(Index i) { table.set(i, inputs + i * Shape::kInputs); });
    return table;
}

// The IoU of shape `i` of `one` with the shapes of `many` from `j` on.
template <class Shape, class L>
JD_INLINE Value<L> overlaps(L lanes, ShapeTable<Shape> one, Index i, ShapeTable<Shape> many,
                            Index j) {
    Value<L> a[Shape::kFields], b[Shape::kFields];
    one.repeat(lanes, i, a);
    many.load(lanes, j, b);
    auto near = bounds_meet(a, b);
    if (!lanes.bits(near)) return lanes.fill(0);
    return near ? Shape::iou(a, b) : lanes.fill(0);
}

}  // namespace jd
