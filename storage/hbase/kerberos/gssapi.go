package kerberos

import (
	"bytes"
	"encoding/asn1"
	"encoding/binary"
	"errors"

	"github.com/jcmturner/gokrb5/v8/crypto"
	"github.com/jcmturner/gokrb5/v8/iana/chksumtype"
	"github.com/jcmturner/gokrb5/v8/iana/flags"
	"github.com/jcmturner/gokrb5/v8/iana/keyusage"
	"github.com/jcmturner/gokrb5/v8/messages"
	"github.com/jcmturner/gokrb5/v8/types"
)

// The first token of each side names the mechanism, Kerberos 5, and then its own kind.
const (
	mechanism     = "\x06\x09\x2a\x86\x48\x86\xf7\x12\x01\x02\x02"
	requestPrefix = mechanism + "\x01\x00"
	replyPrefix   = mechanism + "\x02\x00"
)

// request returns the token that presents the ticket, and the authenticator within it.
func (t *Ticket) request() ([]byte, *types.Authenticator, error) {
	authenticator, err := types.NewAuthenticator(t.realm, t.clientName)
	if err != nil {
		return nil, nil, err
	}
	// These ask for mutual authentication, order, confidentiality and integrity, and delegate nothing.
	// A server that is not asked for confidentiality here replies in clear text, whatever it agrees later.
	const services, bindingSize = 0x3e, 16
	checksum := make([]byte, 4+bindingSize+4)
	binary.LittleEndian.PutUint32(checksum, bindingSize)
	binary.LittleEndian.PutUint32(checksum[4+bindingSize:], services)
	authenticator.Cksum = types.Checksum{CksumType: chksumtype.GSSAPI, Checksum: checksum}

	request, err := messages.NewAPReq(t.ticket, t.key, authenticator)
	if err != nil {
		return nil, nil, err
	}
	types.SetFlag(&request.APOptions, flags.APOptionMutualRequired)
	encoded, err := request.Marshal()
	if err != nil {
		return nil, nil, err
	}
	content := append([]byte(requestPrefix), encoded...)
	token, err := asn1.Marshal(asn1.RawValue{Class: asn1.ClassApplication, IsCompound: true, Bytes: content})
	return token, &authenticator, err
}

// verify checks that the server could read the authenticator, and returns both streams of tokens.
func (t *Ticket) verify(token []byte, sent *types.Authenticator) (in, out direction, err error) {
	proof, err := t.openReply(token)
	if err != nil {
		return in, out, err
	}
	if proof.CTime.Unix() != sent.CTime.Unix() || proof.Cusec != sent.Cusec {
		return in, out, errors.New("its reply is to another login")
	}
	key := t.key
	if len(proof.Subkey.KeyValue) > 0 {
		key, out.flags = proof.Subkey, flagSubkey
	}
	in.flags = out.flags | flagFromServer
	in.sequence, out.sequence = uint64(proof.SequenceNumber), uint64(sent.SeqNumber)
	in.keys, err = deriveKeys(key, keyusage.GSSAPI_ACCEPTOR_SEAL)
	if err != nil {
		return in, out, err
	}
	out.keys, err = deriveKeys(key, keyusage.GSSAPI_INITIATOR_SEAL)
	return in, out, err
}

func (t *Ticket) openReply(token []byte) (*messages.EncAPRepPart, error) {
	var outer asn1.RawValue
	_, err := asn1.Unmarshal(token, &outer)
	encoded, found := bytes.CutPrefix(outer.Bytes, []byte(replyPrefix))
	if err != nil || !found {
		return nil, errBadToken
	}
	var reply messages.APRep
	err = reply.Unmarshal(encoded)
	// gokrb5 panics on less than a random block and the longest MAC, and a true reply is longer.
	const leastCipherBytes = blockSize + 24
	if err != nil || len(reply.EncPart.Cipher) <= leastCipherBytes {
		return nil, errBadToken
	}
	plain, err := crypto.DecryptEncPart(reply.EncPart, t.key, keyusage.AP_REP_ENCPART)
	if err != nil {
		return nil, errAltered
	}
	var proof messages.EncAPRepPart
	err = proof.Unmarshal(plain)
	return &proof, err
}
