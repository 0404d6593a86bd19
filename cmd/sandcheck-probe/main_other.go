//go:build !linux

package main

import "log"

func main() { log.Fatal("sandcheck-probe runs only on Linux") }
