// SPDX-License-Identifier: GPL-2.0 OR MIT

// OpenSSL's assembly, which keeps its CFA in scratch registers and in stack slots.
#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/bn.h>
#include <openssl/sha.h>

#include "mark.h"

static unsigned char bytes[256];

int main(void)
{
	BN_CTX *context = BN_CTX_new();
	BN_MONT_CTX *montgomery = BN_MONT_CTX_new();
	BIGNUM *modulus = BN_new(), *base = BN_new(), *exponent = BN_new(), *power = BN_new();
	SHA256_CTX sha256;
	SHA512_CTX sha512;
	SHA_CTX sha1;

	BN_rand(modulus, 1024, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ODD);
	BN_rand_range(base, modulus);
	BN_set_word(exponent, 1234567);
	BN_MONT_CTX_set(montgomery, modulus, context);
	SHA1_Init(&sha1);
	SHA256_Init(&sha256);
	SHA512_Init(&sha512);
	BEGIN();
	SHA1_Update(&sha1, bytes, sizeof(bytes));
	SHA256_Update(&sha256, bytes, sizeof(bytes));
	SHA512_Update(&sha512, bytes, sizeof(bytes));
	BN_mod_exp_mont_consttime(power, base, exponent, modulus, context, montgomery);
	END();
	return 0;
}
