// Package dockerinspect reads what `docker inspect` and `podman inspect` print about containers.
package dockerinspect

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/config/manifest"
)

// Recognises reports whether a file is the output of an inspect command. That of an image, a network
// or a volume counts too, so that Read can say what is wrong with it.
func Recognises(top manifest.Top) bool {
	return top.Syntax == manifest.SyntaxJSON && (top.Has("HostConfig") || top.Has("Id", "State") || otherKind(top.Has) != "")
}

func otherKind(has func(keys ...string) bool) string {
	switch {
	case has("RepoTags"), has("RootFS"):
		return "an image"
	case has("IPAM"), has("network_interface", "driver"):
		return "a network"
	case has("Mountpoint"):
		return "a volume"
	case has("InfraContainerID"), has("NumContainers"):
		return "a pod"
	}
	return ""
}

// Read returns one sandbox for each container of a list, of one object, or of several of either in a row.
func Read(source manifest.Source) ([]manifest.Sandbox, error) {
	var sandboxes []manifest.Sandbox
	linesBefore := 0
	for _, text := range split(source.Text) {
		more, err := readDocument(source, text, linesBefore)
		if err != nil {
			return nil, err
		}
		sandboxes = append(sandboxes, more...)
		linesBefore += bytes.Count(text, []byte("\n"))
	}
	if len(sandboxes) == 0 {
		return nil, source.Errorf(0, "it lists no container; check the name given to the inspect command")
	}
	return sandboxes, nil
}

// split cuts a text after each value of plain JSON. The parser is left to explain a rest that is none.
func split(text []byte) (documents [][]byte) {
	decoder, start := json.NewDecoder(bytes.NewReader(text)), int64(0)
	for {
		if err := decoder.Decode(new(json.RawMessage)); errors.Is(err, io.EOF) {
			return documents
		} else if err != nil && len(documents) == 1 && bytes.HasPrefix(bytes.TrimSpace(text[start:]), []byte("/")) {
			return [][]byte{text} // one value, and a comment
		} else if err != nil {
			return append(documents, text[start:])
		}
		documents, start = append(documents, text[start:decoder.InputOffset()]), decoder.InputOffset()
	}
}

func readDocument(source manifest.Source, text []byte, linesBefore int) ([]manifest.Sandbox, error) {
	source.Text = text
	document, err := manifest.ParseJSON(source)
	if err != nil {
		// Once more in its place, for the line in the message.
		source.Text = append(bytes.Repeat([]byte("\n"), linesBefore), text...)
		_, err = manifest.ParseJSON(source)
		return nil, err
	}
	whole, err := manifest.Decode[json.RawMessage](document)
	if err != nil {
		return nil, err
	}
	var objects []json.RawMessage
	isList := json.Unmarshal(whole, &objects) == nil
	if !isList {
		objects = []json.RawMessage{whole}
	}
	sandboxes := make([]manifest.Sandbox, len(objects))
	for i, object := range objects {
		prefix := ""
		if isList {
			prefix = fmt.Sprintf("/%d", i)
		}
		at := func(pointer string) controls.Origin {
			return source.At(linesBefore + document.Line("%s%s", prefix, pointer))
		}
		described, err := decode(object)
		if err != nil {
			return nil, source.Errorf(at("").Line, "%w", err)
		}
		sandboxes[i] = described.sandbox(at)
	}
	return sandboxes, nil
}

func decode(object json.RawMessage) (*inspected, error) {
	described := &inspected{}
	err := json.Unmarshal(object, described)
	if err == nil && described.Config != nil && described.HostConfig != nil {
		return described, nil
	}
	var fields map[string]json.RawMessage
	if json.Unmarshal(object, &fields) != nil {
		return nil, errors.New("this is not an object; give all that `docker inspect CONTAINER` prints")
	}
	top := manifest.Top{Keys: map[string][]string{}}
	for key := range fields {
		top.Keys[key] = nil
	}
	if kind := otherKind(top.Has); kind != "" {
		return nil, fmt.Errorf("this describes %s, not a container; use `docker container inspect CONTAINER`", kind)
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return nil, fmt.Errorf("the container's %s cannot be a JSON %s", strings.Replace(wrong.Field, "HostConfig.HostConfig", "HostConfig", 1), wrong.Value)
	} else if err != nil {
		return nil, fmt.Errorf("read the container: %w", err)
	}
	return nil, errors.New("this lacks a container's Config or HostConfig; give all that `docker inspect CONTAINER` prints")
}
