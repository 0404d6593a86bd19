// Package srt reads the settings of Anthropic's sandbox runtime, as version 0.0.78 applies them on Linux.
package srt

import (
	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/config/manifest"
	"github.com/sandcheck/sandcheck/internal/config/tree"
	"github.com/sandcheck/sandcheck/internal/config/wrapper"
	"github.com/sandcheck/sandcheck/record"
)

// Recognises reports whether a file looks like srt's settings.
func Recognises(top manifest.Top) bool {
	return top.Syntax == manifest.SyntaxJSON && !top.List && (top.HasBelow("network", "allowedDomains", "deniedDomains") ||
		top.HasBelow("filesystem", "denyRead", "allowRead", "allowWrite", "denyWrite"))
}

// Read returns the one sandbox that the settings describe.
func Read(source manifest.Source) ([]manifest.Sandbox, error) {
	top, err := tree.JSON(source)
	if err != nil {
		return nil, err
	}
	s := wrapper.Unconfined(source, record.SRT, top.Line)
	policy := ReadPolicy(s, top, func(name string) string { return source.Resolve(source.Workspace, name) })

	network, filesystem := top.Get("network"), top.Get("filesystem")
	for _, required := range []*tree.Value{
		network.Get("allowedDomains"), network.Get("deniedDomains"),
		filesystem.Get("denyRead"), filesystem.Get("allowWrite"), filesystem.Get("denyWrite"),
	} {
		if !required.IsSet() {
			required.Refuse("is missing, and srt does not accept settings without it: add it, as [] if it is empty")
		}
	}
	policy.AllowGitConfig = filesystem.Get("allowGitConfig").IsTrue()
	network.Pass(tree.List, "deniedResolvedAddresses")
	network.Pass(tree.Mapping, "deniedDomainReasons", "mitmProxy", "parentProxy")
	top.Pass(tree.Mapping, "windows", "git")
	top.Pass(tree.Number, "mandatoryDenySearchDepth")
	top.Pass(tree.Boolean, "allowPty")
	top.Pass(tree.Text, "javaAgentJarPath")
	if helper := top.Get("seccomp").Get("applyPath"); helper.Text() != "" {
		s.Assume("the program that %s names on line %d applies srt's own filter", helper.Name(), helper.Line)
	}
	policy.Apply()
	if parent := network.Get("parentProxy"); parent.IsSet() {
		s.NoteUnknown(parent.Line, "a parent proxy resolves the allowed names, so srt does not check where they lead", controls.AllowListSection)
	}
	if err := top.Err(); err != nil {
		return nil, err
	}
	return []manifest.Sandbox{s.Sandbox}, nil
}
