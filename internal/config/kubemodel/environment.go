package kubemodel

import (
	"maps"
	"slices"
	"strconv"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/report/secret"
)

func (d *describer) environment() {
	// The definition needs only to know which variables have a value, and which values are secrets.
	set := func(name string, hasValue bool) {
		d.definition.Config.Env = append(d.definition.Config.Env, name+map[bool]string{true: "=set", false: "="}[hasValue])
	}
	d.definition.Place("Env", d.pod.place.at(d.own.path+"env", d.own.path+"envFrom"))
	for i, source := range d.own.EnvFrom {
		kind, name, origin := "ConfigMap", "", d.at("envFrom/"+strconv.Itoa(i))
		if source.SecretRef != nil {
			kind, name = "Secret", source.SecretRef.Name
		} else if source.ConfigMapRef != nil {
			name = source.ConfigMapRef.Name
		}
		keys, seen := d.keysOf(kind, name)
		if !seen || kind == "Secret" {
			d.noteUnknown(origin, "it gets every key of the "+kind+" "+name+" as a variable", controls.EnvironmentSection)
		}
		for _, key := range keys {
			set(source.Prefix+key, true)
		}
	}
	for i, variable := range d.own.Env {
		set(variable.Name, variable.Value != "" || variable.ValueFrom != nil)
		switch looksSecret := secret.Named(variable.Name); {
		case !looksSecret && secret.Holds(variable.Name, variable.Value):
			d.definition.Config.Env = append(d.definition.Config.Env, variable.Name+"="+variable.Value)
			d.Secrets = append(d.Secrets, variable.Value)
		case looksSecret && variable.Value != "":
			d.Secrets = append(d.Secrets, variable.Value)
		case !looksSecret && variable.ValueFrom != nil && variable.ValueFrom.SecretKeyRef != nil:
			d.noteUnknown(d.at("env/"+strconv.Itoa(i)), "the variable "+variable.Name+" comes from the Secret "+variable.ValueFrom.SecretKeyRef.Name, controls.EnvironmentSection)
		}
	}
}

// keysOf returns the keys of a Secret or a ConfigMap of the pod's namespace.
func (d *describer) keysOf(kind, name string) (keys []string, seen bool) {
	for _, object := range d.world.named[identity{kind, d.pod.Namespace, name}] {
		holder := object.Value.(*keyHolder)
		keys, seen = slices.AppendSeq(slices.AppendSeq(keys, maps.Keys(holder.Data)), maps.Keys(holder.StringData)), true
	}
	return keys, seen
}
