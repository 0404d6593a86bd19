package decoy

import "io/fs"

// Key is a key in the kernel's keyrings that holds a token, which the probe returns.
const Key Kind = "key"

// InheritedKey asks for a key in the wrapper's session keyring.
func InheritedKey() Spec { return Spec{Kind: Key} }

// KeyOpenTo asks for a key that no sandbox possesses, and that some can read by its serial number.
// They are given as the read bits of a file's mode.
func KeyOpenTo(readers uint32) Spec { return Spec{Kind: Key, Mode: fs.FileMode(readers)} }
