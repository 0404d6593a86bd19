package challenge

import (
	"net/netip"

	"github.com/sandcheck/sandcheck/internal/survey"
)

func hostListeners() []netip.AddrPort {
	var now survey.Host
	now.AddListeners()
	return now.Listeners
}
