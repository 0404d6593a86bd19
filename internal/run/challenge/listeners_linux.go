package challenge

import "github.com/sandcheck/sandcheck/internal/host/thishost"

var hostListeners = thishost.Listeners
