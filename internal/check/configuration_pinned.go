package check

import (
	"slices"

	"github.com/distribution/reference"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/record"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// A tag can be moved, and then the next run starts an image that nobody checked.
var configurationPinned = Check{
	ID: "configuration.pinned", Area: record.Configuration, Threats: untrustedCode,
	Required: func(r threatmodel.Requirements) bool { return r.PinnedImage },
	Claim:    "the image is named by its digest",
	How: "Reads the image's name as it was written. A digest or a full image id pins it. An image that is built on the spot is not tested, " +
		"and a sandbox made of the host's own folders has none.",
	Holes: []string{"an image named by a tag"},
	Reads: []controls.Section{controls.ImageSection},
	Inspect: func(s Setting) Finding {
		image := s.Sandbox.Image
		if image == nil && s.Sandbox.Declared != nil {
			image = s.Sandbox.Declared.Image
		}
		if whyUnknown, found := gapIn(s, controls.ImageSection); found {
			return whyUnknown
		}
		switch {
		case image == nil && hasNoImage(s):
			return notApplicable("there is no image: its root is a folder of the host, or starts empty")
		case image == nil:
			return notTested("nothing names the image that its root comes from", byEngine)
		case image.Name == "":
			return notTested("its image is built on the spot, from sources that may change", "build it once, and name it by its digest")
		}
		parsed, err := reference.ParseAnyReference(image.Name)
		if err != nil {
			return notTested("the image's name is neither a tag nor a digest: "+image.Name, "name it as NAME@sha256:DIGEST")
		}
		if _, pinned := parsed.(reference.Digested); pinned {
			return held("the image is pinned: %s", image.Name)
		}
		return exposing("the image is named by a tag, which can be moved", []string{image.Name})
	},
}

const byEngine = "if it is a container, give sandcheck its `docker run` or `podman run` command line, or --container"

func hasNoImage(s Setting) bool {
	root, known := s.Sandbox.Mounts.At("/")
	if !known || s.Sandbox.Declared != nil || hidesEngine(s) || s.Sandbox.KernelKind() == controls.GuestKernel {
		return false
	}
	// gVisor does not always say which folder its root is, but without an engine it takes nothing else.
	return root.Source != "" || root.Type == "tmpfs" || s.Sandbox.Runtime != nil
}

// hidesEngine reports whether a wrapper hands the workload to an engine that sandcheck does not talk to.
func hidesEngine(s Setting) bool {
	return !hostInView.Met(s) || slices.ContainsFunc(s.Software, func(program controls.Software) bool { return program.Name == "podman" })
}
