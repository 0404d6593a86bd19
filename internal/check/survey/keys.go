package survey

// Key is a key in the kernel's keyrings, and the ways by which another process could come to read it.
type Key struct {
	// Name is its type and its description, as in "user:github".
	Name string
	// Inherited says that it lies in the session keyring, or below it.
	Inherited bool
	// Persistent says that it lies in the keyring that the user gets for the asking, in this user namespace alone.
	Persistent bool
	// OpenTo are those who can take it by a serial number: its own, or that of a keyring above it.
	OpenTo KeyClasses
}

// KeyClasses is a set of a key's owner, its group and all others, with the read bits of a file's mode.
type KeyClasses uint32

// Keyrings is what the user keeps in the kernel.
type Keyrings struct {
	Keys []Key
	// Session is the serial number of the session keyring.
	Session int
	// Unread says what could not be looked into, and why.
	Unread map[string]string
}

// Keyrings is empty for any host but this machine.
func (h *Host) Keyrings() Keyrings {
	if h.ListKeyrings == nil {
		return Keyrings{}
	}
	return h.ListKeyrings()
}
