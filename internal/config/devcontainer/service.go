package devcontainer

import (
	"github.com/sandcheck/sandcheck/internal/config/compose"
	"github.com/sandcheck/sandcheck/internal/config/container"
	"github.com/sandcheck/sandcheck/internal/config/manifest"
)

// loadService returns the definition of the Compose service that the file names.
func (r *reader) loadService() (none container.Definition, err error) {
	if r.Service == "" {
		return none, r.source.Errorf(r.json.Line("/dockerComposeFile"), "it names no service of its Compose files; add service")
	}
	files := make([]manifest.Source, len(r.DockerComposeFile))
	for i, written := range r.DockerComposeFile {
		line := r.json.Line("/dockerComposeFile/%d", i)
		name, unsettled := r.variables.expand(written)
		if unsettled != "" {
			return none, r.source.Errorf(line, "find the Compose file: %s; set it", unsettled)
		}
		if files[i], err = compose.Beside(r.source, name); err != nil {
			return none, r.source.Errorf(line, "read the Compose file %s: %w", written, err)
		}
	}
	project, err := compose.Load(files[0], false, files[1:]...)
	if err != nil {
		return none, err
	}
	if r.service, err = project.Agent(r.Service); err != nil {
		return none, r.source.Errorf(r.json.Line("/service"), "%w", err)
	}
	r.secrets = project.Secrets
	r.assumptions = append(append(r.assumptions, project.Assumptions...), r.service.Assumptions...)
	return r.service.Definition, nil
}
