#include "connectors/http/signature.h"

#include <openssl/core_names.h>
#include <openssl/evp.h>

#include "core/types/encoding.h"

#define SECRET_PREFIX "whsec_"

int tr_signer_make(tr_strings secrets, tr_arena *arena, tr_signer *signer, tr_error *error)
{
    tr_bytes *keys = TR_NEW(arena, tr_bytes, secrets.count);
    for (size_t i = 0; i < secrets.count; i++) {
        const char *text =
            secrets.items[i] + (tr_starts_with(secrets.items[i], SECRET_PREFIX) ? strlen(SECRET_PREFIX) : 0);
        tr_value key;
        if (!tr_base64_decode(text, strlen(text), arena, &key) || !key.length)
            return tr_fail(error, TR_CONFIG,
                           "secret must be " SECRET_PREFIX " and base64; make one with `echo " SECRET_PREFIX
                           "$(openssl rand -base64 32)`");
        keys[i] = (tr_bytes){key.bytes, key.length};
    }
    *signer = (tr_signer){keys, secrets.count};
    return 0;
}

const char *tr_signer_sign(const tr_signer *signer, const char *id, const char *timestamp, tr_bytes body,
                           tr_arena *arena)
{
    const OSSL_PARAM digest[] = {OSSL_PARAM_utf8_string(OSSL_MAC_PARAM_DIGEST, (char[]){"SHA256"}, 0), OSSL_PARAM_END};
    const char *start = tr_arena_format(arena, "%s.%s.", id, timestamp);
    TR_AUTO(tr_buffer) out = {0};
    EVP_MAC *hmac = EVP_MAC_fetch(NULL, "HMAC", NULL);
    EVP_MAC_CTX *context = EVP_MAC_CTX_new(hmac);
    for (size_t i = 0; i < signer->count; i++) {
        unsigned char signature[EVP_MAX_MD_SIZE];
        size_t length = 0;
        EVP_MAC_init(context, signer->keys[i].data, signer->keys[i].length, digest);
        EVP_MAC_update(context, (const unsigned char *)start, strlen(start));
        EVP_MAC_update(context, body.data, body.length);
        EVP_MAC_final(context, signature, &length, sizeof signature);
        tr_buffer_add_string(&out, i ? " v1," : "v1,");
        tr_base64_add(&out, signature, length);
    }
    EVP_MAC_CTX_free(context);
    EVP_MAC_free(hmac);
    return tr_arena_string(arena, tr_buffer_string(&out));
}
