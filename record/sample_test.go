package record

import (
	"bytes"
	"net/netip"
	"reflect"
	"testing"
	"time"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// sample returns a record with every field set, including any that is added later.
func sample() *Record {
	var r Record
	fill(reflect.ValueOf(&r).Elem(), 0)
	r.Format = Format
	r.Finish()
	return &r
}

func fill(v reflect.Value, nesting int) {
	switch field := v.Addr().Interface().(type) {
	case *time.Time:
		*field = time.Date(2026, 10, 9, 12, 0, 0, 0, time.UTC)
		return
	case *netip.Addr:
		*field = netip.MustParseAddr("192.0.2.1")
		return
	case *threatmodel.Destination:
		*field = threatmodel.Destination{Name: "api.model.test", Port: 443}
		return
	case **controls.Controls:
		if nesting++; nesting > 2 {
			return
		}
	}
	switch v.Kind() {
	case reflect.String:
		v.SetString("A_TOKEN")
		if schema := typeSchemas()[v.Type()]; schema != nil {
			v.SetString(schema.Enum[0].(string))
		}
	case reflect.Bool:
		v.SetBool(true)
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem(), nesting)
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(v.Index(0), nesting)
	case reflect.Map:
		key, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		fill(key, nesting)
		fill(value, nesting)
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(key, value)
	case reflect.Struct:
		for field, member := range v.Fields() {
			if isSaved(field) {
				fill(member, nesting)
			}
		}
	default:
		v.Set(reflect.ValueOf(1).Convert(v.Type()))
	}
}

func isSaved(field reflect.StructField) bool { return field.Tag.Get("json") != "-" }

func encoded(t *testing.T, r *Record) string {
	t.Helper()
	var out bytes.Buffer
	if err := r.Encode(&out); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
