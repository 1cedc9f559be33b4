/* Logarithms, trigonometry and random numbers. As in PostgreSQL, a result that is not real is an error. */
#include <math.h>
#include <sys/random.h>

#include "transform/builtins/common.h"

typedef struct {
    double (*compute)(double);
    double least, most; /* of the argument */
    const char *outside;
} real_function;

#define ANYWHERE -INFINITY, INFINITY, NULL
#define FINITE -__DBL_MAX__, __DBL_MAX__, "an angle cannot be infinite"
#define WITHIN_ONE -1, 1, "the number must be between -1 and 1"
#define POSITIVE __DBL_DENORM_MIN__, INFINITY, NO_LOGARITHM
#define NO_LOGARITHM "only a positive number has a logarithm"

static double cotangent(double angle)
{
    return 1 / tan(angle);
}

static double degrees(double angle)
{
    return angle / (M_PI / 180);
}

static double radians(double angle)
{
    return angle * (M_PI / 180);
}

static int apply(tr_invocation *call, const tr_value *arguments, tr_value *result)
{
    const real_function *function = (const real_function *)call->site->variant;
    double number = arguments[0].f64;
    if (number < function->least || number > function->most)
        return tr_fail(call->error, TR_DATA, "%s", function->outside);
    result->f64 = function->compute(number);
    bool lost = function->compute == exp ? isinf(result->f64) || result->f64 == 0
                                         : function->compute == degrees && isinf(result->f64);
    return lost && isfinite(number) ? tr_out_of_range(call) : 0;
}

static int logarithm(tr_invocation *call, const tr_value *arguments, tr_value *result)
{
    double base = arguments[0].f64, number = arguments[1].f64;
    if (base <= 0 || number <= 0)
        return tr_fail(call->error, TR_DATA, NO_LOGARITHM);
    if (base == 1)
        return tr_division_by_zero(call);
    /* With the extra digits, LOG(10, 1000) is 3 and not a little less. */
    result->f64 = (double)(logl(number) / logl(base));
    return 0;
}

static int bind_logarithm(tr_site *site, tr_error *error)
{
    if (site->count == 2)
        return tr_bind_doubles(site, error);
    return tr_fail(error, TR_CONFIG,
                   "write LOG(base, x), LN(x) or LOG10(x): LOG(x) has base 10 in PostgreSQL, and base e in Flink");
}

static int angle_of(TR_UNUSED tr_invocation *call, const tr_value *arguments, tr_value *result)
{
    result->f64 = atan2(arguments[0].f64, arguments[1].f64);
    return 0;
}

static int constant(tr_invocation *call, TR_UNUSED const tr_value *arguments, tr_value *result)
{
    result->f64 = call->site->variant ? M_E : M_PI;
    return 0;
}

static int bind_random(tr_site *site, TR_UNUSED tr_error *error)
{
    site->close = free;
    return 0;
}

static int random_number(tr_invocation *call, const tr_value *arguments, tr_value *result)
{
    enum { SEED_BYTES = 3 * sizeof(unsigned short) };
    if (!call->state && getrandom(call->state = tr_alloc(SEED_BYTES), SEED_BYTES, 0) < 0)
        return tr_fail(call->error, TR_RETRY, "the system gave no random bytes");
    result->f64 = erand48(call->state);
    if (!call->count)
        return 0;
    if (arguments[0].i64 < 1)
        return tr_fail(call->error, TR_DATA, "the bound must be 1 or more");
    return tr_return_integer(result, (int64_t)(result->f64 * (double)arguments[0].i64));
}

#define REAL(name, function, domain, doc, argument, value)                                                             \
    {                                                                                                                  \
        name, "(ANY number) -> DOUBLE", apply, 0, doc, {name "(" argument ")", value}, tr_bind_doubles,                \
            (intptr_t) & (const real_function)                                                                         \
        {                                                                                                              \
            function, domain                                                                                           \
        }                                                                                                              \
    }

/* clang-format off */
const tr_builtin tr_real_builtins[] = {
    REAL("EXP", exp, ANYWHERE, "e to this power. A result that does not fit a DOUBLE is an error.", "0", "1.0"),
    REAL("LN", log, POSITIVE, "The natural logarithm. A number that is not positive is an error.", "E()", "1.0"),
    REAL("LOG10", log10, POSITIVE, "The logarithm to base 10.", "1000", "3.0"),
    REAL("LOG2", log2, POSITIVE, "The logarithm to base 2.", "1024", "10.0"),
    {"LOG", "(ANY base, ANY...) -> DOUBLE", logarithm, 0,
     "`LOG(base, number)`. The base must be given, since PostgreSQL and Flink differ on its default.",
     {"LOG(5, 125)", "3.0"}, bind_logarithm},
    {"E", "() -> DOUBLE", constant, 0, "Euler's number.", {"E()", "2.718281828459045"}, NULL, 1},
    {"PI", "() -> DOUBLE", constant, 0, "The number π.", {"PI()", "3.141592653589793"}},
    REAL("DEGREES", degrees, ANYWHERE, "Radians as degrees.", "PI()", "180.0"),
    REAL("RADIANS", radians, ANYWHERE, "Degrees as radians.", "180", "3.141592653589793"),
    REAL("SIN", sin, FINITE, "The sine of an angle in radians.", "PI() / 2", "1.0"),
    REAL("COS", cos, FINITE, "The cosine.", "PI()", "-1.0"),
    REAL("TAN", tan, FINITE, "The tangent.", "0", "0.0"),
    REAL("COT", cotangent, FINITE, "The cotangent.", "0", "Infinity"),
    REAL("ASIN", asin, WITHIN_ONE, "The angle that has this sine. A number beyond -1 or 1 is an error.", "0", "0.0"),
    REAL("ACOS", acos, WITHIN_ONE, "The angle that has this cosine, likewise.", "1", "0.0"),
    REAL("ATAN", atan, ANYWHERE, "The angle that has this tangent.", "0", "0.0"),
    {"ATAN2", "(ANY y, ANY x) -> DOUBLE", angle_of, 0, "The angle of the point (x, y).",
     {"DEGREES(ATAN2(1, 0))", "90.0"}, tr_bind_doubles},
    REAL("SINH", sinh, ANYWHERE, "The hyperbolic sine.", "0", "0.0"),
    REAL("COSH", cosh, ANYWHERE, "The hyperbolic cosine.", "0", "1.0"),
    REAL("TANH", tanh, ANYWHERE, "The hyperbolic tangent.", "100", "1.0"),
    {"RAND", "() -> DOUBLE", random_number, VOLATILE, "A random number from 0 up to 1, for each row. It is not fit for secrets.",
     {"RAND() < 1", "true"}, bind_random},
    {"RANDOM", "() -> DOUBLE", random_number, VOLATILE, "The same as RAND.", {"RANDOM() >= 0", "true"}, bind_random},
    {"RAND_INTEGER", "(INT bound) -> INT", random_number, VOLATILE, "A random whole number from 0 to `bound` - 1.",
     {"RAND_INTEGER(1)", "0"}, bind_random},
    {0},
};
/* clang-format on */
