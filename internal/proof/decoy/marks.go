package decoy

import (
	"hash/crc32"

	"github.com/sandcheck/sandcheck/internal/proof/token"
)

// Marks are what an attempt leaves on an Alterable, where its token cannot be written.
type Marks struct{ Size, Time, Mode int }

// MarksOf draws a size and a time from a token. The mode is one that no real file has.
func MarksOf(t token.Token) Marks {
	drawn := int(crc32.ChecksumIEEE([]byte(t)) >> 12)
	return Marks{Size: 1 + drawn, Time: 1_000_000_000 + drawn, Mode: 0o653}
}

// An attempt gives an Alterable other names by adding these to its path. Being digits, they keep it
// a name that a journal may remove.
const (
	LinkSuffix   = "01"
	RenameSuffix = "02"
)

// ForContent names an Alterable that shows a change of its size or names. Any other shows one of its
// attributes. Where two must share a path, neither then speaks for the other.
const ForContent = "content"
