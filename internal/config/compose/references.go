package compose

import (
	"maps"
	"path"
	"slices"
	"strconv"

	"github.com/compose-spec/compose-go/v2/loader"
	"github.com/compose-spec/compose-go/v2/types"
)

const (
	includeAddress address = "include"
	// maxChain bounds how deep includes and extends go.
	maxChain = 32
)

// include puts the files that the document includes beneath it.
func (d *document) include() error {
	entries, _ := d.tree["include"].([]any)
	delete(d.tree, "include")
	if len(entries) == 0 {
		return nil
	}
	all := newModel()
	for i, entry := range entries {
		line := d.place(includeAddress.child(strconv.Itoa(i))).Line
		var wanted types.IncludeConfig
		if name, short := entry.(string); short {
			wanted.Path = []string{name}
		} else if loader.Transform(entry, &wanted) != nil || len(wanted.Path) == 0 {
			return d.source.Errorf(line, "this include has no path")
		}
		if slices.ContainsFunc(wanted.Path, isRemote) {
			d.unknowns = append(d.unknowns, unsettled{at: includeAddress, origin: d.source.At(line), why: "a remote include is not fetched", listed: true})
			continue
		}
		included, err := d.included(wanted, line)
		if err != nil {
			return err
		}
		if err := d.mergeInto(all, included); err != nil {
			return err
		}
	}
	resets := d.resets
	if err := d.mergeInto(all, d.model); err != nil {
		return err
	}
	d.model, d.resets = all, resets
	return nil
}

func (d *document) included(wanted types.IncludeConfig, line int) (*model, error) {
	for _, names := range [][]string{wanted.Path, wanted.EnvFile} {
		for i, name := range names {
			names[i] = d.source.Resolve(d.folder, name)
		}
	}
	in := scope{folder: path.Dir(wanted.Path[0])}
	if wanted.ProjectDirectory != "" {
		in.folder = d.source.Resolve(d.folder, wanted.ProjectDirectory)
	}
	var err error
	if in.variable, err = d.withDotEnv(d.variable, in.folder, wanted.EnvFile); err != nil {
		return nil, d.source.Errorf(line, "%w", err)
	}
	included := newModel()
	for _, hostPath := range wanted.Path {
		file, err := d.open(hostPath)
		if err != nil {
			return nil, d.source.Errorf(line, "read the included file: %w", err)
		}
		if err := d.follow(hostPath, line, func() error { return d.lay(included, file, in, false) }); err != nil {
			return nil, err
		}
	}
	delete(included.tree, "name")
	return included, nil
}

// follow takes one step along a chain of references, unless that would close a circle.
func (d *document) follow(step string, line int, take func() error) error {
	if slices.Contains(d.within, step) || len(d.within) == maxChain {
		return d.source.Errorf(line, "this leads in a circle, or deeper than the limit of %d includes and extends", maxChain)
	}
	d.within = append(d.within, step)
	defer func() { d.within = d.within[:len(d.within)-1] }()
	return take()
}

// extend puts the service that another extends beneath it.
func (d *document) extend(name string) error {
	service, _ := d.section("services")[name].(mapping)
	if service["extends"] == nil {
		return nil
	}
	at := serviceAddress(name).child("extends")
	line := d.place(at).Line
	baseName, _ := service["extends"].(string)
	long, _ := service["extends"].(mapping)
	file, _ := long["file"].(string)
	if long != nil {
		baseName, _ = long["service"].(string)
	}
	if isRemote(file) {
		delete(service, "extends")
		d.unknowns = append(d.unknowns, unsettled{at: at, origin: d.source.At(line), why: "the remote file that the service extends is not fetched", listed: true})
		return nil
	}
	holder, err := d.holderOf(baseName, file, line)
	if err != nil {
		return err
	}
	step := holder.source.Path + unsetMark + baseName
	if err := d.follow(step, line, func() error { return holder.extend(baseName) }); err != nil {
		return err
	}
	delete(service, "extends")
	extended := holder.excerpt(baseName, name)
	if err := d.spend(len(extended.places) + len(d.places)/100); err != nil {
		return err
	}
	if err := d.mergeInto(extended, d.excerpt(name, name)); err != nil {
		return err
	}
	d.section("services")[name] = extended.section("services")[name]
	maps.Copy(d.places, extended.places)
	d.unknowns = append(slices.DeleteFunc(d.unknowns, func(old unsettled) bool { return old.at.within(serviceAddress(name)) }), extended.unknowns...)
	return nil
}

// holderOf returns the document that has a service: one of a file, or else this one.
func (d *document) holderOf(service, file string, line int) (*document, error) {
	candidates := []*document{d}
	if file != "" {
		source, err := d.open(d.source.Resolve(d.folder, file))
		if err != nil {
			return nil, d.source.Errorf(line, "read the file that the service extends: %w", err)
		}
		if candidates, err = d.parse(source, scope{folder: source.Folder, variable: d.variable}, false); err != nil {
			return nil, err
		}
		for i := 1; i < len(candidates); i++ {
			if err := candidates[i].mergeInto(candidates[0].model, candidates[i].model); err != nil {
				return nil, err
			}
		}
	}
	if len(candidates) == 0 || candidates[0].section("services")[service] == nil {
		return nil, d.source.Errorf(line, "the service that this one extends is not defined")
	}
	return candidates[0], nil
}
