package hdfs

import (
	"crypto/aes"
	"crypto/cipher"
	"encoding/binary"
	"math/bits"
)

// keyStream returns what encrypts or decrypts a file from off on, given its HdfsFileStatusProto. Outside
// an encryption zone it changes nothing.
func (s *session) keyStream(file message, off int64) (func([]byte), error) {
	if !file.has("fileEncryptionInfo") {
		return func([]byte) {}, nil
	}
	var k *fileKey
	if err := s.await(func() (err error) {
		k, err = fetchFileKey(s.client, file.child("fileEncryptionInfo").pointer())
		return err
	}); err != nil {
		return nil, translate(err)
	}
	block, err := aes.NewCipher(k.key)
	if err != nil {
		return nil, err
	}
	low, carry := bits.Add64(binary.BigEndian.Uint64(k.iv[8:]), uint64(off/aes.BlockSize), 0)
	counter := binary.BigEndian.AppendUint64(nil, binary.BigEndian.Uint64(k.iv)+carry)
	stream := cipher.NewCTR(block, binary.BigEndian.AppendUint64(counter, low))
	apply := func(p []byte) { stream.XORKeyStream(p, p) }
	apply(make([]byte, off%aes.BlockSize))
	return apply, nil
}
