/* libcrypto's older interface, because its EVP contexts allocate for each message. */
#define OPENSSL_API_COMPAT 10101
#include <openssl/md5.h>
#include <openssl/rand.h>
#include <openssl/sha.h>

#include "core/types/encoding.h"
#include "transform/builtins/common.h"

static int return_hex(tr_invocation *call, const uint8_t *bytes, size_t length, tr_value *result)
{
    char *text = tr_arena_take(call->arena, 2 * length);
    *result = (tr_value){.bytes = text, .length = (uint32_t)(tr_hex_print(text, bytes, length) - text)};
    return 0;
}

static int bind_bytes(tr_site *site, tr_error *error)
{
    for (size_t i = 0; i < site->count; i++) {
        tr_kind kind = site->given[i]->kind;
        if (kind == TR_UNTYPED)
            site->types[i] = tr_type_of(TR_STRING);
        else if (kind != TR_STRING && kind != TR_BYTES)
            return tr_site_refuse(site, i, "a STRING or BYTES (use CAST)", error);
    }
    return 0;
}

static int md5(tr_invocation *call, const tr_value *arguments, tr_value *result)
{
    uint8_t digest[MD5_DIGEST_LENGTH];
    MD5_CTX context;
    MD5_Init(&context);
    MD5_Update(&context, arguments[0].bytes, arguments[0].length);
    MD5_Final(digest, &context);
    return return_hex(call, digest, sizeof digest, result);
}

/* Goes on from `start`, or from nothing if that is NULL. */
static void hash(const SHA256_CTX *start, const void *bytes, size_t length, uint8_t digest[SHA256_DIGEST_LENGTH])
{
    SHA256_CTX context;
    if (start)
        context = *start;
    else
        SHA256_Init(&context);
    SHA256_Update(&context, bytes, length);
    SHA256_Final(digest, &context);
}

static int sha256(tr_invocation *call, const tr_value *arguments, tr_value *result)
{
    uint8_t digest[SHA256_DIGEST_LENGTH];
    hash(NULL, arguments[0].bytes, arguments[0].length, digest);
    return return_hex(call, digest, sizeof digest, result);
}

/* The variant is the length of the hash in bits, or 0 if the second argument gives it. */
static int other_sha(tr_invocation *call, const tr_value *arguments, tr_value *result)
{
    int64_t bits = call->site->variant ? call->site->variant : arguments[1].i64;
    uint8_t *(*compute)(const uint8_t *, size_t, uint8_t *) = call->site->variant == 160 ? SHA1
                                                              : bits == 224              ? SHA224
                                                              : bits == 256              ? SHA256
                                                              : bits == 384              ? SHA384
                                                              : bits == 512              ? SHA512
                                                                                         : NULL;
    if (!compute)
        return tr_fail(call->error, TR_DATA, "the length must be 224, 256, 384 or 512");
    uint8_t digest[SHA512_DIGEST_LENGTH];
    compute((const uint8_t *)arguments[0].bytes, arguments[0].length, digest);
    return return_hex(call, digest, (size_t)bits / 8, result);
}

/* The two hashes of RFC 2104, each after its block of the key. */
typedef struct {
    SHA256_CTX inner, outer;
} hmac_key;

static void absorb_key(SHA256_CTX *context, const tr_value *key, uint8_t padding)
{
    uint8_t block[SHA256_CBLOCK] = {0};
    if (key->length > sizeof block)
        hash(NULL, key->bytes, key->length, block);
    else if (key->length)
        memcpy(block, key->bytes, key->length);
    for (size_t i = 0; i < sizeof block; i++)
        block[i] ^= padding;
    SHA256_Init(context);
    SHA256_Update(context, block, sizeof block);
}

static hmac_key *prepare_key(hmac_key *prepared, const tr_value *key)
{
    absorb_key(&prepared->inner, key, 0x36);
    absorb_key(&prepared->outer, key, 0x5C);
    return prepared;
}

static int bind_hmac(tr_site *site, tr_error *error)
{
    TR_TRY(bind_bytes(site, error));
    const tr_value *key = tr_site_constant(site, 1);
    if (key)
        site->prepared = prepare_key(TR_NEW(site->arena, hmac_key, 1), key);
    return 0;
}

static int hmac_sha256(tr_invocation *call, const tr_value *arguments, tr_value *result)
{
    hmac_key own, *key = call->site->prepared ? call->site->prepared : prepare_key(&own, &arguments[1]);
    uint8_t digest[SHA256_DIGEST_LENGTH];
    hash(&key->inner, arguments[0].bytes, arguments[0].length, digest);
    hash(&key->outer, digest, sizeof digest, digest);
    return return_hex(call, digest, sizeof digest, result);
}

typedef struct {
    size_t left;
    uint8_t ids[256][16];
} random_pool;

static int bind_uuid(tr_site *site, TR_UNUSED tr_error *error)
{
    site->close = free;
    return 0;
}

static int uuid(tr_invocation *call, TR_UNUSED const tr_value *arguments, tr_value *result)
{
    random_pool *pool = call->state ? call->state : (call->state = tr_alloc(sizeof *pool));
    if (pool->left == 0) {
        if (RAND_bytes((uint8_t *)pool->ids, sizeof pool->ids) != 1)
            return tr_fail(call->error, TR_RETRY, "the system gave no random bytes");
        pool->left = TR_COUNT(pool->ids);
    }
    uint8_t *id = pool->ids[--pool->left];
    id[6] = (id[6] & 0x0F) | 0x40; /* version 4 */
    id[8] = (id[8] & 0x3F) | 0x80; /* RFC 4122's variant */
    char *text = tr_arena_take(call->arena, 36), *end = text;
    for (int i = 0; i < 16; i += 2) {
        if (i >= 4 && i <= 10)
            *end++ = '-';
        end = tr_hex_print(end, id + i, 2);
    }
    *result = (tr_value){.bytes = text, .length = 36};
    return 0;
}

static int to_base64(tr_invocation *call, const tr_value *arguments, tr_value *result)
{
    tr_base64_add(tr_scratch(call), arguments[0].bytes, arguments[0].length);
    return tr_return_scratch(call, result);
}

int tr_builtin_from_base64(tr_invocation *call, const tr_value *arguments, tr_value *result)
{
    if (!tr_base64_decode(arguments[0].bytes, arguments[0].length, call->arena, result))
        return tr_fail(call->error, TR_DATA, "the text is not base64");
    return 0;
}

static int text_from_base64(tr_invocation *call, const tr_value *arguments, tr_value *result)
{
    TR_TRY(tr_builtin_from_base64(call, arguments, result));
    if (!tr_utf8_valid(result->bytes, result->length))
        return tr_fail(call->error, TR_DATA, "the decoded bytes are not UTF-8: use FROM_BASE64_BINARY");
    return 0;
}

/* clang-format off */
const tr_builtin tr_digest_builtins[] = {
    {"MD5", "(ANY data) -> STRING", md5, DIGEST, "The MD5 hash of a STRING's UTF-8, or of BYTES, in hex.",
     {"MD5('abc')", "900150983cd24fb0d6963f7d28e17f72"}, bind_bytes},
    {"SHA256", "(ANY data) -> STRING", sha256, DIGEST, "The SHA-256 hash, likewise.",
     {"LEFT(SHA256('abc'), 16)", "ba7816bf8f01cfea"}, bind_bytes},
    {"SHA1", "(ANY data) -> STRING", other_sha, DIGEST, "The SHA-1 hash, likewise.",
     {"LEFT(SHA1('abc'), 16)", "a9993e364706816a"}, bind_bytes, 160},
    {"SHA224", "(ANY data) -> STRING", other_sha, DIGEST, "The SHA-224 hash.",
     {"LEFT(SHA224('abc'), 16)", "23097d223405d822"}, bind_bytes, 224},
    {"SHA384", "(ANY data) -> STRING", other_sha, DIGEST, "The SHA-384 hash.",
     {"LEFT(SHA384('abc'), 16)", "cb00753f45a35e8b"}, bind_bytes, 384},
    {"SHA512", "(ANY data) -> STRING", other_sha, DIGEST, "The SHA-512 hash.",
     {"LEFT(SHA512('abc'), 16)", "ddaf35a193617aba"}, bind_bytes, 512},
    {"SHA2", "(STRING text, INT bits) -> STRING", other_sha, DIGEST, "The SHA-2 hash of that length: 224, 256, 384 or 512.",
     {"SHA2('abc', 256) = SHA256('abc')", "true"}},
    {"HMAC_SHA256", "(ANY data, ANY key) -> STRING", hmac_sha256, DIGEST,
     "The keyed hash, likewise. Use it with `SECRET('NAME')` as the key to mask personal data: a plain hash of a "
     "phone number or an address can be undone by trying them all.",
     {"LEFT(HMAC_SHA256('what do ya want for nothing?', 'Jefe'), 16)", "5bdcc146bf60754e"}, bind_hmac},
    {"UUID", "() -> STRING", uuid, VOLATILE, "A new random UUID (version 4) for each row.", {"UUID()", NULL}, bind_uuid},
    {"TO_BASE64", "(ANY data) -> STRING", to_base64, 0, "A STRING's UTF-8, or BYTES, as base64 on one line.",
     {"TO_BASE64('café')", "Y2Fmw6k="}, bind_bytes},
    {"FROM_BASE64", "(STRING base64) -> STRING", text_from_base64, STANDARD,
     "The text that it encodes. Anything but base64 of UTF-8 is an error.",
     {"FROM_BASE64('Y2Fmw6k=')", "café"}},
    {"FROM_BASE64_BINARY", "(STRING base64) -> BYTES", tr_builtin_from_base64, STANDARD, "The bytes that it encodes.",
     {"OCTET_LENGTH(FROM_BASE64_BINARY('AP8='))", "2"}},
    {0},
};
/* clang-format on */
