//go:build !linux

package token

import "crypto/rand"

func fill(random []byte) { _, _ = rand.Read(random) }
