// Package connector has only a test of the kernel's process events, which no throwaway host can get.
package connector
