package challenge

import "github.com/sandcheck/sandcheck/internal/survey/thishost"

var hostListeners = thishost.Listeners
