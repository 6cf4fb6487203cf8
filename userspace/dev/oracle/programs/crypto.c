// SPDX-License-Identifier: GPL-2.0 OR MIT

// OpenSSL's assembly, which keeps its CFA in scratch registers and in stack slots.
#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/bn.h>
#include <openssl/ec.h>
#include <openssl/evp.h>
#include <openssl/sha.h>

#include "mark.h"

static unsigned char bytes[512], output[1024];

static EVP_CIPHER_CTX *keyed(const EVP_CIPHER *cipher)
{
	EVP_CIPHER_CTX *context = EVP_CIPHER_CTX_new();

	EVP_EncryptInit(context, cipher, bytes, bytes);
	return context;
}

// An odd number with every other bit set, so that each run takes the same path.
static BIGNUM *number(int bits)
{
	BIGNUM *result = BN_new();

	BN_set_bit(result, 0);
	for (int bit = 1; bit < bits; bit += 2)
		BN_set_bit(result, bit);
	return result;
}

static BN_MONT_CTX *montgomery(int bits, BN_CTX *context)
{
	BN_MONT_CTX *result = BN_MONT_CTX_new();

	BN_MONT_CTX_set(result, number(bits), context);
	return result;
}

int main(void)
{
	BN_CTX *context = BN_CTX_new();
	// Each size has a multiplication of its own.
	BN_MONT_CTX *small = montgomery(384, context), *large = montgomery(512, context);
	BIGNUM *factor = number(380), *base = number(508), *modulus = number(512);
	// A shorter exponent would not be taken five bits at a time.
	BIGNUM *exponent = number(320), *result = BN_new();
	EVP_CIPHER_CTX *ciphers[] = { keyed(EVP_aes_128_cbc()), keyed(EVP_aes_128_ctr()),
				      keyed(EVP_chacha20_poly1305()) };
	EVP_CIPHER_CTX *gcm = keyed(EVP_aes_128_gcm());
	EC_GROUP *curve = EC_GROUP_new_by_curve_name(NID_X9_62_prime256v1);
	EC_POINT *point = EC_POINT_new(curve);
	SHA256_CTX sha256;
	SHA512_CTX sha512;
	SHA_CTX sha1;
	int size, ok = 1;

	SHA1_Init(&sha1);
	SHA256_Init(&sha256);
	SHA512_Init(&sha512);
	BEGIN();
	ok &= SHA1_Update(&sha1, bytes, 256);
	ok &= SHA256_Update(&sha256, bytes, 256);
	ok &= SHA512_Update(&sha512, bytes, 256);
	for (unsigned i = 0; i < sizeof(ciphers) / sizeof(*ciphers); i++)
		ok &= EVP_EncryptUpdate(ciphers[i], output, &size, bytes, sizeof(bytes));
	ok &= EC_POINT_dbl(curve, point, EC_GROUP_get0_generator(curve), context);
	ok &= BN_mod_mul_montgomery(result, factor, factor, small, context);
	ok &= BN_mod_mul_montgomery(result, base, base, large, context);
	ok &= BN_mod_exp_mont_consttime(result, base, exponent, modulus, context, large);
	// This makes calls while its CFA is in rax, so it needs the hand-off.
	ok &= EVP_EncryptUpdate(gcm, output, &size, bytes, sizeof(bytes));
	if (!ok)
		return 1;
	END();
	return 0;
}
