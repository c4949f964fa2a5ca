package cluster

import (
	"bytes"
	"crypto/hmac"
	"errors"
	"slices"
)

// SetGossipKeys makes a node that has a gossip key send with key, and accept the others too.
func (c *Cluster) SetGossipKeys(key []byte, accepted [][]byte) error {
	wanted := append([][]byte{key}, accepted...)
	unwanted := func(held []byte) bool {
		return !slices.ContainsFunc(wanted, func(key []byte) bool { return bytes.Equal(key, held) })
	}
	err := errors.Join(c.keyring.AddKey(key), c.keyring.UseKey(key))
	// To remove any key but the last, memberlist would shift a slice that its readers hold.
	for held := c.keyring.GetKeys(); err == nil && slices.ContainsFunc(held, unwanted); held = c.keyring.GetKeys() {
		err = c.keyring.RemoveKey(held[len(held)-1])
	}
	for _, key := range accepted {
		err = errors.Join(err, c.keyring.AddKey(key))
	}
	return err
}

// accepts reports whether a greeting was made with a key that this node accepts, or with none if it has none.
func (c *Cluster) accepts(g greeting) bool {
	keys := c.keyring.GetKeys()
	if len(keys) == 0 {
		keys = [][]byte{nil}
	}
	return slices.ContainsFunc(keys, func(key []byte) bool { return hmac.Equal(g.Proof, proof(key, g.Run)) })
}
