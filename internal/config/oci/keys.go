package oci

import (
	"reflect"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sandcheck/sandcheck/internal/config/tree"
)

// checkKeys refuses an image's configuration, and keys that runtimes read in different ways.
func (b *bundle) checkKeys() error {
	top, err := tree.JSON(b.source)
	if err != nil {
		return err
	}
	if top.Get("rootfs").IsSet() && !top.Get("ociVersion").IsSet() {
		return b.source.Errorf(0, "this is an image's config.json, which describes no sandbox: give a runtime bundle's, or the output of docker inspect for a container")
	}
	b.compare(top, reflect.TypeFor[specs.Spec]())
	return top.Err()
}

func (b *bundle) compare(value *tree.Value, with reflect.Type) {
	switch {
	case with.Kind() == reflect.Pointer:
		b.compare(value, with.Elem())
	case with.Kind() == reflect.Slice && value.Kind == tree.List:
		for _, item := range value.Items() {
			b.compare(item, with.Elem())
		}
	case with.Kind() == reflect.Struct && value.Kind == tree.Mapping:
		seen := map[string]bool{}
		for _, member := range value.Members() {
			switch key, field := fieldFor(with, member.Key); {
			case field == nil:
				b.assume("the runtime ignores the key %q on line %d, which the specification does not have", member.Name(), member.Line)
			case key != member.Key:
				member.Refuse("counts for runc but not for crun: write %q", key)
			case seen[key]:
				member.Refuse("is given twice, and runtimes differ on which counts: remove one")
			default:
				seen[key] = true
				b.compare(member, field)
			}
		}
	}
}

// fieldFor finds the field that a key fills whatever its case, and returns the key's right spelling.
func fieldFor(object reflect.Type, key string) (string, reflect.Type) {
	for field := range object.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if field.Anonymous {
			if name, found := fieldFor(field.Type, key); found != nil {
				return name, found
			}
		} else if strings.EqualFold(name, key) {
			return name, field.Type
		}
	}
	return "", nil
}
