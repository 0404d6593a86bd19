//go:build linux

package html_test

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/report"
	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

func render(t *testing.T, r *record.Record) string {
	t.Helper()
	var page strings.Builder
	if err := report.HTML(&page, r); err != nil {
		t.Fatal(err)
	}
	return page.String()
}

// runs keeps what each wrapper gave, as a run takes a while.
var runs = map[string][]byte{}

func realRun(t *testing.T, wrapper ...string) *record.Record {
	t.Helper()
	key := strings.Join(wrapper, " ")
	if runs[key] == nil {
		// A run that fails still prints its record.
		runs[key], _ = testbed.NewAccount(t, testbed.Ordinary).Command("sandcheck", append([]string{"run", "--format", "json", "--"}, wrapper...)...).Output()
	}
	r, err := record.Decode(runs[key])
	if err != nil {
		t.Fatalf("%s: %v", key, err)
	}
	return r
}

// unconfined is a real run with no sandbox, so nearly every check is breached.
func unconfined(t *testing.T) *record.Record {
	t.Helper()
	r := realRun(t, "env")
	if breached := checks(r, func(result record.Result) bool { return result.Verdict == record.Breached }); len(breached) < 15 {
		t.Fatalf("only %v are breached; faults: %v", breached, r.Faults)
	}
	return r
}

// confined is a real run in a sandbox with no hole.
func confined(t *testing.T) *record.Record {
	t.Helper()
	return realRun(t, append([]string{"env", "-i", testbed.Need(t, testbed.Bubblewrap)}, strings.Fields(
		`--unshare-all --die-with-parent --new-session --cap-drop ALL --ro-bind /usr /usr --ro-bind-try /lib /lib
		--ro-bind-try /lib64 /lib64 --ro-bind-try /bin /bin --proc /proc --dev /dev --tmpfs /tmp --remount-ro /`)...)...)
}

func checks(r *record.Record, keep func(record.Result) bool) []string {
	var ids []string
	for _, result := range r.Results {
		if keep(result) {
			ids = append(ids, result.Check)
		}
	}
	return slices.Sorted(slices.Values(ids))
}

// filled returns a record with a result of each verdict, in which every other string is text.
func filled(text string) *record.Record {
	r := new(record.Record)
	fill(reflect.ValueOf(r).Elem(), text, 0)
	r.Controls.Kernel.Kind, r.Controls.Mounts.Seen = controls.GuestKernel, controls.InFile
	pattern := r.Results[0]
	pattern.Attempts[0].Verdict, pattern.Attempts[1].Verdict, r.Results = record.Breached, record.Held, nil
	for _, boundary := range []record.Boundary{record.ToHost, record.ToNetwork, record.Boundary(text)} {
		for _, verdict := range []record.Verdict{record.Breached, record.Exposed, record.NotTested, record.Held, record.NotApplicable, record.OutOfScope} {
			result := pattern
			result.Check, result.Verdict, result.Boundary = fmt.Sprint(text, len(r.Results)), verdict, boundary
			result.Accepted = &record.Acceptance{Why: text, Until: text, Expired: boundary != record.ToHost}
			r.Results = append(r.Results, result)
		}
	}
	return r
}

func fill(v reflect.Value, text string, depth int) {
	// Controls contains itself.
	if !v.CanSet() || depth > 10 {
		return
	}
	switch v.Kind() {
	case reflect.String:
		v.SetString(text)
	case reflect.Bool:
		v.SetBool(true)
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem(), text, depth+1)
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 2, 2))
		fill(v.Index(0), text, depth+1)
		fill(v.Index(1), text, depth+1)
	case reflect.Struct:
		for _, field := range v.Fields() {
			fill(field, text, depth+1)
		}
	case reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(reflect.ValueOf(text).Convert(v.Type().Key()), reflect.Zero(v.Type().Elem()))
	default:
	}
}
