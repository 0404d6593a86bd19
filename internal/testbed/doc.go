// Package testbed gives tests real sandboxes to check, and a throwaway host to check them on.
//
// A package whose TestMain calls [Main] runs on that host: private namespaces with no link to any
// real network, and fresh home, temporary and runtime folders. The rest of the machine's files are
// the real ones, so a test writes only below its [Account]'s folders or in t.TempDir.
//
// [Need], [Repo] and [Full] work in any package and on any system. The rest needs Linux and Main.
package testbed
