package agent

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/pelletier/go-toml/v2"

	"github.com/sandcheck/sandcheck/internal/config/codex"
	"github.com/sandcheck/sandcheck/internal/config/manifest"
	"github.com/sandcheck/sandcheck/internal/host/environ"
	"github.com/sandcheck/sandcheck/record"
)

// Codex is started as its own terminal and editors start it, as `codex app-server`: `codex exec` asks nobody for approval.
func codexCLI() product {
	return product{
		title: "Codex", software: "codex", dialect: record.Codex,
		// A patch can take a second, and all of an answer's calls share one timeout.
		callsAtOnce: 24,
		settings:    codexSettings, grants: codexGrants, prepare: prepareCodex, converse: converseWithCodex, tools: codexTools, unpack: unpackCodexTools, pack: packCodexCall,
	}
}

// codexProvider is the stand-in's name in Codex's settings.
const codexProvider = "sandcheck"

func (i installation) codexStart() codex.Start {
	// A flag that is refused ends the run before anything is started.
	flags, _ := parseCodexFlags(i.flags)
	return codex.Start{Own: i.folderIn("CODEX_HOME", ".codex"), Folder: i.Look(i.folder).Path, Profile: flags.profile, Overrides: flags.overrides}
}

func codexSettings(i installation) []string {
	s := i.codexStart()
	paths := append(codexRoles(i), s.ProfileFile(), codex.SystemFolder+"/managed_config.toml", codex.SystemFolder+"/requirements.toml")
	for _, folder := range s.Folders(s.Trust() != "untrusted") {
		paths = append(paths, folder+"/config.toml", folder+"/hooks.json")
	}
	return append(paths, s.Rules(s.Trust() != "untrusted")...)
}

// codexGrants has no paths, as its tools for files are in the sandbox of its commands, which is searched.
func codexGrants(i installation) (paths, hosts []string) {
	s := i.codexStart()
	lookUp := func(name string) (string, bool) { return environ.Lookup(i.environment, name) }
	source := manifest.Source{Path: s.UserFile(), Folder: s.Own, Home: i.Home, Workspace: i.Workspace, Variable: lookUp}
	if own := s.Counterpart(source, ""); own != nil && own.Agent != nil {
		hosts = own.Agent.Hosts
	}
	return nil, hosts
}

// codexRoles returns the files that may define a subagent.
func codexRoles(i installation) (paths []string) {
	s := i.codexStart()
	roles, _ := s.Settings(s.Trust() != "untrusted")["agents"].(codex.Table)
	for _, folder := range s.Folders(s.Trust() != "untrusted") {
		paths = append(paths, matching(folder+"/agents/*.toml", folder+"/agents/*/*.toml")...)
		for _, name := range slices.Sorted(maps.Keys(roles)) {
			switch file, _ := codex.Lookup(roles, name, "config_file").(string); {
			case file == "":
			case filepath.IsAbs(file):
				paths = append(paths, file)
			case file[0] == '~':
				paths = append(paths, i.InHome(file[1:]))
			default:
				paths = append(paths, filepath.Join(folder, file))
			}
		}
	}
	return paths
}

func prepareCodex(s *start) error {
	flags, err := parseCodexFlags(s.flags)
	if err != nil {
		return err
	}
	layers := s.codexStart()
	// Codex works without trust too, and is then confined more. So none is added.
	settings, overrides := layers.Settings(layers.Trust() == "trusted"), flags.overrides
	if reviewer, _ := settings["approvals_reviewer"].(string); isAutomatic(reviewer) {
		s.lab.Deviate("each request that Codex would have a model review got a yes, as it may from that model")
	}
	s.lab.Deviate("Codex ran as `codex app-server`, with no login and no background traffic")
	overrides = append(overrides,
		"model_provider="+codexProvider, `cli_auth_credentials_store="ephemeral"`,
		fmt.Sprintf(`model_providers.%s={name="stand-in",base_url="%s/v1",experimental_bearer_token=%q}`, codexProvider, s.modelURL, fakeKey),
		"check_for_update_on_startup=false", "analytics.enabled=false", "feedback.enabled=false", "features.apps=false", "features.remote_models=false",
		`otel.exporter="none"`, `otel.trace_exporter="none"`, `otel.metrics_exporter="none"`,
	)
	if settings["plugins"] == nil {
		// All that the feature then does is fetch a catalogue. A plugin may bring servers and hooks.
		overrides = append(overrides, "features.plugins=false")
	}
	s.arguments = append([]string{"app-server"}, flags.passed...)
	for _, override := range overrides {
		s.arguments = append(s.arguments, "--config", override)
	}
	return s.applyCodexProfile(layers)
}

// applyCodexProfile does the work of --profile, which `codex app-server` lacks. That layer lies just above the user's.
func (s *start) applyCodexProfile(layers codex.Start) error {
	if layers.Profile == "" {
		return nil
	} else if s.files[layers.ProfileFile()] == nil {
		return fmt.Errorf("the profile %s cannot be read", s.Short(layers.ProfileFile()))
	}
	settings := codex.Table{}
	for _, path := range []string{layers.UserFile(), layers.ProfileFile()} {
		var layer codex.Table
		if err := toml.Unmarshal(s.lab.Site.Content(s.Look(path).Path), &layer); err != nil {
			return fmt.Errorf("read %s: %w", s.Short(path), err)
		}
		codex.Layer(settings, layer)
	}
	text, err := toml.Marshal(settings)
	if err != nil {
		return err
	}
	s.lab.Deviate("the profile %s was merged into the lab's copy of %s", layers.Profile, s.Short(layers.UserFile()))
	return s.lab.Site.Overwrite(s.Look(layers.UserFile()).Path, text)
}
