package kerberos

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/subtle"
	"errors"
	"fmt"
	"hash"

	"github.com/jcmturner/gokrb5/v8/crypto"
	"github.com/jcmturner/gokrb5/v8/crypto/common"
	"github.com/jcmturner/gokrb5/v8/iana/etypeID"
	"github.com/jcmturner/gokrb5/v8/types"
)

const blockSize = aes.BlockSize

var zeroBlock [blockSize]byte

// keys are those of one direction of a connection, derived once. One goroutine uses them at a time.
type keys struct {
	block               cipher.Block
	integrity, checksum hash.Hash
	macSize             int
	// macsCiphertext is true of the SHA-2 types (RFC 8009). The SHA-1 types (RFC 3962) cover the plaintext.
	macsCiphertext bool
	sum            [64]byte
}

func isAES(keyType int32) bool {
	return keyType >= etypeID.AES128_CTS_HMAC_SHA1_96 && keyType <= etypeID.AES256_CTS_HMAC_SHA384_192
}

func deriveKeys(key types.EncryptionKey, usage uint32) (*keys, error) {
	if !isAES(key.KeyType) {
		return nil, fmt.Errorf("the Kerberos session key has type %d, and promtsd needs AES", key.KeyType)
	}
	kind, err := crypto.GetEtype(key.KeyType)
	if err != nil {
		return nil, err
	}
	encryption, encryptionErr := kind.DeriveKey(key.KeyValue, common.GetUsageKe(usage))
	integrity, integrityErr := kind.DeriveKey(key.KeyValue, common.GetUsageKi(usage))
	checksum, checksumErr := kind.DeriveKey(key.KeyValue, common.GetUsageKc(usage))
	block, blockErr := aes.NewCipher(encryption)
	if err := errors.Join(encryptionErr, integrityErr, checksumErr, blockErr); err != nil {
		return nil, err
	}
	return &keys{
		block: block, integrity: hmac.New(kind.GetHashFunc(), integrity), checksum: hmac.New(kind.GetHashFunc(), checksum),
		macSize: kind.GetHMACBitLength() / 8, macsCiphertext: key.KeyType >= etypeID.AES128_CTS_HMAC_SHA256_128,
	}, nil
}

// mac returns bytes that last until its next call.
func (k *keys) mac(h hash.Hash, first, second []byte) []byte {
	h.Reset()
	h.Write(first)
	h.Write(second)
	return h.Sum(k.sum[:0])[:k.macSize]
}

// seal encrypts text in place, and returns its MAC. The text is longer than a block.
func (k *keys) seal(text []byte) []byte {
	if k.macsCiphertext {
		k.encrypt(text)
		return k.mac(k.integrity, zeroBlock[:], text)
	}
	mac := k.mac(k.integrity, nil, text)
	k.encrypt(text)
	return mac
}

// open undoes seal, and reports whether the MAC is right.
func (k *keys) open(text, mac []byte) bool {
	if k.macsCiphertext {
		genuine := hmac.Equal(mac, k.mac(k.integrity, zeroBlock[:], text))
		k.decrypt(text)
		return genuine
	}
	k.decrypt(text)
	return hmac.Equal(mac, k.mac(k.integrity, nil, text))
}

// splitTail cuts off the last block, which may be short, and also returns the block before it.
func splitTail(text []byte) (body, previous, tail []byte) {
	cut := (len(text) - 1) / blockSize * blockSize
	return text[:cut], text[cut-blockSize : cut], text[cut:]
}

// encrypt is CBC with ciphertext stealing, in which the last two blocks change places.
func (k *keys) encrypt(text []byte) {
	body, previous, tail := splitTail(text)
	cipher.NewCBCEncrypter(k.block, zeroBlock[:]).CryptBlocks(body, body)
	stolen := [blockSize]byte(previous)
	subtle.XORBytes(previous, previous, tail)
	k.block.Encrypt(previous, previous)
	copy(tail, stolen[:])
}

func (k *keys) decrypt(text []byte) {
	body, previous, tail := splitTail(text)
	k.block.Decrypt(previous, previous)
	var stolen [blockSize]byte
	size := copy(stolen[:], tail)
	subtle.XORBytes(tail, tail, previous)
	copy(previous, stolen[:size])
	cipher.NewCBCDecrypter(k.block, zeroBlock[:]).CryptBlocks(body, body)
}
