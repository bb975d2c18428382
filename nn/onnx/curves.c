/* Operators that work value by value. Exporters spell one activation function in many ways: GELU is one node or five,
 * and hardswish is one, two or four. So no spelling is matched. The nodes are run on a few probe values instead, which
 * gives a curve, and when a layer reads the result the curve is compared with each function that we have. */
#include "nn/onnx/import.h"

#include "base/counting.h"
#include "base/heap.h"
#include "cu/pointwise.h"

#include <math.h>
#include <string.h>

/* They lie on both sides of every corner, and far out, where a clipped function differs from one that is not. */
static const double PROBES[] = {7,    0,   -1e6, -1e3, -30, -7,  -4,  -3.2, -2.7, -2,  -1.3, -0.7, -0.3, -0.05,
                                0.05, 0.3, 0.7,  1.3,  2,   2.7, 3.2, 4,    5.5,  6.1, 30,   1e3,  1e6};
enum { PROBE_COUNT = COUNT_OF(PROBES), POSITIVE_PROBE = 0, ZERO_PROBE = 1, NEGATIVE_PROBE = 2 };

/* ENTRY(operator, its value at x, its attribute a, the default, its attribute b, the default) */
#define UNARY_OPERATORS(ENTRY)                                                                                         \
    ENTRY(Relu, fmax(x, 0), NULL, 0, NULL, 0)                                                                          \
    ENTRY(LeakyRelu, x < 0 ? a * x : x, "alpha", 0.01, NULL, 0)                                                        \
    ENTRY(Elu, x < 0 ? a * expm1(x) : x, "alpha", 1, NULL, 0)                                                          \
    ENTRY(Clip, fmin(fmax(x, a), b), "min", -INFINITY, "max", INFINITY)                                                \
    ENTRY(Sigmoid, 1 / (1 + exp(-x)), NULL, 0, NULL, 0)                                                                \
    ENTRY(Swish, x / (1 + exp(-a * x)), "alpha", 1, NULL, 0)                                                           \
    ENTRY(HardSigmoid, fmin(fmax((a * x) + b, 0), 1), "alpha", 0.2, "beta", 0.5)                                       \
    ENTRY(HardSwish, fmin(fmax(x / 6 + 0.5, 0), 1) * x, NULL, 0, NULL, 0)                                              \
    ENTRY(Gelu, gelu(x, a != 0), NULL, 0, NULL, 0)                                                                     \
    ENTRY(Softplus, softplus(x), NULL, 0, NULL, 0)                                                                     \
    ENTRY(Mish, tanh(softplus(x)) * x, NULL, 0, NULL, 0)                                                               \
    ENTRY(Tanh, tanh(x), NULL, 0, NULL, 0)                                                                             \
    ENTRY(Erf, erf(x), NULL, 0, NULL, 0)                                                                               \
    ENTRY(Exp, exp(x), NULL, 0, NULL, 0)                                                                               \
    ENTRY(Sqrt, sqrt(x), NULL, 0, NULL, 0)                                                                             \
    ENTRY(Reciprocal, 1 / x, NULL, 0, NULL, 0)                                                                         \
    ENTRY(Neg, -x, NULL, 0, NULL, 0)                                                                                   \
    ENTRY(Abs, fabs(x), NULL, 0, NULL, 0)                                                                              \
    ENTRY(Sign, (x > 0) - (x < 0), NULL, 0, NULL, 0)                                                                   \
    ENTRY(Floor, floor(x), NULL, 0, NULL, 0)                                                                           \
    ENTRY(Ceil, ceil(x), NULL, 0, NULL, 0)                                                                             \
    ENTRY(Not, x == 0, NULL, 0, NULL, 0)

/* ENTRY(operator, its value, whether that is a truth value) */
#define BINARY_OPERATORS(ENTRY)                                                                                        \
    ENTRY(Add, a + b, false)                                                                                           \
    ENTRY(Sub, a - b, false)                                                                                           \
    ENTRY(Mul, (a * b), false)                                                                                         \
    ENTRY(Div, a / b, false)                                                                                           \
    ENTRY(Pow, pow(a, b), false)                                                                                       \
    ENTRY(Mod, a - b * floor(a / b), false)                                                                            \
    ENTRY(Min, fmin(a, b), false)                                                                                      \
    ENTRY(Max, fmax(a, b), false)                                                                                      \
    ENTRY(Equal, a == b, true)                                                                                         \
    ENTRY(Less, a < b, true)                                                                                           \
    ENTRY(Greater, a > b, true)                                                                                        \
    ENTRY(And, a != 0 && b != 0, true)                                                                                 \
    ENTRY(Or, a != 0 || b != 0, true)

static double softplus(double x) { return fmax(x, 0) + log1p(exp(-fabs(x))); }

static double gelu(double x, bool with_tanh) {
    return x / 2 * (1 + (with_tanh ? tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x)) : erf(x * M_SQRT1_2)));
}

#define UNARY_FUNCTION(type, value, ...)                                                                               \
    static double unary_##type(double x, double a, double b) { return (void)a, (void)b, value; }
#define BINARY_FUNCTION(type, value, truth)                                                                            \
    static double binary_##type(double a, double b) { return value; }
UNARY_OPERATORS(UNARY_FUNCTION)
BINARY_OPERATORS(BINARY_FUNCTION)

typedef struct {
    const char *type;
    double (*apply)(double x, double a, double b);
    const char *a;
    double usual_a;
    const char *b;
    double usual_b;
} Unary;

typedef struct {
    const char *type;
    double (*apply)(double a, double b);
    bool truth;
} Binary;

#define UNARY_ENTRY(type, value, ...) {#type, unary_##type, __VA_ARGS__},
#define BINARY_ENTRY(type, value, truth) {#type, binary_##type, truth},
static const Unary unaries[] = {UNARY_OPERATORS(UNARY_ENTRY)};
static const Binary binaries[] = {BINARY_OPERATORS(BINARY_ENTRY)};

static const Unary *find_unary(const char *type) {
    for (int i = 0; i < COUNT_OF(unaries); i++)
        if (!strcmp(unaries[i].type, type)) return &unaries[i];
    return NULL;
}

static const Binary *find_binary(const char *type) {
    for (int i = 0; i < COUNT_OF(binaries); i++)
        if (!strcmp(binaries[i].type, type)) return &binaries[i];
    return NULL;
}

/* Recognising a curve */

/* Our functions are numbered as in cu/pointwise.h, and two more follow. */
enum { RELU = FUNCTION_COUNT, IDENTITY, CANDIDATE_COUNT };
#define FUNCTION_NAME(name, ...) #name,
static const char *const candidate_names[] = {POINTWISE_FUNCTIONS(FUNCTION_NAME) "relu"};

static double curve_at(const double *curve, int probe) { return curve ? curve[probe] : PROBES[probe]; }

/* The curve is scale * candidate(stretch * x) + slope * x + shift. `candidate` is -1 if there is none. */
typedef struct {
    int candidate;
    double stretch, scale, slope, shift;
} Match;

static double candidate_at(const Match *match, int probe) {
    double x = match->stretch * PROBES[probe];
    if (match->candidate == IDENTITY) return x;
    return match->candidate == RELU ? fmax(x, 0) : function_value((Function)match->candidate, (float)x);
}

/* Finds the scale and the shift that go with the rest of the match, and says whether all probes then agree. */
static bool fit_curve(const double *curve, double tolerance, Match *match) {
    double rest[PROBE_COUNT];
    for (int i = 0; i < PROBE_COUNT; i++) rest[i] = curve_at(curve, i) - match->slope * PROBES[i];
    double at_zero = candidate_at(match, ZERO_PROBE);
    double scale = (rest[POSITIVE_PROBE] - rest[ZERO_PROBE]) / (candidate_at(match, POSITIVE_PROBE) - at_zero);
    double shift = rest[ZERO_PROBE] - scale * at_zero;
    match->scale = fabs(scale - 1) < 2e-6 ? 1 : scale;
    match->shift = fabs(shift / scale) < 2e-6 ? 0 : shift;
    bool same = true;
    for (int i = 0; same && i < PROBE_COUNT; i++) {
        double wanted = candidate_at(match, i);
        same = fabs((rest[i] - shift) / scale - wanted) <= tolerance * (1 + fabs(wanted));
    }
    return same;
}

static Match match_curve(const double *curve) {
    const double exact = 2e-5, close = 6e-4;
    for (int candidate = IDENTITY; candidate >= 0; candidate--) {
        Match match = {candidate, .stretch = 1};
        if (fit_curve(curve, exact, &match)) return match;
    }
    double leak = (curve_at(curve, NEGATIVE_PROBE) - curve_at(curve, ZERO_PROBE)) / PROBES[NEGATIVE_PROBE];
    Match others[] = {
        {RELU, .stretch = 1, .slope = leak},    /* LeakyReLU */
        {FUNCTION_sigmoid, .stretch = 2},       /* tanh */
        {FUNCTION_hardsigmoid, .stretch = 1.2}, /* with ONNX's default slope */
    };
    for (int i = 0; i < COUNT_OF(others); i++)
        if (fit_curve(curve, exact, &others[i])) return others[i];

    /* GELU also comes with constants of 16 bits, and approximated by tanh. */
    Match gelu_like = {FUNCTION_gelu, .stretch = 1};
    return fit_curve(curve, close, &gelu_like) ? gelu_like : (Match){.candidate = -1};
}

static bool is_known(const double *curve) { return match_curve(curve).candidate >= 0; }

bool curve_is_scale(const double *curve, double *scale) {
    Match match = match_curve(curve);
    *scale = match.scale;
    return match.candidate == IDENTITY && match.shift == 0;
}

/* Values that are views of one curve share its layer. */
static bool add_function(Import *import, const char *type, Value *value) {
    int found = value->layer + 1;
    while (found < import->layer_count &&
           (import->layers[found].inputs[0] != value->layer || strcmp(import->layers[found].type, type) != 0))
        found++;
    if (found == import->layer_count && !draft_add(import, type, value->layer)) return false;
    value->layer = found;
    return true;
}

static bool add_multiple(Import *import, Value *x, double factor, Value *sum) {
    Draft *layer =
        factor == 1 || import_with_number(import, x, factor, false) ? draft_add(import, "add", sum->layer) : NULL;
    if (!layer) return false;
    layer->inputs[layer->input_count++] = x->layer;
    sum->layer = import->layer_count - 1;
    return true;
}

bool curve_apply(Import *import, Value *value) {
    if (!value->curve) return true;
    Match match = match_curve(value->curve);
    if (match.candidate < 0) {
        import->blamed = value->curve_end;
        return REFUSE(import, "it ends an activation function that no layer has");
    }
    value->curve = NULL;
    Value x = *value;
    return (match.stretch == 1 || import_with_number(import, value, match.stretch, false)) &&
           (match.candidate == IDENTITY || add_function(import, candidate_names[match.candidate], value)) &&
           (match.scale == 1 || import_with_number(import, value, match.scale, false)) &&
           (match.slope == 0 || add_multiple(import, &x, match.slope, value)) &&
           (match.shift == 0 || import_with_number(import, value, match.shift, true));
}

/* What follows a finished function starts a curve of its own. */
static bool close_finished_curve(Import *import, Value *value) {
    Match match = match_curve(value->curve);
    return match.candidate < 0 || match.candidate == IDENTITY || match.shift != 0 ||
           (match.scale != 1 && match.slope == 0) || curve_apply(import, value);
}

static double *new_curve(Import *import, const Value *like, Value *result) {
    double *curve = onnx_keep(&import->file, NEW(double, PROBE_COUNT));
    *result = *like;
    result->curve = curve;
    result->curve_end = import->node;
    return curve;
}

/* Operators */

static bool import_unary(Import *import, Value *result) {
    const Unary *unary = find_unary(import->node->type);
    Value *x = operand(import, 0);
    double a = argument_real(import, 1, unary->a, unary->usual_a),
           b = argument_real(import, 2, unary->b, unary->usual_b);
    if (unary->apply == unary_Gelu) a = !strcmp(argument_text(import, "approximate"), "tanh");
    if (x->kind == VALUE_CONSTANT) {
        if (!constant_create(import, &x->view.shape, element_is_real(x->constant.element), x->constant.name, result))
            return false;
        for (int64_t i = sizes_values(&x->view.shape); i--;)
            constant_set(result, i, unary->apply(constant_at(&x->constant, i), a, b));
        return true;
    }
    if (x->kind != VALUE_ACTIVATION) return REFUSE(import, "it is applied to the scores of attention");
    if (!close_finished_curve(import, x)) return false;
    double *curve = new_curve(import, x, result);
    double alone[PROBE_COUNT];
    for (int i = 0; i < PROBE_COUNT; i++) {
        curve[i] = unary->apply(curve_at(x->curve, i), a, b);
        alone[i] = unary->apply(PROBES[i], a, b);
    }
    if (is_known(curve) || !is_known(x->curve) || !is_known(alone)) return true;

    /* sigmoid(3 * x) is no function of ours, but it is two layers. */
    Value inner = *x;
    if (!curve_apply(import, &inner)) return false;
    memcpy(new_curve(import, &inner, result), alone, sizeof alone);
    return true;
}

static bool fold_binary(Import *import, const Binary *binary, const Sizes *shape, Value *result) {
    const Value *a = operand(import, 0), *b = operand(import, 1);
    View left = a->view, right = b->view;
    bool real = !binary->truth && element_is_real(a->constant.element);
    if (!constant_create(import, shape, real, a->constant.name ? a->constant.name : b->constant.name, result))
        return false;
    if (!view_expand(&left, shape) || !view_expand(&right, shape)) return REFUSE(import, "its shapes differ");
    double (*apply)(double, double) = argument_integer(import, "fmod", 0) ? fmod : binary->apply;
    for (int64_t i = sizes_values(shape); i--;)
        constant_set(result, i,
                     apply(constant_at(&a->constant, loops_place(&left.loops, i)),
                           constant_at(&b->constant, loops_place(&right.loops, i))));
    return true;
}

/* Scores may be scaled, and given a mask that hides nothing. */
static bool change_scores(Import *import, const Binary *binary, const Value *scores, const Constant *constant,
                          Value *result) {
    int64_t count = sizes_values(&constant->shape);
    *result = *scores;
    if (count == 1 && (binary->apply == binary_Mul || (binary->apply == binary_Div && scores == operand(import, 0)))) {
        result->scale = binary->apply(scores->scale, constant_at(constant, 0));
        return true;
    }
    bool harmless = binary->apply == binary_Add && spend(import, count, 1);
    for (int64_t i = 0; harmless && i < count; i++) harmless = constant_at(constant, i) == 0;
    return harmless || REFUSE(import, "attention with a mask or a bias is not supported");
}

static bool with_constant(Import *import, const Binary *binary, Value *x, const Constant *constant, Value *result) {
    bool x_first = x == operand(import, 0), adds = binary->apply == binary_Add || binary->apply == binary_Sub;
    bool inverted = binary->apply == binary_Sub || binary->apply == binary_Div;
    bool affine = inverted ? x_first : adds || binary->apply == binary_Mul;
    if (x->kind == VALUE_SCORES) return change_scores(import, binary, x, constant, result);
    if (x->kind != VALUE_ACTIVATION) return REFUSE(import, "it is applied to the scores of attention");
    bool normalizes = x->layer == 0 && x->alone && !x->curve;
    bool for_each_channel = sizes_values(&constant->shape) != 1 ||
                            (constant->shape.rank && !x->curve && import->layers[x->layer].shape.c == 1);
    if (affine && (normalizes || for_each_channel))
        return import_with_tensor(import, x, constant, adds, inverted, result);
    if (sizes_values(&constant->shape) != 1) return REFUSE(import, "no layer does this with a tensor of constants");
    if (!close_finished_curve(import, x)) return false;
    double *curve = new_curve(import, x, result), number = constant_at(constant, 0);
    for (int i = 0; i < PROBE_COUNT; i++)
        curve[i] =
            x_first ? binary->apply(curve_at(x->curve, i), number) : binary->apply(number, curve_at(x->curve, i));
    return true;
}

static bool with_activation(Import *import, const Binary *binary, Value *a, Value *b, Value *result) {
    bool adds = binary->apply == binary_Add;
    if (a->kind != VALUE_ACTIVATION || b->kind != VALUE_ACTIVATION)
        return REFUSE(import, "it is applied to the scores of attention");
    if (a->layer == b->layer && a->view.offset == b->view.offset && sizes_equal(&a->view.shape, &b->view.shape) &&
        loops_equal(&a->view.loops, &b->view.loops)) {
        double *curve = new_curve(import, a, result);
        for (int i = 0; i < PROBE_COUNT; i++) curve[i] = binary->apply(curve_at(a->curve, i), curve_at(b->curve, i));
        result->alone = false;
        /* x * relu(x) is no function of ours, but it is two layers. */
        bool is_layer = adds || binary->apply == binary_Mul || binary->apply == binary_Sub;
        if (!is_layer || is_known(curve) || !is_known(a->curve) || !is_known(b->curve)) return true;
    }
    if (binary->apply != binary_Sub)
        return adds || binary->apply == binary_Mul ? import_pair(import, a, b, adds, result)
                                                   : REFUSE(import, "no layer does this with two tensors");
    Value negated;
    double *curve = new_curve(import, b, &negated);
    for (int i = 0; i < PROBE_COUNT; i++) curve[i] = -curve_at(b->curve, i);
    return import_pair(import, a, &negated, true, result);
}

static bool import_binary(Import *import, Value *result) {
    const Binary *binary = find_binary(import->node->type);
    Value *a = operand(import, 0), *b = operand(import, 1);
    Sizes shape;
    if (import->node->input_count != 2) return REFUSE(import, "it has more than two inputs");
    if (!sizes_broadcast(&a->view.shape, &b->view.shape, &shape)) return REFUSE(import, "its shapes differ");
    if (!check_sizes(import, &shape)) return false;
    if (a->kind == VALUE_CONSTANT && b->kind == VALUE_CONSTANT) return fold_binary(import, binary, &shape, result);
    if (a->kind != VALUE_CONSTANT && b->kind != VALUE_CONSTANT) return with_activation(import, binary, a, b, result);
    Value *x = a->kind == VALUE_CONSTANT ? b : a;
    if (sizes_values(&shape) != sizes_values(&x->view.shape)) return REFUSE(import, "its constant is the larger side");
    if (!with_constant(import, binary, x, &(x == a ? b : a)->constant, result)) return false;
    result->view.shape = shape;
    return true;
}

const Operator *find_pointwise_operator(const char *type) {
    static const Operator unary = {"", import_unary, 1, 1}, binary = {"", import_binary, 2, 2};
    return find_unary(type) ? &unary : find_binary(type) ? &binary : NULL;
}
