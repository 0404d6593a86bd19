package redact

import (
	"encoding"
	"reflect"
	"sync"
)

// Strings applies Text, in place, to every value of type string that v leads to through exported
// fields. It leaves alone what a reader must be able to parse: named string types, types with a
// text form of their own, and fields tagged `redact:"-"`.
func Strings[T any](r Texts, v *T) {
	w := walker{r, map[visit]bool{}}
	w.walk(reflect.ValueOf(v))
}

// Texts is a Redactor or a Batch.
type Texts interface{ Text(string) string }

type walker struct {
	redactor Texts
	visited  map[visit]bool
}

type visit struct {
	address uintptr
	of      reflect.Type
}

func (w *walker) walk(v reflect.Value) {
	switch v.Kind() {
	case reflect.String:
		if v.Len() > 0 && v.Type() == reflect.TypeFor[string]() {
			v.SetString(w.redactor.Text(v.String()))
		}
	case reflect.Struct:
		for _, i := range fieldsOf(v.Type()) {
			w.walk(v.Field(i))
		}
	case reflect.Slice, reflect.Array:
		for i := range v.Len() {
			w.walk(v.Index(i))
		}
	case reflect.Pointer:
		if w.isNew(v) {
			w.walk(v.Elem())
		}
	case reflect.Interface:
		if !v.IsNil() {
			v.Set(w.redactedCopy(v.Elem()))
		}
	case reflect.Map:
		if w.isNew(v) {
			w.walkMap(v)
		}
	default:
	}
}

func (w *walker) walkMap(m reflect.Value) {
	for _, key := range m.MapKeys() {
		value := w.redactedCopy(m.MapIndex(key))
		m.SetMapIndex(key, reflect.Value{})
		m.SetMapIndex(w.redactedCopy(key), value)
	}
}

// redactedCopy serves for values that cannot be changed where they are.
func (w *walker) redactedCopy(v reflect.Value) reflect.Value {
	duplicate := reflect.New(v.Type()).Elem()
	duplicate.Set(v)
	w.walk(duplicate)
	return duplicate
}

func (w *walker) isNew(v reflect.Value) bool {
	if v.IsNil() {
		return false
	}
	at := visit{v.Pointer(), v.Type()}
	seen := w.visited[at]
	w.visited[at] = true
	return !seen
}

// fieldsByType keeps what fieldsOf has found.
var fieldsByType sync.Map

func fieldsOf(t reflect.Type) []int {
	if known, ok := fieldsByType.Load(t); ok {
		return known.([]int)
	}
	var fields []int
	if !t.Implements(reflect.TypeFor[encoding.TextMarshaler]()) {
		for field := range t.Fields() {
			promotes := field.Anonymous && field.Type.Kind() == reflect.Struct
			if (field.IsExported() || promotes) && field.Tag.Get("redact") != "-" {
				fields = append(fields, field.Index[0])
			}
		}
	}
	fieldsByType.Store(t, fields)
	return fields
}
