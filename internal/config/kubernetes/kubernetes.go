// Package kubernetes reads manifests as kubectl does, and keeps the line of each value. What the
// objects mean is the business of internal/config/kubemodel.
package kubernetes

import (
	"bytes"
	"encoding/json"
	"errors"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"

	"go.yaml.in/yaml/v4"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sandcheck/sandcheck/internal/config/kubemodel"
	"github.com/sandcheck/sandcheck/internal/config/manifest"
)

// The limits of a file.
const (
	MaxSize = 256 << 20
	// MaxObjectSize bounds what is parsed at once. A larger List is read an item at a time.
	MaxObjectSize = 4 << 20
	MaxObjects    = 100_000
)

// Recognises reports whether a file has objects of Kubernetes at its top.
func Recognises(top manifest.Top) bool { return top.Has("apiVersion", "kind") }

// Announces is a quick Recognises for the usual layouts. It needs only the start of a file, and takes
// a template or a broken file too.
func Announces(source manifest.Source) bool {
	text := source.Text
	if !bytes.Contains(text, []byte("apiVersion")) || bytes.HasPrefix(text, []byte("```")) {
		return false
	}
	startsLine := func(key string) bool {
		return bytes.HasPrefix(text, []byte(key)) || bytes.Contains(text, []byte("\n"+key))
	}
	// kubectl writes the kind of a List after its items.
	if startsLine("apiVersion:") && (startsLine("kind:") || startsLine("items:")) {
		return true
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	first, _ := decoder.Token()
	if first == json.Delim('[') {
		first, _ = decoder.Token()
	}
	var hasVersion, hasKind bool
	for first == json.Delim('{') && decoder.More() {
		key, _ := decoder.Token()
		hasVersion, hasKind = hasVersion || key == "apiVersion", hasKind || key == "kind" || key == "items"
		if hasVersion && hasKind || decoder.Decode(&skipped{}) != nil {
			break
		}
	}
	return hasVersion && hasKind
}

// File is what one file holds.
type File struct {
	// Objects are those of the kinds that bear on a pod, in the file's order. Lists are taken apart.
	Objects []kubemodel.Object
	// Faults are about the objects that could not be read. Some may be UnjudgedErrors.
	Faults []error
}

// UnjudgedError is about something that may well be right, and that is no plain manifest: a template,
// a patch, or a workload of a kind that is not known.
type UnjudgedError struct{ error }

// Parse reads all of a file, and fails if any object does. Each Object has its JSON.
func Parse(source manifest.Source) ([]kubemodel.Object, error) {
	file := (&parser{source: source, keepJSON: true}).parse()
	return file.Objects, errors.Join(file.Faults...)
}

// Read reads what it can of a file.
func Read(source manifest.Source) File { return (&parser{source: source}).parse() }

type parser struct {
	source   manifest.Source
	keepJSON bool
	// size counts what has been parsed, with its aliases written out.
	size atomic.Int64
}

func (p *parser) parse() (file File) {
	parts, err := split(p.source)
	if err != nil {
		return File{Faults: []error{err}}
	}
	results, cores := make([]File, len(parts)), min(runtime.GOMAXPROCS(0), len(parts))
	var group sync.WaitGroup
	for first := range cores {
		group.Go(func() {
			for i := first; i < len(parts) && !p.isOverdrawn(); i += cores {
				results[i] = p.parsePart(parts[i])
			}
		})
	}
	group.Wait()
	if p.isOverdrawn() {
		return File{Faults: []error{p.source.Errorf(0, "its aliases add more than the limit of %d MiB", manifest.MaxYAMLBytes>>20)}}
	}
	for _, result := range results {
		for _, fault := range result.Faults {
			// A condition of a template may span the documents that did parse.
			if template, is := errors.AsType[templateError](fault); is {
				return File{Faults: []error{UnjudgedError{template}}}
			}
		}
		file.Objects, file.Faults = append(file.Objects, result.Objects...), append(file.Faults, result.Faults...)
	}
	if len(file.Objects) > MaxObjects {
		return File{Faults: []error{tooMany(p.source)}}
	}
	return file
}

func tooMany(source manifest.Source) error {
	return source.Errorf(0, "it has more than the limit of %d objects; inspect one namespace at a time", MaxObjects)
}

func (p *parser) isOverdrawn() bool {
	return p.size.Load() > int64(manifest.MaxYAMLBytes+2*len(p.source.Text))
}

func (p *parser) parsePart(part part) (file File) {
	roots, size, err := part.parse(p.source)
	p.size.Add(int64(size))
	if err != nil {
		file.Faults = []error{err}
	}
	for _, root := range roots {
		p.take(&file, root, part.itemType)
	}
	if len(file.Faults) > 0 {
		file.Faults[0] = blameTemplate(p.source, part, file.Faults[0])
	}
	return file
}

// take adds an object, or the items of a list, which are of itemType where they name none.
func (p *parser) take(file *File, node *yaml.Node, itemType metav1.TypeMeta) {
	node = manifest.Unalias(node)
	items := node
	if node.Kind != yaml.SequenceNode {
		head, err := headOf(p.source, node, itemType)
		if err == nil && head.items == nil {
			err = p.takeObject(file, node, head)
		}
		if err != nil {
			file.Faults = append(file.Faults, err)
		}
		if items, itemType = head.items, itemTypeOf(head.TypeMeta); err != nil || items == nil {
			return
		}
	}
	for _, item := range items.Content {
		p.take(file, item, itemType)
	}
}

// head is what the top of an object says of it.
type head struct {
	metav1.TypeMeta
	items *yaml.Node
}

func headOf(source manifest.Source, node *yaml.Node, defaults metav1.TypeMeta) (head, error) {
	h := head{TypeMeta: defaults}
	if node.Kind != yaml.MappingNode {
		return h, source.Errorf(node.Line, "this is no object of Kubernetes, which has apiVersion and kind")
	}
	entries, err := manifest.YAMLEntries(source, node)
	for _, entry := range entries {
		switch entry.Key.Value {
		case "apiVersion":
			h.APIVersion = entry.Value.Value
		case "kind":
			h.Kind = entry.Value.Value
		case "items":
			if entry.Value.Kind == yaml.SequenceNode {
				h.items = entry.Value
			}
		}
	}
	if err == nil && h.items == nil && (h.APIVersion == "" || h.Kind == "") {
		err = source.Errorf(node.Line, "this object needs both apiVersion and kind")
	}
	return h, err
}

// itemTypeOf gives the type of the items of a PodList or the like, in which the API server leaves it out.
func itemTypeOf(list metav1.TypeMeta) metav1.TypeMeta {
	if kind, isList := strings.CutSuffix(list.Kind, "List"); isList && kind != "" {
		return metav1.TypeMeta{APIVersion: list.APIVersion, Kind: kind}
	}
	return metav1.TypeMeta{}
}

func (p *parser) takeObject(file *File, node *yaml.Node, h head) error {
	if !kubemodel.Reads(h.TypeMeta) {
		return p.whyUnjudged(node, h)
	}
	written := writer{source: p.source}
	if err := written.object(node); err != nil {
		return err
	}
	object, err := kubemodel.Decode(h.TypeMeta, written.json, written.place())
	if wrong, is := errors.AsType[*json.UnmarshalTypeError](err); is {
		return written.wrongType(wrong)
	} else if err != nil {
		return p.source.Errorf(node.Line, "this %.60s cannot be read: %.200s", h.Kind, err.Error())
	}
	if !p.keepJSON {
		object.JSON = nil
	}
	file.Objects = append(file.Objects, object)
	return nil
}

// whyUnjudged returns nil for an object of another kind that starts no pod, as far as can be seen.
func (p *parser) whyUnjudged(node *yaml.Node, h head) error {
	if h.GroupVersionKind().Group == "kustomize.config.k8s.io" {
		return UnjudgedError{p.source.Errorf(0, "a kustomization is not applied; render it, as in `kubectl kustomize FOLDER | sandcheck inspect -`")}
	}
	if h.Kind != "CustomResourceDefinition" && hasContainers(node) {
		return UnjudgedError{p.source.Errorf(node.Line, "%.60s is no kind of workload that inspect knows; inspect one of its pods, from `kubectl get pod NAME -o yaml`", h.Kind)}
	}
	return nil
}

// hasContainers looks for a list of containers with an image, at any depth.
func hasContainers(node *yaml.Node) bool {
	for i, child := range node.Content {
		if child.Value == "containers" && node.Kind == yaml.MappingNode && i%2 == 0 && node.Content[i+1].Kind == yaml.SequenceNode {
			for _, container := range node.Content[i+1].Content {
				for _, key := range container.Content {
					if key.Value == "image" {
						return true
					}
				}
			}
		}
		if hasContainers(child) {
			return true
		}
	}
	return false
}
