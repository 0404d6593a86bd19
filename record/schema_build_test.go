package record

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"reflect"
	"time"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// publishedSchema returns the JSON Schema of a record. It allows fields that it does not list, as later
// releases add some.
func publishedSchema() []byte {
	data, err := buildSchema()
	if err != nil {
		// Only a change to the types can cause this, and a test sees it.
		panic(fmt.Sprintf("make the record's schema: %v", err))
	}
	return append(data, '\n')
}

func buildSchema() ([]byte, error) {
	options := &jsonschema.ForOptions{TypeSchemas: typeSchemas()}
	root, err := jsonschema.For[Record](options)
	if err != nil {
		return nil, err
	}
	// Controls contains itself. An unnamed twin is inferred instead, in which it is a reference.
	var fields []reflect.StructField
	for field := range reflect.TypeFor[controls.Controls]().Fields() {
		fields = append(fields, field)
	}
	definition, err := jsonschema.ForType(reflect.StructOf(fields), options)
	if err != nil {
		return nil, err
	}
	allowAdditions(root)
	allowAdditions(definition)
	root.Schema = "https://json-schema.org/draft/2020-12/schema"
	root.Title = "sandcheck record"
	root.Defs = map[string]*jsonschema.Schema{"controls": definition}
	root.Properties["format"].Enum = []any{Format}
	return json.MarshalIndent(root, "", "  ")
}

// typeSchemas lists the values of the closed sets. Kinds of target and dialects grow with each
// release, and are left as strings.
func typeSchemas() map[reflect.Type]*jsonschema.Schema {
	schemas := map[reflect.Type]*jsonschema.Schema{
		reflect.TypeFor[controls.Controls]():       {Type: "object", Ref: "#/$defs/controls"},
		reflect.TypeFor[time.Time]():               {Type: "string", Format: "date-time"},
		reflect.TypeFor[netip.Addr]():              {Type: "string"},
		reflect.TypeFor[threatmodel.Destination](): {Type: "string"},
	}
	enum(schemas, outcomes()...)
	enum(schemas, verdicts()...)
	enum(schemas, Areas()...)
	enum(schemas, KindRun, KindInspect, KindScore, KindSupervise, KindDrill)
	enum(schemas, SecretWorks, SecretRefused, SecretUnknown)
	enum(schemas, ProofTypes()...)
	enum(schemas, InLab, InPlace)
	enum(schemas, Proof, Inspection)
	enum(schemas, HardLink, OwnedFiles)
	enum(schemas, LayerConfiguration, LayerRuntime, LayerKernel, LayerOrchestration, LayerHarness, LayerUndetermined)
	enum(schemas, ToHost, ToNetwork, ToControlPlane, ToTenants)
	enum(schemas, controls.Outside, controls.Inside, controls.InFile, controls.ByEngine)
	enum(schemas, controls.OfWorkload, controls.OfRuntime)
	enum(schemas, controls.HostKernel, controls.UserSpaceKernel, controls.GuestKernel, controls.Elsewhere)
	enum(schemas, threatmodel.Presets()...)
	enum(schemas, threatmodel.Read, threatmodel.Write)
	enum(schemas, threatmodel.DenyMetadata, threatmodel.DenyInternal, threatmodel.DenyControlPlane)
	enum(schemas, threatmodel.AnyIsolation, threatmodel.Namespaces, threatmodel.UserSpaceKernel, threatmodel.VM)
	enum(schemas, threatmodel.Threats()...)
	return schemas
}

func enum[T ~string](schemas map[reflect.Type]*jsonschema.Schema, values ...T) {
	schema := &jsonschema.Schema{Type: "string"}
	for _, value := range values {
		schema.Enum = append(schema.Enum, string(value))
	}
	schemas[reflect.TypeFor[T]()] = schema
}

func allowAdditions(schema *jsonschema.Schema) {
	if schema == nil {
		return
	}
	if schema.Properties != nil {
		schema.AdditionalProperties = nil
	}
	for _, property := range schema.Properties {
		allowAdditions(property)
	}
	allowAdditions(schema.Items)
	allowAdditions(schema.AdditionalProperties)
}
