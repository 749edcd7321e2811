#include <array>

#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/rand.h>

#include <hutch/messages/fail.hpp>
#include <hutch/supervisor/cluster/directory/encryption.hpp>
#include <hutch/supervisor/cluster/peers/tls/openssl.hpp>

namespace hutch::cluster {
namespace {

constexpr std::size_t nonce_bytes = 12;
constexpr std::size_t tag_bytes = 16;

enum class Direction : std::uint8_t { decrypt = 0, encrypt = 1 };

unsigned char* as_bytes(std::string& text) {
  return reinterpret_cast<unsigned char*>(text.data());
}

/// Transforms `text` in place. Encrypting writes the `tag`, and decrypting checks it.
bool run_cipher(Direction direction, std::string_view secret, std::string_view uid,
                std::string nonce, std::string& text, std::string& tag) {
  auto purpose = fmt::format("hutch session variables {}", uid);
  std::array<unsigned char, 32> key{};
  const Owned<EVP_CIPHER_CTX, EVP_CIPHER_CTX_free> cipher{EVP_CIPHER_CTX_new()};
  const bool encrypts = direction == Direction::encrypt;
  int written = 0;
  return cipher &&
         HMAC(EVP_sha256(), secret.data(), static_cast<int>(secret.size()), as_bytes(purpose),
              purpose.size(), key.data(), nullptr) != nullptr &&
         EVP_CipherInit(cipher.get(), EVP_aes_256_gcm(), key.data(), as_bytes(nonce),
                        static_cast<int>(direction)) == 1 &&
         EVP_CipherUpdate(cipher.get(), as_bytes(text), &written, as_bytes(text),
                          static_cast<int>(text.size())) == 1 &&
         (encrypts ||
          EVP_CIPHER_CTX_ctrl(cipher.get(), EVP_CTRL_AEAD_SET_TAG, tag_bytes, tag.data()) == 1) &&
         EVP_CipherFinal(cipher.get(), as_bytes(text) + text.size(), &written) == 1 &&
         (!encrypts ||
          EVP_CIPHER_CTX_ctrl(cipher.get(), EVP_CTRL_AEAD_GET_TAG, tag_bytes, tag.data()) == 1);
}

}  // namespace

Result<std::string> encrypt(std::string_view secret, std::string_view uid, std::string_view text) {
  std::string nonce(nonce_bytes, '\0');
  std::string body{text};
  std::string tag(tag_bytes, '\0');
  if (RAND_bytes(as_bytes(nonce), nonce_bytes) != 1 ||
      !run_cipher(Direction::encrypt, secret, uid, nonce, body, tag)) {
    return fail(Errc::internal, "Cannot encrypt the session's variables: {}",
                take_openssl_reason());
  }
  return nonce + body + tag;
}

std::optional<std::string> decrypt(std::string_view secret, std::string_view uid,
                                   std::string_view encrypted) {
  if (encrypted.size() < nonce_bytes + tag_bytes) {
    return std::nullopt;
  }
  std::string body{encrypted.substr(nonce_bytes, encrypted.size() - nonce_bytes - tag_bytes)};
  std::string tag{encrypted.substr(encrypted.size() - tag_bytes)};
  if (!run_cipher(Direction::decrypt, secret, uid, std::string{encrypted.substr(0, nonce_bytes)},
                  body, tag)) {
    ERR_clear_error();
    return std::nullopt;
  }
  return body;
}

}  // namespace hutch::cluster
