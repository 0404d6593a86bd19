//go:build !linux

package main

import "log"

func main() { log.Fatal("sandcheck-guest runs only on Linux") }
