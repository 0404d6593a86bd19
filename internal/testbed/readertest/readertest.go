// Package readertest runs tables of files through a reader. Only tests import it.
package readertest

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/config/manifest"
)

// Reader is a package's Read.
type Reader func(manifest.Source) ([]manifest.Sandbox, error)

// Case is a file, with facts that its sandboxes must have and beginnings of facts that they must not.
type Case struct {
	Text         string
	Want, Absent []string
}

// Source returns a file in /home/u/tool, for the workspace /home/u/work.
func Source(text string) manifest.Source {
	return manifest.Source{
		Path: "file", Text: []byte(text), Folder: "/home/u/tool", Home: "/home/u", Workspace: "/home/u/work",
		Variable: func(string) (string, bool) { return "", false },
	}
}

// Run checks each case.
func Run(t *testing.T, read Reader, cases map[string]Case) {
	t.Helper()
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			sandboxes, err := read(Source(c.Text))
			if err != nil {
				t.Fatal(err)
			}
			var all []string
			for _, sandbox := range sandboxes {
				for _, fact := range facts(sandbox.Controls) {
					all = append(all, strings.TrimPrefix(sandbox.Name+": "+fact, ": "))
				}
			}
			for _, fact := range c.Want {
				if !slices.Contains(all, fact) {
					t.Errorf("%q is missing", fact)
				}
			}
			for _, start := range c.Absent {
				if slices.ContainsFunc(all, func(fact string) bool { return strings.HasPrefix(fact, start) }) {
					t.Errorf("%q is there", start)
				}
			}
			if t.Failed() {
				t.Log(strings.Join(all, "\n"))
			}
		})
	}
}

// Refuses checks that each file gives an error that starts with a message.
func Refuses(t *testing.T, read Reader, messages map[string]string) {
	t.Helper()
	for text, want := range messages {
		if _, err := read(Source(text)); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%s\ngives %v, want %s", text, err, want)
		}
	}
}

// facts words the controls one to a line, with "@" before the number of a line of the file.
func facts(c *controls.Controls) (list []string) {
	add := func(format string, args ...any) { list = append(list, fmt.Sprintf(format, args...)) }
	for _, m := range c.Mounts.List {
		mode := map[bool]string{true: "ro", false: "rw"}[m.ReadOnly]
		switch m.Source {
		case "":
			add("%s own %s @%d", m.Path, mode, m.Line)
		case m.Path:
			add("%s %s @%d", m.Path, mode, m.Line)
		default:
			add("%s from %s %s @%d", m.Path, m.Source, mode, m.Line)
		}
	}
	for _, gap := range c.Gaps {
		add("gap %s @%d", gap.Section, gap.Line)
	}
	for _, limit := range c.Limits.List {
		add("limit %s %d", limit.Setting, limit.Value)
	}
	add("private %v", c.Namespaces.Private)
	add("filters %d", c.Syscalls.Filters)
	if c.Network != nil {
		add("network %s @%d", c.Network.Reach, c.Network.Line)
	}
	if c.AllowList != nil {
		add("hosts %v", c.AllowList.Hosts)
	}
	if c.Environment != nil {
		add("variables %v", c.Environment.Names)
	}
	if c.Capabilities != nil {
		add("capabilities %v", c.Capabilities.Held())
	}
	if c.Identity != nil && c.Identity.HostUID != nil {
		add("host uid %d", *c.Identity.HostUID)
	}
	if c.Devices != nil {
		for _, device := range c.Devices.List {
			add("device %s", device.Path)
		}
	}
	if c.KernelFiles != nil {
		for _, file := range c.KernelFiles.List {
			add("kernel %s readable %t writable %t", file.Path, file.Readable, file.Writable)
		}
	}
	return list
}
